"""The catalogue as one worker holds it: its parts put together, and their background work."""

import asyncio
import logging
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, Self, TypeVar

from shopql.data.cache.link import CacheUnavailable, RedisLink
from shopql.data.cache.shop_cache import CacheSettings, ShopCache
from shopql.data.cache.tracking import Tracker, wait_out_leeway
from shopql.data.errors import DatabaseFailure
from shopql.data.memory import Memory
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
from shopql.data.sync.guardian import Guardian, Job
from shopql.data.sync.id_set import IdSet
from shopql.data.sync.invalidator import Invalidator
from shopql.data.sync.retention import keep_pruning
from shopql.data.sync.shop_types import ShopTypes
from shopql.data.util.clock import SYSTEM_CLOCK, Clock

T = TypeVar("T")

FIRST_LOOK_SECONDS = 2

logger = logging.getLogger("shopql")


class Catalog:
    def __init__(
        self,
        database: Database,
        link: RedisLink,
        settings: CacheSettings,
        metrics: Metrics,
        clock: Clock = SYSTEM_CLOCK,
    ) -> None:
        self.database = database
        self.link = link
        self.metrics = metrics
        self._clock = clock
        self._writes: set[asyncio.Task[Any]] = set()
        self._store = store = Store(database)
        self._cache = cache = ShopCache(link, settings, store.zone, metrics, clock)
        self.own_fields = store.own_fields
        self.own_fields.listeners.append(cache.use_own_fields)
        self._ids = ids = IdSet(store, clock)
        log = ChangeLog(database)

        # The JSON that is kept on a copy may hold its type's name, so a change to a type drops it.
        self.types = ShopTypes(database, store, cache.copies.drop_all, clock)
        self.follower = Follower(database, log, store, self.types, ids, clock)
        # Redis's messages are quicker, but SWAPDB sends none, and neither do the writes after it.
        self.follower.listeners.append(cache.copies.drop)
        self.invalidator = Invalidator(database, self.follower, link, Bookmark(cache, log), clock)
        flood_guard = FloodGuard(ids, self.invalidator, metrics, clock)
        tracker = Tracker(link, cache.keys, cache.copies, self.invalidator, clock)
        self.memory = Memory(cache.copies, tracker, metrics)
        self.reader = ShopReader(
            self.memory, cache, store, self.invalidator, flood_guard, metrics, clock
        )
        self.search = Search(database)

        self._guardian = Guardian(
            database, store, cache, self.follower, self.invalidator, metrics, clock
        )
        self._jobs: list[Job] = [
            self.follower.run,
            self.invalidator.run,
            tracker.run,
            cache.keep_touching,
            self.types.keep_auditing,
            partial(keep_pruning, log, settings, clock),
            self._report,
            *self._guardian.jobs,
        ]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        tasks = [asyncio.create_task(_keep_running(job)) for job in self._jobs]
        try:
            # After these two waits, the first request can use Redis and fills it in the right form.
            if await self.invalidator.publish():
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._guardian.has_looked.wait(), FIRST_LOOK_SECONDS)
            elif not self.database.outage.active:
                # Until the own fields are known, a query that names one would be called invalid.
                with suppress(TimeoutError, DatabaseFailure):
                    await asyncio.wait_for(self._store.read_layout(), FIRST_LOOK_SECONDS)
            yield self
        finally:
            if self._writes:  # they need the background work to publish them
                await asyncio.wait(self._writes)
            self._ids.forget()
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def create(self, values: Mapping[str, Any]) -> Shop:
        async def write() -> Shop:
            shop = await self._store.create(values)
            await self._publish(shop.id)
            return shop

        return await self._see_through(write())

    async def update(self, shop_id: int, values: Mapping[str, Any]) -> Shop | None:
        async def write() -> Shop | None:
            shop = await self._store.update(shop_id, values)
            await self._publish(shop_id)
            return shop

        return await self._see_through(write())

    async def delete(self, shop_id: int) -> bool:
        async def write() -> bool:
            existed = await self._store.delete(shop_id)
            await self._publish(shop_id)
            return existed

        return await self._see_through(write())

    def update_gauges(self) -> None:
        self.memory.update_metrics()
        self.metrics.relay_lag.set(self.invalidator.lag)
        self.metrics.breaker_open.set(self.link.breaker.active)
        self.metrics.database_down.set(self.database.outage.active)

    async def _see_through(self, write: Coroutine[Any, Any, T]) -> T:
        """Runs a write to its end even if the caller is cancelled, as when its client leaves."""
        task = asyncio.create_task(write)
        self._writes.add(task)
        task.add_done_callback(self._forget_write)
        return await asyncio.shield(task)

    def _forget_write(self, task: asyncio.Task[Any]) -> None:
        self._writes.remove(task)
        if not task.cancelled():
            # asyncio logs an error that nobody has looked at, and the caller may have left.
            task.exception()

    async def _publish(self, shop_id: int) -> None:
        """Returns once no worker can serve this shop as it was before now."""
        is_invalidated = await self.invalidator.publish()
        if not self.link.breaker.active:
            with suppress(CacheUnavailable, DatabaseFailure):
                if not is_invalidated:
                    # If it is the database that has gone, workers will go on believing Redis.
                    await self._cache.invalidate([shop_id])
                elif self._cache.envelopes_seen:
                    # Otherwise the other service would serve the stale envelope one more time.
                    await self._guardian.envelopes.refresh([shop_id])
        await wait_out_leeway(self._clock)

    async def _report(self) -> None:
        while True:
            self.update_gauges()
            await asyncio.sleep(0.25)


async def _keep_running(job: Job) -> None:
    """Runs the job until it ends by itself, which most never do."""
    while True:
        try:
            return await job()
        except Exception:
            logger.exception("Background work failed, and starts again")
            await asyncio.sleep(1)
