"""The catalogue as one worker holds it: its parts put together, and their background work."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Self

from shopql.data.batcher import Batcher
from shopql.data.cache.link import CacheUnavailable, RedisLink
from shopql.data.cache.shop_cache import CacheSettings
from shopql.data.errors import DatabaseFailure
from shopql.data.memory import Memory
from shopql.data.metrics import Metrics
from shopql.data.reader import ShopReader
from shopql.data.search.audit import IndexAudit
from shopql.data.search.finder import Search
from shopql.data.search.freshness import Freshness
from shopql.data.search.indexer import Indexer
from shopql.data.sql.connections.database import Database
from shopql.data.sql.log.changelog import PRUNE_SECONDS, ChangeLog
from shopql.data.sql.writes.shop_writes import ShopWrites
from shopql.data.sql.writes.type_writes import TypeWrites
from shopql.data.sync import audit, late_writes, ownership, shop_types, tracking
from shopql.data.sync.flood_guard import FloodGuard
from shopql.data.sync.follower import Follower
from shopql.data.sync.id_set import IdSet
from shopql.data.sync.leader import RENEW_SECONDS, Leader
from shopql.data.sync.relay import Relay
from shopql.data.sync.repairer import Repairer
from shopql.data.sync.shop_types import ShopTypes
from shopql.data.sync.synced_cache import SyncedCache
from shopql.data.sync.tracking import Tracker
from shopql.data.util.logs import logger
from shopql.data.writer import CatalogWriter

FIRST_LAYOUT_SECONDS = 2  # a slow database must not hold up a worker's start for longer
GAUGE_SECONDS = 0.25  # another worker may be asked for this one's metrics at any time
RETRY_SECONDS, RESTART_SECONDS = 0.1, 1
"""After background work has met an outage or a bug, so that neither keeps the worker busy."""

Work = Callable[[], Awaitable[None]]


class Catalog:
    def __init__(
        self, database: Database, link: RedisLink, settings: CacheSettings, metrics: Metrics
    ) -> None:
        self.database = database
        self.link = link
        self.metrics = metrics
        synced = SyncedCache(database, link, settings)
        store, cache, log, bookmark = synced.store, synced.cache, synced.log, synced.bookmark
        self.store, self._cache, self.ownership = store, cache, synced.ownership
        self._ids = ids = IdSet(store)

        # The JSON that is kept on a copy may hold its type's name, so a change to a type drops it.
        self.types = ShopTypes(database, store, cache.copies.drop_all)
        self.follower = follower = Follower(database, log, store, self.types, ids)
        # Redis's messages are quicker, but SWAPDB sends none, and neither do the writes after it.
        follower.listeners.append(cache.copies.drop)
        self.relay = Relay(database, follower, link, bookmark, self.ownership)
        flood_guard = FloodGuard(ids, self.relay, metrics)
        tracker = Tracker(cache, self.relay)
        self.memory = Memory(cache.copies, tracker, metrics)
        reader = ShopReader(self.memory, cache, store, self.relay, flood_guard, metrics)
        self.batcher = Batcher(reader)
        indexer = Indexer(database, follower, store, metrics)
        freshness = Freshness(database, follower, self.relay, indexer, bookmark)
        self.search = Search(freshness, self.types, store, metrics)

        leader = Leader(cache, self.relay)
        repairer = Repairer(cache, store, self.relay.publish, database.repairs)
        auditor = audit.Audit(cache, repairer, metrics)
        repairs = metrics.repaired_late_writes
        late = late_writes.LateWrites(log, follower, leader, bookmark, repairer, cache, repairs)
        self.writer = CatalogWriter(
            ShopWrites(database, store),
            TypeWrites(database, store),
            self.types,
            cache,
            self.relay,
            synced.envelopes,
            freshness,
        )
        longest_ttl = max(settings.shop_ttl, settings.absent_ttl)
        # Each is done again and again, after a pause of so many seconds. Some never end.
        self._background_work: list[tuple[Work, float]] = [
            (follower.run, 0),
            (self.relay.step, 0),
            (synced.envelopes.refresh_next, 0),
            (indexer.run, 0),
            (IndexAudit(ChangeLog(database), indexer, metrics).step, audit.PAUSE_SECONDS),
            (partial(log.prune_expired, longest_ttl), PRUNE_SECONDS),
            (self.ownership.beat, ownership.HEARTBEAT_SECONDS),
            (tracker.track, tracking.RETRY_SECONDS),
            (tracker.touch_keys, 0),
            (self.types.audit, shop_types.AUDIT_SECONDS),
            (self.update_gauges, GAUGE_SECONDS),
            (leader.try_to_lead, RENEW_SECONDS),
            (partial(leader.if_active, auditor.step), audit.PAUSE_SECONDS),
        ]
        # shopql's own fills are never late, as they need a lease.
        if not settings.is_private and settings.service != "none":
            self._background_work += [
                (partial(leader.if_active, late.watch), late_writes.PAUSE_SECONDS),
                (partial(leader.if_active, late.check_once_more), late_writes.PAUSE_SECONDS),
            ]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        tasks = [asyncio.create_task(repeat(*each)) for each in self._background_work]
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

    async def update_gauges(self) -> None:
        self.memory.update_metrics()
        self.metrics.relay_lag.set(self.relay.lag)
        self.metrics.breaker_open.set(self.link.breaker.active)
        self.metrics.database_down.set(self.database.outage.active)


async def repeat(work: Work, pause: float) -> None:
    while True:
        await asyncio.sleep(pause)
        try:
            await work()
        except (CacheUnavailable, DatabaseFailure):  # which are logged where they arise
            await asyncio.sleep(RETRY_SECONDS)
        except Exception:
            logger.exception("Background work failed, and starts again")
            await asyncio.sleep(RESTART_SECONDS)
