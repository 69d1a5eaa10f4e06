"""Keeps a flood of ids that were never shops away from SQL, and out of Redis."""

import time
from collections.abc import Iterable

from shopql.data.metrics import Metrics
from shopql.data.sync.id_set import IdSet
from shopql.data.sync.relay import Relay

FIRST_ABSENT_IDS = 10_000
ABSENT_IDS_PER_SECOND = 20


class FloodGuard:
    """Absent ids have an allowance: FIRST_ABSENT_IDS once, and ABSENT_IDS_PER_SECOND for ever.

    Within it they are read from SQL and cached as "", like any other id. Past it, the set of all
    ids answers for them.
    """

    def __init__(self, ids: IdSet, relay: Relay, metrics: Metrics) -> None:
        self._ids = ids
        self._relay = relay
        self._metrics = metrics
        self._first_left = FIRST_ABSENT_IDS
        self._second = 0
        self._left_this_second = 0

    def count_absent(self, ids: list[int]) -> None:
        """Counts ids that SQL was asked for in vain."""
        self._ids.count_absent(ids)
        # While the first allowance lasts, ids are charged here, once SQL has shown them to be
        # absent. After that they are charged beforehand, in `rule_out`.
        if self._first_left > 0:
            within_rate = self._take_from_rate(len(ids))
            self._first_left -= len(ids) - within_rate
        # The scan begins at half the allowance, so that the set is ready when it is needed.
        if self._first_left <= FIRST_ABSENT_IDS // 2:
            self._ids.learn()

    async def rule_out(self, ids: Iterable[int]) -> dict[int, None]:
        """Those of `ids` that are past the allowance and certainly no shop's."""
        if self._first_left > 0 or not self._ids.ready:
            return {}
        unknown = [shop_id for shop_id in ids if shop_id not in self._ids]
        excess = unknown[self._take_from_rate(len(unknown)) :]
        # Another worker may have acknowledged a new shop that this one has not heard of yet.
        if not excess or not await self._relay.follower_caught_up() or not self._ids.ready:
            return {}
        absent = {shop_id: None for shop_id in excess if shop_id not in self._ids}
        self._metrics.id_set.inc(len(absent))
        return absent

    def _take_from_rate(self, count: int) -> int:
        """Returns how many of `count` ids fit into what is left of this second's allowance."""
        if (second := int(time.monotonic())) != self._second:
            self._second, self._left_this_second = second, ABSENT_IDS_PER_SECOND
        admitted = min(count, self._left_this_second)
        self._left_this_second -= admitted
        return admitted
