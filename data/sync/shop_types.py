"""A worker's copy of the shop types, which are few and which nearly every screen shows."""

import time
from collections.abc import Callable

from shopql.data.freshness import FRESH_SECONDS
from shopql.data.records import ShopType
from shopql.data.sql.connections.database import Database
from shopql.data.sql.reads.store import Store
from shopql.data.util.tasks import SingleFlight

AUDIT_SECONDS = 5
"""Well within the 15 s in which a TRUNCATE must be noticed, yet seldom enough to cost little."""


class ShopTypes:
    def __init__(self, database: Database, store: Store, on_change: Callable[[], None]) -> None:
        self._database = database
        self._store = store
        self._on_change = on_change
        self.last_read: dict[int, ShopType] = {}
        """The types, however long ago they were read. Each reading makes a new dictionary."""
        self._fresh_until = 0.0  # as long as they have never been read
        # One load at a time, so that an older one never replaces a newer.
        self.reload = SingleFlight(self._load).run

    def current(self) -> dict[int, ShopType] | None:
        """The types in their order, if they are known without asking SQL."""
        if time.monotonic() < self._fresh_until:
            return self.last_read
        # While the database is down, any reading will do.
        return self.last_read if self._database.outage.active and self._fresh_until else None

    async def get(self) -> dict[int, ShopType]:
        """The types. If they must be read again, all who ask meanwhile share one query."""
        asked = time.monotonic()
        while asked >= self._fresh_until:
            await self.reload()
        return self.last_read

    async def _load(self) -> None:
        begun = time.monotonic()
        by_id = {each.id: each for each in await self._store.read_types()}
        if by_id != self.last_read:
            self._on_change()
        self.last_read = by_id
        self.confirm(begun)

    def confirm(self, time: float) -> None:
        """Records that the copy holds every change committed before `time`."""
        self._fresh_until = max(self._fresh_until, time + FRESH_SECONDS)

    async def audit(self) -> None:
        """A change such as MySQL's TRUNCATE fires no trigger, so only reading again finds it."""
        if not self._database.outage.active:
            await self.reload()
