"""Changing the schema, a step at a time, without holding up the database's other users.

A change of schema needs a lock that must wait for every open transaction on the table. While it
waits, the database makes all later statements queue behind it, on MySQL even plain reads. So a
step may wait only briefly. Then it is cancelled, which lets the queue through, and tried again.

The databases' own timeouts cannot do this alone: MySQL's is a whole second at the least, and
PostgreSQL's starts anew for each table or partition while the locks already taken are held. So a
second connection watches the step, adds up the time that it waits, and cancels it. The timeouts
are set as well, in case this process freezes.
"""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import TypeVar

from sqlalchemy import Connection, func, select, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from shopql.data.errors import ShopqlError
from shopql.data.sql.connections.database import Database
from shopql.data.sql.connections.engines import is_mariadb
from shopql.data.sql.connections.failures import InUse, error_code
from shopql.data.sql.structure import mysql_readers

T = TypeVar("T")

QUEUE_SECONDS = 0.25  # how long one attempt may keep others queued behind it
PAUSE_SECONDS = 0.75  # how long they then have the table to themselves
POLL_SECONDS = 0.025  # a tenth of QUEUE_SECONDS, so that an attempt overruns that by little
MENTION_SECONDS = 1  # a shorter wait is not worth telling the user of
GIVE_UP_SECONDS = 60  # a transaction that lasts longer needs a person to end it

# MySQL ends a transaction as a deadlock if it has read a table, and goes on to write it while a
# change of schema is queued. So at first a step is *careful*. MariaDB can ask for a lock without
# queueing, and on MySQL `mysql_readers` looks for such transactions. A table that is never idle
# cannot be had that way, so if the user allows rollbacks, a step is careful only for this long.
CAREFUL_SECONDS = 2
_IF_NEVER_IDLE = (
    "If the table is never idle, pause its users for a moment, or run the command again with "
    "--allow-rollbacks, which may roll back a few of their transactions as deadlocks."
)

_TIMED_OUT_CANCELLED_OR_DEADLOCKED = {
    *("55P03", "57014", "40P01"),
    *(1205, 1317, 1213),
    *("SQLITE_BUSY", "SQLITE_BUSY_RECOVERY"),
}
# On PostgreSQL a step is known by its transaction and not by its session. Behind a pooler, the
# session may be running another program's query a moment later, and that must not be cancelled.
_STEP_ID = {
    "postgresql": "SELECT virtualtransaction FROM pg_locks WHERE pid = pg_backend_pid() LIMIT 1",
    "mysql": "SELECT CONNECTION_ID()",
}
_AWAITED_LOCK = "FROM pg_locks WHERE virtualtransaction = :id AND NOT granted"
_IS_WAITING = {
    "postgresql": f"SELECT 1 {_AWAITED_LOCK}",
    "mysql": (
        "SELECT 1 FROM information_schema.processlist "
        "WHERE id = :id AND state REGEXP '^Waiting for .*(lock|flush)$'"
    ),
}
_CANCEL = {
    "postgresql": f"SELECT pg_cancel_backend(pid) {_AWAITED_LOCK}",
    "mysql": "KILL QUERY :id",
}
COMMAND_LOCK = "shopql's {} lock"
# MySQL shares the names of locks among all of a server's databases, and allows 64 characters. So
# the database's name goes in as a hash.
_MYSQL_LOCK_NAME = "CONCAT('shopql {} ', LEFT(SHA2(DATABASE(), 256), 40))"
_POSTGRESQL_LOCK_KEYS = {
    "migrate": "hashtext('shopql migrate')",
    "import": "'tb_shop'::regclass::oid::int, hashtext('shopql import')",
}


async def retry(
    attempt: Callable[[], Awaitable[T]],
    needs: str,
    report: Callable[[str], None] = lambda _: None,
    pause: Callable[[], float] = lambda: PAUSE_SECONDS,
    advice: str = "",
) -> T:
    """Waits for the lock on what it `needs`. It tells the user of that, and in the end gives up."""
    since: float | None = None
    was_mentioned = False
    wait = f"{GIVE_UP_SECONDS} s for another session to release {needs}"
    while True:
        try:
            return await attempt()
        except InUse:
            pass
        except DBAPIError as error:
            if error_code(error) not in _TIMED_OUT_CANCELLED_OR_DEADLOCKED:
                raise
        since = since or monotonic()
        if monotonic() - since >= MENTION_SECONDS and not was_mentioned:
            was_mentioned = True
            report(f"Waiting up to {wait}")
            if advice:
                report(advice)
        if monotonic() - since >= GIVE_UP_SECONDS:
            raise ShopqlError(
                f"Gave up after waiting {wait}. End its transaction or let it finish, then run "
                f"the command again. {advice}".rstrip()
            )
        await asyncio.sleep(pause())


