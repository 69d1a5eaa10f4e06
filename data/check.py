"""Comparing the cache with the database."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from shopql.data.batch import MAX_BATCH_IDS
from shopql.data.cache.shop_cache import ShopCache, decode
from shopql.data.freshness import FRESH_SECONDS
from shopql.data.records import Answer, Shop
from shopql.data.sql.changelog import ChangeLog
from shopql.data.sql.database import Database
from shopql.data.sql.store import Store
from shopql.data.sync.bookmark import Bookmark


@dataclass(frozen=True)
class Entry:
    """What Redis and SQL hold for one id."""

    id: int
    value: bytes | None
    ttl: int
    """In seconds; -1 for a key that never expires and -2 for none, as Redis has it."""
    row: Answer

    @property
    def state(self) -> str:
        if self.ttl == -2:
            return "not cached"
        try:
            state = "a shop" if self._cached() else "no such shop"
        except ValueError:
            state = "broken"
        return f"{state}, {'no TTL' if self.ttl == -1 else f'TTL {self.ttl} s'}"

    @property
    def difference(self) -> str | None:
        if self.ttl == -2:
            return None
        try:
            cached = self._cached()
        except ValueError as error:
            return f"the cached value is broken ({error})"
        if isinstance(self.row, Exception):
            return str(self.row)
        if cached is None:
            return "cached as absent, but the row exists" if self.row else None
        if self.row is None:
            return "cached, but there is no row"
        return "; ".join(_differing_fields(cached, self.row)) or None

    def _cached(self) -> Shop | None:
        if self.value is None:
            raise ValueError("it is not a string")
        return decode(self.id, self.value)


class Checker:
    def __init__(self, database: Database, cache: ShopCache) -> None:
        self._cache = cache
        self._store = Store(database)
        self._log = ChangeLog(database)

    async def entries(self, ids: Iterable[int]) -> list[Entry]:
        ids = list(ids)
        entries = []
        for start in range(0, len(ids), MAX_BATCH_IDS):
            entries += await self._read_page(ids[start : start + MAX_BATCH_IDS])
        return entries

    async def scan(self, progress: Callable[[int], None]) -> tuple[int, list[Entry]]:
        """How many entries the cache has, and those that differ at first sight."""
        count = 0
        suspects: dict[int, Entry] = {}
        async for ids in self._cache.scan_ids():
            suspects |= {entry.id: entry for entry in await self.entries(ids) if entry.difference}
            count += len(ids)
            progress(count)
        return count, sorted(suspects.values(), key=lambda entry: entry.id)

    async def confirm(self, suspects: list[Entry]) -> list[Entry]:
        """Those that are no write in flight: they outlast the relay's work unchanged."""
        if not suspects:
            return []
        await self._wait_for_relay()
        before = {entry.id: (entry.value, entry.difference) for entry in suspects}
        again = await self.entries(before)
        return [entry for entry in again if (entry.value, entry.difference) == before[entry.id]]

    async def repair(self, entries: list[Entry]) -> None:
        for start in range(0, len(entries), MAX_BATCH_IDS):
            await self._cache.invalidate([e.id for e in entries[start : start + MAX_BATCH_IDS]])

    async def _read_page(self, ids: list[int]) -> list[Entry]:
        values = dict(zip(*await self._cache.values(ids), strict=True))
        ttls = await self._cache.ttls(ids)
        rows = await self._store.read(ids)
        return [Entry(i, values[i], ttls[i], rows[i]) for i in ids]

    async def _wait_for_relay(self) -> None:
        head = (await self._log.state()).head
        bookmark = Bookmark(self._cache, self._log)
        mark = await bookmark.read()
        while True:
            await asyncio.sleep(1.2 * FRESH_SECONDS)
            earlier, mark = mark, await bookmark.read()
            if mark.position >= head or mark == earlier:  # done, or no server is running
                return


def _differing_fields(cached: Shop, row: Shop) -> Iterable[str]:
    for attribute, name in zip(Shop.__struct_fields__, Shop.__struct_encode_fields__, strict=True):
        ours, theirs = getattr(cached, attribute), getattr(row, attribute)
        if ours != theirs:
            yield f"{name} is {ours!r} in the cache and {theirs!r} in the database"
