"""Runs shopql with faults put in: pauses and crashes at exact points, or a guard taken out.

A race test runs twice, and must see the wrong result when its guard is out.
"""

import asyncio
import os
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path

from sqlalchemy import Select, select, update

from shopql.data import reader, writer
from shopql.data.cache import link, scripts, shop_cache
from shopql.data.search import indexer
from shopql.data.search.audit import IndexAudit
from shopql.data.sql.log import changelog
from shopql.data.sql.reads import store
from shopql.data.sql.structure.tables import changes, log
from shopql.data.sql.writes import write_batcher
from shopql.data.sync import audit, bookmark, leader, relay
from shopql.server import settings
from shopql.server.cli import main, supervisor
from shopql.server.http import listener
from support.shopql_server import SHOPQL


def with_faults(faults):
    names = [fault.__name__ for fault in faults if fault]
    if not names:
        return (SHOPQL,)
    path = f"PYTHONPATH={Path(__file__).parents[1]}"
    return ("env", path, sys.executable, "-m", "support.faults", ",".join(names))


def hold_after_select():
    """While the file `hold` exists, a read stops between its SELECT and its fill."""
    read = store.Store.read

    async def held(self, ids, queue=None, **options):
        answers = await read(self, ids, queue, **options)
        while queue is None and Path("hold").exists():
            Path("held").touch()
            await asyncio.sleep(0.005)
        return answers

    store.Store.read = held


def hold_the_index():
    """While the file `hold` exists, no search index is built."""
    run = indexer.Indexer.run

    async def held(self):
        while Path("hold").exists():
            await asyncio.sleep(0.005)
        await run(self)

    indexer.Indexer.run = held


def busy_before_closing():
    """Holds the worker up just before it closes its port, so that requests pile up unread."""
    close = listener.Acceptor.close

    async def late(self):
        time.sleep(0.3)
        await close(self)

    listener.Acceptor.close = late


def little_patience():
    supervisor.HUNG_SECONDS = 3


def hold_the_start():
    """While the file `hold` exists, a lone worker stops just before it would begin to serve."""
    outlast = link.RedisLink.outlast_earlier_master

    async def held(self):
        while Path("hold").exists():
            Path("held").touch()
            await asyncio.sleep(0.005)
        await outlast(self)

    link.RedisLink.outlast_earlier_master = held


def slow_select():
    read = store.Store.read

    async def slow(self, *arguments, **options):
        await asyncio.sleep(0.15)
        return await read(self, *arguments, **options)

    store.Store.read = slow


def die_after_commit():
    async def die(*_):
        os.kill(os.getpid(), signal.SIGKILL)

    writer.CatalogWriter._publish = die


def lose_the_database_after_commit():
    """Kills the process whose id is in the file `database`, before any poll has seen the write."""
    update_row, state = write_batcher.WriteBatcher.make, changelog.ChangeLog.state
    polling = asyncio.Lock()

    async def update_and_kill(*arguments):
        async with polling:
            shop = await update_row(*arguments)
            os.kill(int(Path("database").read_text()), signal.SIGKILL)
            await asyncio.sleep(0.1)
        return shop

    async def poll(self):
        async with polling:
            return await state(self)

    write_batcher.WriteBatcher.make, changelog.ChangeLog.state = update_and_kill, poll


def no_check_of_the_lease():
    scripts.FILL = scripts.FILL.replace("redis.call('GET', KEYS[i + 1]) == ARGV[1]", "true")


def no_exclusive_lease():
    scripts.LEASE = scripts.LEASE.replace("'NX', ", "")


def no_end_to_a_lease():
    shop_cache.LEASE_MILLISECONDS, reader.LEASE_WAIT = 10**6, 10**6


def no_invalidation():
    async def skip(*_):
        pass

    shop_cache.ShopCache.invalidate = skip


def no_numbering():
    """Follows the log by its ids, which commit out of order."""

    async def by_id(connection):
        await connection.execute(select(log.c.head).with_for_update())
        waiting = select(changes.c.id).where(changes.c.position.is_(None))
        for row_id in (await connection.scalars(waiting)).all():
            row = update(changes).where(changes.c.id == row_id)
            await connection.execute(row.values(position=row_id))
            await connection.execute(update(log).where(log.c.head < row_id).values(head=row_id))
        return changelog.Place(await connection.scalar(select(log.c.head)), 0), False

    changelog.ChangeLog._number = lambda self: self._database.write(self._queue, by_id)
    IndexAudit.step = lambda self: asyncio.sleep(60)  # which would in time find what was missed


def no_bookmark_of_its_own():
    """Keeps the bookmark in the Redis named by the file `bookmark`, not in its own cache."""
    create = bookmark.Bookmark.__init__

    def elsewhere(self, *parts):
        create(self, *parts)
        self._link = link.RedisLink(Path("bookmark").read_text())

    bookmark.Bookmark.__init__ = elsewhere
    no_check_of_ownership()
    no_run_ids()


def no_check_of_ownership():
    settings.Settings.cache = property(
        lambda self, cache=settings.Settings.cache: replace(cache.fget(self), is_private=True)
    )


def no_stamps():
    """Takes a position alone for a place in the log."""
    changelog.Place.__ne__ = lambda one, other: one.position != other.position


def no_look_at_the_server():
    changelog._THIS_SERVER = dict.fromkeys(changelog._THIS_SERVER, "''")


def no_run_ids():
    identify = link.RedisLink.identify

    async def same(self, **options):
        await identify(self, **options)
        return "any"

    link.RedisLink.identify = same


def no_wait_for_the_relay():
    async def at_once(*_):
        pass

    writer.CatalogWriter._publish = at_once


def no_wait_for_other_workers_types():
    async def at_once(_):
        pass

    writer.CatalogWriter.outlast_types = at_once


def slow_reload_of_types():
    read = store.Store.read_types

    async def slow(self):
        await asyncio.sleep(0.5)
        return await read(self)

    store.Store.read_types = slow


def no_locks_on_rows():
    with_for_update = Select.with_for_update

    def only_on_the_log(self, **options):
        return with_for_update(self, **options) if "shopql_log" in str(self) else self

    Select.with_for_update = only_on_the_log


def no_wait_for_the_id_set():
    async def always(self):
        return True

    relay.Relay.follower_caught_up = always


def no_care_for_envelopes():
    scripts.INVALIDATE = scripts.INVALIDATE.replace("if ends then", "if false then")


def no_audit():
    audit.PAUSE_SECONDS = 10**6


def no_mending():
    """So that a test of another guard is not saved by the audit, or the watch for late writes."""
    leader.Leader.active = False


def no_audit_pause():
    audit.PAUSE_SECONDS = 0.05


def no_rule_of_trust():
    relay.Relay.trusted_for = lambda *_: True


if __name__ == "__main__":
    for name in sys.argv.pop(1).split(","):
        globals()[name]()
    main.main()
