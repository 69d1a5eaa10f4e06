"""A slow and endless walk through the table, which compares it with the search index.

The index is a copy of the table that only the change log keeps current. So where the two differ
and the log does not say why, the table has changed without firing a trigger. The audit then tells
the log what it missed, and every worker's index and cache are repaired as after any other change.

Traffic from a database is often billed, so each step makes three cheap checks:

1. Whether the triggers have been made anew, as they are when a dump is restored.
2. How many rows the table has in a long range of ids. That finds rows that came or went unlogged,
   as by MySQL's TRUNCATE and cascades, a PostgreSQL partition, or SQLite's REPLACE.
3. The values in a short page of rows.
"""

from contextlib import suppress

from shopql.data.ids import MAX_ID, MIN_ID
from shopql.data.metrics import Metrics
from shopql.data.search.indexer import Build, Indexer
from shopql.data.search.messages import Call, framed
from shopql.data.search.process import IndexLost
from shopql.data.sql.log.changelog import ChangeLog
from shopql.data.sync import audit

IDS_PER_COUNT = 10_000
"""The database counts this many in a few milliseconds."""
MAX_REPAIRS = 500
"""If one step finds this many unlogged changes, there will be more all over the table."""


class IndexAudit:
    def __init__(self, log: ChangeLog, indexer: Indexer, metrics: Metrics) -> None:
        self._log = log
        self._indexer = indexer
        self._repairs = metrics.repaired_in_index
        self._count_from = self._compare_from = MIN_ID
        self._pace = audit.Pace()

    async def step(self) -> None:
        if build := self._indexer.usable:
            with suppress(IndexLost):  # which the indexer logs
                await self._check(build)

    async def _check(self, build: Build) -> None:
        assert build.poll is not None
        indexed_up_to = build.poll.log.head
        was_restored = await build.table.trigger_version() != build.trigger_version
        differing = await self._count_next_range(build) | await self._compare_next_page(build)
        unlogged = await self._not_logged(differing, after=indexed_up_to)
        if build is not self._indexer.usable:
            return  # its successor reads the whole table anyway
        self._pace.has_found = bool(unlogged)
        if was_restored or len(unlogged) >= MAX_REPAIRS:
            await self._log.begin_epoch()  # which sweeps every cache and rebuilds every index
        elif unlogged:
            await self._log.note_changes(unlogged)
        self._repairs.inc(len(unlogged))

    async def _count_next_range(self, build: Build) -> set[int]:
        """The ids in the next range that only the table has, or only the index."""
        low = self._count_from
        indexed = await build.process.ask(Call("ids_from", [low, IDS_PER_COUNT]))
        high = indexed[-1] if len(indexed) == IDS_PER_COUNT else MAX_ID
        differing: set[int] = set()
        if await build.table.count(low, high) != len(indexed):
            stored = await build.table.ids(low, high, IDS_PER_COUNT)
            high = stored[-1] if len(stored) == IDS_PER_COUNT else high
            differing = {each for each in indexed if each <= high}.symmetric_difference(stored)
        self._count_from = _id_after(high)
        return differing

    async def _compare_next_page(self, build: Build) -> set[int]:
        differing: set[int] = set()
        size = min(self._pace.page_size, build.table.page_size)
        async for part in build.table.page_from(self._compare_from, size):
            request = Call("compare", [part])
            differing.update(await build.process.ask(request))
            self._pace.note_page(len(part.rows), len(framed(request)))
            self._compare_from = _id_after(part.high)
        return differing

    async def _not_logged(self, ids: set[int], after: int) -> set[int]:
        """Leaves out the shops that differ only because the index has yet to hear of a change."""
        head = (await self._log.state()).head if ids else after
        while ids and after < head:
            logged = await self._log.read(after, head)
            ids, after = ids.difference(logged.shop_ids), logged.end.position
        return ids


def _id_after(last: int) -> int:
    """At the end of the table, a walk begins again."""
    return MIN_ID if last == MAX_ID else last + 1
