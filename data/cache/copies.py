"""The shops that a worker holds in its own memory, within a limit in bytes.

This is only the storage. `sync/tracking.py` keeps it equal to Redis, and says when it may be used.
"""

import time
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import Enum
from itertools import accumulate, islice, repeat
from operator import attrgetter
from sys import getsizeof
from typing import Any, Final

import msgspec

from shopql.data.columns import Kind
from shopql.data.records import SHOP_COLUMNS, Shop

# What Python spends besides a copy's texts. A test compares these with the real bytes.
BYTES_PER_SENTINEL = 130
BYTES_PER_SHOP = 520
BYTES_PER_END = 100  # what it takes to know when the copy of an envelope runs out
LOOK_AHEAD_SECONDS = 10
"""The copy of an envelope may go this much too early, so that all are looked through seldom."""

FULL_SHARE = 0.98
"""Of the limit. Past this, a shop is kept only when it is fetched for the second time."""
EVICTED_SHARE = 0.01
"""Freed at once, as finding a dictionary's oldest keys is slow after many deletions."""
NEW_SHARE = 0.1
"""While copies that were read only once take this much of the memory, only they are evicted."""
LARGEST_SHARE = 1 / 16
"""A larger shop is not kept, as it would push out too many others."""

TURNED_AWAY_PER_BYTE = 1 / 4000
"""How many ids that a full memory turned away are remembered: a third as many as it holds shops."""
MAX_WANTED_BACK = 50
"""Reading so many more shops with a miss costs about as much as the miss itself."""

# Copies share their equal texts of these columns, up to so many texts of up to this length.
OFTEN_EQUAL = ("area", "open_hours")
MAX_SHARED_TEXTS = 4000
MAX_SHARED_LENGTH = 60

_TEXTS = [n for n, column in SHOP_COLUMNS.items() if column.kind in (Kind.TEXT, Kind.URL_LIST)]
_other_texts_of = attrgetter(*(name for name in _TEXTS if name not in OFTEN_EQUAL))


class NotHeld(Enum):
    NOT_HELD = "not held"


NOT_HELD: Final = NotHeld.NOT_HELD
"""Stands for an id that is not in memory. None is taken: it means "no such shop"."""


