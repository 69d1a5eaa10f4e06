"""The parent of several workers. It replaces those that die or hang, and stops them all."""

import multiprocessing
import os
import signal
import socket
import tempfile
import time
from collections.abc import Callable
from functools import partial
from multiprocessing import resource_tracker

from shopql.data.errors import ShopqlError
from shopql.server.cli.logs import logger
from shopql.server.http.listener import ignore_new_connections
from shopql.server.monitoring import WORKERS_DIRECTORY

POLL_SECONDS = 0.1  # how soon a signal is acted on, and a worker that has died is replaced
HUNG_SECONDS = 30  # far longer than any request may hold up a worker
START_SECONDS = 120  # longer, because many workers may be importing their code on few cores

STARTUP_FAILURE = 3
"""The exit status of a worker that could not start, and whose replacement would fail too."""

RunWorker = Callable[[Callable[[], None]], None]
"""Runs a worker, which calls the function that it is given again and again, to show it is alive."""

# A terminal sends these to all of its processes: for Ctrl-C, and when it is closed.
_TERMINAL_SIGNALS = (signal.SIGINT, signal.SIGHUP)

_spawn = multiprocessing.get_context("spawn")


def supervise(
    run: RunWorker,
    count: int,
    listener: socket.socket,
    shutdown_delay: float,
    on_serving: Callable[[], None],
) -> None:
    """Returns after SIGTERM or Ctrl-C, once every worker has ended.

    `on_serving` is called again and again while any worker serves.
    """
    signals = Signals()
    workers: list[_Worker] = []
    metrics = tempfile.TemporaryDirectory(prefix="shopql-metrics-")
    os.environ[WORKERS_DIRECTORY] = metrics.name
    try:
        while not signals.received:
            workers = [worker for worker in workers if not worker.has_ended()]
            if any(worker.has_started for worker in workers):
                on_serving()
            while len(workers) < count and not signals.received:
                workers.append(_Worker(run))
            time.sleep(POLL_SECONDS)
    finally:
        _stop(workers, listener, shutdown_delay, signals)
        metrics.cleanup()


def _stop(
    workers: list["_Worker"], listener: socket.socket, delay: float, signals: "Signals"
) -> None:
    for worker in workers:
        worker.process.terminate()
    stop_listening = time.monotonic() + delay
    while running := [worker for worker in workers if worker.process.is_alive()]:
        left = stop_listening - time.monotonic()
        if left <= 0 and listener.fileno() >= 0:
            # The port stays open for as long as any process holds the listener, and this one
            # would leave newcomers unanswered.
            ignore_new_connections(listener)
            listener.close()
        for worker in running:
            if signals.has_second_ctrl_c:
                worker.process.kill()
            elif left < -HUNG_SECONDS:
                worker.kill_as_hung(HUNG_SECONDS)
        time.sleep(left if 0 < left < POLL_SECONDS else POLL_SECONDS)


class Signals:
    """Notes each SIGINT and SIGTERM, in place of what they would do."""

    def __init__(self) -> None:
        self.received: list[int] = []
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda received, _: self.received.append(received))

    @property
    def has_second_ctrl_c(self) -> bool:
        return signal.SIGINT in self.received[1:]


class _Worker:
    def __init__(self, run: RunWorker) -> None:
        self.has_started = False
        # Counted in polls and not by a clock, so that a pause of the whole server kills nobody.
        self._silent_seconds = 0.0
        self._sign_of_life = _spawn.RawValue("b", False)  # in memory that both processes share
        show_life = partial(setattr, self._sign_of_life, "value", True)
        self.process = _spawn.Process(target=run, args=(show_life,))
        # The terminal's signals would end a worker abruptly, or with a traceback if it is still
        # importing its code. So it inherits them blocked, and gets SIGTERM from here.
        resource_tracker.ensure_running()  # now, because starting it unblocks SIGINT
        signal.pthread_sigmask(signal.SIG_BLOCK, _TERMINAL_SIGNALS)
        try:
            self.process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _TERMINAL_SIGNALS)

    def has_ended(self) -> bool:
        """To be asked every POLL_SECONDS. It kills a worker that hangs."""
        self._silent_seconds += POLL_SECONDS
        if self._sign_of_life.value:
            self._sign_of_life.value = False
            self.has_started, self._silent_seconds = True, 0
        patience = HUNG_SECONDS if self.has_started else START_SECONDS
        if self._silent_seconds > patience:
            self.kill_as_hung(patience)
        if (status := self.process.exitcode) is None:
            return False
        if status == STARTUP_FAILURE:
            raise ShopqlError("A worker could not start. The lines above say why.")
        logger.warning("Worker %s ended with status %s, and is replaced", self.process.pid, status)
        return True

    def kill_as_hung(self, seconds: float) -> None:
        logger.error("Worker %s has hung for %s s, and is killed", self.process.pid, seconds)
        self.process.kill()
        self.process.join()
