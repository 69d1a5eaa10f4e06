"""Keeps each round of the event loop short, however many connections have requests waiting.

In a *round*, the loop polls its sockets and runs all callbacks that are ready. In a *turn*, one
connection parses a little of what it has received, and begins one request at most.
"""

import asyncio
import contextvars
from collections import deque
from collections.abc import Callable
from time import perf_counter

# How much of a round goes to turns that are taken at once, and to each of the two lines.
AT_ONCE_SECONDS = 0.005
SHORT_LINE_SECONDS = 0.005
LONG_LINE_SECONDS = 0.002

SHORT_BYTES = 2**12
"""The most that a request in the short line has, with its head, which cookies may fill."""

# When the lines have not emptied for BUSY_SECONDS, the worker rests for REST_TICKS ticks.
BUSY_SECONDS = 0.1
REST_TICKS = 10
TICK_SECONDS = 0.001

Turn = Callable[[], None]


class Line:
    """For the first few milliseconds of a round, a connection takes its turn as its bytes arrive.

    After that it waits in line, as does one that has sent more than a turn deals with. Those that
    have sent little have a line of their own, so they never wait behind a crowd of long requests.

    While the line never empties, the worker rests from clients' work now and then. One poll of the
    change log takes dozens of rounds, and in a rest those are quick. Without rests it would fall a
    second behind, Redis would no longer be trusted, and every read would go to SQL just when the
    worker is busiest.
    """

    def __init__(self, now: Callable[[], float] = perf_counter) -> None:
        self.is_resting = False
        self._now = now
        self._at_once_until: float | None = None
        self._short: deque[Turn] = deque()
        self._long: deque[Turn] = deque()
        self._busy_since: float | None = None

    def may_go_at_once(self) -> bool:
        if self._at_once_until is None:
            self._at_once_until = self._now() + AT_ONCE_SECONDS
            asyncio.get_running_loop().call_soon(self._end_round)
        return self._now() < self._at_once_until and not self.is_resting

    def join(self, turn: Turn, waiting_bytes: int) -> None:
        (self._short if waiting_bytes <= SHORT_BYTES else self._long).append(turn)
        if self._busy_since is None:
            self._busy_since = self._now()
            self._move_in_next_round()

    def _end_round(self) -> None:
        self._at_once_until = None

    def _move(self) -> None:
        for line, seconds in ((self._short, SHORT_LINE_SECONDS), (self._long, LONG_LINE_SECONDS)):
            end = self._now() + seconds
            while line and self._now() < end:
                line.popleft()()

        assert self._busy_since is not None
        if not (self._short or self._long):
            self._busy_since = None
        elif self._now() - self._busy_since < BUSY_SECONDS:
            self._move_in_next_round()
        else:
            self._rest(REST_TICKS)

    def _move_in_next_round(self) -> None:
        # An empty context, or one request's variables would be seen by those of other clients.
        asyncio.get_running_loop().call_soon(self._move, context=contextvars.Context())

    def _rest(self, ticks_left: int) -> None:
        """It is counted in ticks, as its first rounds are still long with work already begun."""
        self.is_resting = ticks_left > 0
        if self.is_resting:
            asyncio.get_running_loop().call_later(TICK_SECONDS, self._rest, ticks_left - 1)
        else:
            self._busy_since = self._now()
            self._move_in_next_round()
