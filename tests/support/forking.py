"""Starts shopql by forking a process that has already imported it.

The tests start shopql many hundreds of times, and importing takes most of each start. A fork is
still a process of its own, which runs the real command, gets real signals and ends as Python does.
"""

import atexit
import functools
import gc
import importlib
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

SHOPQL = str(Path(sys.executable).with_name("shopql"))
RUN_MODULE = ("env", f"PYTHONPATH={Path(__file__).parents[1]}", sys.executable, "-m")
"""Followed by its name, the command that runs a module in tests/support."""

is_on = False
"""The tests turn it on. Benchmarks must not, as they measure a start and its memory."""

# Importing one of shopql's modules may set up logging, so a parent has only those that its commands
# would import anyway.
_FOR_COMMANDS = (
    "shopql.server.cli.main",
    "alembic.command",
    "aiosqlite",
    "asyncmy",
    "psycopg",
    "sqlalchemy.dialects.mysql",
    "sqlalchemy.dialects.postgresql",
    "sqlalchemy.dialects.sqlite",
)
_FOR_SERVERS = (*_FOR_COMMANDS, "shopql.server.cli.serve", "support.shopql_server")


def start(command, **options):
    """Starts any program, with no input and in a session of its own."""
    if is_on and (command[0] == SHOPQL or tuple(command[: len(RUN_MODULE)]) == RUN_MODULE):
        return Fork(command, **options)
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options)


class Fork:
    """What the tests need of `subprocess.Popen`."""

    def __init__(self, command, stdout, stderr, cwd, env):
        self.args, self.returncode = command, None
        ours, theirs = socket.socketpair()
        with theirs:
            parent = _parent(_FOR_SERVERS if "serve" in command else _FOR_COMMANDS)
            socket.send_fds(parent, [b"."], [theirs.fileno(), stdout.fileno(), stderr.fileno()])
        self._reports = ours
        ours.sendall(json.dumps([command, str(cwd), env]).encode() + b"\n")
        self.pid = self._next_report()

    def poll(self):
        return self._wait_up_to(0)

    def wait(self, timeout=None):
        if self._wait_up_to(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _wait_up_to(self, seconds):
        if self.returncode is None and select.select([self._reports], [], [], seconds)[0]:
            with self._reports:
                self.returncode = self._next_report()
        return self.returncode

    def _next_report(self):
        report = self._reports.recv(4, socket.MSG_WAITALL)
        assert report, "the parent of the forks has ended"
        return int.from_bytes(report, signed=True)


@functools.cache
def _parent(modules):
    """A socket to a process that has imported `modules`, and that ends when the socket closes."""
    ours, theirs = socket.socketpair()
    atexit.register(ours.close)
    with theirs:
        command = [*RUN_MODULE[:-1], "-P", "-m", __name__, *modules]
        subprocess.run(command, stdin=theirs, start_new_session=True, check=True)
    return ours


def _fork_on_request():
    """Returns in each new process, with the command that it is to run."""
    if os.fork():
        os._exit(0)  # which lets the caller go on, and leaves it no child to take for a leak
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as requests:
        while True:
            if not (files := socket.recv_fds(requests, 1, 3)[1]):
                os._exit(0)
            if not os.fork():
                break
            for file in files:
                os.close(file)

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with socket.socket(fileno=files[0]) as caller, caller.makefile("rb") as request:
        command, directory, environment = json.loads(request.readline())
        # Only a parent learns how a process has ended, so this one stays behind to report it.
        if pid := os.fork():
            caller.sendall(pid.to_bytes(4))
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            caller.sendall(status.to_bytes(4, signed=True))
            os._exit(0)

    os.setsid()
    for number, file in enumerate([os.open(os.devnull, os.O_RDONLY), *files[1:]]):
        os.dup2(file, number)
        os.close(file)
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    return command


def _run(command):
    if command[0] == SHOPQL:
        sys.argv = command
        runpy.run_path(SHOPQL, run_name="__main__")
    else:
        sys.argv = command[len(RUN_MODULE) :]
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    gc.disable()
    for name in sys.argv[1:]:
        importlib.import_module(name)
    gc.freeze()  # or each fork's collections would copy all of this memory
    gc.enable()
    _run(_fork_on_request())
