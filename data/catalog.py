"""The catalogue as one worker holds it: its parts put together, and their background work."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, Self, TypeVar

from shopql.data.bookmark import Bookmark
from shopql.data.cache import CacheSettings, ShopCache
from shopql.data.changelog import ChangeLog
from shopql.data.database import Database
from shopql.data.errors import Unavailable
from shopql.data.flood_guard import FloodGuard
from shopql.data.follower import Follower
from shopql.data.id_set import IdSet
from shopql.data.metrics import Metrics
from shopql.data.reader import ShopReader
from shopql.data.records import Shop
from shopql.data.redis_link import RedisLink
from shopql.data.relay import Relay
from shopql.data.search import Search
from shopql.data.shop_types import ShopTypes
from shopql.data.store import Store

T = TypeVar("T")

PRUNE_SECONDS = 60
KEEP_PAST_TTL = 600  # seconds, for slow fills and clocks that differ


class Catalog:
    def __init__(
        self, database: Database, link: RedisLink, settings: CacheSettings, metrics: Metrics
    ) -> None:
        self.database = database
        self.link = link
        self.metrics = metrics
        self._store = store = Store(database)
        self._log = log = ChangeLog(database)
        self._ids = ids = IdSet(store)
        self._keep_seconds = max(settings.shop_ttl, settings.absent_ttl) + KEEP_PAST_TTL
        cache = ShopCache(link, settings, metrics)

        self.types = ShopTypes(database, store)
        self.follower = Follower(database, log, self.types, ids)
        self.relay = relay = Relay(database, self.follower, link, Bookmark(cache, log))
        self.reader = ShopReader(cache, store, relay, FloodGuard(ids, relay, metrics), metrics)
        self.search = Search(database)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        jobs = (self.follower.run(), self.relay.run(), self._prune(), self._report())
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            await self.relay.publish()  # so that the first request can already use Redis
            yield self
        finally:
            self._ids.forget()
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def create(self, values: Mapping[str, Any]) -> Shop:
        return await self._acknowledge(self._store.create(values))

    async def update(self, shop_id: int, values: Mapping[str, Any]) -> Shop | None:
        return await self._acknowledge(self._store.update(shop_id, values))

    async def delete(self, shop_id: int) -> bool:
        return await self._acknowledge(self._store.delete(shop_id))

    def update_gauges(self) -> None:
        self.metrics.relay_lag.set(self.relay.lag)
        self.metrics.breaker_open.set(self.link.breaker.active)
        self.metrics.database_down.set(self.database.outage.active)

    async def _acknowledge(self, write: Awaitable[T]) -> T:
        result = await write
        await self.relay.publish()
        return result

    async def _prune(self) -> None:
        while True:
            with suppress(Unavailable):
                await self._log.prune(self._keep_seconds, int(time.time()))
            await asyncio.sleep(PRUNE_SECONDS)

    async def _report(self) -> None:
        while True:
            self.update_gauges()
            await asyncio.sleep(0.25)
