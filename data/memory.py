"""Reading shops from the worker's own memory, which is tried before anything else.

A read goes one of three ways:

- Redis has lately answered a ping, which shows that the copies are good (`cache/tracking.py`).
  They are used at once, and the request's DataLoader reads the other shops from Redis or SQL.
- The last ping is too old, and every shop has a copy. The read waits for the next ping.
- The last ping is too old, and Redis must be asked anyway. The DataLoader reads all the shops.
"""

import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import partial
from typing import Any

from shopql.data.cache.copies import NOT_HELD, Copies, NotHeld
from shopql.data.cache.tracking import Tracker
from shopql.data.metrics import Metrics
from shopql.data.records import Answer, Shop
from shopql.data.util.futures import Later

Ids = Sequence[int | None]
Load = Callable[[Ids], Awaitable[list[Answer]]]
"""Begins at once to read these shops the long way, through Redis."""


class Memory:
    def __init__(self, copies: Copies, tracker: Tracker, metrics: Metrics) -> None:
        self.copies = copies
        self.tracker = tracker
        self._metrics = metrics
        # Hits are counted here and passed on to the metrics now and then, because taking a metric's
        # lock would cost more than the hit itself. Sentinels are the hits on "no such shop".
        self._hits = self._sentinels = 0

    def shop(self, shop_id: int | None) -> Shop | NotHeld | None:
        """The copy, if it can be used with no wait at all."""
        shop = self.copies.get(shop_id)
        if shop is NOT_HELD or not self.tracker.allows(time.monotonic()):
            return NOT_HELD
        self._hits += 1
        self._sentinels += shop is None
        return shop

    def at_hand(self, ids: Collection[int]) -> dict[int, Shop | None]:
        """The same for many ids. Those that have no such copy are left out."""
        held = self.copies.held_among(ids)
        if not held or not self.tracker.allows(time.monotonic()):
            return {}
        shops, _ = self.copies.get_many(held)
        self._count(shops, lacking=0)
        return dict(zip(held, shops, strict=True))

    def shops(self, ids: Ids, load: Load) -> list[Answer] | Awaitable[list[Answer]]:
        """A shop that cannot be read has its exception in the list, and spoils no other."""
        shops, lacking = self.copies.get_many(ids)
        if len(lacking) == len(ids):
            return load(ids) if ids else []
        if self.tracker.allows(asked := time.monotonic()):
            return self._complete(ids, shops, lacking, load)
        if lacking or not self.tracker.is_worth_waiting_for():
            return load(ids)
        return Later(partial(self._read_after_ping, ids, load, asked))

    def update_metrics(self) -> None:
        hits, sentinels, self._hits, self._sentinels = self._hits, self._sentinels, 0, 0
        self._metrics.memory_hits.inc(hits)
        self._metrics.hit.inc(hits - sentinels)
        self._metrics.sentinel.inc(sentinels)
        self._metrics.memory_bytes.set(self.copies.used_bytes)

    async def _read_after_ping(self, ids: Ids, load: Load, asked: float) -> list[Answer]:
        if not await self.tracker.wait_until_allowed(asked):
            return await load(ids)
        # The copies are looked up again, as news of a change may have come before the answer.
        shops = self._complete(ids, *self.copies.get_many(ids), load)
        return shops if isinstance(shops, list) else await shops

    def _complete(
        self, ids: Ids, shops: list[Any], lacking: list[int], load: Load
    ) -> list[Answer] | Awaitable[list[Answer]]:
        """Loads the shops at the indexes `lacking`, and puts them among the copies."""
        self._count(shops, len(lacking))
        if not lacking:
            return shops
        loading = load([ids[index] for index in lacking])
        return Later(partial(_put_among, shops, lacking, loading), loading)

    def _count(self, shops: list[Any], lacking: int) -> None:
        """Counts a list of hits, in which `lacking` places hold NOT_HELD instead."""
        self._hits += len(shops) - lacking
        self._sentinels += len(shops) - len(list(filter(None, shops)))


async def _put_among(
    shops: list[Answer], indexes: list[int], loading: Awaitable[list[Answer]]
) -> list[Answer]:
    for index, answer in zip(indexes, await loading, strict=True):
        shops[index] = answer
    return shops
