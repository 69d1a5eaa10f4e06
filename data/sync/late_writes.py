"""Repairing what another service caches too late.

That service takes no lease. It may read a row, and write it to Redis after the row has changed
and the key has been invalidated. So the key of a changed shop is watched for a while, and each new
value that appears there is compared with the row. After a bulk change that would cost too much,
and each key is checked just once, when the time is up.
"""

import time
from collections import deque
from dataclasses import dataclass, field, replace

from prometheus_client import Counter

from shopql.data.cache.shop_cache import ShopCache
from shopql.data.sql.log.changelog import ChangeLog
from shopql.data.sync.bookmark import Bookmark
from shopql.data.sync.follower import Follower
from shopql.data.sync.leader import Leader
from shopql.data.sync.repairer import Repairer
from shopql.data.util.pages import pages_of

WATCH_SECONDS = 30
"""The longest that the service is expected to take from reading a row to caching it."""
PAUSE_SECONDS = 0.25
"""Between two checks, so that a stale value is gone within a second."""
MAX_WATCHED = 5000
"""Each check fetches all the watched keys, so this bounds the load on Redis."""
BULK_SHOPS = 1000
BULK_PAGES = 10
"""A change is in bulk if it has BULK_SHOPS shops, or takes up more than BULK_PAGES of the log."""

_NOTE = "watched"
"""The position up to which changes need no more checks. The next leader starts there."""


@dataclass(frozen=True)
class LogRange:
    """The changes past the position `after` and up to `last`, and when their watch ends."""

    after: int
    last: int
    ends: float


@dataclass
class Watch:
    ends: float
    checked: int | None = None
    """The hash of the last value that was found right."""


@dataclass
class LateWrites:
    log: ChangeLog
    follower: Follower
    leader: Leader
    bookmark: Bookmark
    repairer: Repairer
    cache: ShopCache
    repairs: Counter
    _term: int = 0
    _position: int = 0
    _watches: dict[int, Watch] = field(default_factory=dict)
    _ranges: deque[LogRange] = field(default_factory=deque)

    async def watch(self) -> None:
        """Begins to watch the latest changes, and checks the keys of all recent ones."""
        await self._add_new_changes()
        now = time.monotonic()
        self._watches = {i: watch for i, watch in self._watches.items() if watch.ends > now}
        for ids in pages_of(self._watches):
            values = await self.cache.values(ids)
            new = {i: v for i, v in values.items() if hash(v) != self._watches[i].checked}
            for shop_id, comparison in (await self.repairer.repair(new, self.repairs)).items():
                if not comparison.wrong:
                    self._watches[shop_id].checked = hash(new[shop_id])

    async def check_once_more(self) -> None:
        """Makes the last check of each shop whose watch has ended, or that was never watched."""
        while self._ranges and self._ranges[0].ends <= time.monotonic():
            due = self._ranges[0]
            changes = await self.log.read(due.after, due.last)
            values = await self.cache.values(changes.shop_ids)
            comparisons = (await self.repairer.repair(values, self.repairs)).items()
            # A column that is left out may be one that the service does not know, or one that was
            # null before the change. Likewise a time may be in another zone, or out of date.
            # Invalidating just this once is right either way.
            await self.cache.invalidate([i for i, c in comparisons if c.tolerated or c.doubts])
            if not self.leader.active or not self._ranges or self._ranges[0] is not due:
                return
            self._ranges.popleft()
            if changes.end.position < due.last:
                self._ranges.appendleft(replace(due, after=changes.end.position))
            await self.bookmark.write_note(_NOTE, str(changes.end.position))

    async def _add_new_changes(self) -> None:
        # What piled up under another worker is no bulk change just because it is read at once.
        is_new_leader = self._term != self.leader.term
        if is_new_leader:
            await self._resume()
        if (poll := self.follower.latest) is None:
            return
        after, head = self._position, poll.log.head
        if head > after:
            ids = await self._changed(after, head, MAX_WATCHED if is_new_leader else BULK_SHOPS)
            # Two pauses are added, so that a write in the last moment is still checked.
            ends = time.monotonic() + WATCH_SECONDS + 2 * PAUSE_SECONDS
            self._ranges.append(LogRange(after, head, ends))
            for shop_id in ids:
                if shop_id in self._watches or len(self._watches) < MAX_WATCHED:
                    self._watches[shop_id] = Watch(ends)
        self._position = head  # which is lower than before if a backup was restored

    async def _changed(self, after: int, head: int, limit: int) -> set[int]:
        """The shops that changed in this part of the log, or none if it is a bulk change."""
        ids: set[int] = set()
        for _ in range(BULK_PAGES):
            changes = await self.log.read(after, head)
            ids.update(changes.shop_ids)
            after = changes.end.position
            if len(ids) >= limit:
                break
            if after == head:
                return ids
        return set()

    async def _resume(self) -> None:
        """Goes on from where the last leader had finished, as if the rest were new."""
        term = self.leader.term
        noted = await self.bookmark.read_note(_NOTE)
        self._position = int(noted or self.follower.first_head or 0)
        await self.bookmark.write_note(_NOTE, str(self._position))
        self._ranges.clear()
        self._term = term
