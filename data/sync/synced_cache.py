"""The cache, put together with what keeps it in step with one database.

A worker's background work drives these parts. A command has none, and calls the methods here.
"""

from typing import Self

from shopql.data.cache.keys import Keys
from shopql.data.cache.link import RedisLink
from shopql.data.cache.shop_cache import CacheSettings, ShopCache
from shopql.data.freshness import FRESH_SECONDS
from shopql.data.sql.connections.database import Database
from shopql.data.sql.log.changelog import ChangeLog, WentBackInTime
from shopql.data.sql.log.identity import read_identity
from shopql.data.sql.reads.store import Store
from shopql.data.sync.bookmark import Bookmark, read_bookmark
from shopql.data.sync.envelopes import Envelopes
from shopql.data.sync.ownership import Ownership, require_service_settings
from shopql.data.sync.tracking import wait_out_leeway
from shopql.data.util.deadline import sleep_at_least


class SyncedCache:
    def __init__(self, database: Database, link: RedisLink, settings: CacheSettings) -> None:
        self.store = store = Store(database)
        self.cache = cache = ShopCache(link, settings, store.zone)
        store.listeners.append(cache.use_layout)
        self.log = ChangeLog(database)
        self.envelopes = Envelopes(cache, store)
        self.bookmark = Bookmark(cache, self.log, store)
        self.ownership = Ownership(database, store, cache)

    @classmethod
    async def connect(
        cls, database: Database, link: RedisLink, settings: CacheSettings, *, writes: bool = True
    ) -> Self:
        """If the command `writes` keys, this raises KeysRefused unless it may."""
        # This is asked before Redis is reached, so that it is asked even while Redis is down.
        if writes and not settings.is_private:
            require_service_settings(await read_identity(database), settings)
        await link.identify()
        # Where the service's settings are optional, a command's shell may lack the servers' ones.
        bookmark = await read_bookmark(link, Keys(settings.prefix))
        command = cls(database, link, bookmark.complete(settings))
        if writes:
            await command.ownership.acquire()
        return command

    async def catch_up(self) -> None:
        """Invalidates every shop that has changed so far, as a running server would."""
        await self.store.read_layout()  # a cached time cannot be read without the database's zone
        servers = await self.cache.link.identify()
        try:
            await self.bookmark.catch_up(await self.log.state(), servers, self.ownership.token)
        except WentBackInTime:  # which has begun a new epoch, so that this time the cache is swept
            await self.bookmark.catch_up(await self.log.state(), servers, self.ownership.token)
        await self.envelopes.refresh_marked()
        await wait_out_leeway()

    async def take_over(self) -> None:
        """Makes the keys this database's, whoever had them, and discards what they hold."""
        await self.ownership.take_over()
        # Until its trust has run out, a worker of the other database may still fill keys.
        await sleep_at_least(FRESH_SECONDS)
        await self.bookmark.sweep()
        await self.ownership.acquire()
        await self.catch_up()
