"""What must be ready before a worker starts: the database's tables, and a Redis."""

from contextlib import AbstractContextManager, nullcontext, suppress

from shopql.data.cache.link import CacheUnavailable, RedisLink
from shopql.data.errors import Unavailable
from shopql.data.hiding import stop_if_faulty
from shopql.data.sql import migrations
from shopql.data.sql.connections.database import Database
from shopql.data.sql.structure.layout import Layout
from shopql.data.sync.synced_cache import SyncedCache
from shopql.server import private_redis
from shopql.server.settings import Settings


def private_redis_if_needed(settings: Settings) -> AbstractContextManager[None]:
    link = settings.private_redis_link
    return nullcontext() if settings.redis_url else private_redis.kept_running(link)


async def prepare_to_serve(settings: Settings) -> None:
    async with Database(settings.database, lock_wait=30) as database:
        with suppress(Unavailable):  # a worker logs that the database is down, and waits for it
            await prepare(database, settings)
            stop_if_faulty((await Layout.read(database)).hiding_rule)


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
            await SyncedCache.connect(database, link, settings.cache)
