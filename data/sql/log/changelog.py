"""The change log: which shops changed, in an order that a reader can follow without missing any.

Triggers add a row to `shopql_change` for each change. A change's *position* is a number larger
than that of every change that was visible before it, and the *head* is the latest change. SQLite
has one writer at a time, so its row ids are such positions. The other databases commit their ids
out of order, so there a row gets its position from `numbering.py` once it is visible.

A position alone does not identify a change. After a restore or a failover the latest changes may
be gone, and others then take their positions. So each change also has a random *stamp*, and whoever
remembers how far it has read remembers both, as a `Place`.

The *epoch* is a random name for a stretch of time in which the log has missed nothing. Whoever
finds that it may have missed something, or has lost a place, begins a new epoch. Every cache that
was filled under another epoch is then emptied.
"""

import secrets
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from shopql.data.errors import StatementRefused, Unavailable
from shopql.data.ids import MAX_ID, MIN_ID
from shopql.data.sql.connections.database import Database
from shopql.data.sql.log import triggers
from shopql.data.sql.log.numbering import PAGE, UNNUMBERED, number_page
from shopql.data.sql.structure.tables import changes, log

PRUNE_SECONDS = 60
KEEP_PAST_TTL = 600
"""In seconds, for slow fills and for clocks that differ."""
REBUILD_INDEXES = MIN_ID
"""A change to this id has every search index built anew. If a shop has it, that only costs time."""

# A primary can fail just after a shop was changed and cached, and before anyone has read the log.
# If its successor lacks that change, no remembered place shows it. So another server always begins
# a new epoch. To PostgreSQL's clients, a promoted standby differs only in when it was started.
_THIS_SERVER = {
    "sqlite": "''",
    "postgresql": "CAST(extract(epoch FROM pg_postmaster_start_time()) AS text)",
    "mysql": "CONCAT_WS(' ', @@hostname, @@port, @@server_id)",
}


class Place(NamedTuple):
    position: int
    stamp: int
    """It is 0 if the log has no change at that position."""


@dataclass(frozen=True)
class LogState:
    epoch: str
    """Changes whenever the log may have missed something, and differs between databases."""
    head: int
    stamp: int
    """Of the change at the head."""
    pruned: int
    """Changes up to this position may be gone."""

    @property
    def place(self) -> Place:
        return Place(self.head, self.stamp)


@dataclass(frozen=True)
class Changes:
    """What changed past `start`, and up to `end`."""

    shop_ids: list[int]
    types_changed: bool
    start: Place
    end: Place


class WentBackInTime(Unavailable):
    """The log has lost a place that it once had. A new epoch has been begun."""


