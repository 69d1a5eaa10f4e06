"""Deciding which request gets the next slice of a worker's time."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from time import perf_counter, thread_time
from typing import TYPE_CHECKING

from shopql.server.plans.pacing.room import Room
from shopql.server.plans.pacing.runner import Runner

if TYPE_CHECKING:
    from shopql.server.plans.pacing.work import Work

SLICE_SECONDS = 0.004

# The less processor time a request has had, the better it is treated. It passes these in order:
# 1. At first it never waits for a slice.
NEVER_WAITS_SECONDS = 0.0005
# 2. Then it has a head start: it needs no slice, unless this round of the event loop is long.
HEAD_START_SECONDS = 0.002
# 3. Then it needs slices, but counts as quick, and gets them before all others.
QUICK_SECONDS = 0.006
# 4. Then it still goes before heavy requests, which are those that have had more than this.
HEAVY_SECONDS = 0.030

LONG_ROUND_SECONDS = 0.020
"""Once head starts have made a round this long, no more are given in it."""
MAX_HEAVY_REQUESTS = 32
"""With so many set aside half done, step 4 is skipped, so that no more grow and hold memory."""
REST_POLL_SECONDS = 0.002
TASKS_PER_SLICE = 32
"""A request has a task for each `async` resolver. At most this many are woken for one slice."""


class Pacer:
    """What the requests of one worker share: the slices, the room and a spare greenlet."""

    def __init__(
        self,
        processor_time: Callable[[], float] = thread_time,
        wall_time: Callable[[], float] = perf_counter,
        *,
        is_resting: Callable[[], bool] = lambda: False,
        wait_for_space: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """Only `shopql serve` gives the last two, as only it knows of the connections.

        No slice is given while the worker `is_resting`, and a large request does not begin until
        `wait_for_space` says that there is memory for its reply.
        """
        self.processor_time = processor_time
        self.wall_time = wall_time
        self.room = Room(self._is_computing, wait_for_space)
        self.spare_runner: Runner | None = None
        self._is_resting = is_resting
        self._waiting: dict[Work, deque[asyncio.Future[None]]] = {}
        self._is_for_the_oldest = False  # whether the last slice went to the oldest request
        # The rest is about the current round.
        self._chosen: Work | None = None  # if none was waiting, any request may use the slice
        self._slice_ends: float | None = None
        self._head_starts_began: float | None = None
        self._will_end_round = False

    def may_go_on(self, work: "Work") -> bool:
        """Whether `work` may use the slice of this round, and some of that is left."""
        if self._chosen not in (None, work) or self._is_resting():
            return False
        if self._slice_ends is None:
            self._slice_ends = self.wall_time() + SLICE_SECONDS
            self._schedule_end_of_round()
        return self.wall_time() < self._slice_ends

    def is_round_short(self, seconds: float) -> bool:
        """Whether this round is short enough yet for a request that may take so long unpaced."""
        now = self.processor_time()
        if self._head_starts_began is None:
            self._head_starts_began = now
            self._schedule_end_of_round()
        return now - self._head_starts_began < max(LONG_ROUND_SECONDS, seconds)

    def next_slice(self, work: "Work") -> asyncio.Future[None]:
        future = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(work, deque()).append(future)
        self._schedule_end_of_round()
        return future

    def _is_computing(self, work: "Work") -> bool:
        return work is self._chosen or work in self._waiting

    def _schedule_end_of_round(self) -> None:
        if not self._will_end_round:
            self._will_end_round = True
            asyncio.get_running_loop().call_soon(self._end_round)

    def _end_round(self) -> None:
        """Ends this round's slice, and wakes the request that gets the next."""
        self._will_end_round = False
        self._slice_ends = self._head_starts_began = self._chosen = None
        if not self._waiting:
            return
        if self._is_resting():
            asyncio.get_running_loop().call_later(REST_POLL_SECONDS, self._schedule_end_of_round)
            return
        self._chosen = self._choose()
        futures, woken = self._waiting[self._chosen], 0
        while futures and woken < TASKS_PER_SLICE:
            if not (future := futures.popleft()).cancelled():
                future.set_result(None)
                woken += 1
        if not futures:
            del self._waiting[self._chosen]
        self._schedule_end_of_round()

    def _choose(self) -> "Work":
        """Every other slice goes to the oldest request, and the rest to those that have had little.

        Heavy requests thus finish one after another, rather than all hold their memory at once.
        """
        self._is_for_the_oldest = not self._is_for_the_oldest
        if self._is_for_the_oldest:
            return min(self._waiting, key=lambda work: work.begun)
        if quick := [work for work in self._waiting if work.seconds <= QUICK_SECONDS]:
            return min(quick, key=lambda work: (work.body_bytes, work.seconds))
        if sum(work.seconds > HEAVY_SECONDS for work in self._waiting) >= MAX_HEAVY_REQUESTS:
            return min(self._waiting, key=lambda work: work.begun)
        return min(self._waiting, key=lambda work: (work.seconds > HEAVY_SECONDS, work.begun))
