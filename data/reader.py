"""Reading shops: memory first, then Redis, and SQL only for what Redis does not know."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from shopql.data.batch import Batch
from shopql.data.cache.link import CacheUnavailable
from shopql.data.cache.shop_cache import ShopCache
from shopql.data.errors import DatabaseFailure
from shopql.data.memory import Memory
from shopql.data.metrics import Metrics
from shopql.data.records import Answer, LargeShop, Shop
from shopql.data.sql.store import Store
from shopql.data.sync.flood_guard import FloodGuard
from shopql.data.sync.invalidator import Invalidator
from shopql.data.util.clock import Clock

LEASE_WAIT = 0.41  # for another reader's query, and its write-back
LEASE_PAUSE = 0.02


@dataclass(frozen=True)
class ShopReader:
    memory: Memory
    cache: ShopCache
    store: Store
    invalidator: Invalidator
    flood_guard: FloodGuard
    metrics: Metrics
    clock: Clock

    async def read(self, batch: Batch) -> None:
        """Answers every id of the batch."""
        with suppress(CacheUnavailable):
            await self.invalidator.require_trust()

            # The worker has copies of what Redis lately returned, and Redis says when they change.
            batch.answer(self.memory.at_hand(batch.missing))

            # One MGET. JSON is a shop, "" is no such shop, and anything else stays missing.
            found = await self.cache.get(batch.missing)
            batch.answer(found.answers)
            batch.fallbacks = found.ran_out

            # In a flood, ids that were never shops get neither a query nor a key.
            batch.answer(await self.flood_guard.rule_out(batch.missing))

            # One query for the rest, written back as JSON or "". A lease is the right to do that
            # for one id. A change to the shop revokes it, so an old row is never written back.
            await self._read_under_lease(batch)

            # Any still missing are being read by someone else. Wait, rather than ask SQL again.
            give_up = self.clock.monotonic() + LEASE_WAIT
            while batch.missing and self.clock.monotonic() < give_up:
                await self.clock.sleep(LEASE_PAUSE)
                await self._read_under_lease(batch)

        # If Redis cannot be used, or a lease's holder takes too long, SQL answers and nothing is
        # written back.
        batch.answer_from_sql(await self._select(batch.missing))

    async def read_cached(self, batch: Batch) -> None:
        """Answers only those ids that Redis knows."""
        with suppress(CacheUnavailable):
            await self.invalidator.require_trust()
            batch.answer((await self.cache.get(batch.missing)).answers)

    async def _read_under_lease(self, batch: Batch) -> None:
        if not batch.missing:
            return
        await self.invalidator.require_trust()
        lease = await self.cache.lease(batch.missing)
        batch.answer(lease.found)
        answers = await self._select(lease.ids)
        await self.cache.fill(lease, answers)
        batch.answer_from_sql(answers)
        self.flood_guard.note_absent([i for i, answer in answers.items() if answer is None])

    async def _select(self, ids: Collection[int]) -> dict[int, Answer]:
        if not ids:
            return {}
        try:
            answers = await self.store.read(ids)
        except DatabaseFailure as error:
            answers = dict.fromkeys(ids, error)
        found = sum(isinstance(answer, Shop | LargeShop) for answer in answers.values())
        absent = sum(answer is None for answer in answers.values())
        self.metrics.sql_found.inc(found)
        self.metrics.sql_absent.inc(absent)
        self.metrics.failed.inc(len(answers) - found - absent)
        return answers
