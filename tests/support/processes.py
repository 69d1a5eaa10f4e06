import asyncio
import contextlib
import itertools
import os
import random
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import psutil

from support import forking

# Tests run in several processes. Each has its own ports, below those that the system hands out, so
# that no other takes a port between its being chosen and a server's listening on it.
_FIRST_PORT = 10_000 + 5000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 4)
_ports = itertools.count(random.SystemRandom().randrange(5000))


def free_port():
    while True:
        port = _FIRST_PORT + next(_ports) % 5000
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def find_program(name):
    """Also looks where scripts/fetch-servers, Debian and Homebrew keep servers, off the PATH."""
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    folders = [
        f"{cache}/shopql/servers/bin",
        os.environ["PATH"],
        "/usr/sbin",
        *map(str, Path("/usr/lib/postgresql").glob("*/bin")),
        *map(str, Path("/opt/homebrew/opt").glob("postgresql*/bin")),
    ]
    path = shutil.which(name, path=os.pathsep.join(folders))
    if name == "mysqld" and path and Path(path).resolve().name == "mariadbd":
        return None  # MariaDB also answers to MySQL's name
    return path


async def until(condition):
    """As `eventually`, for a test that runs in an event loop."""
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.002)


def eventually(condition, seconds=10.0, ignoring=()):
    """Returns the first true result of `condition`, or fails after `seconds`."""
    give_up = time.monotonic() + seconds
    while True:
        try:
            if result := condition():
                return result
        except ignoring as error:
            result = error
        assert time.monotonic() < give_up, f"still {result!r} after {seconds} s"
        time.sleep(0.02)


class Process:
    """A program in a process group of its own, that can be stopped, killed and started again."""

    stop_signal = signal.SIGTERM

    def __init__(self, command, log_file, **popen):
        self.command = [str(part) for part in command]
        self.log_file = Path(log_file)
        self.popen = popen
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    @property
    def pid(self):
        return self.process.pid

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    def is_ready(self):
        raise NotImplementedError

    def start(self):
        with self.log_file.open("ab") as log:
            self.process = forking.start(self.command, stdout=log, stderr=log, **self.popen)
        try:
            eventually(lambda: self.process.poll() is not None or self.is_ready(), seconds=60)
            assert self.process.poll() is None, self.log
        except BaseException:
            self.stop()
            raise
        return self

    def pause(self):
        self._signal_all(signal.SIGSTOP)

    def resume(self):
        self._signal_all(signal.SIGCONT)

    def kill(self):
        self._signal_all(signal.SIGKILL)
        self.process.wait()

    def stop(self):
        if self.process.poll() is None:
            self.resume()
            self.process.send_signal(self.stop_signal)
            try:
                self.process.wait(20)
            except subprocess.TimeoutExpired:
                self.kill()
                raise

    def _signal_all(self, number):
        parent = psutil.Process(self.pid)
        for process in [parent, *parent.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)
