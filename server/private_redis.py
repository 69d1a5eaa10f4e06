"""A Redis of shopql's own: on a Unix socket, saving nothing, and ending with its parent."""

import shutil
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

_OPTIONS = [
    *("--port", "0", "--unixsocketperm", "700", "--save", "", "--appendonly", "no"),
    # Every key but the relay's bookmark has a TTL.
    *("--maxmemory", "256mb", "--maxmemory-policy", "volatile-lru"),
]
# Reads a pipe that only this process writes to, and so wakes even if that dies by SIGKILL.
_WATCHDOG = 'read -r done || { kill -9 "$1"; rm -rf "$2" "$3"; }'
START_SECONDS = 5
RESTART_PAUSE = 0.2


def find_program() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


def url_of(link: Path) -> str:
    return f"unix://{quote(str(link.resolve()))}"


def is_running(link: Path) -> bool:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
        probe.connect(str(link.resolve()))
        return True
    return False


@contextmanager
def private_redis(link: Path) -> Iterator[str]:
    """Keeps a Redis running and gives its URL. Other commands find it by the symlink `link`."""
    # Not in the data directory, because a socket's path holds only about 100 bytes.
    with tempfile.TemporaryDirectory(prefix="shopql-", dir="/tmp") as directory:
        path = Path(directory).resolve() / "redis.sock"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(path)
        stop = threading.Event()
        keeper = threading.Thread(target=_keep_running, args=(path, link, stop))
        keeper.start()
        try:
            give_up = time.monotonic() + START_SECONDS
            while find_program() and not is_running(path) and time.monotonic() < give_up:
                time.sleep(0.01)
            yield url_of(path)
        finally:
            stop.set()
            keeper.join()
            if link.resolve() == path:
                link.unlink()


def _keep_running(path: Path, link: Path, stop: threading.Event) -> None:
    while not stop.is_set():
        if program := find_program():
            _run(program, path, link, stop)
        stop.wait(RESTART_PAUSE)


def _run(program: str, path: Path, link: Path, stop: threading.Event) -> None:
    # In sessions of their own, Ctrl-C leaves both running until the last request is answered.
    redis = subprocess.Popen(
        [program, *_OPTIONS, "--unixsocket", path, "--dir", path.parent],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    )
    watchdog = subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG, "shopql-watchdog", str(redis.pid), path.parent, link],
        stdin=subprocess.PIPE,
        start_new_session=True,
    )
    while redis.poll() is None and not stop.wait(RESTART_PAUSE):
        pass
    redis.kill()
    watchdog.communicate(b"done\n")
    redis.wait()