@dataclass
class Runner:
    """Runs work in transactions that wait only briefly for locks, and are tried again."""

    _database: Database
    _worker: AsyncConnection
    _watcher: AsyncConnection | None
    """There is none on SQLite, where a writer that waits is in nobody's way."""
    report: Callable[[str], None]
    search_path: str | None = None
    """If set, PostgreSQL runs each later step with this one."""
    _careful_seconds: float = 0
    _shared_tables: Sequence[str] = ()
    """On MySQL, those that others may be using."""
    _step_id: int | str | None = None
    _queued_seconds: float = 0
    """How long the latest attempt has kept others queued."""

    async def take_care(self, *, allow_rollbacks: bool) -> None:
        """For MySQL and MariaDB. See CAREFUL_SECONDS."""
        self._careful_seconds = CAREFUL_SECONDS if allow_rollbacks else math.inf
        if not is_mariadb(self._worker.dialect):
            async with self._worker.begin():
                self._shared_tables = await self._worker.run_sync(mysql_readers.shared_tables)
                can_see_readers = await self._worker.run_sync(mysql_readers.can_see_readers)
            if allow_rollbacks and not can_see_readers:
                self._careful_seconds = 0

    async def run(self, work: Callable[[Connection], T], needs: str) -> T:
        careful_until = monotonic() + self._careful_seconds

        def pause() -> float:
            is_careful = monotonic() < careful_until
            return POLL_SECONDS if is_careful and not self._queued_seconds else PAUSE_SECONDS

        async def attempt() -> T:
            task = asyncio.create_task(self._transact(work, needs, monotonic() < careful_until))
            try:
                if self._watcher:
                    await self._watch(task, self._watcher)
                return await task
            finally:
                task.cancel()
                await asyncio.wait([task])

        advice = _IF_NEVER_IDLE if self._careful_seconds == math.inf else ""
        return await retry(attempt, needs, self.report, pause, advice)

    async def _transact(self, work: Callable[[Connection], T], needs: str, is_careful: bool) -> T:
        def work_with_care(connection: Connection) -> T:
            with mysql_readers.yielding_to_readers(connection, self._shared_tables, needs):
                return work(connection)

        async with self._worker.begin():
            if self._database.dialect != "sqlite":
                self._step_id = await self._worker.scalar(text(_STEP_ID[self._database.dialect]))
            if self._database.dialect == "postgresql":
                await self._worker.execute(text("SET LOCAL lock_timeout = 800"))
                if self.search_path:
                    path = func.set_config("search_path", self.search_path, True)
                    await self._worker.execute(select(path))
            elif self._database.dialect == "mysql":
                seconds = 0 if is_careful and is_mariadb(self._worker.dialect) else 1
                await self._worker.execute(text(f"SET lock_wait_timeout = {seconds}"))
            result = await self._worker.run_sync(work_with_care if is_careful else work)
            if self._database.file:
                self._database.file.confirm()  # or the commit might land in the WAL of a new file
            return result

    async def _watch(self, task: asyncio.Task[T], watcher: AsyncConnection) -> None:
        self._queued_seconds, last_poll = 0.0, monotonic()
        while not (await asyncio.wait([task], timeout=POLL_SECONDS))[0]:
            step = {"id": self._step_id}
            waiting = await watcher.scalar(text(_IS_WAITING[self._database.dialect]), step)
            now = monotonic()
            if waiting:
                self._queued_seconds += now - last_poll
                if self._queued_seconds >= QUEUE_SECONDS:
                    await watcher.execute(text(_CANCEL[self._database.dialect]), step)
            last_poll = now


@asynccontextmanager
async def runner_for(
    database: Database, report: Callable[[str], None], allow_rollbacks: bool
) -> AsyncIterator[Runner]:
    if database.file:
        async with database.file.in_use(writing=True), _private(database.write_engine) as worker:
            yield Runner(database, worker, None, report)
        return
    # Another `migrate` might drop a trigger that this one relies on.
    lock = command_lock(database, "migrate", report)
    async with _private(database.write_engine) as worker, lock as holder:
        # The connection that holds the lock also watches the steps. It keeps its place in a
        # pooler, even when all the other places are taken by those who queue behind a step.
        runner = Runner(database, worker, holder, report)
        if database.dialect == "mysql":
            await runner.take_care(allow_rollbacks=allow_rollbacks)
        yield runner


@asynccontextmanager
async def command_lock(
    database: Database, command: str, report: Callable[[str], None] = lambda _: None
) -> AsyncIterator[AsyncConnection]:
    """Runs a command one at a time on PostgreSQL or MySQL. Yields the connection with the lock.

    That is a connection of its own, so the lock ends with the process at the latest.
    """
    async with database.reading() as connection:
        try:
            take = partial(take_command_lock, connection, command)
            await retry(take, COMMAND_LOCK.format(command), report, lambda: QUEUE_SECONDS)
            yield connection
        finally:
            await connection.invalidate()  # which closes it, even if it has broken


async def take_command_lock(connection: AsyncConnection, command: str) -> None:
    """Raises InUse if it is taken. On PostgreSQL the lock is an open transaction's: behind a
    pooler, a session's would pass to another program, and might never be released.
    """
    if connection.dialect.name == "mysql":
        take = f"SELECT GET_LOCK({_MYSQL_LOCK_NAME.format(command)}, 0)"
    else:
        take = f"SELECT pg_try_advisory_xact_lock({_POSTGRESQL_LOCK_KEYS[command]})"
    if not await connection.scalar(text(take)):
        await connection.rollback()  # so that those who wait take up no place in a pooler
        raise InUse
    if connection.dialect.name == "postgresql":
        await connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))


async def turn_on_wal(database: Database, report: Callable[[str], None]) -> None:
    """Until a SQLite file is in WAL mode, new readers queue behind this change too."""
    async with _private(database.read_engine) as connection:
        change = partial(connection.exec_driver_sql, "PRAGMA journal_mode = WAL")
        await retry(change, "the database file", report)


@asynccontextmanager
async def _private(engine: AsyncEngine) -> AsyncIterator[AsyncConnection]:
    """A connection that is closed after use, so that its settings never reach the pool."""
    async with engine.connect() as connection:
        try:
            if engine.dialect.name == "sqlite":
                # Sent past SQLAlchemy, which would first begin a transaction under the old timeout.
                briefly = f"PRAGMA busy_timeout = {QUEUE_SECONDS * 1000:.0f}"
                await connection.run_sync(lambda sync: sync.connection.cursor().execute(briefly))
            yield connection
        finally:
            await connection.invalidate()
