"""Lets the requests that a worker serves at the same moment share one read, and so one MGET."""

import asyncio
from collections.abc import Collection

from shopql.data.batch import MAX_BATCH_IDS, Batch
from shopql.data.reader import ShopReader
from shopql.data.records import Answer

MAX_SHARED_IDS = 200
LONG_READS_AT_ONCE = 3
"""A caller with more ids gets batches of its own. Only so many of those are read at once, which
bounds the memory and the time that they take from everyone else."""


class Batcher:
    """Puts the ids that are asked for in one turn of the event loop into one batch.

    It remembers nothing, and a batch takes no more ids once its read has begun. So no caller can
    be given what was read before it asked.
    """

    def __init__(self, reader: ShopReader) -> None:
        self._reader = reader
        self._open: Batch | None = None
        self._long_reads = asyncio.Semaphore(LONG_READS_AT_ONCE)
        self._reads: set[asyncio.Task[None]] = set()  # asyncio itself holds tasks only weakly

    async def read(self, ids: Collection[int]) -> dict[int, Answer]:
        """The answers for these distinct ids, perhaps among answers for other callers' ids.

        It returns as soon as these are answered, even if the rest of their batch waits for SQL.
        """
        if len(ids) <= MAX_SHARED_IDS:
            return await self._join(ids).wait_for(ids)
        ordered = list(ids)
        answers: dict[int, Answer] = {}
        for start in range(0, len(ordered), MAX_BATCH_IDS):
            async with self._long_reads:
                batch = Batch()
                batch.missing.update(ordered[start : start + MAX_BATCH_IDS])
                await asyncio.shield(self._start(batch))
            answers |= batch.answers
        return answers

    def _join(self, ids: Collection[int]) -> Batch:
        batch = self._open
        if batch is None or not batch.has_room_for(ids):
            batch = self._open = Batch()
            self._start(batch)
        batch.missing.update(ids)
        return batch

    def _start(self, batch: Batch) -> asyncio.Task[None]:
        # The read is a task of its own, so a caller that is cancelled harms no other.
        read = asyncio.create_task(self._read(batch))
        self._reads.add(read)
        read.add_done_callback(self._reads.discard)
        return read

    async def _read(self, batch: Batch) -> None:
        if self._open is batch:
            self._open = None
        if not batch.missing:
            return
        self._reader.metrics.batch_size.observe(len(batch.missing))
        try:
            await self._reader.read(batch)
        except Exception as error:
            batch.answer(dict.fromkeys(batch.missing, error))
