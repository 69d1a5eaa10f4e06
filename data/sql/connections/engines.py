"""From a database URL to SQLAlchemy engines, with the settings that shopql relies on."""

from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Dialect, PoolResetState, event
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine
from sqlalchemy.util import await_

from shopql.data.errors import ShopqlError

# The server ends a transaction that is idle for this many times the wait for a lock, so that a
# worker which freezes in one does not keep the change log locked.
_IDLE_WAITS = 5
# This is at most 1 MB, and so within any MySQL's max_allowed_packet.
_CHARACTERS_SENT_TOGETHER = 250_000
_FOR_READING: dict[str, Any] = {"isolation_level": "AUTOCOMMIT", "skip_autocommit_rollback": True}

Engines = tuple[AsyncEngine, AsyncEngine]


def existing_file_uri(path: Path) -> str:
    """A name under which SQLite opens the file, but does not create it if it is missing."""
    return f"{path.absolute().as_uri()}?mode=rw"


def is_mariadb(dialect: Dialect) -> bool:
    """Its dialect is named `mysql` too, and tells them apart only once it has connected."""
    return getattr(dialect, "is_mariadb", False)


def engines_for(url: URL, lock_wait: int) -> Engines:
    """One for reading and one for writing.

    Each read is its own transaction, so it sees all that was committed before it. A round trip
    costs the worker more than a row does, so a transaction that writes makes few of them.
    """
    dialect = url.get_backend_name()
    makers = {"sqlite": _sqlite_engines, "postgresql": _postgresql_engines, "mysql": _mysql_engines}
    try:
        return makers[dialect](url, lock_wait)
    except (ArgumentError, ValueError):
        raise ShopqlError("The database URL has an option with a bad value.") from None
    except ImportError:  # the drivers are extras, so each is imported only when it is needed
        extra = "mysql" if dialect == "mysql" else "postgres"
        raise ShopqlError(
            f'The {dialect} driver is missing. In a clone of shopql, run: pip install ".[{extra}]"'
        ) from None


def _sqlite_engines(url: URL, lock_wait: int) -> Engines:
    url = url.set(database=existing_file_uri(Path(str(url.database))), query={"uri": "true"})
    arguments = {"timeout": lock_wait, "isolation_level": None}
    reading, writing = _engine(url, arguments, **_FOR_READING), _engine(url, arguments)

    @event.listens_for(reading.sync_engine, "connect")
    @event.listens_for(writing.sync_engine, "connect")
    def set_up(connection: Any, _: object) -> None:
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA temp_store = MEMORY")  # the journals of savepoints
        # SQLite stores any bytes as text, and one such row must not fail a whole query.
        connection.driver_connection.text_factory = lambda text: text.decode(errors="replace")

    @event.listens_for(reading.sync_engine, "connect")
    def keep_few_pages(connection: Any, _: object) -> None:
        # In KiB. Each of a dozen connections would keep 2 MB of what the system caches anyway.
        connection.execute("PRAGMA cache_size = -256")

    @event.listens_for(writing.sync_engine, "begin")
    def take_write_lock(connection: Connection) -> None:
        # A transaction that reads first and locks later fails at once instead of waiting.
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    return reading, writing


def _postgresql_engines(url: URL, lock_wait: int) -> Engines:
    """Reads wait for a lock until they are cancelled, so each needs a deadline."""
    from shopql.data.sql.connections import postgresql_driver

    arguments = {"async_creator_fn": postgresql_driver.connect}
    # Without hstore, no time goes on looking for a type that we never read.
    reading = _engine(url, arguments, use_native_hstore=False, **_FOR_READING)
    # With AUTOCOMMIT, the driver sends no BEGIN of its own.
    writing = _engine(url, arguments, use_native_hstore=False, isolation_level="AUTOCOMMIT")
    # These settings end with the transaction. Behind a pooler, a setting of the session would be
    # lost to us, and would reach whoever is lent that session next.
    begin = (
        f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '{lock_wait}s'; "
        f"SET LOCAL idle_in_transaction_session_timeout = '{_IDLE_WAITS * lock_wait}s'"
    )
    event.listen(writing.sync_engine, "begin", lambda connection: _begin(connection, begin))
    return reading, writing


def _mysql_engines(url: URL, lock_wait: int) -> Engines:
    """MySQL has no timeout for an idle transaction, as MariaDB has, but only for an idle session.

    That one is made short for a transaction, and long again before the connection rests in the
    pool, where the server would otherwise end it and count it as aborted.
    """
    from shopql.data.sql.connections import mysql_driver

    idle = _IDLE_WAITS * lock_wait
    arguments = {
        "async_creator_fn": mysql_driver.connect,
        "charset": "utf8mb4",
        "use_unicode": True,
        # Strict mode refuses a value that is too long instead of cutting it short. Without
        # NO_AUTO_VALUE_ON_ZERO, an id of 0 would ask for a new id.
        "init_command": (
            "SET time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO', "
            f"innodb_lock_wait_timeout = {lock_wait}, lock_wait_timeout = {lock_wait} "
            f"/*M!100300 , idle_transaction_timeout = {idle} */"  # only MariaDB has it
        ),
    }
    # REPEATABLE READ would lock the gaps in the change log, and so hold up other services' writes.
    # SQLAlchemy ends each transaction itself, so the pool need not send a ROLLBACK too.
    writing = _engine(url, arguments, isolation_level="READ COMMITTED", pool_reset_on_return=None)

    @event.listens_for(writing.sync_engine, "begin")
    def shorten(connection: Connection) -> None:
        _begin(connection, "BEGIN" if is_mariadb(writing.dialect) else f"SET wait_timeout = {idle}")

    @event.listens_for(writing.sync_engine, "reset")
    def restore(connection: Any, _: object, state: PoolResetState) -> None:
        if not is_mariadb(writing.dialect) and state.asyncio_safe and not state.terminate_only:
            connection.cursor().execute("SET wait_timeout = DEFAULT")

    @event.listens_for(writing.sync_engine, "do_executemany")
    def send_together(_: object, statement: str, rows: Any, context: Any) -> bool:
        """The driver would wait for the answer to each row's statement before it sent the next."""
        if not context.execution_options.get("send_together"):
            return False
        cursor = context.root_connection.connection.driver_connection.cursor()
        statements = [cursor.mogrify(statement, row) for row in rows]
        if sum(map(len, statements)) > _CHARACTERS_SENT_TOGETHER:
            return False
        await_(cursor.execute(";".join(statements)))
        await_(cursor.close())  # which reads the other answers, and raises an error among them
        return True

    return _engine(url, arguments, **_FOR_READING), writing


def _begin(connection: Connection, statement: str) -> None:
    """Doubles as a ping: a connection that died in the pool is found out here, and replaced.

    That needs an explicit `begin`. A query that begins by itself already has the dead one's cursor.
    """
    try:
        connection.exec_driver_sql(statement)
    except DBAPIError as error:
        if not error.connection_invalidated:
            raise
        connection.exec_driver_sql(statement)


def _engine(url: URL, connect_args: dict[str, Any], **options: Any) -> AsyncEngine:
    return create_async_engine(
        url,
        connect_args=connect_args,
        # The queues limit how many connections are in use, so the pool has no limit of its own.
        pool_size=16,
        max_overflow=-1,
        pool_recycle=1800,
        pool_logging_name="shopql",
        hide_parameters=True,
        **options,
    )
