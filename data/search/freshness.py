"""How current the index must be for a search, and waiting until it is.

A search must see every write that was acknowledged before it arrived. The *bookmark*, in Redis,
says how far the workers have got in the change log. A writer answers only after it has moved the
bookmark past its write, or else after a whole second. So the index must have got as far in the log
as the bookmark says, by a poll that is under a second old. That costs one call to Redis, and none
to the database. If the bookmark cannot be read or believed, the search waits for the next poll
instead.

Positions can be compared only within one *epoch*. The log begins a new epoch whenever it may have
missed a change.

While the database is down the index cannot advance, and is served as it stands. The bookmark is
then too strict, as it also counts other programs' changes, which may go unseen in an outage. So
each writer also leaves a note of how far its own write lies in the log.
"""

import time
from contextlib import suppress
from dataclasses import dataclass

from shopql.data.cache.link import CacheUnavailable
from shopql.data.errors import Unavailable
from shopql.data.freshness import FRESH_SECONDS
from shopql.data.search.indexer import Build, Indexer
from shopql.data.sql.connections.database import Database
from shopql.data.sync.bookmark import Bookmark, BookmarkState, scope_of
from shopql.data.sync.follower import POLL_SECONDS, Follower, Poll
from shopql.data.sync.relay import Relay
from shopql.data.util.tasks import SingleFlight

WAIT_SECONDS = 30
WRITTEN_NOTE = "written"


@dataclass
class Freshness:
    database: Database
    follower: Follower
    relay: Relay
    indexer: Indexer
    bookmark: Bookmark

    def __post_init__(self) -> None:
        self._marks = SingleFlight(self._read_mark)

    async def index_for(self, asked: float) -> Build:
        """The index, once it is current enough for a search that arrived at the time `asked`."""
        self.indexer.note_search()
        mark = await self._marks.run()
        if mark and not self.follower.has_reached(mark.epoch, mark.head):
            self.follower.hurry()

        def current() -> Build | None:
            build = self.indexer.usable
            return build if build and build.poll and _covers(build.poll, asked, mark) else None

        while not (build := current()):
            if self.follower.no_triggers.active:
                raise Unavailable(
                    "Searches need the change log, whose triggers are missing. Run: shopql migrate"
                )
            if self.database.outage.active:
                return await self._index_in_outage()
            if refusal := self.indexer.refusal:
                raise type(refusal)(*refusal.args)
            if self.is_overdue(asked):
                raise Unavailable(
                    "The search index is being built, or is behind the database's changes."
                )
            await self.indexer.advanced.wait_until(lambda: current() is not None, POLL_SECONDS)
        return build

    def is_overdue(self, asked: float) -> bool:
        return time.monotonic() >= asked + WAIT_SECONDS

    async def note_write(self, committed: float) -> None:
        """Notes a write that was committed by this time, and is about to be acknowledged."""
        if poll := self.follower.latest:
            # A poll that began earlier may have missed the write, which then lies past its head.
            position = poll.log.head if poll.begun >= committed else poll.log.head + 1
            with suppress(CacheUnavailable):
                await self.bookmark.advance_note(WRITTEN_NOTE, poll.log.epoch, position)

    async def _index_in_outage(self) -> Build:
        written = None
        if self.relay.trusted:
            with suppress(CacheUnavailable):
                written = await self.bookmark.read_note(WRITTEN_NOTE)
        build, latest = self.indexer.usable, self.follower.latest
        # In an outage, the index's age is counted up to the last poll and not up to now.
        if build and build.poll and latest and latest.begun < build.poll.begun + FRESH_SECONDS:
            epoch, position = written.split() if written else (None, 0)
            if epoch != build.poll.log.epoch or int(position) <= build.poll.log.head:
                return build
        raise Unavailable("The database is unavailable, and the search index is behind it.")

    async def _read_mark(self) -> BookmarkState | None:
        """The bookmark, if it can be believed. A Redis that has restarted may have an old one."""
        if self.relay.trusted:
            with suppress(CacheUnavailable):
                mark, poll = await self.bookmark.read(), self.follower.latest
                scope = poll and scope_of(poll.log, self.relay.servers)
                if self.relay.trusted and mark.scope == scope:
                    return mark
        return None


def _covers(poll: Poll, asked: float, mark: BookmarkState | None) -> bool:
    """Whether this poll has found every change that a search which arrived at `asked` must see."""
    if poll.begun >= asked:
        return True
    has_reached = mark is not None and mark.epoch == poll.log.epoch and mark.head <= poll.log.head
    return has_reached and asked < poll.begun + FRESH_SECONDS
