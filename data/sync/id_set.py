"""The ids of all shops, and perhaps of some that were deleted. An id not in it is no shop's."""

import asyncio
import time
from array import array
from bisect import bisect_left
from collections.abc import Iterable

from shopql.data.errors import DatabaseFailure
from shopql.data.sql.reads.store import Store
from shopql.data.util.logs import logger

MAX_ADDED = 200_000
"""Past this many ids from the log, the set is scanned anew, as the array takes less memory."""
MAX_GONE = 1000
"""Once this many deleted ids have been asked for, the set is scanned anew to be rid of them."""
RENEW_SECONDS = 300
"""Rows can arrive without firing a trigger, so during a flood the scan is repeated this often."""
RETRY_SECONDS = 1.0


class IdSet:
    """A sorted scan of the table, at 8 bytes an id however sparse, plus the log since then."""

    def __init__(self, store: Store) -> None:
        self.ready = False
        self._store = store
        self._renew_at = 0.0
        self._scanned = array("q")
        self._added: set[int] = set()
        self._gone = 0
        self._scan: asyncio.Task[None] | None = None

    def __contains__(self, shop_id: int) -> bool:
        index = bisect_left(self._scanned, shop_id)
        scanned = index < len(self._scanned) and self._scanned[index] == shop_id
        return scanned or shop_id in self._added

    def learn(self) -> None:
        """Starts the scan in the background, unless one is running or was done lately."""
        if self._scan is None or (self._scan.done() and time.monotonic() > self._renew_at):
            self._scan = asyncio.create_task(self._run_scan())

    def add(self, ids: Iterable[int]) -> None:
        # Before a scan starts there is nothing to keep: it will see these rows itself.
        if self._scan is not None:
            # A running scan replaces the last one, and may have passed these ids already.
            scanning = not self._scan.done()
            self._added.update(shop_id for shop_id in ids if scanning or shop_id not in self)
            if len(self._added) > MAX_ADDED:
                self.forget()

    def count_absent(self, ids: Iterable[int]) -> None:
        """Counts ids that are in the set but not in the table.

        They cannot simply be removed, as one may have been created again since SQL was asked.
        """
        if self.ready:
            self._gone += sum(shop_id in self for shop_id in ids)
            if self._gone > MAX_GONE:
                self.forget()

    def forget(self) -> None:
        if self._scan is not None:
            self._scan.cancel()
        self.ready, self._gone = False, 0
        self._scanned, self._added, self._scan = array("q"), set(), None

    async def _run_scan(self) -> None:
        try:
            scanned = array("q")
            async for page in self._store.scan_ids():
                scanned.extend(page)
            self._scanned, self.ready = scanned, True
            self._renew_at = time.monotonic() + RENEW_SECONDS
        except Exception as error:
            if not isinstance(error, DatabaseFailure):  # which is logged where it arises
                logger.exception("The scan of ids failed")
            await asyncio.sleep(RETRY_SECONDS)
            self.forget()
