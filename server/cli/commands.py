"""`shopql migrate`, `import` and `check`. Each returns its exit status."""

import argparse
import asyncio
import gc
import logging
import sys
from collections import Counter
from time import monotonic

from shopql.data.cache.comparison import describe_offset
from shopql.data.cache.link import CacheUnavailable, RedisLink
from shopql.data.check import Checker
from shopql.data.errors import DatabaseFailure, ShopqlError
from shopql.data.files import importing
from shopql.data.freshness import FRESH_SECONDS
from shopql.data.sql import migrations
from shopql.data.sql.changelog import ChangeLog
from shopql.data.sql.database import Database
from shopql.server import private_redis
from shopql.server.cli import demo
from shopql.server.cli.progress import Progress
from shopql.server.settings import Settings

LOCK_WAIT = 60

# A command reports a failure itself, once.
logging.getLogger().addHandler(logging.NullHandler())


async def migrate(settings: Settings, *, allow_rollbacks: bool) -> int:
    async with Database(settings.database, lock_wait=LOCK_WAIT) as database:
        if not await migrations.migrate(
            database, lambda line: print(line, flush=True), allow_rollbacks=allow_rollbacks
        ):
            print("The database is up to date.")
    return 0


async def import_file(settings: Settings, args: argparse.Namespace) -> int:
    options = importing.Options(
        types=args.types,
        mapping=args.map,
        timezone=args.timezone,
        encoding=args.encoding,
        date_order=args.date_order,
        decimal=args.decimal,
        skip_bad=args.skip_bad,
    )
    gc.set_threshold(100_000)  # rows hold no cycles, and collecting would walk every id seen
    was_demo = demo.applies(settings)
    async with Database(settings.database, lock_wait=LOCK_WAIT) as database:
        await migrations.prepare(database)
        with Progress("rows") as progress:
            summary = await importing.import_file(
                database, args.file, options, lambda bad: print(f"Skipped {bad}"), progress.show
            )
        committed = monotonic()
        print(
            f"{'Types' if args.types else 'Shops'}: {summary.added} added, "
            f"{summary.updated} updated, {summary.skipped} skipped."
        )
        if summary.new_types:
            print(f"New types: {summary.new_types}.")
        if summary.ignored_columns:
            print(f"Ignored columns: {', '.join(map(repr, summary.ignored_columns))}.")
        if was_demo and not demo.applies(settings):
            print("These replace the demo shops. To serve them, run scripts/serve or shopql serve,")
            print("after stopping any server that is showing the demo.")
        await _invalidate(settings, database)
    # By then every worker has the new types too, or has stopped trusting what it holds.
    await asyncio.sleep(committed + FRESH_SECONDS - monotonic())
    return 0


async def check(settings: Settings, ids: list[int], *, repair: bool) -> int:
    if demo.applies(settings) and _has_redis(demo.settings_for(settings)):
        settings = demo.settings_for(settings)
    if not _has_redis(settings):
        raise ShopqlError("No cache to check: start shopql serve here, or set SHOPQL_REDIS_URL.")
    async with Database(settings.database) as database, RedisLink(settings.redis) as link:
        await migrations.prepare(database)
        try:
            checker = await Checker.connect(database, link, settings.cache)
            if ids:
                entries = await checker.entries(dict.fromkeys(ids))
                print("\n".join(f"{settings.key_prefix}{e.id}: {e.state}" for e in entries))
                count, suspects = len(entries), [entry for entry in entries if entry.difference]
            else:
                with Progress("entries") as progress:
                    count, suspects = await checker.scan(progress.show)
            differing = await checker.confirm(suspects)
            for entry in differing:
                print(f"{settings.key_prefix}{entry.id} differs: {entry.difference}")
            if offsets := Counter(entry.time_offset for entry in differing if entry.time_offset):
                print(describe_offset(offsets.most_common(1)[0][0]))
            if repair:
                await checker.repair(differing)
                await checker.have_indexes_rebuilt()
        except CacheUnavailable as error:
            raise ShopqlError(f"Cannot use Redis: {error}") from None
    advice = " They were removed, or refreshed." if repair else " To mend: shopql check --repair"
    if offsets.total() == len(differing) and not repair:
        advice = ""  # the service would only write the same times again
    print(f"Entries: {count} checked, {len(differing)} differ.{advice if differing else ''}")
    return 1 if differing else 0


def _has_redis(settings: Settings) -> bool:
    return bool(settings.redis_url) or private_redis.is_running(settings.private_redis_link)


async def _invalidate(settings: Settings, database: Database) -> None:
    """For other services that read the cache; shopql's own servers follow the log anyway."""
    try:
        await ChangeLog(database).state()  # which numbers the new changes, so that no server must
        if _has_redis(settings):
            async with RedisLink(settings.redis) as link:
                checker = await Checker.connect(database, link, settings.cache)
                await checker.catch_up()
    except (CacheUnavailable, DatabaseFailure) as error:
        print(f"The cache was not updated ({error}); shopql serve will do it.", file=sys.stderr)
