"""Lets the requests that a worker serves at the same moment share one read, and so one MGET."""

import asyncio
from collections.abc import Collection, Mapping
from functools import partial

from shopql.data.reader import Batch, ShopReader
from shopql.data.records import BYTES_PER_LIST, Answer, LargeShop, Shop
from shopql.data.util.tasks import Tasks

GATHER_SECONDS = 0.001
"""How long a busy worker keeps a batch open for more callers."""
CALLERS_PER_BATCH = 5
"""A caller that would fill more than its share of a batch gets batches of its own: a long read."""
LONG_READS_AT_ONCE = 3
"""This bounds the memory that long reads hold, and the time that they take from everyone else."""


class Batcher:
    """Puts the ids that are asked for at about the same moment into one batch.

    It remembers nothing, and a batch takes no more ids once its read has begun. So no caller can
    be given what was read before it asked.
    """

    def __init__(self, reader: ShopReader) -> None:
        self.size = reader.cache.read_size
        self._reader = reader
        self._open: Batch | None = None
        self._long_reads = asyncio.Semaphore(LONG_READS_AT_ONCE)
        self._long_read_from_cache = asyncio.Semaphore(1)
        # Each read is a task of its own, so a caller that is cancelled harms no other.
        self._reads = Tasks()

    async def read(self, ids: Collection[int]) -> Mapping[int, Answer]:
        """The answers for these distinct ids, perhaps among answers for other callers' ids.

        It returns as soon as these are answered, even if the rest of their batch waits for SQL.
        """
        if len(ids) * CALLERS_PER_BATCH <= self.size.ids:
            return await self._join(ids).wait_for(ids)
        if self._long_reads.locked():
            # Those reads may be waiting for SQL, and a list that is all cached need not wait too.
            await self._long_read_from_cache.acquire()
            from_cache = self._reader.read_if_all_cached(ids)
            if answers := await self._reads.run(from_cache, release=self._long_read_from_cache):
                return answers
        await self._long_reads.acquire()
        return await self._reads.run(self._read_in_batches(list(ids)), release=self._long_reads)

    def _join(self, ids: Collection[int]) -> Batch:
        batch = self._open
        if batch is None or len(batch.missing) + len(ids) > self.size.ids:
            batch = self._open = Batch()
            self._reads.start(self._read_shared(batch))
        batch.missing.update(ids)
        return batch

    async def _read_shared(self, batch: Batch) -> None:
        # Sending a batch costs as much processor time as a dozen more ids in it would. So while
        # the worker has another read to get on with, it waits for more callers to join this one.
        # Otherwise it waits for one iteration, which lets in those that have just arrived.
        await asyncio.sleep(GATHER_SECONDS if len(self._reads) > 1 else 0)
        if self._open is batch:
            self._open = None
        await self._read_batch(batch)

    async def _read_in_batches(self, ids: list[int]) -> dict[int, Answer]:
        answers: dict[int, Answer] = {}
        bytes_left = BYTES_PER_LIST
        while ids:
            batch = Batch()
            batch.missing.update(ids[: self.size.ids])
            del ids[: self.size.ids]
            await self._read_batch(batch)
            answers |= batch.answers
            for shop_id, shop in batch.answers.items() if self.size.expects_large_shops else ():
                if isinstance(shop, Shop) and not shop.is_small:
                    bytes_left -= shop.size
                    if bytes_left < 0:  # it is cached by now, so reading it again is cheap
                        answers[shop_id] = LargeShop(partial(self._read_alone, shop_id))
        return answers

    async def _read_alone(self, shop_id: int) -> Shop | Exception | None:
        answer = (await self.read([shop_id]))[shop_id]
        return await answer.read() if isinstance(answer, LargeShop) else answer

    async def _read_batch(self, batch: Batch) -> None:
        if not batch.missing:
            return
        self._reader.metrics.batch_size.observe(len(batch.missing))
        try:
            await self._reader.read(batch)
        except Exception as error:
            self._reader.metrics.failed.inc(len(batch.missing))
            batch.answer(dict.fromkeys(batch.missing, error))
