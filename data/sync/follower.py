"""A worker's own reading of the change log, which feeds its types, id set and search index."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from shopql.data.hiding import describe
from shopql.data.sql.connections.database import Database
from shopql.data.sql.log.changelog import ChangeLog, LogState, WentBackInTime
from shopql.data.sql.reads.store import Store
from shopql.data.sql.structure.layout import Layout, read_digest
from shopql.data.sync.id_set import IdSet
from shopql.data.sync.shop_types import ShopTypes
from shopql.data.util.logs import Outage, logger, one_line
from shopql.data.util.notifier import Notifier

POLL_SECONDS = 0.1
"""A tenth of the time for which a poll is trusted, so that a few slow ones do not end the trust."""
TABLE_CHECK_SECONDS = 0.5
"""Checking the triggers and the columns costs more than a poll, but is due within that time too."""
OVERDUE_SECONDS = 0.25
"""While a poll takes longer than this, the database is probed to see whether it is down."""
FAILURES_TO_LOG = 3
"""So many polls in a row must fail, while the database answers, before that is logged."""


@dataclass(frozen=True)
class Poll:
    """`log` covers every change that was committed before the time `begun`."""

    begun: float
    log: LogState


class Follower:
    def __init__(
        self, database: Database, log: ChangeLog, store: Store, types: ShopTypes, ids: IdSet
    ) -> None:
        self.latest: Poll | None = None
        self.first_head: int | None = None
        """Where the log stood when this worker began to follow it."""
        self.listeners: list[Callable[[list[int]], None]] = [ids.add]
        """Each is given the ids of the shops that have changed."""
        self.gaps = 0
        """Goes up whenever shops may have changed without the listeners being told."""
        self.polled = Notifier()
        self.no_triggers = Outage(
            "The change log's triggers are missing; reading from SQL", "The triggers are back"
        )
        self._unreadable = Outage(
            "The change log cannot be read; reading from SQL", "The change log can be read again"
        )
        self._database = database
        self._log = log
        self._store = store
        self._layout: Layout | None = None
        self._layout_digest: object = None
        self._types = types
        self._ids = ids
        self._tables_checked = -TABLE_CHECK_SECONDS
        self._failures = 0
        self._hurry = asyncio.Event()

    def hurry(self) -> None:
        """Has the next poll begin without its usual pause."""
        self._hurry.set()

    def has_reached(self, epoch: str, position: int) -> bool:
        poll = self.latest
        return poll is not None and poll.log.epoch == epoch and poll.log.head >= position

    async def wait_for_poll(self, *, after: Poll | None, seconds: float | None) -> None:
        await self.polled.wait_until(lambda: self.latest not in (None, after), seconds)

    async def run(self) -> None:
        while True:
            self._hurry.clear()
            pause = asyncio.get_running_loop().call_later(POLL_SECONDS, self.hurry)
            await self._watch(asyncio.create_task(self._poll()))
            await self._hurry.wait()
            pause.cancel()

    async def _watch(self, poll: asyncio.Task[None]) -> None:
        # A poll can be slow, or fail, just because something has locked the log. That must not be
        # taken for an outage, in which cached shops are served however old they are. So a
        # separate probe decides whether the database itself is gone.
        try:
            while not (await asyncio.wait([poll], timeout=OVERDUE_SECONDS))[0]:
                await self._database.probe()
        finally:
            poll.cancel()
        if error := poll.exception():
            database_answers = await self._database.probe()
            self._failures = self._failures + 1 if database_answers else 0
            if self._failures >= FAILURES_TO_LOG and not self.no_triggers.active:
                self._unreadable.begin(one_line(error.__cause__ or error))
        else:
            self._failures = 0
            self._unreadable.end()

    async def _poll(self) -> None:
        begun = time.monotonic()
        if begun - self._tables_checked >= TABLE_CHECK_SECONDS:
            await self._database.check_primary()
            await self._check_triggers()
            await self._check_columns()
            self._tables_checked = begun
        state = await self._log.state()
        if self.no_triggers.active:
            return
        try:
            await self._apply(state)
        except WentBackInTime:
            logger.warning("The database has gone back in time; dropping all that is cached")
            self.latest = None
            return
        self._types.confirm(begun)
        self.latest = Poll(begun, state)
        if self.first_head is None:
            self.first_head = state.head
        self.polled.notify()

    async def _check_triggers(self) -> None:
        if not await self._log.has_triggers():
            self.no_triggers.begin("run: shopql migrate")
            self.latest = None
        elif self.no_triggers.active:
            await self._log.begin_epoch()  # no one knows what changed while they were missing
            self.no_triggers.end()

    async def _check_columns(self) -> None:
        digest = await read_digest(self._database)
        if digest and digest == self._layout_digest and self._layout == self._store.layout:
            return
        layout = await self._store.read_layout()
        if self._layout and self._layout.columns != layout.columns:
            self.gaps += 1  # ALTER TABLE fires no trigger
        if (rule := layout.hiding_rule) != (self._layout and self._layout.hiding_rule):
            logger.log(logging.ERROR if rule and rule.fault else logging.INFO, "%s", describe(rule))
            self._ids.forget()
            self.gaps += 1
        # The digest may be older than the layout, so it is kept only once two reads agree.
        self._layout_digest = digest if layout == self._layout else None
        self._layout = layout

    async def _apply(self, state: LogState) -> None:
        """Passes on the changes since the last poll, or starts afresh if the log cannot tell."""
        last = self.latest.log if self.latest else None
        if last is None or last.epoch != state.epoch or last.head < state.pruned:
            if last and last.head >= state.pruned:
                # The epoch is new. If a failover caused that, this worker may have gone on caching
                # rows from the old primary after the sweep. It then finds its place gone, which
                # begins one more epoch, and so one more sweep.
                await self._log.require(last.place)
            self._ids.forget()
            await self._types.reload()
            self.gaps += 1
            return
        place, types_changed = last.place, False
        while changes := await self._log.next_page(place, state.place):
            for listener in self.listeners:
                listener(changes.shop_ids)
            types_changed |= changes.types_changed
            place = changes.end
        if types_changed:
            await self._types.reload()
