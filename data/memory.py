"""Reading shops from the worker's own memory, which is tried before anything else.

A read goes one of three ways:

- The worker has a copy, and Redis has lately answered a ping. The copy is returned at once.
- It has a copy, but the last ping is too old. The read waits for the next one, and looks again.
  `sync/tracking.py` explains why a ping shows that a copy is still good.
- It has no copy. The request's DataLoader reads the shop from Redis or SQL.
"""

import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import partial
from typing import Any

from shopql.data.cache.copies import NOT_HELD, Copies
from shopql.data.metrics import Metrics
from shopql.data.records import Answer, LargeShop, Shop
from shopql.data.sync.tracking import Tracker
from shopql.data.util.tasks import Later

Ids = Sequence[int | None]
Answers = list[Answer] | Awaitable[list[Answer]]
Load = Callable[[Ids], Awaitable[list[Answer]]]
"""Begins at once to read these shops the long way, through Redis."""


class Memory:
    """`shop` and `shops` return the answer if it is at hand, and otherwise something to await."""

    def __init__(self, copies: Copies, tracker: Tracker, metrics: Metrics) -> None:
        self.copies = copies
        self.tracker = tracker
        self._metrics = metrics
        # Hits are counted here and passed on to the metrics now and then, because taking a metric's
        # lock would cost more than the hit itself. Sentinels are the hits on "no such shop".
        self._hits = self._sentinels = 0

    def shop(self, shop_id: int | None, load: Load) -> Shop | Awaitable[Shop | None] | None:
        shop = self.copies.get(shop_id)
        if shop is NOT_HELD:
            return only_shop_of(load([shop_id]))
        if not self.tracker.allows(asked := time.monotonic()):
            return only_shop_of(self._after_ping([shop_id], load, asked))
        self._hits += 1
        self._sentinels += shop is None
        return shop

    def shops(self, ids: Ids, load: Load) -> Answers:
        """A shop that cannot be read has its exception in the list, and spoils no other."""
        shops, lacking = self.copies.get_many(ids)
        if len(lacking) == len(ids):
            return load(ids) if ids else []
        if lacking:
            held = [i for i, shop in zip(ids, shops, strict=True) if shop is not NOT_HELD]
            loading = load([ids[index] for index in lacking])
            return Later(partial(_insert, self.shops(held, load), lacking, loading), loading)
        if not self.tracker.allows(asked := time.monotonic()):
            return self._after_ping(ids, load, asked)
        return self._counted(shops)

    def at_hand(self, ids: Collection[int]) -> dict[int, Shop | None]:
        """Those of these ids that can be answered with no wait at all."""
        held = self.copies.held_among(ids)
        if not held or not self.tracker.allows(time.monotonic()):
            return {}
        shops, _ = self.copies.get_many(held)
        return dict(zip(held, self._counted(shops), strict=True))

    def update_metrics(self) -> None:
        hits, sentinels, self._hits, self._sentinels = self._hits, self._sentinels, 0, 0
        self._metrics.memory_hits.inc(hits)
        self._metrics.hit.inc(hits - sentinels)
        self._metrics.sentinel.inc(sentinels)
        self._metrics.memory_bytes.set(self.copies.used_bytes)

    def _after_ping(self, ids: Ids, load: Load, asked: float) -> Awaitable[list[Answer]]:
        async def look_again() -> list[Answer]:
            if await self.tracker.wait_until_allowed(asked):
                # The news of a change may have come before the answer, and dropped a copy.
                shops, lacking = self.copies.get_many(ids)
                if not lacking:
                    return self._counted(shops)
            return await load(ids)

        return Later(look_again) if self.tracker.is_worth_waiting_for() else load(ids)

    def _counted(self, hits: list[Any]) -> list[Any]:
        self._hits += len(hits)
        self._sentinels += len(hits) - len(list(filter(None, hits)))
        return hits


def only_shop_of(loading: Awaitable[list[Answer]]) -> Awaitable[Shop | None]:
    async def unpack() -> Shop | None:
        [shop] = await loading
        if isinstance(shop, Exception):
            raise shop
        return await shop if isinstance(shop, LargeShop) else shop

    return Later(unpack, loading)


async def _insert(
    copies: Answers, indexes: list[int], loading: Awaitable[list[Answer]]
) -> list[Answer]:
    """Puts the loaded shops at their `indexes` among the copies."""
    shops = copies if isinstance(copies, list) else await copies
    for index, answer in zip(indexes, await loading, strict=True):
        shops.insert(index, answer)
    return shops
