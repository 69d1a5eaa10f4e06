"""The parent of several workers. It replaces those that die or hang, and stops them all."""

import math
import multiprocessing
import os
import signal
import socket
import time
from collections.abc import Callable
from multiprocessing import resource_tracker
from multiprocessing.connection import wait
from typing import Any

from uvicorn.config import STARTUP_FAILURE

from shopql.data.errors import ShopqlError
from shopql.server.cli.logs import logger
from shopql.server.cli.shutdown import ignore_new_connections

LOOK_SECONDS = 0.5
HUNG_SECONDS = 30

RunWorker = Callable[[Callable[[], None]], None]
"""Runs a worker, which calls the function that it is given again and again, to show it is alive."""

_spawn = multiprocessing.get_context("spawn")


def supervise(run: RunWorker, count: int, listener: socket.socket, shutdown_delay: float) -> None:
    """Returns after SIGTERM or Ctrl-C, once every worker has ended."""
    signals = _Signals()
    workers: list[_Worker] = []
    try:
        while not signals.received:
            for worker in list(workers):
                if worker.has_ended():
                    workers.remove(worker)
            while len(workers) < count and not signals.received:
                workers.append(_Worker(run))
            signals.wait(LOOK_SECONDS)
    finally:
        for worker in workers:
            worker.process.terminate()
        stop_listening = time.monotonic() + shutdown_delay
        while running := [each.process for each in workers if each.process.is_alive()]:
            is_overdue = time.monotonic() > stop_listening + HUNG_SECONDS
            if is_overdue or signal.SIGINT in signals.received[1:]:
                for process in running:
                    process.kill()
            left = stop_listening - time.monotonic()
            if left <= 0 and listener.fileno() >= 0:
                # The port stays open for as long as any process holds the listener, and this one
                # would leave newcomers unanswered.
                ignore_new_connections(listener)
                listener.close()
            signals.wait(left if left > 0 else LOOK_SECONDS, *(each.sentinel for each in running))


class _Signals:
    def __init__(self) -> None:
        self.received: list[int] = []
        self._woken, self._wake = os.pipe()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._note)

    def wait(self, seconds: float, *files: int) -> None:
        """Returns early for a signal, or when one of the files can be read."""
        if self._woken in wait([self._woken, *files], seconds):
            os.read(self._woken, 64)

    def _note(self, number: int, _: object) -> None:
        self.received.append(number)
        os.write(self._wake, b".")


class _Worker:
    def __init__(self, run: RunWorker) -> None:
        # The parent adds to this and the worker sets it to 0. Starting may take any time.
        self._silent_seconds = _spawn.RawValue("d", -math.inf)
        self.process = _spawn.Process(target=_run_worker, args=(run, self._silent_seconds))
        # Ctrl-C reaches every process of the terminal, and would end one that is still importing
        # its code with a traceback. So a worker inherits it blocked, and gets SIGTERM from here.
        resource_tracker.ensure_running()  # now, because starting it unblocks the signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self.process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])

    def has_ended(self) -> bool:
        """To be asked every LOOK_SECONDS. It kills a worker that hangs."""
        self._silent_seconds.value += LOOK_SECONDS
        if self._silent_seconds.value > HUNG_SECONDS:
            logger.error("Worker %s has hung for %s s", self.process.pid, HUNG_SECONDS)
            self.process.kill()
            self.process.join()
        if (status := self.process.exitcode) is None:
            return False
        if status == STARTUP_FAILURE:
            raise ShopqlError("A worker could not start. The lines above say why.")
        logger.warning("Worker %s ended with status %s, and is replaced", self.process.pid, status)
        return True


def _run_worker(run: RunWorker, silent_seconds: Any) -> None:
    def show_life() -> None:
        silent_seconds.value = 0

    run(show_life)
