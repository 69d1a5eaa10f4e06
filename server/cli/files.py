"""`shopql import` and `export`."""

import argparse
import asyncio
import gc
import signal
import sys
import tempfile
from dataclasses import fields
from pathlib import Path
from time import monotonic

from shopql.data.cache.link import CacheUnavailable, RedisLink
from shopql.data.errors import DatabaseFailure, ShopqlError
from shopql.data.files import exporting, importing
from shopql.data.files.options import Options
from shopql.data.files.summary import Summary, lines_of
from shopql.data.freshness import FRESH_SECONDS
from shopql.data.sql import migrations
from shopql.data.sql.connections.database import Database
from shopql.data.sql.log.changelog import ChangeLog
from shopql.data.sql.migrations import revisions
from shopql.data.sync.synced_cache import SyncedCache
from shopql.server.cli import demo
from shopql.server.cli.commands import LOCK_WAIT, Progress, has_redis, opened
from shopql.server.provisioning import prepare
from shopql.server.settings import Settings, sqlite_url

_DEMO_IS_REPLACED = (
    "These replace the demo shops. To serve them, run scripts/serve or shopql serve,\n"
    "after stopping any server that is showing the demo."
)


async def import_file(settings: Settings, args: argparse.Namespace) -> None:
    options = Options(**{each.name: getattr(args, each.name) for each in fields(Options)})
    gc.set_threshold(100_000)  # rows hold no cycles, so looking for any would be wasted time
    if options.dry_run:
        with tempfile.TemporaryDirectory(prefix="shopql-") as directory:
            url = await _database_for_dry_run(settings, Path(directory) / "stand-in.db")
            async with Database(url, lock_wait=LOCK_WAIT) as database:
                await migrations.prepare(database)
                _show(await _import(database, args.file, options), options)
        return

    was_demo = demo.applies(settings)
    async with Database(settings.database, lock_wait=LOCK_WAIT) as database:
        await prepare(database, settings)
        summary = await _import(database, args.file, options)
        committed = monotonic()
        try:
            _show(summary, options)
            if was_demo and not demo.applies(settings):
                print(_DEMO_IS_REPLACED)
        finally:  # even if nobody is reading the output any more
            await _invalidate(settings, database)
    # By then every worker has the new types too, or has stopped trusting what it holds.
    await asyncio.sleep(committed + FRESH_SECONDS - monotonic())


async def export_file(settings: Settings, args: argparse.Namespace) -> None:
    gc.set_threshold(100_000)
    # Like Ctrl-C, these end the export by an exception, on which it removes its partial file.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))
    async with Database(settings.database, lock_wait=LOCK_WAIT) as database:
        # Run in the wrong folder, it would otherwise replace the last export with an empty one.
        if database.is_missing_file:
            name = database.url.database
            raise ShopqlError(f"There is nothing to export, as the database {name} is missing.")
        await migrations.prepare(database, only_reads=True)
        with Progress("rows written") as progress:
            count = await exporting.export_file(
                database, args.file, types=args.types, on_progress=progress.show
            )
    print(_printable(f"{'Types' if args.types else 'Shops'}: {count} exported to {args.file}."))


async def _import(database: Database, path: Path, options: Options) -> Summary:
    try:
        with Progress("rows") as progress:
            return await importing.import_file(
                database,
                path,
                options,
                lambda bad: print(_printable(f"Skipped {bad}")),
                lambda done, count: progress.show(count, f"rows {done}"),
            )
    except ShopqlError as error:  # a database's own message may quote the file
        raise ShopqlError(_printable(str(error))) from None


async def _database_for_dry_run(settings: Settings, stand_in: Path) -> str:
    """An import creates or migrates a SQLite file. A dry run does that to a stand-in."""
    async with opened(settings) as database:
        if database.dialect != "sqlite":
            return settings.database
        if not database.is_missing_file:
            async with database.reading() as connection:
                if await connection.run_sync(revisions.version) == revisions.HEAD:
                    return settings.database
                await connection.exec_driver_sql("VACUUM INTO ?", (str(stand_in),))
    return sqlite_url(stand_in)


def _printable(line: str) -> str:
    """The line with whatever a terminal could take for a command spelt out as an escape."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in line)


def _show(summary: Summary, options: Options) -> None:
    sys.stdout.write("".join(f"{_printable(line)}\n" for line in lines_of(summary, options)))


async def _invalidate(settings: Settings, database: Database) -> None:
    """For other services that read the cache; shopql's own servers follow the log anyway."""
    try:
        await ChangeLog(database).state()  # which numbers the new changes, so that no server must
        if has_redis(settings):
            async with RedisLink(settings.redis) as link:
                command = await SyncedCache.connect(database, link, settings.cache)
                await command.catch_up()
    except (CacheUnavailable, DatabaseFailure) as error:
        print(f"The cache was not updated ({error}); shopql serve will do it.", file=sys.stderr)
