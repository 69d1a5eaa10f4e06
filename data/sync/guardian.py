"""The background work against what the change log cannot see: other services, and lost triggers."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from shopql.data.cache.link import CacheUnavailable
from shopql.data.cache.shop_cache import ShopCache
from shopql.data.metrics import Metrics
from shopql.data.sql.changelog import ChangeLog
from shopql.data.sql.database import Database
from shopql.data.sql.store import Store
from shopql.data.sync import audit, late_writes
from shopql.data.sync.duty import Duty
from shopql.data.sync.envelopes import Envelopes
from shopql.data.sync.follower import Follower
from shopql.data.sync.invalidator import Invalidator
from shopql.data.sync.mender import Mender
from shopql.data.sync.notes import Notes
from shopql.data.util.clock import Clock

Job = Callable[[], Awaitable[None]]


class Guardian:
    def __init__(
        self,
        database: Database,
        store: Store,
        cache: ShopCache,
        follower: Follower,
        invalidator: Invalidator,
        metrics: Metrics,
        clock: Clock,
    ) -> None:
        self.has_looked = asyncio.Event()
        """Set once this worker has seen what other services keep in the cache."""
        self._cache = cache
        self._invalidator = invalidator
        self._clock = clock
        self._notes = notes = Notes(cache)
        self.envelopes = Envelopes(cache, store, notes, clock)

        duty = Duty(notes, invalidator, database, clock)
        mender = Mender(cache, database, store, invalidator)
        walk = audit.Audit(cache, mender, metrics, clock)
        late = late_writes.LateWrites(
            cache, ChangeLog(database), follower, duty, notes, mender, metrics, clock
        )
        self.jobs: list[Job] = [
            self._take_a_first_look,
            self.envelopes.keep_agreeing,
            self.envelopes.keep_refreshing,
            duty.run,
            partial(duty.repeat, walk.step, audit.PAUSE_SECONDS),
            partial(duty.repeat, late.watch, late_writes.PAUSE_SECONDS),
            partial(duty.repeat, late.look_once_more, late_writes.PAUSE_SECONDS),
        ]

    async def _take_a_first_look(self) -> None:
        while not self.has_looked.is_set():
            if self._invalidator.trusted:
                with suppress(CacheUnavailable):
                    await self.envelopes.look_for_any()
                    await self._sweep_if_zone_changed()
                    self.has_looked.set()
            await self._clock.sleep(0.01)

    async def _sweep_if_zone_changed(self) -> None:
        """What shopql cached under another SHOPQL_SERVICE_TIMEZONE would now be misread."""
        zone = str(self._cache.settings.service_zone or "")
        if await self._notes.read("zone") not in (None, zone):
            await self._cache.invalidate_all()
        await self._notes.write("zone", zone)
