"""Reading shops from the worker's own memory, which is tried before anything else."""

import asyncio
from collections.abc import Awaitable, Collection, Generator, Sequence
from itertools import repeat
from typing import Any, Protocol

import msgspec

from shopql.data.cache.copies import NOT_HELD, Copies
from shopql.data.cache.tracking import Tracker
from shopql.data.metrics import Metrics
from shopql.data.records import Answer, LargeShop, Shop


class DeferrableId(int):
    """An id for which the loader may give a LargeShop, to be read later, instead of the shop."""

    __slots__ = ()


class Loader(Protocol):
    def load(self, key: int | None, /) -> Awaitable[Any]:
        """Begins at once to read a shop the long way, through Redis."""


class Request(Protocol):
    @property
    def loader(self) -> Loader:
        """Asked for only when a shop is not in memory, as making one takes time."""


class Memory:
    """Its methods return the answer if that is at hand, and otherwise something to await.

    That is never a coroutine, which would need a task of its own to run beside other fields.
    """

    def __init__(self, copies: Copies, tracker: Tracker, metrics: Metrics) -> None:
        self.copies = copies
        self.tracker = tracker
        self._metrics = metrics
        # Counted here and passed on now and then, as a metric's lock would cost more than the hit.
        self._hits = self._sentinels = 0

    def shop(self, shop_id: int | None, request: Request) -> Shop | Awaitable[Shop | None] | None:
        shop = self.copies.get(shop_id)
        if shop is NOT_HELD:
            return _One(_load(request.loader, shop_id))
        asked = self.tracker.now()
        if not self.tracker.allows(asked):
            if not self.tracker.is_worth_waiting_for():
                return _One(_load(request.loader, shop_id))
            return _OneAfterPing(self, shop_id, request, asked)
        self._hits += 1
        self._sentinels += shop is None
        return shop

    def shops(
        self, ids: Sequence[int | None], request: Request
    ) -> list[Answer] | Awaitable[list[Answer]]:
        """A shop that cannot be read has its exception in the list, and spoils no other."""
        shops, lacking = self.copies.get_many(ids)
        asked = self.tracker.now()
        holds_any = len(lacking) < len(ids)
        if is_allowed := holds_any and self.tracker.allows(asked):
            self.count(shops, len(lacking))
            if not lacking:
                return shops
        elif not (holds_any and self.tracker.is_worth_waiting_for()):
            return _Many(list(map(_load, repeat(request.loader), ids)), range(len(ids)))
        # These go to Redis now, while the ping may still be on its way.
        if lacking:
            loader = request.loader
            for index in lacking:
                shops[index] = _load(loader, ids[index])
        pending = _Many(shops, lacking)
        if is_allowed:
            return pending
        return _ManyAfterPing(self, ids, pending, request, asked, self.copies.removals)

    def at_hand(self, ids: Collection[int]) -> dict[int, Shop | None]:
        """Those of these ids that can be answered with no wait at all."""
        held = self.copies.held_among(ids)
        if not held or not self.tracker.allows(self.tracker.now()):
            return {}
        shops, _ = self.copies.get_many(held)
        self.count(shops)
        return dict(zip(held, shops, strict=True))

    def count(self, shops: list[Any], lacking: int = 0) -> None:
        self._hits += len(shops) - lacking
        self._sentinels += len(shops) - len(list(filter(None, shops)))

    def update_metrics(self) -> None:
        hits, sentinels, self._hits, self._sentinels = self._hits, self._sentinels, 0, 0
        self._metrics.memory_hits.inc(hits)
        self._metrics.hit.inc(hits - sentinels)
        self._metrics.sentinel.inc(sentinels)
        self._metrics.memory_bytes.set(self.copies.used_bytes)


def _load(loader: Loader, shop_id: int | None) -> Awaitable[Any]:
    return loader.load(None if shop_id is None else DeferrableId(shop_id))


def _give_up(load: object) -> None:
    """For a request that has ended early, so that asyncio logs no failed load as overlooked."""
    if isinstance(load, asyncio.Future) and not load.cancel() and not load.cancelled():
        load.exception()


class _One(msgspec.Struct):
    load: Awaitable[Any]

    def __await__(self) -> Generator[Any, None, Shop | None]:
        shop: Shop | LargeShop | None = yield from self.load.__await__()
        return (yield from shop.__await__()) if isinstance(shop, LargeShop) else shop

    def cancel(self) -> None:
        _give_up(self.load)


class _Many(msgspec.Struct):
    """A list of answers, in which those at `loading` have yet to be awaited."""

    shops: list[Any]
    loading: Sequence[int]

    def __await__(self) -> Generator[Any, None, list[Answer]]:
        shops = self.shops
        for index in self.loading:
            try:
                shops[index] = yield from shops[index].__await__()
            except Exception as error:
                shops[index] = error
        return shops

    def cancel(self) -> None:
        for index in self.loading:
            _give_up(self.shops[index])


# A copy that was found before the ping was answered may have been dropped since. So these two
# look again once it has been, unless no copy at all has gone.


class _OneAfterPing(msgspec.Struct):
    memory: Memory
    id: int | None
    request: Request
    asked: float

    def __await__(self) -> Generator[Any, None, Shop | None]:
        if (yield from self.memory.tracker.wait_until_allowed(self.asked)):
            shop = self.memory.copies.get(self.id)
            if shop is not NOT_HELD:
                self.memory.count([shop])
                return shop
        return (yield from _One(_load(self.request.loader, self.id)).__await__())


class _ManyAfterPing(msgspec.Struct):
    memory: Memory
    ids: Sequence[int | None]
    pending: _Many
    request: Request
    asked: float
    removals: int

    def __await__(self) -> Generator[Any, None, list[Answer]]:
        is_allowed = yield from self.memory.tracker.wait_until_allowed(self.asked)
        if not is_allowed or self.memory.copies.removals != self.removals:
            self._look_again(is_allowed)
        self.memory.count(self.pending.shops, len(self.pending.loading))
        return (yield from self.pending.__await__())

    def _look_again(self, is_allowed: bool) -> None:
        shops, loading = self.pending.shops, set(self.pending.loading)
        held = self.memory.copies.get_many(self.ids)[0] if is_allowed else [NOT_HELD] * len(shops)
        for index, shop in enumerate(held):
            if shop is not shops[index] and index not in loading:
                shops[index] = _load(self.request.loader, self.ids[index])
                loading.add(index)
        self.pending.loading = list(loading)

    def cancel(self) -> None:
        self.pending.cancel()
