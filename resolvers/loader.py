"""The DataLoader for shops. One serves a whole worker, so concurrent requests share an MGET."""

import asyncio
from collections.abc import Awaitable, Collection, Generator, Iterable
from typing import Any

import msgspec
from strawberry.dataloader import DataLoader

from shopql.data.batch import MAX_BATCH_IDS, Batch
from shopql.data.reader import ShopReader
from shopql.data.records import Answer


class ShopLoader(DataLoader[int | None, Answer]):
    """Batches the ids asked for in one turn of the event loop. None, a malformed id, is no shop.

    It remembers nothing, and a batch takes no more ids once its read has begun. So no request
    can be given what was read before it arrived.
    """

    def __init__(self, reader: ShopReader) -> None:
        # Strawberry's dispatch, which would call this function, is replaced by `_read`.
        super().__init__(self.load_many, max_batch_size=MAX_BATCH_IDS, cache=False)
        self._reader = reader
        self._open: Batch | None = None
        self._reads: set[asyncio.Task[None]] = set()

    def load(self, key: int | None) -> Awaitable[Answer]:
        batch = self._open
        if batch is None or len(batch.missing) >= MAX_BATCH_IDS:
            batch = self._batch_for((key,))
        if key is not None:
            batch.missing.add(key)
        return _One(batch, key)

    def load_many(self, keys: Iterable[int | None]) -> Awaitable[list[Answer]]:
        """Waits once for all. An id that could not be read has its exception in the list."""
        keys = list(keys)
        batch = self._batch_for(keys)
        missing: set[Any] = batch.missing
        missing.update(keys)
        missing.discard(None)
        return _Many(batch, keys)

    def _batch_for(self, keys: Collection[int | None]) -> Batch:
        batch = self._open
        if batch is None or (
            len(batch.missing) + len(keys) > MAX_BATCH_IDS
            and len(batch.missing.union(keys)) > MAX_BATCH_IDS
        ):
            batch = self._open = Batch()
            # The read is no request's own task, so none can cancel it for the others.
            read = asyncio.create_task(self._read(batch))
            self._reads.add(read)
            read.add_done_callback(self._reads.discard)
        return batch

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


# These stand in for a future per id, which would cost more than decoding the shop.


class _One(msgspec.Struct, gc=False):
    batch: Batch
    id: Any

    def __await__(self) -> Generator[Any, None, Answer]:
        batch = self.batch
        while self.id in batch.missing:
            yield from batch.more_answers()
        return batch.answers.get(self.id)


class _Many(msgspec.Struct, gc=False):
    batch: Batch
    ids: list[Any]

    def __await__(self) -> Generator[Any, None, list[Answer]]:
        batch = self.batch
        while batch.missing and not batch.missing.isdisjoint(self.ids):
            yield from batch.more_answers()
        return list(map(batch.answers.get, self.ids))