class Copies:
    """Evicts the coldest first, yet a hit on a hot shop costs one lookup in a dictionary.

    The copies lie in three tiers. A shop enters `_new`, and moves to `_hot` when it is used
    from there. Now and then all of `_hot` moves to `_cooling`, and each shop that is still in use
    moves back. Copies are evicted from `_new` as long as that holds its NEW_SHARE, so a scan that
    reads each shop once cannot push hot ones out. Otherwise they are evicted from `_cooling`.

    Once memory is full, a shop enters only when it is fetched for the second time. Most shops of
    a scan then cost no keeping and no evicting at all.
    """

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.used_bytes = 0
        self.is_tracked = False
        """Whether Redis is telling this worker of every change. If not, nothing is kept."""
        self._hot: dict[int | None, Shop | None] = {}
        self._cooling: dict[int | None, Shop | None] = {}
        self._new: dict[int | None, Shop | None] = {}
        self._turned_away: set[int] = set()
        self._wanted_back: deque[int] = deque(maxlen=MAX_WANTED_BACK)
        self._fetches: dict[int, set[int]] = {}
        self._shared_texts: dict[str | None, str | None] = {None: None}
        self._ends: dict[int | None, float] = {}
        self._none_ends_before = 0.0

    def get(self, shop_id: int | None) -> Shop | NotHeld | None:
        shop = self._hot.get(shop_id, NOT_HELD)
        if shop is NOT_HELD:
            colder = self._new if shop_id in self._new else self._cooling
            if shop_id in colder:
                shop = self._hot[shop_id] = colder.pop(shop_id)
        return shop

    def get_many(self, ids: Sequence[int | None]) -> tuple[list[Any], list[int]]:
        """What `get` gives for each id, and the indexes of those that are not held."""
        try:
            return list(map(self._hot.__getitem__, ids)), []
        except KeyError:
            shops = list(map(self._hot.get, ids, repeat(NOT_HELD)))
        lacking = []
        for index, shop in enumerate(shops):
            if shop is NOT_HELD:
                shops[index] = shop = self.get(ids[index])
                if shop is NOT_HELD:
                    lacking.append(index)
        return shops, lacking

    def held_among(self, ids: Collection[int]) -> list[Any]:
        return [*self._hot.keys() & ids, *self._cooling.keys() & ids, *self._new.keys() & ids]

    @contextmanager
    def fetching(self, ids: Iterable[int]) -> Iterator[set[int]]:
        """Goes around a read from Redis. Gives the set of those ids that have not changed since.

        Replies and invalidations come on different connections. So the news of a change can
        overtake a reply that was made before it, and that reply must then not be kept.
        """
        unchanged = set(ids) if self.is_tracked else set()
        self._fetches[id(unchanged)] = unchanged
        try:
            yield unchanged
        finally:
            del self._fetches[id(unchanged)]

    def keep(
        self, unchanged: set[int], shops: Mapping[int, Shop | None], ends: Mapping[int, float]
    ) -> None:
        """Keeps copies of those of the fetched `shops` that are `unchanged`.

        For each shop that came in an envelope, `ends` has the time since 1970 when that runs out.
        """
        ids = shops.keys() & unchanged
        if self.used_bytes > FULL_SHARE * self.max_bytes:
            ids = self._admit(ids)
        for shop_id in ids.difference(self.held_among(ids)):
            if shop_id in ends and ends[shop_id] < self._none_ends_before:
                continue
            shop = shops[shop_id]
            size = BYTES_PER_SENTINEL
            if shop is not None:
                if shop.own_fields and shop.has_unreadable_field:
                    continue  # an exception that is raised again and again grows each time
                size = self._shrink(shop)
                if size > LARGEST_SHARE * self.max_bytes:
                    continue
                shop.start_keeping(self, size)
            if shop_id in ends:
                self._ends[shop_id] = ends[shop_id]
                size += BYTES_PER_END
            self._new[shop.id if shop else shop_id] = shop  # an equal key would be one more object
            self.used_bytes += size
        if self.used_bytes > self.max_bytes:
            self._evict()

    def charge(self, size: int) -> None:
        """Counts the JSON that has been rendered from a copy, and is now kept on it."""
        self.used_bytes += size
        if self.used_bytes > self.max_bytes:
            self._evict()

    def drop(self, ids: Sequence[Any]) -> None:
        for unchanged in self._fetches.values():
            unchanged.difference_update(ids)
        self._wanted_back += filter(self._hot.get, ids)
        for tier in (self._hot, self._cooling, self._new):
            self._remove(tier, tier.keys() & ids)

    def take_wanted_back(self) -> set[int]:
        """The latest shops that were dropped while in use, and so will soon be asked for again."""
        ids = set(self._wanted_back)
        self._wanted_back.clear()
        return ids

    def drop_all(self) -> None:
        for unchanged in self._fetches.values():
            unchanged.clear()
        for tier in (self._hot, self._cooling, self._new):
            self._remove(tier, list(tier))

    def drop_run_out(self, within: float) -> None:
        """Drops the copies of envelopes that run out within so many seconds from now."""
        if (soon := time.time() + within) >= self._none_ends_before:
            self._none_ends_before = limit = soon + LOOK_AHEAD_SECONDS
            self.drop([shop_id for shop_id, end in self._ends.items() if end < limit])

    def cool_down(self) -> list[Any]:
        """Returns the ids that have been used since the last call."""
        used = list(self._hot)
        self._hot, self._cooling = {}, self._hot | self._cooling  # the coldest lie at the end
        return used

    def _admit(self, ids: set[int]) -> set[int]:
        """Those that were turned away lately. The others are remembered for their next time."""
        if len(self._turned_away) > self.max_bytes * TURNED_AWAY_PER_BYTE:
            self._turned_away.clear()
        admitted = ids & self._turned_away
        self._turned_away |= ids
        return admitted

    def _shrink(self, shop: Shop) -> int:
        """Has the shop share those texts that other shops have too. Returns its size in bytes."""
        values = [*_other_texts_of(shop), *shop.own_tuple]
        for name in OFTEN_EQUAL:
            text = getattr(shop, name)
            if text in self._shared_texts:
                msgspec.structs.force_setattr(shop, name, self._shared_texts[text])
                continue
            values.append(text)
            if len(text) <= MAX_SHARED_LENGTH and len(self._shared_texts) < MAX_SHARED_TEXTS:
                self._shared_texts[text] = text
        # Python adds a UTF-8 form to a text the first time that it is encoded, which can more than
        # double its size. That would happen later anyway, so it is made to happen before counting.
        msgspec.json.encode(values)
        return BYTES_PER_SHOP + 8 * len(shop.own_fields) + sum(map(getsizeof, values))

    def _evict(self) -> None:
        while self.used_bytes > (1 - EVICTED_SHARE) * self.max_bytes:
            victims = 1 + (len(self._new) + len(self._cooling) + len(self._hot)) // 200
            sizes = (shop.kept_bytes if shop else BYTES_PER_SENTINEL for shop in self._new.values())
            if any(total >= NEW_SHARE * self.used_bytes for total in accumulate(sizes)):
                self._remove(self._new, list(islice(self._new, victims)))
            elif self._cooling:
                self._remove(self._cooling, list(islice(reversed(self._cooling), victims)))
            else:
                self.cool_down()

    def _remove(self, tier: dict[int | None, Shop | None], ids: Iterable[int | None]) -> None:
        for shop_id in ids:
            shop = tier.pop(shop_id)
            if self._ends.pop(shop_id, None):
                self.used_bytes -= BYTES_PER_END
            self.used_bytes -= BYTES_PER_SENTINEL if shop is None else shop.stop_keeping()
