"""A worker's own reading of the change log, which feeds its shop types and its id set."""

import asyncio
from dataclasses import dataclass
from time import monotonic

from shopql.data.sql.changelog import ChangeLog, LogState
from shopql.data.sql.database import Database
from shopql.data.sync.id_set import IdSet
from shopql.data.sync.shop_types import ShopTypes
from shopql.data.util.notifier import Notifier
from shopql.data.util.outage import Outage, one_line

POLL_SECONDS = 0.1
TRIGGER_CHECK_SECONDS = 0.5
OVERDUE_SECONDS = 0.25
FAILURES_WORTH_A_LINE = 3


@dataclass(frozen=True)
class Poll:
    """`log` covers every change that was committed before the time `begun`."""

    begun: float
    log: LogState


class Follower:
    def __init__(self, database: Database, log: ChangeLog, types: ShopTypes, ids: IdSet) -> None:
        self.latest: Poll | None = None
        self.polled = Notifier()
        self.no_triggers = Outage(
            "The change log's triggers are missing; reading from SQL", "The triggers are back"
        )
        self._unreadable = Outage(
            "The change log cannot be read; reading from SQL", "The change log can be read again"
        )
        self._database = database
        self._log = log
        self._types = types
        self._ids = ids
        self._triggers_checked = -TRIGGER_CHECK_SECONDS
        self._failures = 0
        self._hurry = asyncio.Event()

    def hurry(self) -> None:
        """Has the next poll begin without its usual pause."""
        self._hurry.set()

    def has_reached(self, epoch: str, position: int) -> bool:
        poll = self.latest
        return poll is not None and poll.log.epoch == epoch and poll.log.head >= position

    async def run(self) -> None:
        while True:
            self._hurry.clear()
            pause = asyncio.get_running_loop().call_later(POLL_SECONDS, self.hurry)
            await self._watch(asyncio.create_task(self._poll()))
            await self._hurry.wait()
            pause.cancel()

    async def _watch(self, poll: asyncio.Task[None]) -> None:
        # A poll that is slow or fails may only be locked out of the log. Stale shops may be
        # served if the database itself is gone, so that is found out separately.
        try:
            while not (await asyncio.wait([poll], timeout=OVERDUE_SECONDS))[0]:
                await self._database.probe()
        finally:
            poll.cancel()
        if error := poll.exception():
            database_answers = await self._database.probe()
            self._failures = self._failures + 1 if database_answers else 0
            if self._failures >= FAILURES_WORTH_A_LINE and not self.no_triggers.active:
                self._unreadable.begin(one_line(error.__cause__ or error))
        else:
            self._failures = 0
            self._unreadable.end()

    async def _poll(self) -> None:
        begun = monotonic()
        if begun - self._triggers_checked >= TRIGGER_CHECK_SECONDS:
            await self._check_triggers()
            self._triggers_checked = begun
        state = await self._log.state()
        if self.no_triggers.active:
            return
        await self._apply(state)
        self._types.confirm(begun)
        self.latest = Poll(begun, state)
        self.polled.notify()

    async def _check_triggers(self) -> None:
        if not await self._log.has_triggers():
            self.no_triggers.begin("run: shopql migrate")
            self.latest = None
            self.polled.notify()
        elif self.no_triggers.active:
            await self._log.begin_epoch()  # what changed without them is unknown
            self.no_triggers.end()

    async def _apply(self, state: LogState) -> None:
        last = self.latest.log if self.latest else None
        if last is None or last.epoch != state.epoch or not state.pruned <= last.head <= state.head:
            self._ids.forget()
            await self._types.reload()
            return
        position, types_changed = last.head, False
        while position < state.head:
            changes = await self._log.read(position, state.head)
            self._ids.add(changes.shop_ids)
            types_changed |= changes.types_changed
            position = changes.position
        if types_changed:
            await self._types.reload()
