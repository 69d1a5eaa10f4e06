"""What must be ready before a worker starts: the database's tables, and a Redis."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from shopql.data.cache.link import CacheUnavailable, RedisLink
from shopql.data.errors import ShopqlError, Unavailable
from shopql.data.sql import migrations
from shopql.data.sql.connections.database import Database
from shopql.data.sql.structure.layout import Layout
from shopql.data.sql.structure.tables import shops
from shopql.data.sync.command_cache import CommandCache
from shopql.server import private_redis
from shopql.server.settings import Settings


@asynccontextmanager
async def provisioned(settings: Settings) -> AsyncIterator[None]:
    """For an embedded application. `shopql serve` does the same once, for all of its workers."""
    await prepare_to_serve(settings)
    if settings.redis_url is not None:
        yield
        return
    with private_redis.kept_running(settings.private_redis_link):
        await asyncio.to_thread(private_redis.wait_until_ready, settings.private_redis_link)
        yield


async def prepare_to_serve(settings: Settings) -> None:
    async with Database(settings.database, lock_wait=30) as database:
        with suppress(Unavailable):  # a worker logs that the database is down, and waits for it
            await prepare(database, settings)
            if (rule := (await Layout.read(database, shops)).hiding_rule) and rule.fault:
                raise ShopqlError(rule.fault)


async def prepare(database: Database, settings: Settings) -> None:
    """Prepares the database, and raises ShopqlError if the Redis that is set must not be used.

    One that is merely down passes. Whoever reaches it later asks again whose keys it holds.
    """
    if settings.redis_url is None:
        await migrations.prepare(database)
        return
    async with RedisLink(settings.redis_url) as link:
        await link.refuse_wrong_server()
        await migrations.prepare(database)
        with suppress(CacheUnavailable):
            await CommandCache.connect(database, link, settings.cache)
