"""Deletes the keys of changed shops from Redis, and so knows when Redis can be believed.

After each poll of the change log, one *pass* invalidates every shop that the poll has found.
`bookmark.py` does the work of a pass. `sql/log/changelog.py` says what the log's epoch is,
`cache/link.py` what the link's generation is, and `ownership.py` what a claim is.
"""

import asyncio
import math
import time
from contextlib import suppress
from dataclasses import dataclass, field

from shopql.data.cache.link import CacheUnavailable, RedisLink
from shopql.data.errors import DatabaseFailure
from shopql.data.freshness import FRESH_SECONDS
from shopql.data.sql.connections.database import Database
from shopql.data.sync.bookmark import Bookmark
from shopql.data.sync.follower import POLL_SECONDS, Follower, Poll
from shopql.data.sync.ownership import Ownership
from shopql.data.util.notifier import Notifier

RETRY_SECONDS = 0.5
"""While Redis or the polls fail, passes are this far apart, so as not to burden either."""
GRACE_SECONDS = 0.15
"""When trust has lapsed, reads wait this long for it to return before they go to SQL."""


@dataclass
class Relay:
    database: Database
    follower: Follower
    link: RedisLink
    bookmark: Bookmark
    ownership: Ownership
    _passed: Notifier = field(default_factory=Notifier)
    _grace_ends: float | None = None
    # The last complete pass showed that every change before this time has been invalidated.
    # The four values below are what it saw. If one of them changes, it proves nothing.
    _relayed_until: float = -math.inf
    servers: str = ""
    _epoch: str = ""
    _claim: str | None = None
    _generation: int = -1

    @property
    def trusted(self) -> bool:
        return self.trusted_for(0)

    def trusted_for(self, seconds: float) -> bool:
        """The one rule of trust. Redis is believed if every change that was committed over a
        second ago is known to have been invalidated, and since the pass that showed this, no call
        has failed or reached a server that was not known.

        Says whether it holds now and, unless something fails, for `seconds` more.
        """
        poll = self.follower.latest
        if poll is None or self._epoch != poll.log.epoch:
            return False
        if self._generation != self.link.generation or self._claim != self.ownership.token:
            return False
        # Without the database nothing newer can be learnt, so the clock stops at the last poll.
        now = poll.begun if self.database.outage.active else time.monotonic() + seconds
        return now < self._relayed_until + FRESH_SECONDS

    @property
    def is_current(self) -> bool:
        """Whether Redis is trusted on the strength of a database that still answers."""
        return self.trusted and not self.database.outage.active

    @property
    def may_change_keys(self) -> bool:
        """Whether Redis answers and its keys are ours, even if it may not be believed yet."""
        return self.ownership.token is not None and not self.link.breaker.active

    @property
    def lag(self) -> float:
        """The age of the last poll whose changes have all been invalidated."""
        return time.monotonic() - self._relayed_until

    async def require_trust(self) -> None:
        """Raises CacheUnavailable unless Redis may be believed now."""
        if self.trusted:
            return
        # A worker that was merely held up is one poll away from trusting Redis again. Waiting for
        # that poll is cheaper than sending every waiting request to SQL.
        if not self.link.breaker.active:
            self._grace_ends = self._grace_ends or time.monotonic() + GRACE_SECONDS
            left = self._grace_ends - time.monotonic()
            if await self._passed.wait_until(lambda: self.trusted, left):
                return
        raise CacheUnavailable("the cache is not known to be fresh")

    async def publish(self) -> bool:
        """Waits until all that is committed now has been invalidated, but at most a second.

        Returns whether it was.
        """
        committed = time.monotonic()
        self.follower.hurry()
        # If Redis cannot be reached in time, every worker's own trust has run out by then.
        give_up = committed + FRESH_SECONDS
        while self._relayed_until < committed and (left := give_up - time.monotonic()) > 0:
            await self._passed.wait_until(lambda: self._relayed_until >= committed, left)
        return self._relayed_until >= committed

    async def follower_caught_up(self) -> bool:
        """Whether this worker has read the log as far as any write acknowledged before now."""
        bookmark = await self.bookmark.read()
        reached = await self.follower.polled.wait_until(
            lambda: self.follower.has_reached(bookmark.epoch, bookmark.head), 3 * POLL_SECONDS
        )
        # Without the database, shops may be being added that no log tells of.
        return reached and self.is_current

    async def step(self) -> None:
        """Makes one pass, and waits until the next is due."""
        poll = self.follower.latest
        # After a failure trust runs out by itself; the breaker or the follower has said why.
        with suppress(CacheUnavailable, DatabaseFailure):
            await self._pass(poll)
        if self.link.breaker.active:
            await asyncio.sleep(RETRY_SECONDS)
            await self.link.reconnect()
        else:
            await self.follower.wait_for_poll(after=poll, seconds=RETRY_SECONDS)

    async def _pass(self, poll: Poll | None) -> None:
        servers = await self.link.identify()
        # The generation is read now and stored at the end. If a call fails in between, the link
        # has moved on to the next one, and this pass earns no trust.
        generation = self.link.generation
        if self.link.breaker.active:
            await self.bookmark.prove_writable()
            self.link.breaker.end()
        claim = await self.ownership.acquire_for_worker()
        if (servers, claim) != (self.servers, self._claim):
            # What earlier passes did, they did to other servers or under another claim.
            self._relayed_until = -math.inf
        if poll is not None and poll.begun > self._relayed_until:
            await self.bookmark.catch_up(poll.log, servers, claim)
            self._claim = claim
            self._relayed_until, self._epoch, self.servers = poll.begun, poll.log.epoch, servers
        self._generation = generation
        if self.trusted:
            self._grace_ends = None
        self._passed.notify()
