"""The catalogue as one worker holds it: its parts put together, and their background work."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, Self

from shopql.data.cache.link import CacheUnavailable, RedisLink
from shopql.data.cache.shop_cache import CacheSettings, ShopCache
from shopql.data.errors import Unavailable
from shopql.data.metrics import Metrics
from shopql.data.reader import ShopReader
from shopql.data.records import Shop
from shopql.data.search.finder import Search
from shopql.data.sql.changelog import ChangeLog
from shopql.data.sql.database import Database
from shopql.data.sql.store import Store
from shopql.data.sync.bookmark import Bookmark
from shopql.data.sync.flood_guard import FloodGuard
from shopql.data.sync.follower import Follower
from shopql.data.sync.id_set import IdSet
from shopql.data.sync.invalidator import Invalidator
from shopql.data.sync.shop_types import ShopTypes

PRUNE_SECONDS = 60
KEEP_PAST_TTL = 600  # seconds, for slow fills and clocks that differ

logger = logging.getLogger("shopql")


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
        self._cache = cache = ShopCache(link, settings, metrics)

        self.types = ShopTypes(database, store)
        self.follower = Follower(database, log, self.types, ids)
        self.invalidator = Invalidator(database, self.follower, link, Bookmark(cache, log))
        flood_guard = FloodGuard(ids, self.invalidator, metrics)
        self.reader = ShopReader(cache, store, self.invalidator, flood_guard, metrics)
        self.search = Search(database)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        jobs = (self.follower.run, self.invalidator.run, self._prune, self._report)
        tasks = [asyncio.create_task(_keep_running(job)) for job in jobs]
        try:
            await self.invalidator.publish()  # so that the first request can already use Redis
            yield self
        finally:
            self._ids.forget()
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def create(self, values: Mapping[str, Any]) -> Shop:
        shop = await self._store.create(values)
        await self._publish(shop.id)
        return shop

    async def update(self, shop_id: int, values: Mapping[str, Any]) -> Shop | None:
        shop = await self._store.update(shop_id, values)
        await self._publish(shop_id)
        return shop

    async def delete(self, shop_id: int) -> bool:
        existed = await self._store.delete(shop_id)
        await self._publish(shop_id)
        return existed

    def update_gauges(self) -> None:
        self.metrics.relay_lag.set(self.invalidator.lag)
        self.metrics.breaker_open.set(self.link.breaker.active)
        self.metrics.database_down.set(self.database.outage.active)

    async def _publish(self, shop_id: int) -> None:
        """Returns once no worker can serve this shop as it was before now."""
        if not await self.invalidator.publish() and not self.link.breaker.active:
            # If it is the database that has gone, workers will go on believing Redis.
            with suppress(CacheUnavailable):
                await self._cache.invalidate([shop_id])

    async def _prune(self) -> None:
        while True:
            with suppress(Unavailable):
                await self._log.prune(self._keep_seconds, int(time.time()))
            await asyncio.sleep(PRUNE_SECONDS)

    async def _report(self) -> None:
        while True:
            self.update_gauges()
            await asyncio.sleep(0.25)


async def _keep_running(job: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await job()
        except Exception:
            logger.exception("Background work failed, and starts again")
            await asyncio.sleep(1)
