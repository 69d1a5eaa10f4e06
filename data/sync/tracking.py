"""Keeps a worker's copies equal to Redis, and says when a request may use them.

With client-side caching, Redis tells the worker of every change to a shop's key, whoever made it.
But that message is sent in the background, so a write could be acknowledged while it is still on
its way. Two rules close that gap:

1. A writer waits for LEEWAY after it has invalidated, and only then acknowledges its write.
2. A request may use the copies once a ping has been answered that was sent no more than LEEWAY
   before the request looked at them.

So if a request follows a write, its ping was sent after the invalidation, and Redis sent the
message before the answer, on the same connection. Under load one ping serves all the requests of
the next few milliseconds, and the next is sent early enough that none of them waits.
"""

import asyncio
import math
import time
from contextlib import suppress

from shopql.data.cache.link import CONNECT_DEADLINE, DEADLINE, REDIS_ERRORS, CacheUnavailable
from shopql.data.cache.shop_cache import ShopCache
from shopql.data.cache.tracking_connection import TrackingConnection, TrackingRefused
from shopql.data.sync.relay import Relay
from shopql.data.util.deadline import Deadline, sleep_at_least
from shopql.data.util.logs import Outage
from shopql.data.util.notifier import Notifier

LEEWAY = 0.01
"""Every write waits this long. A shorter time would make more reads wait for a ping."""
PING_SECONDS = 0.003
"""Between two pings while copies are in use, so that an answer comes well within the leeway."""
WATCH_SECONDS = 0.05
"""Between two checks for a ping that Redis has not answered."""
RETRY_SECONDS = 0.1
"""Before tracking begins again after a lost connection."""
REFUSED_SECONDS = 30
"""The same after Redis has refused to track, which only a change of its settings will end."""
TOUCH_SECONDS = 60
"""Between two touches of a key whose copy is in use."""


async def wait_out_leeway() -> None:
    """What a writer does before it acknowledges."""
    await sleep_at_least(LEEWAY)


class Tracker:
    def __init__(self, cache: ShopCache, relay: Relay) -> None:
        self._link = cache.link
        self._keys = cache.keys
        self._copies = cache.copies
        self._relay = relay
        self._connections: list[TrackingConnection] = []
        self._tracked_view: object = None
        self._ping_due = -math.inf
        # Requests that come before this time need no further ping.
        self._answered_until = -math.inf
        # The same time if Redis was trusted when that ping was answered, and otherwise never.
        self._usable_until = -math.inf
        self._answered = Notifier()
        self._copies_off = Outage(
            "Copies in memory are off, so each read asks Redis", "Copies are on"
        )

    def allows(self, asked: float) -> bool:
        """Whether a request that came at the time `asked` may use the copies as they are now."""
        if asked >= self._ping_due:
            now = time.monotonic()
            self._ping_due = now + PING_SECONDS
            for each in self._connections:
                each.ping(now)
        return asked < self._usable_until

    def is_worth_waiting_for(self) -> bool:
        """Whether the answer to a ping would let the copies be used."""
        return self._relay.trusted_for(LEEWAY)

    async def wait_until_allowed(self, asked: float) -> bool:
        """After `allows` said no, waits for the ping, and says if it now does."""
        while self._connections and asked >= self._answered_until:
            self.allows(asked)  # which sends a ping, in case these are new connections
            await self._answered.wait()
        return asked < self._usable_until

    async def track(self) -> None:
        """Tracks for as long as it can, if memory is set aside and Redis is trusted."""
        if self._copies.max_bytes and self._relay.trusted_for(0):
            try:
                await self._track()
            except TrackingRefused as refusal:
                self._copies_off.begin(f"Redis refuses client-side caching: {refusal}")
                await asyncio.sleep(REFUSED_SECONDS)
            except REDIS_ERRORS:  # if Redis is gone altogether, the breaker says so
                await asyncio.sleep(CONNECT_DEADLINE)

    async def touch_keys(self) -> None:
        """Touches the key of each copy that is in use, a few at a time over TOUCH_SECONDS.

        Redis does not see those uses, and would evict the hottest shops first. It also tells of an
        expired key only when it notices, which may be long after unless the key is touched.
        """
        steps, ids = 4 * TOUCH_SECONDS, self._copies.cool_down()
        for step in range(steps):
            await asyncio.sleep(TOUCH_SECONDS / steps)
            if self._copies.is_tracked:
                with suppress(CacheUnavailable):
                    keys = list(map(self._keys.shop, ids[step::steps]))
                    await self._link.run_by_slot(keys, bytes, lambda group: ("TOUCH", *group))

    async def _track(self) -> None:
        """Tracks every master, until a connection is lost or the masters may be other ones."""
        view = self._view()
        connections = [
            TrackingConnection(each, self._on_change, self._on_answer)
            for each in self._link.spare_connections()
        ]
        try:
            for each in connections:
                async with Deadline(CONNECT_DEADLINE):
                    await each.open(self._keys.prefix, can_be_demoted=self._link.can_be_demoted)
            self._copies_off.end()
            self._connections, self._tracked_view = connections, view
            self._ping_due = -math.inf
            self._copies.is_tracked = True
            while self._connections:
                await asyncio.sleep(WATCH_SECONDS)
                await self._require_answers()
                self._stop_if_broken()
                self._copies.drop_run_out(within=LEEWAY)  # so that they never pile up
        finally:
            self._stop()
            for each in connections:
                await each.close()

    async def _require_answers(self) -> None:
        """Treats a ping that Redis does not answer in time like any other failed call."""
        sent = [each.unanswered[0] for each in self._connections if each.unanswered]
        if sent:
            try:
                async with Deadline(DEADLINE):
                    while self._connections and self._heard_up_to() < max(sent):
                        await self._answered.wait()
            except TimeoutError as error:
                # With the breaker open, the waiting requests go straight to SQL. Otherwise each
                # would first try an MGET on the same silent server, and wait as long again.
                self._link.trip(error)

    def _on_change(self, keys: list[bytes] | None) -> None:
        if keys is None:
            self._copies.drop_all()
        else:
            self._copies.drop(self._keys.ids_of(keys))

    def _on_answer(self) -> None:
        self._stop_if_broken()
        if self._connections:
            self._copies.drop_run_out(within=LEEWAY)
            self._answered_until = self._heard_up_to() + LEEWAY
            is_trusted = self._relay.trusted_for(LEEWAY)
            self._usable_until = self._answered_until if is_trusted else -math.inf
            self._answered.notify()

    def _stop_if_broken(self) -> None:
        if self._connections and (
            any(each.is_lost for each in self._connections) or self._view() != self._tracked_view
        ):
            self._stop()

    def _stop(self) -> None:
        """Messages may be missed from now on, so nothing that is held can be kept."""
        self._connections = []
        self._answered_until = self._usable_until = -math.inf
        self._copies.is_tracked = False
        self._copies.drop_all()
        self._answered.notify()

    def _heard_up_to(self) -> float:
        return min(each.heard_up_to for each in self._connections)

    def _view(self) -> object:
        """Changes whenever reads may have begun to reach a server that is not being tracked."""
        return self._link.generation, self._relay.servers, self._link.master_addresses()
