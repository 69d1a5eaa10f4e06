"""Comparing the cache with the database, for `shopql check`."""

import asyncio
from collections.abc import Callable

from shopql.data.cache.comparison import Comparison
from shopql.data.cache.scripts import TOO_LARGE
from shopql.data.cache.values import as_envelope
from shopql.data.freshness import FRESH_SECONDS
from shopql.data.sql.log.changelog import REBUILD_INDEXES
from shopql.data.sync.repairer import Repairer
from shopql.data.sync.synced_cache import SyncedCache


class Checker:
    def __init__(self, synced: SyncedCache) -> None:
        self._synced = synced
        self._cache = synced.cache
        self._repairer = Repairer(synced.cache, synced.store, self._wait_for_relay)

    async def check(self, ids: list[int]) -> dict[int, Comparison]:
        """Those of these shops whose entries differ from their rows."""
        return await self._repairer.confirm(await self._repairer.find_suspects(ids))

    async def check_all(self, progress: Callable[[int], None]) -> tuple[int, dict[int, Comparison]]:
        """How many entries the cache has, and those that differ, in the order of their ids."""
        count = 0
        suspects: dict[int, Comparison] = {}
        async for ids in self._cache.scan_ids():
            suspects |= await self._repairer.find_suspects(ids)
            count += len(ids)
            progress(count)
        return count, await self._repairer.confirm(dict(sorted(suspects.items())))

    async def describe(self, shop_id: int) -> str:
        """What Redis holds for this shop, and for how long."""
        await self._synced.store.shop_rows()  # a cached time is read in the database's zone
        value = (await self._cache.inspect([shop_id])).get(shop_id)
        if value is None:
            return "not cached"
        if value == TOO_LARGE:
            return "too large to be served from Redis"
        ttl = await self._cache.link.run("TTL", self._cache.keys.shop(shop_id))
        content = self._content(shop_id, value) if isinstance(value, bytes) else "broken"
        return f"{content}, {'no TTL' if ttl < 0 else f'TTL {ttl} s'}"

    async def repair(self, ids: list[int]) -> None:
        """Invalidates these shops. It also has every search index built anew, since each is in a
        server's own memory, where no command can compare it."""
        await self._cache.invalidate(ids)
        await self._synced.envelopes.refresh_marked()
        await self._synced.log.note_changes([REBUILD_INDEXES])
        await asyncio.sleep(FRESH_SECONDS)  # after which no old index or old copy gives an answer

    def _content(self, shop_id: int, value: bytes) -> str:
        envelope = as_envelope(value)
        try:
            shop = self._cache.format.decode(shop_id, value, envelope)
        except ValueError:
            return "broken"
        content = "a shop" if shop else "no such shop"
        if envelope is None:
            return content
        return f"{content} in an envelope" + " marked stale" * envelope.is_marked_stale

    async def _wait_for_relay(self) -> bool:
        head = (await self._synced.log.state()).head
        latest = await self._synced.bookmark.read()
        while True:
            await asyncio.sleep(1.2 * FRESH_SECONDS)
            earlier, latest = latest, await self._synced.bookmark.read()
            if latest.place.position >= head or latest == earlier:  # done, or no server is running
                return True
