"""Bringing a database up to date: Alembic's revisions, then any missing index or trigger."""

import asyncio
import secrets
from pathlib import Path

from sqlalchemy import Connection, Update, inspect, text, update

from shopql.data.errors import ShopqlError, Unavailable
from shopql.data.sql import tables, triggers
from shopql.data.sql.database import DATABASE_ERRORS, Database, error_code
from shopql.data.util.outage import one_line

HEAD = "0001"
VERSION_TABLE = "shopql_version"

# Restoring a dump of tb_shop drops these with its triggers, so no revision owns them.
INDEXES = {"shopql_shop_type": ["type_id"], "shopql_shop_place": ["y", "x"]}

_PRIVILEGES = {
    "postgresql": "CREATE on the schema, and to own tb_shop and tb_shop_type",
    "mysql": (
        "the CREATE, INDEX, TRIGGER, SELECT, INSERT, UPDATE and DELETE privileges, "
        "and with binary logging on, SUPER or log_bin_trust_function_creators"
    ),
}
_DENIED = {"42501", 1044, 1142, 1227, 1419}
_STARTING_OR_GONE = {"57P03", "53300", 1040, 2002, 2003, 2006, 2013}


async def migrate(database: Database) -> list[str]:
    """Adds what the database lacks, and returns a line for each thing added."""
    try:
        if database.dialect == "sqlite":
            await _create_file(database)
        async with database.read_engine.connect() as connection:
            # Looking first needs no write lock, which an import may be holding.
            if await connection.run_sync(_is_complete):
                return []
        async with database.transaction() as connection:
            return await connection.run_sync(_upgrade)
    except DATABASE_ERRORS as error:
        raise _explain(database, error) from error


async def prepare(database: Database) -> None:
    """Migrates SQLite, and checks that any other database was migrated.

    Raises Unavailable if its server is down, and ShopqlError if waiting will not help.
    """
    if database.dialect == "sqlite":
        await migrate(database)
        return
    try:
        async with asyncio.timeout(5), database.read_engine.connect() as connection:
            version = await connection.run_sync(_version)
    except DATABASE_ERRORS as error:
        raise _explain(database, error) from error
    if version != HEAD:
        raise ShopqlError("The database is not ready for this shopql. Run: shopql migrate")


def new_epoch() -> Update:
    """Tells every cache that changes may have gone unlogged."""
    return update(tables.log).values(epoch=secrets.token_hex(8))


async def _create_file(database: Database) -> None:
    assert database.file is not None
    await database.file.create()
    async with database.read_engine.connect() as connection:
        await connection.exec_driver_sql("PRAGMA journal_mode = WAL")


def _version(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    version: str | None = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    if version is not None and version > HEAD:
        raise ShopqlError("The database was migrated by a newer shopql. Upgrade this one.")
    return version


def _is_complete(connection: Connection) -> bool:
    return (
        _version(connection) == HEAD
        and not triggers.missing(connection)
        and not _missing_indexes(connection)
    )


def _upgrade(connection: Connection) -> list[str]:
    # Imported here to keep Alembic out of the memory of a server with nothing to migrate.
    from alembic import command
    from alembic.config import Config

    _check_existing_columns(connection)
    before = set(inspect(connection).get_table_names())
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(config, HEAD)
    after = set(inspect(connection).get_table_names())
    added = [f"table {name}" for name in sorted(after - before)]

    for name in _missing_indexes(connection):
        # The other two databases end each index with the primary key unasked.
        columns = INDEXES[name] + (["id"] if connection.dialect.name == "postgresql" else [])
        connection.exec_driver_sql(f"CREATE INDEX {name} ON tb_shop ({', '.join(columns)})")
        added.append(f"index {name}")

    if lacking := triggers.missing(connection):
        for name in lacking:
            triggers.install(connection, name)
            added.append(f"trigger {name}")
        connection.execute(new_epoch())
    return added


def _check_existing_columns(connection: Connection) -> None:
    inspector = inspect(connection)
    for table in (tables.shops, tables.shop_types):
        if inspector.has_table(table.name):
            present = {column["name"].lower() for column in inspector.get_columns(table.name)}
            if lacking := [column.name for column in table.c if column.name not in present]:
                raise ShopqlError(
                    f"The existing {table.name} has no column {', '.join(lacking)}. "
                    "Add what is missing; shopql changes no column of a table it did not create."
                )


def _missing_indexes(connection: Connection) -> list[str]:
    present = [index["column_names"] for index in inspect(connection).get_indexes("tb_shop")]
    return [
        name
        for name, columns in INDEXES.items()
        if not any(other[: len(columns)] == columns for other in present)
    ]


def _explain(database: Database, error: Exception) -> ShopqlError:
    name = database.url.database
    code = error_code(error)
    if database.dialect != "sqlite" and (isinstance(error, OSError) or code in _STARTING_OR_GONE):
        return Unavailable(f"Cannot reach the database {name}: {one_line(error)}")
    message = f"Cannot use the database {name}: {one_line(error)}"
    if code in _DENIED:
        message += f". To migrate, its user needs {_PRIVILEGES[database.dialect]}."
    return ShopqlError(message)
