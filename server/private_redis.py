"""A Redis of shopql's own, which listens on a Unix socket, saves nothing and ends with shopql.

All processes that serve one data directory must use the same Redis, or a write through one of them
would not be seen at once through another. So its socket has a fixed path, and whichever process
holds the lock beside it runs the server. When that process ends, another takes over.
"""

import asyncio
import fcntl
import hashlib
import os
import shutil
import socket
import stat
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO
from urllib.parse import quote

from shopql.data.errors import ShopqlError
from shopql.data.util.logs import logger

START_SECONDS = 5
RESTART_PAUSE = 0.2

_OPTIONS = [
    *("--port", "0", "--unixsocketperm", "700", "--save", "", "--appendonly", "no"),
    # Only keys with a TTL are evicted. That spares the bookmark, which records how much of the
    # database's change log this Redis has been told about.
    *("--maxmemory", "256mb", "--maxmemory-policy", "volatile-lru"),
]
# A shell that cleans up if this process is killed. It reads a pipe that only this process writes
# to, so the read fails when the process dies, even by SIGKILL.
_WATCHDOG = 'read -r done || { kill -9 "$1"; rm -f "$2" "$3"; }'


def url_of(link: Path) -> str:
    """It follows the link if there is one, as another user may be running the server."""
    return f"unix://{quote(str(link.resolve() if link.is_symlink() else _socket_for(link)))}"


def is_running(link: Path) -> bool:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
        probe.connect(str(link.resolve()))
        return True
    return False


@contextmanager
def kept_running(link: Path) -> Iterator[None]:
    """Keeps a Redis running, with a symlink to its socket at `link`, which is an absolute path."""
    program = _find_program()
    if not program:
        logger.warning("No Redis is installed, so reads go to SQL. Install redis-server or valkey.")
        yield
        return
    link.parent.mkdir(parents=True, exist_ok=True)
    path, stopping = _socket_for(link), threading.Event()
    keeper = threading.Thread(target=_keep, args=(program, path, link, stopping), daemon=True)
    keeper.start()
    try:
        yield
    finally:
        stopping.set()
        keeper.join()


async def wait_until_started(link: Path) -> None:
    """Without this, a worker would begin by logging an outage."""
    with suppress(TimeoutError):
        async with asyncio.timeout(START_SECONDS):
            while _find_program() and not is_running(_socket_for(link)):
                await asyncio.sleep(0.01)


def _find_program() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


def _keep(program: str, path: Path, link: Path, stopping: threading.Event) -> None:
    with path.with_suffix(".lock").open("w") as lock:
        while not stopping.is_set():
            with suppress(BlockingIOError):  # which says that another process has the lock
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _run(program, path, link, lock, stopping)
            stopping.wait(RESTART_PAUSE)


def _run(program: str, path: Path, link: Path, lock: IO[str], stopping: threading.Event) -> None:
    link.unlink(missing_ok=True)
    link.symlink_to(path)
    # Both get sessions of their own, so that Ctrl-C does not reach them. Redis then stays up
    # until the last request has been answered.
    redis = subprocess.Popen(
        [program, *_OPTIONS, "--unixsocket", path, "--dir", path.parent],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    )
    watchdog = subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG, "shopql-watchdog", str(redis.pid), path, link],
        stdin=subprocess.PIPE,
        start_new_session=True,
        pass_fds=[lock.fileno()],  # so that nobody takes over before it has cleaned up
    )
    while redis.poll() is None and not stopping.wait(RESTART_PAUSE):
        pass
    redis.kill()
    watchdog.communicate(b"done\n")
    redis.wait()
    path.unlink(missing_ok=True)
    link.unlink(missing_ok=True)


def _socket_for(link: Path) -> Path:
    """In a directory for this user alone, as the data directory's path may be too long for it."""
    directory = Path("/tmp").resolve() / f"shopql-{os.getuid()}"
    directory.mkdir(mode=0o700, exist_ok=True)
    found = directory.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise ShopqlError(
            f"{directory} must be a directory that only this user can open. "
            "Remove it, or set SHOPQL_REDIS_URL."
        )
    return directory / f"{hashlib.sha256(bytes(link)).hexdigest()[:16]}.sock"
