"""The catalogue as one worker holds it: its parts put together, and their background work."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Self

from shopql.data.cache.link import CacheUnavailable, RedisLink
from shopql.data.cache.shop_cache import CacheSettings, ShopCache
from shopql.data.cache.tracking import Tracker
from shopql.data.errors import DatabaseFailure
from shopql.data.memory import Memory
from shopql.data.metrics import Metrics
from shopql.data.reader import ShopReader
from shopql.data.search.finder import Search
from shopql.data.sql.connections.database import Database
from shopql.data.sql.log.changelog import ChangeLog
from shopql.data.sql.reads.store import Store
from shopql.data.sql.writes.shop_writes import ShopWrites
from shopql.data.sql.writes.type_writes import TypeWrites
from shopql.data.sync import audit, late_writes
from shopql.data.sync.bookmark import Bookmark
from shopql.data.sync.envelopes import Envelopes
from shopql.data.sync.flood_guard import FloodGuard
from shopql.data.sync.follower import Follower
from shopql.data.sync.id_set import IdSet
from shopql.data.sync.leader import Leader
from shopql.data.sync.notes import Notes
from shopql.data.sync.ownership import Ownership
from shopql.data.sync.relay import Relay
from shopql.data.sync.repairer import Repairer
from shopql.data.sync.shop_types import ShopTypes
from shopql.data.util.clock import SYSTEM_CLOCK, Clock
from shopql.data.writer import CatalogWriter

FIRST_LAYOUT_SECONDS = 2  # a slow database must not hold up a worker's start for longer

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
        self.store = store = Store(database)
        self._cache = cache = ShopCache(link, settings, store.zone, clock)
        self.own_fields = store.own_fields
        store.listeners.append(cache.use_layout)
        self._ids = ids = IdSet(store, clock)
        log = ChangeLog(database)

        # The JSON that is kept on a copy may hold its type's name, so a change to a type drops it.
        self.types = ShopTypes(database, store, cache.copies.drop_all, clock)
        self.follower = Follower(database, log, store, self.types, ids, clock)
        # Redis's messages are quicker, but SWAPDB sends none, and neither do the writes after it.
        self.follower.listeners.append(cache.copies.drop)
        envelopes = Envelopes(cache, store, clock)
        bookmark = Bookmark(cache, log, store)
        self.ownership = Ownership(database, store, cache, clock)
        self.relay = Relay(database, self.follower, link, bookmark, self.ownership, clock)
        flood_guard = FloodGuard(ids, self.relay, metrics, clock)
        tracker = Tracker(link, cache.keys, cache.copies, self.relay, clock)
        self.memory = Memory(cache.copies, tracker, metrics)
        self.reader = ShopReader(self.memory, cache, store, self.relay, flood_guard, metrics, clock)
        self.search = Search(
            database,
            cache,
            self.follower,
            self.relay,
            bookmark,
            self.types,
            store,
            metrics,
            clock,
        )

        notes = Notes(link, cache.keys)
        leader = Leader(notes, self.relay, database, clock)
        repairer = Repairer(cache, store, self.relay.publish, database.repairs)
        late = late_writes.LateWrites(
            cache, log, self.follower, leader, notes, repairer, metrics, clock
        )
        self.writer = CatalogWriter(
            ShopWrites(database, store),
            TypeWrites(database, store),
            self.types,
            cache,
            self.relay,
            envelopes,
            self.search,
        )
        self._background_work: list[Callable[[], Awaitable[None]]] = [
            self.follower.run,
            self.ownership.keep_beating,
            self.relay.run,
            envelopes.keep_refreshing,
            tracker.run,
            tracker.keep_touching,
            self.types.keep_auditing,
            partial(log.keep_pruning, max(settings.shop_ttl, settings.absent_ttl), clock),
            self._keep_updating_gauges,
            leader.run,
            partial(leader.repeat, audit.Audit(cache, repairer, metrics).step, audit.PAUSE_SECONDS),
            *self.search.jobs,
        ]
        # shopql's own fills are never late, as they need a lease.
        if not settings.is_private and settings.service != "none":
            self._background_work += [
                partial(leader.repeat, late.watch, late_writes.PAUSE_SECONDS),
                partial(leader.repeat, late.check_once_more, late_writes.PAUSE_SECONDS),
            ]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        tasks = [asyncio.create_task(_keep_running(work)) for work in self._background_work]
        try:
            # After this wait, the first request can use Redis.
            if await self.relay.publish():
                with suppress(CacheUnavailable):
                    await self._cache.sample_sizes()
            elif not self.database.outage.active:
                # Until the own fields are known, a query that names one would be called invalid.
                with suppress(TimeoutError, DatabaseFailure):
                    await asyncio.wait_for(self.store.read_layout(), FIRST_LAYOUT_SECONDS)
            yield self
        finally:
            await self.writer.finish()  # writes need the background work to publish them
            self._ids.forget()
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def update_gauges(self) -> None:
        self.memory.update_metrics()
        self.metrics.relay_lag.set(self.relay.lag)
        self.metrics.breaker_open.set(self.link.breaker.active)
        self.metrics.database_down.set(self.database.outage.active)

    async def _keep_updating_gauges(self) -> None:
        while True:
            self.update_gauges()
            await asyncio.sleep(0.25)


async def _keep_running(work: Callable[[], Awaitable[None]]) -> None:
    """Starts the work again whenever it fails. Most background work never returns."""
    while True:
        try:
            return await work()
        except Exception:
            logger.exception("Background work failed, and starts again")
            await asyncio.sleep(1)
