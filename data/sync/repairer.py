"""Finding and removing stale entries that no change in the log accounts for.

The audit, the watch for late writes and `shopql check` differ only in which keys they look at.
Each then takes the same three steps: compare, confirm and invalidate.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass

from prometheus_client import Counter

from shopql.data.cache.comparison import Comparison, compare
from shopql.data.cache.read_size import MAX_BATCH_IDS
from shopql.data.cache.scripts import TOO_LARGE
from shopql.data.cache.shop_cache import ShopCache
from shopql.data.sql.connections.query_queue import QueryQueue
from shopql.data.sql.reads.store import Store
from shopql.data.util.pages import pages_of


@dataclass(frozen=True)
class Repairer:
    cache: ShopCache
    store: Store
    wait_for_relay: Callable[[], Awaitable[bool]]
    """Says whether all changes that were logged before it was called are invalidated."""
    queue: QueryQueue | None = None

    async def repair(self, values: Mapping[int, bytes], repairs: Counter) -> dict[int, Comparison]:
        """Invalidates and counts the stale ones among these values. Returns how each compared."""
        comparisons = await self._compare(values)
        stale = await self.confirm({i: each for i, each in comparisons.items() if each.wrong})
        await self.cache.invalidate(list(stale))
        repairs.inc(len(stale))
        return comparisons

    async def find_suspects(self, ids: Sequence[int]) -> dict[int, Comparison]:
        """Those of these shops whose entries differ from their rows at first sight."""
        suspects: dict[int, Comparison] = {}
        for page in pages_of(ids, MAX_BATCH_IDS):
            entries = await self.cache.inspect(page)
            values = {i: value for i, value in entries.items() if value != TOO_LARGE}
            comparisons = await self._compare(values)
            suspects |= {i: each for i, each in comparisons.items() if each.differences}
        return suspects

    async def confirm(self, suspects: Mapping[int, Comparison]) -> dict[int, Comparison]:
        """The suspects that still differ in the same way once the relay has caught up.

        The others differed only because their rows were being changed at that moment.
        """
        if not suspects or not await self.wait_for_relay():
            return {}
        again = await self.find_suspects(list(suspects))
        return {i: each for i, each in suspects.items() if again.get(i) == each}

    async def _compare(self, values: Mapping[int, bytes | int]) -> dict[int, Comparison]:
        return {
            shop_id: compare(self.cache.format, shop_id, values[shop_id], row)
            async for rows in self.store.read_in_parts(values, self.queue)
            for shop_id, row in rows.items()
        }
