"""Keeps the listener's backlog short: the connections that wait in the kernel to be accepted.

The event loop accepts one connection in each of its rounds, which spreads them well over idle
workers. But while long work makes each round take milliseconds, a newcomer would wait for seconds
behind a flood of connections. So after a slow round, the worker accepts several more.
"""

import asyncio
import socket
from collections.abc import Callable
from time import perf_counter
from typing import Any

from shopql.server.http.line import Line

SLOW_ROUND_SECONDS = 0.002
# Each holds a file for a few rounds before another connection is dropped to make room for it.
MAX_AT_ONCE = 32


class Backlog:
    def __init__(self, listener: socket.socket, max_connections: int, line: Line) -> None:
        listener.setblocking(False)
        self._listener = listener
        self._line = line
        self._at_once = min(MAX_AT_ONCE, max_connections // 8)
        self._will_look = False
        self._arriving: set[asyncio.Task[Any]] = set()  # asyncio itself holds tasks only weakly

    def note_arrival(self, new_protocol: Callable[[], asyncio.Protocol]) -> None:
        if not self._will_look:
            self._will_look = True
            asyncio.get_running_loop().call_soon(self._look, new_protocol, perf_counter())

    def _look(self, new_protocol: Callable[[], asyncio.Protocol], round_begun: float) -> None:
        self._will_look = False
        if perf_counter() - round_begun < SLOW_ROUND_SECONDS or self._line.is_resting:
            return
        loop = asyncio.get_running_loop()
        for _ in range(self._at_once):
            try:
                accepted, _ = self._listener.accept()
            except OSError:  # none is waiting, or the worker is shutting down
                return
            task = loop.create_task(loop.connect_accepted_socket(new_protocol, accepted))
            self._arriving.add(task)
            task.add_done_callback(self._arriving.discard)
