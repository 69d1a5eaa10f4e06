"""Building a worker's search index from the table, and keeping it current from the change log."""

import asyncio
import math
import time
from dataclasses import dataclass, field

from shopql.data.errors import DatabaseFailure, StatementRefused
from shopql.data.ids import MAX_ID, MIN_ID
from shopql.data.metrics import Metrics
from shopql.data.records import ShopType
from shopql.data.search.messages import Call, Reset
from shopql.data.search.process import IndexLost, IndexProcess, running_index
from shopql.data.search.table import IndexedTable
from shopql.data.sql.connections.database import Database
from shopql.data.sql.log.changelog import REBUILD_INDEXES
from shopql.data.sql.reads.store import Store
from shopql.data.sync.follower import POLL_SECONDS, Follower, Poll
from shopql.data.util.logs import logger
from shopql.data.util.notifier import Notifier

MAX_CHANGED = 100_000
"""With more changed shops than this waiting, the index is built anew instead."""
PAGES_AT_ONCE = 5
"""For a build. A query takes many iterations of the event loop however few rows it reads, and when
clients make those long, reading single pages would take many times as long."""
UNUSED_SECONDS = 600
"""An index that nobody has searched for so long may lag a little. One that is in use never does, as
it would be useless throughout an outage that began while it lacked an acknowledged write."""
REST_SECONDS_PER_SHOP = 0.02
"""Storing costs about the same for one changed shop as for a hundred. So while shops change all the
time, the indexer of an unused index rests and lets more gather."""
LONGEST_REST_SECONDS = 0.3
"""Well within the second for which an index counts as fresh, should the database then go down."""
FIRST_PAUSE_SECONDS = 0.1  # before a lost index is built again; doubled while builds keep failing
LONGEST_PAUSE_SECONDS = 30


@dataclass(eq=False)
class Build:
    """One index, from the start of its process until it is given up."""

    process: IndexProcess
    table: IndexedTable
    basis: object
    """What must stay the same for the change log to keep this index right."""
    poll: Poll | None = None
    """The index has every change that this poll covers. It is None until the index is full."""
    unread_from: int = MIN_ID
    changed: set[int] = field(default_factory=set)
    trigger_version: object = None
    """As it was before the first row was read."""
    is_outdated: bool = False
    types: dict[int, ShopType] | None = None
    """Those whose names the process was last told."""


class Indexer:
    """One task does all the storing, so an older row never replaces a newer one."""

    def __init__(
        self, database: Database, follower: Follower, store: Store, metrics: Metrics
    ) -> None:
        self.has_built = asyncio.Event()
        """Set once the index has first been built. It stays set while the index is built again."""
        self.advanced = Notifier()
        self.refusal: StatementRefused | None = None
        """Why the database will not give the rows that the index needs."""
        self._database = database
        self._follower = follower
        self._store = store
        self._metrics = metrics
        self._build: Build | None = None
        self._in_use_until = -math.inf
        self._searched = Notifier()
        follower.listeners.append(self._note_changes)

    @property
    def usable(self) -> Build | None:
        """The index, if it is full and nothing has spoilt it."""
        build = self._build
        return build if build and build.poll and self._is_sound(build) else None

    def note_search(self) -> None:
        self._in_use_until = time.monotonic() + UNUSED_SECONDS
        self._searched.notify()

    async def run(self) -> None:
        pause = FIRST_PAUSE_SECONDS
        while True:
            try:
                async with running_index() as process:
                    await self._keep(process)
            except IndexLost as lost:
                logger.warning("The search index is lost, and will be built again (%s)", lost)
                # A process that never gets through its build, as when memory is short, must not
                # have the table read again and again without a break.
                was_built = self._build and self._build.poll
                pause = FIRST_PAUSE_SECONDS if was_built else min(2 * pause, LONGEST_PAUSE_SECONDS)
                await asyncio.sleep(pause)
            finally:
                self._build = None

    async def _keep(self, process: IndexProcess) -> None:
        """Builds an index and keeps it current. Returns when it must be built again."""
        # The follower may be in the middle of a bulk change. The table has all of that already,
        # so the build begins after it, rather than be told of each of those shops.
        if before := self._follower.latest:
            self._follower.hurry()
        await self._follower.wait_for_poll(after=before, seconds=None)
        table = IndexedTable(self._database, self._store.layout)
        self._build = build = Build(process, table, self._basis())
        await process.ask(Reset(table.columns))

        while self._is_sound(build):
            try:
                if build.unread_from <= MAX_ID:
                    await self._fill(build)
                else:
                    await self._follow(build)
                self.refusal = None
            except DatabaseFailure as failure:  # it is logged where it arises
                self.refusal = failure if isinstance(failure, StatementRefused) else None
                await asyncio.sleep(POLL_SECONDS)
        if process.lost:
            raise IndexLost(process.lost)

    async def _fill(self, build: Build) -> None:
        """Reads the rest of the table. The process stores each part while the next is read."""
        if build.unread_from == MIN_ID:
            build.trigger_version = await build.table.trigger_version()
        stored, size = None, PAGES_AT_ONCE * build.table.page_size
        while build.unread_from <= MAX_ID and self._is_sound(build):
            async for part in build.table.page_from(build.unread_from, size):
                if stored:
                    await build.process.receive(stored)
                stored = build.process.send(Call("store", [part]))
                build.unread_from = part.high + 1
        if stored:
            await build.process.receive(stored)

    async def _follow(self, build: Build) -> None:
        """Stores the shops that the latest poll has found, or waits a little for the next poll."""
        poll = self._follower.latest
        if poll is None or poll is build.poll:
            await self._follower.wait_for_poll(after=poll, seconds=2 * POLL_SECONDS)
            return
        # A shop that changes again from here on is noted again, and stored again next time.
        changed, build.changed = build.changed, set()
        try:
            async for part in build.table.rows_of(sorted(changed)):
                await build.process.ask(Call("store", [part]))
        except DatabaseFailure:
            build.changed |= changed
            raise
        if build.poll is None:
            self._metrics.index_builds.inc()
            self.has_built.set()
        build.poll = poll
        self.advanced.notify()
        rest = min(REST_SECONDS_PER_SHOP * len(changed), LONGEST_REST_SECONDS)
        await self._searched.wait_until(lambda: time.monotonic() < self._in_use_until, rest)

    def _note_changes(self, ids: list[int]) -> None:
        if (build := self._build) and not build.is_outdated:
            build.changed.update(ids)
            if len(build.changed) > MAX_CHANGED or REBUILD_INDEXES in build.changed:
                build.is_outdated = True

    def _is_sound(self, build: Build) -> bool:
        return not (build.is_outdated or build.process.lost) and build.basis == self._basis()

    def _basis(self) -> object:
        fields = [(each.attribute, each.column, each.searchable) for each in self._store.own_fields]
        return self._follower.gaps, fields, self._store.hiding_rule
