"""Access to SQL: running queries in queues, and knowing whether the database is down."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from pathlib import Path
from time import monotonic
from typing import Any, TypeVar

from sqlalchemy import Executable, text
from sqlalchemy.exc import DBAPIError, NoSuchTableError
from sqlalchemy.ext.asyncio import AsyncConnection
from sqlalchemy.util import greenlet_spawn

from shopql.data.errors import StatementRefused, Unavailable
from shopql.data.metrics import Metrics
from shopql.data.sql.connections.engines import engines_for
from shopql.data.sql.connections.failover import WHY_READ_ONLY, Failover
from shopql.data.sql.connections.failures import cause_of, is_read_only, is_temporary, may_retry
from shopql.data.sql.connections.query_queue import QueryQueue
from shopql.data.sql.connections.sqlite_file import FileUnusable, SqliteFile
from shopql.data.sql.connections.urls import parse_database_url
from shopql.data.util.logs import Outage, SparseLog, one_line

T = TypeVar("T")

PROBE_SECONDS = 0.5
# What a query can raise. A TimeoutError is an OSError.
DATABASE_ERRORS = (DBAPIError, NoSuchTableError, OSError)


class Database(AbstractAsyncContextManager["Database"]):
    """`read` and `write` fail in one of two ways.

    Unavailable means that trying again later may work. StatementRefused means that the database
    is there and said no, as it does for a missing grant. That is no outage: other programs may
    still be changing shops, so the cache must not be served as if nothing could be newer.
    """

    def __init__(self, url: str, metrics: Metrics | None = None, *, lock_wait: int = 2) -> None:
        """`lock_wait` is how many seconds a statement waits for a lock that another holds."""
        metrics = metrics or Metrics()
        self.url = parse_database_url(url)
        self.dialect = self.url.get_backend_name()
        self.lock_wait = lock_wait
        self.read_engine, self.write_engine = self._engines = engines_for(self.url, lock_wait)
        # A command's reads have no queue to end their wait for a lock. On PostgreSQL only a
        # transaction has a timeout for that, so there they are made in one.
        self.command_engine = (
            self.write_engine if self.dialect == "postgresql" else self.read_engine
        )
        self.file: SqliteFile | None = None
        self._failover: Failover | None = None
        if self.dialect == "sqlite":
            self.file = SqliteFile(Path(str(self.url.database)), lock_wait, self._engines)
        else:
            self._failover = Failover(self.read_engine, self.write_engine)
        self.outage = Outage(
            "The database is down; serving only what is cached", "The database is back"
        )
        self.read_only = Outage(
            "The database is read-only; looking for a new primary",
            "The database takes writes again",
        )
        self.refuses_login = False
        """Whether the last probe was refused, so that no new connection can be made."""
        self._last_answer = -math.inf
        self._refusals = SparseLog()

        # Each kind of work has a queue of its own, so that none can take all the connections.
        # Clients wait for these two, so their time is short. Both are batched, so a few connections
        # are enough, and the long queues take up a burst. SQLite has only one writer at a time.
        writers = 1 if self.dialect == "sqlite" else 4
        self.reads = QueryQueue("reads", metrics, concurrency=8, length=256, seconds=3)
        self.writes = QueryQueue("writes", metrics, concurrency=writers, length=256, seconds=5)
        # These serve background tasks, each with one query at a time, and have about one connection
        # for each task. Upkeep is what keeps the cache fresh, such as following the change log.
        self.indexing = QueryQueue("indexing", metrics, concurrency=2, length=2, seconds=10)
        self.upkeep = QueryQueue("upkeep", metrics, concurrency=5, length=8, seconds=10)
        self.repairs = QueryQueue("mending", metrics, concurrency=3, length=0, seconds=10)
        self._probes = QueryQueue("probes", metrics, concurrency=4, length=0, seconds=PROBE_SECONDS)

    @property
    def is_missing_file(self) -> bool:
        return self.file is not None and not self.file.path.exists()

    async def __aexit__(self, *_: object) -> None:
        queues = (self.reads, self.indexing, self.writes, self.upkeep, self.repairs, self._probes)
        await asyncio.gather(*(queue.close() for queue in queues))
        for engine in self._engines:
            await engine.dispose()
        if self.file:
            await self.file.close()

    async def read(self, queue: QueryQueue, query: Executable, **parameters: Any) -> Sequence[Any]:
        """The rows of one query, from a snapshot taken after this call."""

        def connect_and_execute() -> Sequence[Any]:
            with self.read_engine.sync_engine.connect() as connection:
                return connection.execute(query, parameters).all()

        async def fetch() -> Sequence[Any]:
            async with self._using_file():
                if self.file and queue is self.upkeep:  # which polls the change log all the time
                    await self.file.empty_quiet_wal()
                # SQLAlchemy's async wrappers would do this for each step, and add a task to close.
                return await greenlet_spawn(connect_and_execute)

        async def fetch_with_retry() -> Sequence[Any]:
            try:
                return await fetch()
            except FileUnusable:
                pass  # it may have been replaced by one that can be used
            except DBAPIError as error:
                # A connection that died while it lay in the pool is only found out by using it.
                if not error.connection_invalidated:
                    raise
                await self._close_idle_connections()  # which have probably died too
            return await fetch()

        return await self._run(queue, fetch_with_retry)

    async def write(self, queue: QueryQueue, work: Callable[[AsyncConnection], Awaitable[T]]) -> T:
        """Runs `work` in a transaction and commits it. After a rollback, it may be run again.

        No commit begins once the caller has stopped waiting, as it takes the write to have failed.
        """
        is_awaited = True

        async def transact() -> T:
            async with self.transaction() as connection:
                result = await work(connection)
                if not is_awaited:
                    raise TimeoutError
                return result

        try:
            return await self._run(queue, transact)
        finally:
            is_awaited = False

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[AsyncConnection]:
        """A transaction with no queue and no deadline, for a command's long work.

        It raises DATABASE_ERRORS as they come.
        """
        async with self._using_file(writing=True), self.write_engine.begin() as connection:
            yield connection
            if self.file:
                self.file.confirm()  # or the commit would land in the WAL of a new file

    @asynccontextmanager
    async def reading(self) -> AsyncIterator[AsyncConnection]:
        """Like `transaction`, but for reads: each statement has a snapshot of its own."""
        async with self._using_file(), self.command_engine.connect() as connection:
            await connection.begin()  # only then can a dead connection be replaced: see `engines`
            yield connection

    async def probe(self) -> bool:
        """Whether the database answers. If it has answered nothing for a while, it is down."""
        try:
            await self.read(self._probes, text("SELECT 1"))
        except StatementRefused:
            self.refuses_login = True
        except Unavailable as error:
            if monotonic() - self._last_answer >= PROBE_SECONDS:
                self.outage.begin(one_line(error.__cause__ or error))
                # After a silent failover they are all dead, and each would cost another probe.
                await self._close_idle_connections()
            return False
        return True

    async def check_primary(self) -> None:
        """Leaves a primary that has been demoted, if the URL leads to a new one by now.

        Reads alone would never find out: they go on working, but see no more changes.
        """
        if self._failover is None:
            return
        [(why,)] = await self.read(self.upkeep, text(WHY_READ_ONLY[self.dialect]))
        if why:
            self.read_only.begin(why)
        else:
            self.read_only.end()
        if why or self._failover.met_read_only:
            with suppress(Unavailable, *DATABASE_ERRORS):  # there may be no primary yet
                await self.upkeep.run(self._failover.look_for_primary)

    async def _run(self, queue: QueryQueue, work: Callable[[], Awaitable[T]]) -> T:
        # In an outage, requests fail at once. The background work finds out when it is over.
        if self.outage.active and queue not in (self.upkeep, self._probes):
            raise Unavailable("The database is unavailable.")

        async def work_with_retry() -> T:
            try:
                return await work()
            except DBAPIError as error:
                if not may_retry(error):
                    raise
                return await work()

        try:
            result = await queue.run(work_with_retry)
        except TimeoutError as error:
            raise Unavailable("The database did not answer in time.") from error
        except StatementRefused as error:  # the work itself has found the tables unfit
            self._refusals.error(str(error))
            raise
        except DATABASE_ERRORS as error:
            if is_temporary(error):
                raise Unavailable("The database is unavailable or locked.") from error
            self._note_answer()
            message = f"The database refused a statement: {cause_of(error)}"
            self._refusals.error(message)
            if is_read_only(error):  # no outage either, but a failover ends by itself
                raise Unavailable("The database takes no writes at the moment.") from error
            # The driver's error is left off, so that nobody logs the values that it may quote.
            raise StatementRefused(message) from None
        self._note_answer()
        self.refuses_login = False
        return result

    async def _close_idle_connections(self) -> None:
        """Only for psycopg, which would otherwise keep their sockets. It closes with no wait."""
        if self.dialect == "postgresql":
            for engine in self._engines:
                await greenlet_spawn(engine.pool.dispose)

    def _using_file(self, *, writing: bool = False) -> AbstractAsyncContextManager[None]:
        return self.file.in_use(writing=writing) if self.file else nullcontext()

    def _note_answer(self) -> None:
        self._last_answer = monotonic()
        self.outage.end()
