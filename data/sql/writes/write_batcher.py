"""Lets the single changes that a worker is given at the same moment share one transaction.

One such transaction runs at a time, and the changes that arrive meanwhile queue for the next. So a
lone change waits for nothing, and the busier the worker is, the less each change costs.

That transaction skips a shop that someone else has locked. The shop then gets a queue of its own,
whose transactions may wait for the lock, as they hold no other. The queue ends when it is empty.

If a transaction fails, the database does not say which change was at fault. It is rolled back, and
each half is tried in its turn. That goes on until one change is left, or both halves fail. Those
changes are then made alone, where each may wait for any lock, and gets its own error. An error that
may have come from the commit is everyone's answer, and nothing is tried again.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain

from shopql.data.errors import BadInput, Unavailable
from shopql.data.sql.writes.changes import Change, shop_id_of
from shopql.data.sql.writes.hooks import Terms
from shopql.data.sql.writes.sharing import RolledBack, ShopIsLocked
from shopql.data.sql.writes.shop_transaction import ShopTransaction
from shopql.data.sql.writes.shop_writes import ShopWrites
from shopql.data.sql.writes.steps import Entry
from shopql.data.util.tasks import Tasks

CHANGES_PER_TRANSACTION = 50
"""More would save little, and another service may have to wait for all of them to get one shop."""
MAX_WAITING = 512
"""This bounds the memory that changes hold while the database is slow. More are turned away."""
SECONDS = 5
"""What a change has in all, however many transactions it goes through."""

_ANY_SHOP = None


@dataclass(slots=True)
class _Request:
    change: Change
    terms: Terms
    result: asyncio.Future[Entry]
    """It is cancelled when the change's time runs out."""

    def answer(self, result: Entry | Exception) -> None:
        if self.result.cancelled():
            return
        if isinstance(result, Exception):
            self.result.set_exception(result)
        else:
            self.result.set_result(result)


class WriteBatcher:
    def __init__(self, writes: ShopWrites) -> None:
        self._writes = writes
        self._queues: dict[int | None, list[_Request]] = {}
        self._tasks = Tasks()
        self._waiting = 0

    async def make(self, change: Change, terms: Terms) -> Entry:
        """Returns once the change has been committed."""
        make_alone = partial(ShopTransaction.make, change=change)
        if terms.hooks or not terms.sees_hidden or not self._writes.may_share(change):
            return await self._writes.write(make_alone, terms)
        if self._waiting >= MAX_WAITING:
            self._writes.queue.refuse()
        self._waiting += 1
        try:
            async with asyncio.timeout(SECONDS):
                shop_id = shop_id_of(change)
                # Bad input is tried again alone, as the table may have been altered to take it.
                with suppress(RolledBack, BadInput):
                    if shop_id not in self._queues:
                        with suppress(ShopIsLocked):
                            return await self._join(_ANY_SHOP, change, terms)
                    return await self._join(shop_id, change, terms)
                return await self._writes.write(make_alone, terms)
        except TimeoutError:
            raise Unavailable("The database did not answer in time.") from None
        finally:
            self._waiting -= 1

    def _join(self, queue: int | None, change: Change, terms: Terms) -> asyncio.Future[Entry]:
        if queue not in self._queues:
            self._queues[queue] = []
            self._tasks.start(self._empty(queue))
        request = _Request(change, terms, asyncio.get_running_loop().create_future())
        self._queues[queue].append(request)
        return request.result

    async def _empty(self, queue: int | None) -> None:
        requests = self._queues[queue]
        while batch := requests[:CHANGES_PER_TRANSACTION]:
            del requests[:CHANGES_PER_TRANSACTION]
            await self._make_or_leave_out(batch, wait=queue is not _ANY_SHOP)
        del self._queues[queue]

    async def _make_or_leave_out(self, batch: list[_Request], *, wait: bool) -> None:
        failed = [] if await self._try_together(batch, wait=wait) else [batch]
        # With many faults, halving on would take two transactions for each, and hold up the queue.
        while len(failed) == 1 and (middle := len(failed[0]) // 2):
            halves = failed[0][:middle], failed[0][middle:]
            failed = [half for half in halves if not await self._try_together(half, wait=wait)]
        for request in chain(*failed):
            request.answer(RolledBack())

    async def _try_together(self, batch: list[_Request], *, wait: bool) -> bool:
        """Answers every request, or else none and returns False."""
        if not (batch := [each for each in batch if not each.result.cancelled()]):
            return True

        async def make_together(transaction: ShopTransaction) -> list[Entry | Exception]:
            entries = await transaction.make_together([each.change for each in batch], wait=wait)
            if any(each.result.cancelled() for each in batch):
                raise RolledBack  # a client has been told that its change failed
            return [entry.refusal or entry for entry in entries]

        try:
            # Their terms differ only in the known types, of which the first has the oldest.
            results = await self._writes.write(make_together, batch[0].terms)
        except RolledBack:
            return False
        except Exception as error:
            results = [error] * len(batch)
        for request, result in zip(batch, results, strict=True):
            request.answer(result)
        return True
