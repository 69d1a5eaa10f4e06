"""Reading shops: memory first, then Redis, and SQL only for what Redis does not know."""

import asyncio
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

from shopql.data.cache.link import CacheUnavailable
from shopql.data.cache.shop_cache import ShopCache
from shopql.data.errors import DatabaseFailure, Unavailable
from shopql.data.memory import Memory
from shopql.data.metrics import Metrics
from shopql.data.records import Answer, LargeShop, Shop
from shopql.data.sql.reads.store import Store
from shopql.data.sync.flood_guard import FloodGuard
from shopql.data.sync.relay import Relay
from shopql.data.util.notifier import Notifier

LEASE_WAIT = 0.41
"""The seconds that a reader waits for another reader's query and write-back."""
LEASE_PAUSE = 0.02
"""The seconds between two reads of Redis during that wait."""


class Batch:
    """Ids that are read together, and their answers as they come in.

    Several requests may share a batch, and each waits only for its own ids. The reader answers in
    steps: first what Redis knows, and later what SQL does. So a request for a cached shop never
    waits for another request's SQL.
    """

    def __init__(self) -> None:
        self.missing: set[int] = set()
        self.answers: dict[int, Answer] = {}
        self.fallbacks: Mapping[int, Shop | None] = {}
        """What to answer for some of the missing ids, should the database be unavailable."""
        self._answered = Notifier()

    def answer(self, answers: Mapping[int, Answer]) -> None:
        if answers:
            self.answers.update(answers)
            self.missing.difference_update(answers)
            self._answered.notify()

    def wanted_among(self, answers: Mapping[int, Answer]) -> dict[int, Answer]:
        return {i: answer for i, answer in answers.items() if i in self.missing}

    async def wait_for(self, ids: Collection[int]) -> dict[int, Answer]:
        """All the answers so far, once these ids are among them."""
        while self.missing and not self.missing.isdisjoint(ids):
            await self._answered.wait()
        return self.answers


@dataclass(frozen=True)
class ShopReader:
    memory: Memory
    cache: ShopCache
    store: Store
    relay: Relay
    flood_guard: FloodGuard
    metrics: Metrics

    async def read(self, batch: Batch) -> None:
        """Answers every id of the batch."""
        with suppress(CacheUnavailable):
            # This raises unless Redis is known to hold nothing stale, and SQL then answers below.
            await self.relay.require_trust()

            # The worker has copies of what Redis lately returned, and Redis says when they change.
            batch.answer(self.memory.at_hand(batch.missing))

            # One MGET. JSON is a shop, "" is no such shop, and anything else stays missing.
            found = await self.cache.get(batch.missing)
            self._answer_from_redis(batch, found.answers)
            batch.fallbacks = found.ran_out

            # In a flood, ids that were never shops get neither a query nor a key.
            batch.answer(await self.flood_guard.rule_out(batch.missing))

            # One query for the rest, written back as JSON or "". A lease is the right to do that
            # for one id. A change to the shop revokes it, so an old row is never written back.
            await self._read_under_lease(batch)

            # Any still missing are being read by someone else. Wait, rather than ask SQL again.
            give_up = time.monotonic() + LEASE_WAIT
            while batch.missing and time.monotonic() < give_up:
                await asyncio.sleep(LEASE_PAUSE)
                await self._read_under_lease(batch)

        # If Redis cannot be used, or a lease's holder takes too long, SQL answers and nothing is
        # written back.
        self._answer_from_sql(batch, await select(self.store, batch.missing))

    async def read_if_all_cached(self, ids: Collection[int]) -> Mapping[int, Answer] | None:
        """The answers for these distinct ids, if they fit into one batch and Redis has them all."""
        if len(ids) > self.cache.read_size.ids:
            return None
        with suppress(CacheUnavailable):
            await self.relay.require_trust()
            self.metrics.batch_size.observe(len(ids))
            answers = (await self.cache.get(ids)).answers
            if len(answers) == len(ids):
                self.metrics.count_cached(answers.values())
                return answers
        return None

    async def _read_under_lease(self, batch: Batch) -> None:
        if not batch.missing:
            return
        await self.relay.require_trust()
        # Other shops that were in use when they changed would each be the next miss. Reading them
        # along with this one saves a lease, a query and a write-back for each.
        wanted_back = self.cache.copies.take_wanted_back()
        lease = await self.cache.lease(batch.missing | wanted_back)
        self._answer_from_redis(batch, batch.wanted_among(lease.found))
        answers = await select(self.store, lease.ids)
        await self.cache.fill(lease, answers)
        answers = batch.wanted_among(answers)
        self._answer_from_sql(batch, answers)
        self.flood_guard.count_absent([i for i, answer in answers.items() if answer is None])
        if wanted_back:
            await self.cache.get(wanted_back)  # which brings back their copies

    def _answer_from_redis(self, batch: Batch, answers: Mapping[int, Answer]) -> None:
        self.metrics.count_cached(answers.values())
        batch.answer(answers)

    def _answer_from_sql(self, batch: Batch, answers: dict[int, Answer]) -> None:
        if not answers:
            return
        # While the database is down, a value that was only due for renewal is better than an error.
        old = {i: s for i, s in batch.fallbacks.items() if isinstance(answers.get(i), Unavailable)}
        self._answer_from_redis(batch, old)
        answers = {i: answer for i, answer in answers.items() if i not in old}
        found = sum(isinstance(answer, Shop | LargeShop) for answer in answers.values())
        absent = sum(answer is None for answer in answers.values())
        self.metrics.sql_found.inc(found)
        self.metrics.sql_absent.inc(absent)
        self.metrics.failed.inc(len(answers) - found - absent)
        batch.answer(answers)


async def select(
    store: Store, ids: Collection[int], *, with_hidden: bool = False
) -> dict[int, Answer]:
    """If the query fails, its error is the answer for each id."""
    try:
        return await store.read(ids, with_hidden=with_hidden) if ids else {}
    except DatabaseFailure as error:
        return dict.fromkeys(ids, error)
