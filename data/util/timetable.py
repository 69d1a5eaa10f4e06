"""Knowing which of many things are due, with little work for each."""

import heapq
from typing import Any

from shopql.data.util.clock import Clock

SLOTS_PER_SECOND = 4


class Timetable:
    """Things are grouped by the quarter of a second, so each may be due that much too early."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._slot_of: dict[Any, int] = {}
        self._things_in: dict[int, set[Any]] = {}
        self._slots: list[int] = []  # a heap of the keys of `_things_in`

    def add(self, thing: Any, time: float) -> None:
        """`time` is in seconds since 1970. One that is over an hour away counts as an hour."""
        slot = self._slot_of[thing] = int(min(time, self._clock.time() + 3600) * SLOTS_PER_SECOND)
        if slot not in self._things_in:
            self._things_in[slot] = set()
            heapq.heappush(self._slots, slot)
        self._things_in[slot].add(thing)

    def remove(self, thing: Any) -> bool:
        """Returns whether it was there."""
        slot = self._slot_of.pop(thing, None)
        if slot in self._things_in:
            self._things_in[slot].remove(thing)
        return slot is not None

    def due(self, within: float) -> list[Any]:
        """The things that are due in so many seconds from now. The caller must remove them."""
        things: list[Any] = []
        while self._slots and self._slots[0] <= (self._clock.time() + within) * SLOTS_PER_SECOND:
            things += self._things_in.pop(heapq.heappop(self._slots))
        return things
