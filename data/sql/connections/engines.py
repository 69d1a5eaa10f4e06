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


def existing_file_uri(path: Path) -> str:
    """A name under which SQLite opens the file, but does not create it if it is missing."""
    return f"{path.absolute().as_uri()}?mode=rw"


def reading_engine(url: URL, lock_wait: int) -> AsyncEngine:
    """Each statement is its own transaction, so it sees all that was committed before it.

    On PostgreSQL these wait for a lock until they are cancelled, so each needs a deadline.
    """
    engine = _engine(url, lock_wait, isolation_level="AUTOCOMMIT", skip_autocommit_rollback=True)
    if url.get_backend_name() == "sqlite":

        @event.listens_for(engine.sync_engine, "connect")
        def keep_few_pages(connection: Any, _: object) -> None:
            # In KiB. Each of a dozen connections would keep 2 MB of what the system caches anyway.
            connection.execute("PRAGMA cache_size = -256")

    return engine


def writing_engine(url: URL, lock_wait: int) -> AsyncEngine:
    """A round trip costs the worker more than a row does, so a transaction makes few of them."""
    engines = {"sqlite": _sqlite_writing_engine, "mysql": _mysql_writing_engine}
    return engines.get(url.get_backend_name(), _postgresql_writing_engine)(url, lock_wait)


def _postgresql_writing_engine(url: URL, lock_wait: int) -> AsyncEngine:
    engine = _engine(url, lock_wait, isolation_level="AUTOCOMMIT")  # so the driver sends no BEGIN
    # These settings end with the transaction. Behind a pooler, a setting of the session would be
    # lost to us, and would reach whoever is lent that session next.
    begin = (
        f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '{lock_wait}s'; "
        f"SET LOCAL idle_in_transaction_session_timeout = '{_IDLE_WAITS * lock_wait}s'"
    )
    event.listen(engine.sync_engine, "begin", lambda connection: _begin(connection, begin))
    return engine


def _mysql_writing_engine(url: URL, lock_wait: int) -> AsyncEngine:
    """MySQL has no timeout for an idle transaction, as MariaDB has, but only for an idle session.

    That one is made short for a transaction, and long again before the connection rests in the
    pool, where the server would otherwise end it and count it as aborted.
    """
    # SQLAlchemy has ended the transaction by then, so the pool need not send a ROLLBACK too.
    engine = _engine(url, lock_wait, isolation_level="READ COMMITTED", pool_reset_on_return=None)

    def is_mysql() -> bool:  # which is known only once a connection has been made
        return not getattr(engine.dialect, "is_mariadb", False)

    @event.listens_for(engine.sync_engine, "begin")
    def shorten(connection: Connection) -> None:
        _begin(
            connection, f"SET wait_timeout = {_IDLE_WAITS * lock_wait}" if is_mysql() else "BEGIN"
        )

    @event.listens_for(engine.sync_engine, "reset")
    def restore(connection: Any, _: object, state: PoolResetState) -> None:
        if is_mysql() and state.asyncio_safe and not state.terminate_only:
            connection.cursor().execute("SET wait_timeout = DEFAULT")

    @event.listens_for(engine.sync_engine, "do_executemany")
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

    return engine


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


def _sqlite_writing_engine(url: URL, lock_wait: int) -> AsyncEngine:
    engine = _engine(url, lock_wait)
    # Put many rows into each INSERT. On a table with triggers, SQLite keeps a journal for every
    # statement, which makes a statement for each row slow.
    engine.dialect.use_insertmanyvalues_wo_returning = True

    @event.listens_for(engine.sync_engine, "begin")
    def take_write_lock(connection: Connection) -> None:
        # A transaction that reads first and locks later fails at once instead of waiting.
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    return engine


def _engine(url: URL, lock_wait: int, **options: Any) -> AsyncEngine:
    dialect = url.get_backend_name()
    if dialect == "postgresql":
        options["use_native_hstore"] = False  # which saves looking for a type that we never read
    try:
        engine = create_async_engine(
            url,
            connect_args=_connect_args(dialect, lock_wait),
            # The queues limit how many connections are in use, so the pool has no limit of its own.
            pool_size=16,
            max_overflow=-1,
            pool_recycle=1800,
            pool_logging_name="shopql",
            hide_parameters=True,
            **options,
        )
    except (ArgumentError, ValueError):
        raise ShopqlError("The database URL has an option with a bad value.") from None
    except ImportError:
        extra = "mysql" if dialect == "mysql" else "postgres"
        raise ShopqlError(
            f'The {dialect} driver is missing. In a clone of shopql, run: pip install ".[{extra}]"'
        ) from None

    @event.listens_for(engine.sync_engine, "do_connect")
    def connect(driver: Dialect, _: object, args: Any, keywords: Any) -> Any:
        if dialect == "sqlite":
            args, keywords = [existing_file_uri(Path(args[0]))], {**keywords, "uri": True}
        try:
            return driver.connect(*args, **keywords)
        except TypeError as error:
            name = str(error).rpartition("keyword argument ")[2].strip("'")
            raise ShopqlError(f"The database URL has an unknown option: {name}") from None

    if dialect == "sqlite":

        @event.listens_for(engine.sync_engine, "connect")
        def set_up(connection: Any, _: object) -> None:
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA temp_store = MEMORY")  # the journals of savepoints
            # SQLite stores any bytes as text, and one such row must not fail a whole query.
            connection.driver_connection.text_factory = lambda text: text.decode(errors="replace")

    return engine


def _connect_args(dialect: str, lock_wait: int) -> dict[str, Any]:
    if dialect == "sqlite":
        return {"timeout": lock_wait, "isolation_level": None}
    # The drivers are extras, so each is imported only when it is needed.
    if dialect == "postgresql":
        from shopql.data.sql.connections import postgresql_driver

        return {"async_creator_fn": postgresql_driver.connect}
    from shopql.data.sql.connections import mysql_driver

    idle = _IDLE_WAITS * lock_wait
    return {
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
