"""`shopql migrate` and `take-over`, and what all commands share."""

import logging
import sys
from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from time import monotonic
from typing import Self

from shopql.data.cache.link import RedisLink
from shopql.data.errors import ShopqlError
from shopql.data.hiding import describe
from shopql.data.sql import migrations
from shopql.data.sql.connections.database import DATABASE_ERRORS, Database
from shopql.data.sql.structure.layout import Layout
from shopql.data.sync.synced_cache import SyncedCache
from shopql.data.util.logs import one_line
from shopql.server import private_redis
from shopql.server.settings import Settings

LOCK_WAIT = 60  # seconds; unlike a worker, a command has no client to answer meanwhile

report = partial(print, flush=True)  # a long wait may follow, so the line must show at once

# A command reports a failure itself, once.
logging.getLogger().addHandler(logging.NullHandler())
migrations.logger.addHandler(logging.StreamHandler())  # any command may migrate a SQLite file


async def migrate(settings: Settings, args: Namespace) -> None:
    async with opened(settings) as database:
        if not await migrations.migrate(database, report, allow_rollbacks=args.allow_rollbacks):
            print("The database is up to date.")
        if rule := (await Layout.read(database)).hiding_rule:  # which may guess one
            print(describe(rule))


async def take_over(settings: Settings, _: Namespace) -> None:
    if settings.redis_url is None:
        raise ShopqlError("Set SHOPQL_REDIS_URL to the Redis whose keys are to be taken over.")
    async with opened(settings) as database, RedisLink(settings.redis) as link:
        await migrations.prepare(database)
        await link.identify()
        await SyncedCache(database, link, settings.cache).take_over()
    print(f"The keys {settings.key_prefix}* are now this database's, and what they held is gone.")


@asynccontextmanager
async def opened(settings: Settings) -> AsyncIterator[Database]:
    """The database, whose errors within the block are put into words for the user."""
    async with Database(settings.database, lock_wait=LOCK_WAIT) as database:
        try:
            yield database
        except DATABASE_ERRORS as error:
            name = database.url.database
            raise ShopqlError(f"Cannot use the database {name}: {one_line(error)}") from error


def has_redis(settings: Settings) -> bool:
    return bool(settings.redis_url) or private_redis.is_running(settings.private_redis_link)


class Progress:
    """A running count on standard error: rewritten in place on a terminal, seldom in a log."""

    def __init__(self, unit: str) -> None:
        self._unit = unit
        self._in_place = sys.stderr.isatty()
        self._pause = 0.1 if self._in_place else 2
        self._next = monotonic() + self._pause

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._in_place:
            print("\x1b[K", end="", file=sys.stderr, flush=True)

    def show(self, count: int, unit: str | None = None) -> None:
        if monotonic() >= self._next:
            self._next = monotonic() + self._pause
            end = "\x1b[K\r" if self._in_place else "\n"
            print(f"{count:,} {unit or self._unit} so far", end=end, file=sys.stderr, flush=True)
