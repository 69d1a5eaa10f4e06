"""A slow and endless walk through the cache, which compares each entry with its row.

It finds what neither the change log nor `search/audit.py` can: a wrong value that another service
has cached, and a change that fired no trigger while no worker was running.
"""

from shopql.data.cache.shop_cache import ShopCache
from shopql.data.metrics import Metrics
from shopql.data.sync.repairer import Repairer

PAUSE_SECONDS = 3
"""A TRUNCATE is found by the second step after it at the latest, and so within 15 s."""
IDLE_PAGE_BYTES = 6000
"""With the two audits at this pace, an idle worker takes under 15 kB/s from its database."""
FULL_PAGE_BYTES = 500_000
"""After a find, as there may be more. Redis answers for this much well within its deadline."""
MIN_ROW_BYTES = 60
MAX_PAGE_SIZE = 1000
"""These two bound a page that follows small rows, since the next rows may be large."""
SCANS_PER_STEP = 5
"""Each looks at a thousand keys, most of which may be other programs'."""


class Pace:
    """How many rows an audit reads in a step: few while nothing differs, and many after a find."""

    def __init__(self) -> None:
        self.has_found = False
        self._row_bytes = 10 * MIN_ROW_BYTES  # a usual shop, until a page has told more

    @property
    def page_size(self) -> int:
        allowed = FULL_PAGE_BYTES if self.has_found else IDLE_PAGE_BYTES
        return max(1, min(MAX_PAGE_SIZE, allowed // self._row_bytes))

    def note_page(self, rows: int, size: int) -> None:
        """Learns how large rows are from a page that had `size` bytes."""
        if rows:
            self._row_bytes = max(MIN_ROW_BYTES, size // rows)


class Audit:
    def __init__(self, cache: ShopCache, repairer: Repairer, metrics: Metrics) -> None:
        self._cache = cache
        self._repairer = repairer
        self._repairs = metrics.repaired_by_audit
        self._scan = cache.scan_ids()
        self._ahead: list[int] = []
        self._pace = Pace()

    async def step(self) -> None:
        """Compares the next entries with their rows in one query, and repairs the stale ones."""
        ids = await self._next_ids(min(self._pace.page_size, self._cache.read_size.ids))
        values = await self._cache.values(ids, may_be_large=True)
        self._pace.note_page(len(values), sum(map(len, values.values())))
        comparisons = await self._repairer.repair(values, self._repairs)
        self._pace.has_found = any(each.wrong for each in comparisons.values())

    async def _next_ids(self, count: int) -> list[int]:
        # A scan that fails has ended as well, so the walk then starts again.
        for _ in range(SCANS_PER_STEP):
            if len(self._ahead) >= count:
                break
            page = await anext(self._scan, None)
            if page is None:
                self._scan = self._cache.scan_ids()
                if self._ahead:
                    break
            else:
                self._ahead += page
        ids, self._ahead = self._ahead[:count], self._ahead[count:]
        return ids
