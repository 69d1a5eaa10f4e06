"""The DataLoader for shops. One serves a whole worker, so concurrent requests share an MGET."""

import asyncio
from collections.abc import Awaitable, Collection, Generator, Iterable
from typing import Any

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
        super().__init__(self.load_many, max_batch_size=MAX_BATCH_IDS, cache=False)
        self._reader = reader
        self._open: Batch | None = None
        self._reads: set[asyncio.Task[None]] = set()

    def load(self, key: int | None) -> Awaitable[Answer]:
        return _One(self._join((key,)), key)

    def load_many(self, keys: Iterable[int | None]) -> Awaitable[list[Answer]]:
        """Waits once for all. An id that could not be read has its exception in the list."""
        keys = list(keys)
        return _Many(self._join(keys), keys)

    def _join(self, keys: Collection[int | None]) -> Batch:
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
        missing: set[Any] = batch.missing
        missing.update(keys)
        missing.discard(None)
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


class _One:
    __slots__ = ("_batch", "_id")

    def __init__(self, batch: Batch, shop_id: Any) -> None:
        self._batch = batch
        self._id = shop_id

    def __await__(self) -> Generator[Any, None, Answer]:
        while self._id in self._batch.missing:
            yield from self._batch.more_answers()
        return self._batch.answers.get(self._id)


class _Many:
    __slots__ = ("_batch", "_ids")

    def __init__(self, batch: Batch, ids: list[Any]) -> None:
        self._batch = batch
        self._ids = ids

    def __await__(self) -> Generator[Any, None, list[Answer]]:
        while self._batch.missing and not self._batch.missing.isdisjoint(self._ids):
            yield from self._batch.more_answers()
        return list(map(self._batch.answers.get, self._ids))
