"""Reading shops from the worker's own memory, which is tried before anything else.

A read goes one of three ways:

- The worker has a copy, and Redis has lately answered a ping. The copy is returned at once.
- It has a copy, but the last ping is too old. The read waits for the next one, and looks again.
  `cache/tracking.py` explains why a ping shows that a copy is still good.
- It has no copy. The request's DataLoader reads the shop from Redis or SQL.
"""

from collections.abc import Awaitable, Collection, Generator, Sequence
from typing import Any, Protocol

import msgspec

from shopql.data.cache.copies import NOT_HELD, Copies
from shopql.data.cache.tracking import Tracker
from shopql.data.metrics import Metrics
from shopql.data.records import Answer, LargeShop, Shop
from shopql.data.util.futures import give_up


class ManyIds(tuple[int | None, ...]):
    """The loader's key for one of shopql's own fields. A future for each id would cost more than
    its shop. The answer is a list, in which a LargeShop is left to be read later."""

    __slots__ = ()


class Loader(Protocol):
    def load(self, key: ManyIds, /) -> Awaitable[Any]:
        """Begins at once to read the long way, through Redis."""


class Request(Protocol):
    @property
    def loader(self) -> Loader:
        """Asked for only when a shop is not in memory, as making one takes time."""


class Memory:
    """`shop` and `shops` return the answer if it is at hand, and otherwise something to await.

    What they return is never a coroutine, which would need a task of its own to run beside the
    request's other fields. It is one of the small classes at the end of this file.
    """

    def __init__(self, copies: Copies, tracker: Tracker, metrics: Metrics) -> None:
        self.copies = copies
        self.tracker = tracker
        self._metrics = metrics
        # Hits are counted here and passed on to the metrics now and then, because taking a metric's
        # lock would cost more than the hit itself. Sentinels are the hits on "no such shop".
        self._hits = self._sentinels = 0

    def shop(self, shop_id: int | None, request: Request) -> Shop | Awaitable[Shop | None] | None:
        shop = self.copies.get(shop_id)
        if shop is NOT_HELD:
            return load_one(request, shop_id)
        asked = self.tracker.now()
        if not self.tracker.allows(asked):
            if not self.tracker.is_worth_waiting_for():
                return load_one(request, shop_id)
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
        if holds_any and self.tracker.allows(asked):
            self.count(shops, len(lacking))
            return _load_some(request, ids, shops, lacking) if lacking else shops
        if not (holds_any and self.tracker.is_worth_waiting_for()):
            return load_all(request, ids)
        # What is lacking goes to Redis now, while the ping is still on its way.
        rest = _load_some(request, ids, shops, lacking)
        return _ManyAfterPing(self, ids, rest, request, asked, self.copies.removals)

    def at_hand(self, ids: Collection[int]) -> dict[int, Shop | None]:
        """Those of these ids that can be answered with no wait at all."""
        held = self.copies.held_among(ids)
        if not held or not self.tracker.allows(self.tracker.now()):
            return {}
        shops, _ = self.copies.get_many(held)
        self.count(shops)
        return dict(zip(held, shops, strict=True))

    def count(self, shops: list[Any], lacking: int = 0) -> None:
        """Counts a list of hits, in which `lacking` places hold NOT_HELD instead."""
        self._hits += len(shops) - lacking
        self._sentinels += len(shops) - len(list(filter(None, shops)))

    def update_metrics(self) -> None:
        hits, sentinels, self._hits, self._sentinels = self._hits, self._sentinels, 0, 0
        self._metrics.memory_hits.inc(hits)
        self._metrics.hit.inc(hits - sentinels)
        self._metrics.sentinel.inc(sentinels)
        self._metrics.memory_bytes.set(self.copies.used_bytes)


def load_one(request: Request, shop_id: int | None) -> "_One":
    return _One(request.loader.load(ManyIds((shop_id,))))


def load_all(request: Request, ids: Sequence[int | None]) -> "_Many":
    return _load_some(request, ids, [NOT_HELD] * len(ids), range(len(ids)))


def _load_some(
    request: Request, ids: Sequence[int | None], shops: list[Any], indexes: Sequence[int]
) -> "_Many":
    load = request.loader.load(ManyIds(map(ids.__getitem__, indexes))) if indexes else None
    return _Many(shops, indexes, load)


class _One(msgspec.Struct):
    """A shop that has yet to come from `load`."""

    load: Awaitable[list[Answer]]

    def __await__(self) -> Generator[Any, None, Shop | None]:
        [shop] = yield from self.load.__await__()
        if isinstance(shop, Exception):
            raise shop
        return (yield from shop.__await__()) if isinstance(shop, LargeShop) else shop

    def cancel(self) -> None:
        give_up(self.load)


class _Many(msgspec.Struct):
    """A list of answers, of which those at `indexes` have yet to come from `load`."""

    shops: list[Any]
    indexes: Sequence[int]
    load: Awaitable[list[Answer]] | None

    def __await__(self) -> Generator[Any, None, list[Answer]]:
        if self.load is not None:
            for index, answer in zip(self.indexes, (yield from self.load.__await__()), strict=True):
                self.shops[index] = answer
        return self.shops

    def cancel(self) -> None:
        give_up(self.load)


# A copy that was found before the ping was answered may have been dropped since. So these two
# look again once it has been.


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
        return (yield from load_one(self.request, self.id).__await__())


class _ManyAfterPing(msgspec.Struct):
    memory: Memory
    ids: Sequence[int | None]
    rest: _Many
    """The copies that were held before the ping, and the load of the other shops."""
    request: Request
    asked: float
    removals: int
    """`Copies.removals` before the ping. If it is still the same, all those copies are good."""

    def __await__(self) -> Generator[Any, None, list[Answer]]:
        memory, shops = self.memory, self.rest.shops
        is_allowed = yield from memory.tracker.wait_until_allowed(self.asked)
        gone: list[int] = []
        if not is_allowed or memory.copies.removals != self.removals:
            held = memory.copies.get_many(self.ids)[0] if is_allowed else [NOT_HELD] * len(shops)
            gone = [
                i for i, shop in enumerate(shops) if shop is not NOT_HELD and shop is not held[i]
            ]
        for index in gone:
            shops[index] = NOT_HELD  # so that it is not counted as a hit
        again = _load_some(self.request, self.ids, shops, gone)
        memory.count(shops, len(self.rest.indexes) + len(gone))
        yield from self.rest.__await__()
        return (yield from again.__await__())

    def cancel(self) -> None:
        self.rest.cancel()
