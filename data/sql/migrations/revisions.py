"""Alembic's revisions, as steps.

When a table has gone missing, as after a partial restore, all revisions are run again from the
first. So each must leave alone what it finds already done.
"""

from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, inspect, text
from sqlalchemy.types import TypeEngine

from shopql.data.errors import ShopqlError
from shopql.data.sql.log import triggers
from shopql.data.sql.migrations.step import Step

FIRST = "0001"
FOLDER = Path(__file__).parent
# A revision's file begins with its number. Asking Alembic would load it into every server.
HEAD = max(file.name[:4] for file in FOLDER.glob("versions/[0-9]*.py"))
VERSION_TABLE = "shopql_version"

_TABLES = {*triggers.TABLES, *triggers.LOG_TABLES, VERSION_TABLE}
_ANY_TABLE = "tb_shop, tb_shop_type or shopql's own tables"


def version(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    found: str | None = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    if found is not None and found > HEAD:
        raise ShopqlError("The database was migrated by a newer shopql. Upgrade this one.")
    return found


def first_steps(connection: Connection) -> list[Step]:
    """The first revision, which makes the tables."""
    if _is_whole(connection):
        return []
    lines = [f"Added table {name}" for name in _missing_tables(connection)]
    return [Step(_start_over, _ANY_TABLE, lines or ["Restarted the change log"])]


def later_steps(connection: Connection) -> list[Step]:
    current = version(connection)
    if current == HEAD:
        return []
    from alembic.script import ScriptDirectory

    newest_first = ScriptDirectory(str(FOLDER)).iterate_revisions(HEAD, current)
    return [
        Step(
            partial(_upgrade, to=script.revision),
            _ANY_TABLE,
            [f"Applied revision {script.revision}: {script.doc}"],
        )
        for script in reversed(list(newest_first))
    ]


def columns_of(connection: Connection, table: str) -> dict[str, TypeEngine[Any]]:
    """Each column's type, by its name in lower case. A missing table has none."""
    inspector = inspect(connection)
    columns = inspector.get_columns(table) if inspector.has_table(table) else []
    return {each["name"].lower(): each["type"] for each in columns}


def require_columns(connection: Connection, table: str, names: list[str]) -> None:
    present = columns_of(connection, table)
    if lacking := [name for name in names if name not in present]:
        raise ShopqlError(
            f"The existing {table} has no column {', '.join(lacking)}. "
            "Add what is missing; shopql changes no column of a table it did not create."
        )


def _missing_tables(connection: Connection) -> list[str]:
    return [name for name in sorted(_TABLES) if not inspect(connection).has_table(name)]


def _is_whole(connection: Connection) -> bool:
    return (
        version(connection) is not None
        and not _missing_tables(connection)
        and connection.scalar(text("SELECT count(*) FROM shopql_log")) == 1
    )


def _start_over(connection: Connection) -> None:
    if _is_whole(connection):  # another process that uses this SQLite file was quicker
        return
    if version(connection) is not None:
        connection.execute(text(f"DELETE FROM {VERSION_TABLE}"))
    _upgrade(connection, to=FIRST)


def _upgrade(connection: Connection, to: str) -> None:
    # Imported here to keep Alembic out of the memory of a server with nothing to migrate.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    command.upgrade(config, to)
