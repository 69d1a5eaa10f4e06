import asyncio

import pytest

from shopql.data.cache.link import RedisLink
from shopql.data.cache.shop_cache import CacheSettings, ShopCache
from shopql.data.catalog import repeat
from shopql.data.metrics import Metrics
from shopql.data.sql.connections.database import Database
from shopql.data.sql.log.changelog import ChangeLog
from shopql.data.sql.reads.store import Store
from shopql.data.sync import late_writes
from shopql.data.sync.audit import Audit
from shopql.data.sync.bookmark import Bookmark
from shopql.data.sync.follower import Follower
from shopql.data.sync.id_set import IdSet
from shopql.data.sync.late_writes import LateWrites
from shopql.data.sync.leader import RENEW_SECONDS, Leader
from shopql.data.sync.ownership import Ownership
from shopql.data.sync.relay import Relay
from shopql.data.sync.repairer import Repairer
from shopql.data.sync.shop_types import ShopTypes
from support.clock import ManualClock


class Upkeep:
    """A worker that follows the log by itself, while a test steps its audit and its watch."""

    def __init__(self, sql, database, link, metrics):
        self.sql = sql
        self.clock = ManualClock()
        self._registry = metrics.registry
        store, log = Store(database), ChangeLog(database)
        cache = ShopCache(link, CacheSettings(), store.zone)
        types = ShopTypes(database, store, cache.copies.drop_all)
        follower = Follower(database, log, store, types, IdSet(store))
        bookmark = Bookmark(cache, log, store)
        ownership = Ownership(database, store, cache)
        self.relay = Relay(database, follower, link, bookmark, ownership)
        self.leader = Leader(cache, self.relay)
        repairer = Repairer(cache, store, self.relay.publish, database.repairs)
        self.audit = Audit(cache, repairer, metrics)
        self.late_writes = LateWrites(
            log, follower, self.leader, bookmark, repairer, cache, metrics.repaired_late_writes
        )
        self.jobs = {follower.run: 0, self.relay.step: 0, self.leader.try_to_lead: RENEW_SECONDS}

    async def settle(self):
        async with asyncio.timeout(10):
            while not (await self.relay.publish() and self.leader.active):
                await asyncio.sleep(0.01)

    async def change(self, *statements):
        """Makes a change, and returns once it has been relayed and the watch has begun."""
        await self.settle()
        await self.late_writes.watch()
        await asyncio.to_thread(self.sql, *statements)
        await self.settle()
        await self.late_writes.watch()

    async def let_pass(self, seconds):
        self.clock.advance(seconds)
        await self.settle()

    def sample(self, name, **labels):
        return self._registry.get_sample_value(name, labels)


@pytest.fixture
async def upkeep(sql, redis_server, monkeypatch):
    metrics = Metrics()
    async with Database(sql.url, metrics) as database, RedisLink(redis_server.url) as link:
        upkeep = Upkeep(sql, database, link, metrics)
        monkeypatch.setattr(late_writes, "time", upkeep.clock)
        tasks = [asyncio.create_task(repeat(*job)) for job in upkeep.jobs.items()]
        await upkeep.settle()
        yield upkeep
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
