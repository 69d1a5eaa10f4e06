"""From a database URL to SQLAlchemy engines, with the session settings that shopql relies on."""

from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Dialect, event, make_url
from sqlalchemy.exc import ArgumentError
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from shopql.data.errors import ShopqlError

_DRIVERS = {
    "sqlite": "sqlite+aiosqlite",
    "postgresql": "postgresql+asyncpg",
    "postgres": "postgresql+asyncpg",
    "mysql": "mysql+asyncmy",
    "mariadb": "mysql+asyncmy",
}


def parse_database_url(text: str) -> URL:
    """The URL with its driver filled in. The ValueError never quotes it: it may hold a password."""
    try:
        url = make_url(text)
        url = url.set(drivername=_DRIVERS[url.get_backend_name()])
    except (ArgumentError, KeyError, ValueError):
        raise ValueError("must be a sqlite:///, postgresql:// or mysql:// URL") from None
    if "@" in (url.host or ""):
        raise ValueError("must have any @ in its password written as %40")
    if url.get_backend_name() == "sqlite":
        if url.host or url.query:
            raise ValueError("must be sqlite:///FILE, with three slashes and no options")
        url = url.set(database=url.database and str(Path(url.database).expanduser()))
    if not url.database or url.database == ":memory:":
        raise ValueError("must name a database, or for SQLite a file")
    if "sslmode" in url.query:  # libpq's name for what asyncpg calls ssl
        mode = url.query["sslmode"]
        url = url.difference_update_query(["sslmode"]).update_query_dict({"ssl": str(mode)})
    return url


def existing_file_uri(path: Path) -> str:
    """A name under which SQLite opens the file, but does not create it if it is missing."""
    return f"{path.absolute().as_uri()}?mode=rw"


def reading_engine(url: URL, lock_wait: int) -> AsyncEngine:
    """Each statement is its own transaction, so it sees all that was committed before it."""
    return _engine(url, lock_wait, isolation_level="AUTOCOMMIT", skip_autocommit_rollback=True)


def writing_engine(url: URL, lock_wait: int) -> AsyncEngine:
    if url.get_backend_name() != "sqlite":
        return _engine(url, lock_wait, isolation_level="READ COMMITTED", pool_pre_ping=True)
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
    try:
        engine = create_async_engine(
            url,
            connect_args=_connect_args(dialect, lock_wait),
            # The lanes limit how many connections are in use, so the pool has no limit of its own.
            pool_size=16,
            max_overflow=-1,
            pool_recycle=1800,
            pool_logging_name="shopql",
            hide_parameters=True,
            **options,
        )
    except (ArgumentError, ValueError):
        raise ShopqlError("The database URL has an option with a bad value.") from None
    except ModuleNotFoundError:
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
            raise ShopqlError(f"The database URL has an unknown option: {error}") from None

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
    # The server ends a transaction that is idle for this many seconds, so that a worker which
    # freezes in one does not keep the change log locked.
    idle = 5 * lock_wait
    if dialect == "postgresql":
        settings = {
            "application_name": "shopql",
            "lock_timeout": f"{lock_wait}s",
            "idle_in_transaction_session_timeout": f"{idle}s",
        }
        return {"timeout": 5, "server_settings": settings}
    return {
        "charset": "utf8mb4",
        "connect_timeout": 5,
        # Strict mode refuses a value that is too long instead of cutting it short. Without
        # NO_AUTO_VALUE_ON_ZERO, an id of 0 would ask for a new id.
        "init_command": (
            "SET time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO', "
            f"innodb_lock_wait_timeout = {lock_wait}, lock_wait_timeout = {lock_wait} "
            f"/*M!100300 , idle_transaction_timeout = {idle} */"  # only MariaDB has it
        ),
    }
