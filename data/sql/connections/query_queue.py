"""A bound on how many queries of one kind run, how many wait, and for how long."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NoReturn, TypeVar

from shopql.data.errors import Unavailable
from shopql.data.metrics import Metrics
from shopql.data.util.deadline import Deadline
from shopql.data.util.tasks import Tasks

T = TypeVar("T")


class QueryQueue:
    """Runs `concurrency` queries at once and lets `length` more wait. The rest are turned away.

    A query has `seconds` for its waiting and its running together.
    """

    def __init__(
        self, name: str, metrics: Metrics, *, concurrency: int, length: int, seconds: float
    ) -> None:
        self._slots = asyncio.Semaphore(concurrency)
        self._capacity = concurrency + length
        self._seconds = seconds
        self._queries = Tasks()
        self._started = metrics.sql_queries.labels(name)
        self._refused = metrics.sql_refused.labels(name)

    async def run(self, work: Callable[[], Awaitable[T]]) -> T:
        """Raises Unavailable if the queue is full, and TimeoutError if the time runs out."""
        if len(self._queries) >= self._capacity:
            self.refuse()
        # Cancelling a query halfway costs its connection. So the query runs in a task of its own,
        # which can finish and give its connection back even if the caller is cancelled.
        query = self._queries.start(self._in_slot(work))
        try:
            async with Deadline(self._seconds):
                return await asyncio.shield(query)
        except TimeoutError:
            query.cancel()
            raise
        except asyncio.CancelledError:
            # The caller's deadline has gone with the caller, and the query still needs one.
            query.get_loop().call_later(self._seconds, query.cancel)
            raise

    def refuse(self) -> NoReturn:
        """Turns a query away, and counts it."""
        self._refused.inc()
        raise Unavailable("Too many requests are waiting for the database.")

    async def close(self) -> None:
        """Waits for the queries that have begun. It refuses later ones, so that work which
        outlived its caller opens no connection.
        """
        self._capacity = 0
        await self._queries.finish(self._seconds)

    async def _in_slot(self, work: Callable[[], Awaitable[T]]) -> T:
        async with self._slots:
            self._started.inc()
            return await work()
