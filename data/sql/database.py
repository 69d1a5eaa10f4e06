"""Access to SQL, in lanes that bound how many queries run, how many wait, and for how long."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from time import monotonic
from typing import Any, Self, TypeVar

from sqlalchemy import Executable, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection

from shopql.data.errors import Unavailable
from shopql.data.metrics import Metrics
from shopql.data.sql.engines import parse_database_url, reading_engine, writing_engine
from shopql.data.util.deadline import Deadline
from shopql.data.util.outage import Outage, one_line

T = TypeVar("T")

PROBE_SECONDS = 0.5
DATABASE_ERRORS = (DBAPIError, OSError)  # a TimeoutError is an OSError


class Database:
    def __init__(self, url: str, metrics: Metrics | None = None, *, lock_wait: int = 2) -> None:
        """`lock_wait` is how many seconds a statement waits for another's lock."""
        metrics = metrics or Metrics()
        self.url = parse_database_url(url)
        self.dialect = self.url.get_backend_name()
        self.read_engine = reading_engine(self.url, lock_wait)
        self.write_engine = writing_engine(self.url, lock_wait)
        self.outage = Outage(
            "The database is down; serving only what is cached", "The database is back"
        )
        self._last_answer = -math.inf

        # Each kind of work has its own connections, so that none can starve another.
        writers = 1 if self.dialect == "sqlite" else 4
        self.reads = Lane("reads", metrics, width=8, queue=256, seconds=3)
        self.searches = Lane("searches", metrics, width=2, queue=128, seconds=5)
        self.writes = Lane("writes", metrics, width=writers, queue=256, seconds=5)
        self.upkeep = Lane("upkeep", metrics, width=5, queue=8, seconds=10)
        self._probes = Lane("probes", metrics, width=4, queue=0, seconds=PROBE_SECONDS)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        lanes = (self.reads, self.searches, self.writes, self.upkeep, self._probes)
        await asyncio.gather(*(lane.drain() for lane in lanes))
        await self.read_engine.dispose()
        await self.write_engine.dispose()

    async def read(self, lane: "Lane", query: Executable) -> Sequence[Any]:
        """The rows of one query, from a snapshot taken after this call. Raises Unavailable."""

        async def fetch() -> Sequence[Any]:
            async with self.read_engine.connect() as connection:
                return (await connection.execute(query)).all()

        async def fetch_on_live_connection() -> Sequence[Any]:
            try:
                return await fetch()
            except DBAPIError as error:
                if not error.connection_invalidated:
                    raise
                return await fetch()  # the connection had died in the pool

        return await self._run(lane, fetch_on_live_connection)

    async def write(self, lane: "Lane", work: Callable[[AsyncConnection], Awaitable[T]]) -> T:
        """Runs `work` in a transaction and commits it. Raises Unavailable."""

        async def transact() -> T:
            async with self.write_engine.begin() as connection:
                return await work(connection)

        return await self._run(lane, transact)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[AsyncConnection]:
        """A transaction for a command's long work: no lane, no deadline, the driver's errors."""
        async with self.write_engine.begin() as connection:
            yield connection

    async def probe(self) -> bool:
        """Whether the database answers. If it has answered nothing for a while, it is down."""
        try:
            await self.read(self._probes, text("SELECT 1"))
        except Unavailable as error:
            if monotonic() - self._last_answer >= PROBE_SECONDS:
                self.outage.begin(one_line(error.__cause__ or error))
            return False
        return True

    async def _run(self, lane: "Lane", work: Callable[[], Awaitable[T]]) -> T:
        if self.outage.active and lane not in (self.upkeep, self._probes):
            raise Unavailable("The database is unavailable.")
        try:
            result = await lane.run(work)
        except TimeoutError as error:
            raise Unavailable("The database did not answer in time.") from error
        except DATABASE_ERRORS as error:
            raise Unavailable("The database is unavailable or locked.") from error
        self._last_answer = monotonic()
        self.outage.end()
        return result


class Lane:
    """Runs `width` jobs at once, lets `queue` more wait, and gives each `seconds` in all."""

    def __init__(
        self, name: str, metrics: Metrics, *, width: int, queue: int, seconds: float
    ) -> None:
        self._slots = asyncio.Semaphore(width)
        self._capacity = width + queue
        self._seconds = seconds
        self._jobs: set[asyncio.Task[Any]] = set()
        self._queries = metrics.sql_queries.labels(name)
        self._refused = metrics.sql_refused.labels(name)

    async def run(self, work: Callable[[], Awaitable[T]]) -> T:
        if len(self._jobs) >= self._capacity:
            self._refused.inc()
            raise Unavailable("Too many requests are waiting for the database.")
        # In a task of its own, a job gives its connection back whatever becomes of the caller.
        job = asyncio.create_task(self._in_slot(work))
        self._jobs.add(job)
        job.add_done_callback(self._forget)
        try:
            async with Deadline(self._seconds):
                return await asyncio.shield(job)
        except TimeoutError:
            job.cancel()
            raise
        except asyncio.CancelledError:
            job.get_loop().call_later(self._seconds, job.cancel)
            raise

    async def drain(self) -> None:
        if self._jobs:
            await asyncio.wait(self._jobs, timeout=self._seconds)

    async def _in_slot(self, work: Callable[[], Awaitable[T]]) -> T:
        async with self._slots:
            self._queries.inc()
            return await work()

    def _forget(self, job: asyncio.Task[Any]) -> None:
        self._jobs.remove(job)
        if not job.cancelled():
            job.exception()  # its caller may have left; that is no reason for asyncio to log it


def error_code(error: Exception) -> int | str | None:
    """MySQL's error number, PostgreSQL's SQLSTATE or SQLite's name for a driver's error."""
    cause = getattr(error, "orig", None)
    if cause is not None and cause.args and isinstance(cause.args[0], int):
        return cause.args[0]
    return getattr(cause, "sqlstate", None) or getattr(cause, "sqlite_errorname", None)
