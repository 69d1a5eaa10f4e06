"""Letting one large request at a time go on, so that their memory does not add up."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shopql.server.plans.pacing.work import Work

MAX_IDLE_IN_ROOM_SECONDS = 3
"""How long a request may wait for data in the room, in all, while others wait for the room."""
WATCH_SECONDS = 0.05


class Room:
    """A lock that large requests get in order, and that is taken from one that idles with it."""

    def __init__(
        self,
        is_computing: Callable[["Work"], bool],
        wait_for_space: Callable[[], Awaitable[None]] | None,
    ) -> None:
        self.lock = asyncio.Lock()
        self.large_requests = 0
        """The occupant, and those that wait."""
        self._is_computing = is_computing
        self._wait_for_space = wait_for_space
        self._next_watch: asyncio.TimerHandle | None = None

    def apply(self, work: "Work") -> asyncio.Task[None]:
        """Gives the request's admission, which is done once it is in the room. End with `leave`.

        It is a task because several tasks of one request may have to wait for it.
        """
        self.large_requests += 1
        return asyncio.create_task(self._admit(work))

    def leave(self, admission: asyncio.Task[None]) -> None:
        """Frees the room if the request was in it, and otherwise ends its wait."""
        self.large_requests -= 1
        if not admission.cancel() and not admission.cancelled():
            if self._next_watch:
                self._next_watch.cancel()
                self._next_watch = None
            self.lock.release()

    async def _admit(self, work: "Work") -> None:
        await self.lock.acquire()
        try:
            if self._wait_for_space:
                await self._wait_for_space()
        except BaseException:
            self.lock.release()
            raise
        self._watch(work, 0)

    def _watch(self, occupant: "Work", idle_seconds: float) -> None:
        """Looks often at whether the occupant keeps others waiting while it computes nothing."""
        if idle_seconds >= MAX_IDLE_IN_ROOM_SECONDS:
            occupant.evict()
        if self.large_requests > 1 and not self._is_computing(occupant):
            idle_seconds += WATCH_SECONDS
        self._next_watch = asyncio.get_running_loop().call_later(
            WATCH_SECONDS, self._watch, occupant, idle_seconds
        )