class ChangeLog:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._queue = database.upkeep
        self._was_missing = False
        self._last_page: Changes | None = None
        """The follower and the relay both want the page that has just been numbered or read."""
        self._this_server: sa.ColumnElement[str] = sa.literal_column(_THIS_SERVER[database.dialect])
        self._is_other_server = log.c.server.is_distinct_from(self._this_server)
        self._position: sa.ColumnElement[int]
        head: sa.ColumnElement[int]
        waiting: sa.ColumnElement[int] | sa.ColumnElement[None]
        if database.dialect == "sqlite":
            self._position, waiting = changes.c.id, sa.null()
            last = sa.select(sa.func.max(changes.c.id)).correlate(None).scalar_subquery()
            head = sa.func.coalesce(last, log.c.pruned)
        else:
            self._position, head = changes.c.position, log.c.head
            waiting = UNNUMBERED[database.dialect].limit(1).scalar_subquery()
        stamp = sa.select(changes.c.stamp).where(self._position == head).scalar_subquery()
        columns = (log.c.epoch, head, stamp, log.c.pruned)
        self._state = sa.select(*columns, waiting, self._is_other_server.label("moved"))
        # The change at `after` is read too, for its stamp.
        self._page = (
            sa.select(self._position, changes.c.stamp, changes.c.shop_id)
            .where(self._position.between(sa.bindparam("after"), sa.bindparam("head")))
            .order_by(self._position)
            .limit(PAGE)
        )

    async def state(self) -> LogState:
        """Its head covers every change that was committed before this call."""
        try:
            [row] = await self._database.read(self._queue, self._state)
        except StatementRefused:
            self._was_missing = self._was_missing or not await self._triggers_work()
            raise
        if row.moved:
            move = new_epoch().values(server=self._this_server).where(self._is_other_server)
            await self._database.write(self._queue, lambda connection: connection.execute(move))
            [row] = await self._database.read(self._queue, self._state)
        epoch, head, stamp, pruned, waiting, _ = row
        more = waiting is not None
        while more:
            (head, stamp), more = await self._number()
        return LogState(epoch, head, stamp or 0, pruned)

    async def next_page(self, place: Place, head: Place) -> Changes | None:
        """The changes that follow `place`, or None once it has reached `head`.

        Raises WentBackInTime unless the log still has that place.
        """
        if place.position >= head.position:
            if place != head:
                await self.require(place)
            return None
        page = self._last_page
        if page is None or (page.start, page.end) != (place, head):
            page = self._last_page = await self.read(place.position, head.position)
        if page.start != place:
            raise await self._went_back_in_time()
        return page

    async def require(self, place: Place) -> None:
        """Raises WentBackInTime unless the log still has this place."""
        if await self.place_at(place.position) != place:
            raise await self._went_back_in_time()

    async def place_at(self, position: int) -> Place:
        return (await self.read(position, position)).end

    async def read(self, after: int, head: int) -> Changes:
        """The next page of changes."""
        rows = await self._database.read(self._queue, self._page, after=after, head=head)
        stamps = {position: stamp or 0 for position, stamp, _ in rows}
        ids = {shop_id for position, _, shop_id in rows if position > after}
        last = rows[-1][0] if len(rows) == PAGE else head
        return _page_of(ids, Place(after, stamps.get(after, 0)), Place(last, stamps.get(last, 0)))

    async def has_triggers(self) -> bool:
        """Whether changes are being logged: the triggers are there, and so is the log itself.

        If `state` has found the log missing since the last call, the answer is no even if the log
        is back, because writes went unlogged meanwhile.
        """
        was_missing, self._was_missing = self._was_missing, False
        if was_missing or not await self._triggers_work():
            return False
        return bool(await self._database.read(self._queue, sa.select(log.c.id)))

    async def begin_epoch(self) -> None:
        await self._database.write(self._queue, lambda connection: connection.execute(new_epoch()))

    async def note_changes(self, ids: Iterable[int]) -> None:
        """Logs these shops as a trigger would. That reaches every worker, on any Redis."""
        rows = sa.insert(changes).values([{"shop_id": shop_id} for shop_id in ids])
        await self._database.write(self._queue, lambda connection: connection.execute(rows))

    async def prune_expired(self, longest_ttl: int) -> None:
        """Deletes each change once all that any server cached before it must have expired.

        Until then it may be needed again, for a Redis that comes back from an old snapshot.

        Changes carry no time. Instead the log's row keeps a checkpoint: a position, and the time
        when it was the head. Once that time is long enough ago, all changes before that position
        are deleted, and the checkpoint moves to the present head.
        """
        keep_seconds, now = longest_ttl + KEEP_PAST_TTL, int(time.time())
        head = (await self.state()).head

        async def move_checkpoint(connection: AsyncConnection) -> int:
            longer = sa.update(log).where(log.c.keep_seconds < keep_seconds)
            await connection.execute(longer.values(keep_seconds=keep_seconds))
            # A time from a clock that was ahead would not grow old until that time had come.
            ahead = sa.update(log).where(log.c.marked_at > now)
            await connection.execute(ahead.values(marked_at=now))
            due = sa.update(log).where(log.c.marked_at + log.c.keep_seconds < now)
            await connection.execute(
                due.ordered_values(  # MySQL assigns from left to right
                    (log.c.pruned, log.c.marked_position),
                    (log.c.marked_position, head),
                    (log.c.marked_at, now),
                )
            )
            return int((await connection.execute(sa.select(log.c.pruned))).scalar_one())

        pruned = await self._database.write(self._queue, move_checkpoint)

        # The change at `pruned` itself stays, as it may be the place that a reader remembers.
        async def delete_page(connection: AsyncConnection) -> bool:
            old = sa.select(self._position).where(self._position < pruned).order_by(self._position)
            last = await connection.scalar(old.offset(PAGE).limit(1))
            await connection.execute(sa.delete(changes).where(self._position < (last or pruned)))
            return last is not None

        while await self._database.write(self._queue, delete_page):
            pass

    async def _number(self) -> tuple[Place, bool]:
        """Gives a page of visible rows their positions. Returns the head, and whether more wait."""
        stamp = secrets.randbits(63)
        head, head_stamp, positions, shop_ids = await number_page(self._database, stamp)
        start = Place(head, head_stamp or 0)
        if not positions:
            return start, False
        self._last_page = _page_of(set(shop_ids), start, Place(max(positions), stamp))
        return self._last_page.end, len(positions) == PAGE

    async def _went_back_in_time(self) -> WentBackInTime:
        await self.begin_epoch()
        return WentBackInTime("The database went back in time.")

    async def _triggers_work(self) -> bool:
        dialect = self._database.dialect
        rows = await self._database.read(self._queue, sa.text(triggers.WORKING[dialect]))
        return {trigger.name for trigger in triggers.required(dialect)} <= {n for (n,) in rows}


def new_epoch() -> sa.Update:
    """The statement that tells every cache that changes may have gone unlogged."""
    return sa.update(log).values(epoch=secrets.token_hex(8))


def _page_of(logged_ids: set[int | None], start: Place, end: Place) -> Changes:
    shop_ids = [int(i) for i in logged_ids if i is not None and i <= MAX_ID]
    return Changes(shop_ids, types_changed=None in logged_ids, start=start, end=end)
