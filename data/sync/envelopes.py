"""Looking after a service that keeps its shops in envelopes. `cache.values` describes them."""

from collections.abc import Iterable
from contextlib import suppress

from shopql.data.cache.link import CacheUnavailable
from shopql.data.cache.shop_cache import ShopCache
from shopql.data.cache.values import STALE_MARK, as_envelope
from shopql.data.errors import DatabaseFailure
from shopql.data.freshness import FRESH_SECONDS
from shopql.data.records import Answer
from shopql.data.sql.store import Store
from shopql.data.sync.notes import Notes
from shopql.data.util.clock import SYSTEM_CLOCK, Clock

AGREE_SECONDS = 0.1
RETRY_SECONDS = 0.5
LEASE_PAUSE = 0.02
LEASE_TRIES = 10
SAMPLE = 10_000

_NOTE = "envelopes"


class Envelopes:
    def __init__(
        self, cache: ShopCache, store: Store, notes: Notes, clock: Clock = SYSTEM_CLOCK
    ) -> None:
        self._cache = cache
        self._store = store
        self._notes = notes
        self._clock = clock

    async def refresh(self, ids: Iterable[int]) -> None:
        """Fills those of these keys that hold an envelope marked stale, as a read would."""
        for _ in range(LEASE_TRIES):
            values = await self._cache.values(ids)
            marked = {i for i, value in values.items() if _is_marked(value)}
            lease = await self._cache.lease(marked)
            rows: dict[int, Answer] = {}
            try:
                rows = await self._store.read(lease.ids) if lease.ids else {}
            finally:
                await self._cache.fill(lease, rows)
            # Someone else is filling the rest, but may fail to.
            ids = marked - rows.keys() - lease.found.keys()
            if not ids:
                return
            await self._clock.sleep(LEASE_PAUSE)

    async def refresh_marked(self) -> None:
        """Refreshes every envelope that this process has marked so far."""
        while not self._cache.marked_stale.empty():
            await self.refresh(self._cache.marked_stale.get_nowait())

    async def keep_refreshing(self) -> None:
        while True:
            ids = await self._cache.marked_stale.get()
            try:
                await self.refresh(ids)
            except (CacheUnavailable, DatabaseFailure):
                self._cache.marked_stale.put_nowait(ids)
                await self._clock.sleep(RETRY_SECONDS)

    async def look_for_any(self) -> None:
        """Searches a sample of the cache. The audit, and every read, go on looking later."""
        cache, sampled = self._cache, 0
        cache.envelopes_seen |= bool(await self._notes.read(_NOTE))
        pages = cache.scan_ids()
        while not cache.envelopes_seen and sampled < SAMPLE:
            ids = await anext(pages, None)
            if ids is None:
                return
            values = (value for value, _ in (await cache.inspect(ids)).values() if value)
            cache.envelopes_seen |= any(map(as_envelope, values))
            sampled += len(ids)

    async def keep_agreeing(self) -> None:
        """Tells the other workers that an envelope has been seen, or learns it from them."""
        while True:
            await self._clock.sleep(AGREE_SECONDS)
            if self._cache.link.breaker.active:
                continue
            with suppress(CacheUnavailable):
                if await self._notes.read(_NOTE):
                    self._cache.envelopes_seen = True
                elif self._cache.envelopes_seen and await self._notes.write(_NOTE, "seen"):
                    await self._remove_plain_values()

    async def _remove_plain_values(self) -> None:
        """The service would throw on those that were written before its envelopes were seen."""
        await self._clock.sleep(FRESH_SECONDS)  # by when no worker writes any more of them
        async for ids in self._cache.scan_ids():
            values = (await self._cache.values(ids)).items()
            plain = {i: v for i, v in values if v.startswith(b"{") and b'"expireTime"' not in v}
            await self._cache.discard(plain)


def _is_marked(value: bytes) -> bool:
    envelope = as_envelope(value)
    return envelope is not None and envelope.expire_time == STALE_MARK
