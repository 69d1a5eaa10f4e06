"""Removing what `migrate` added, in small steps that can each be interrupted and run again.

All triggers go before any table, because those of shopql 0.1.0 fail every write if their log is
missing. tb_shop and tb_shop_type stay as they are, whoever made them.
"""

import sqlite3
from collections.abc import Callable

from sqlalchemy import Connection, NullPool, bindparam, create_engine, inspect, text

from shopql.data.sql.connections.database import Database
from shopql.data.sql.connections.engines import existing_file_uri
from shopql.data.sql.log import triggers
from shopql.data.sql.migrations import (
    mysql_triggers,
    postgresql_triggers,
    revisions,
    sqlite_triggers,
)
from shopql.data.sql.migrations.step import Step, run_stages, statements
from shopql.data.sql.structure import locks
from shopql.data.sql.structure.tables import field_list, hiding_rule

# Without the first of these, no server starts on what is left.
_TABLES = (revisions.VERSION_TABLE, field_list.name, *triggers.LOG_TABLES, hiding_rule.name)

# Triggers are found by name, so that those of a table that has been renamed are found too.
_TRIGGERS = {"sqlite": sqlite_triggers.INSTALLED, "mysql": mysql_triggers.INSTALLED}
# Another schema may hold another catalogue, so a function must be on our path or serve our tables.
_FUNCTIONS = text(
    """
    SELECT oid::regprocedure::text AS signature, proname::text AS name,
        (SELECT min(tgrelid::regclass::text) FROM pg_trigger WHERE tgfoid = pg_proc.oid) AS on_table
    FROM pg_proc WHERE proname::text IN :names AND (pg_function_is_visible(oid) OR oid IN (
        SELECT tgfoid FROM pg_trigger
        WHERE tgrelid IN (to_regclass('tb_shop'), to_regclass('tb_shop_type'))
    ))
    ORDER BY proname
    """
).bindparams(bindparam("names", expanding=True))


async def installed_parts(database: Database) -> list[str]:
    """What `remove` would remove, such as "table shopql_log". This changes nothing."""
    if database.file is None:
        async with database.reading() as connection:
            return await connection.run_sync(_parts)
    # The usual way to open the file would turn on WAL mode, even if the file is another program's.
    uri = existing_file_uri(database.file.path)
    engine = create_engine(
        "sqlite://", creator=lambda: sqlite3.connect(uri, uri=True), poolclass=NullPool
    )
    with engine.connect() as plain_connection:
        return _parts(plain_connection)


async def remove(
    database: Database, report: Callable[[str], None], *, allow_rollbacks: bool = False
) -> None:
    """See `locks` for `report` and `allow_rollbacks`. Raises DATABASE_ERRORS as they come."""
    async with locks.runner_for(database, report, allow_rollbacks) as runner:
        await run_stages(runner, [_triggers, _unseen_triggers, _tables])


def _parts(connection: Connection) -> list[str]:
    revisions.version(connection)  # which refuses a newer shopql's database
    steps = _triggers(connection) + _tables(connection)
    return [step.lines[0].removeprefix("Removed ") for step in steps]


def _triggers(connection: Connection) -> list[Step]:
    dialect = connection.dialect.name
    if dialect != "postgresql":
        return [
            Step(statements(f"DROP TRIGGER IF EXISTS {name}"), table, [f"Removed trigger {name}"])
            for name, table, *_ in sorted(connection.execute(_TRIGGERS[dialect]))
            if name in mysql_triggers.all_names()  # among which are SQLite's
        ]
    functions = connection.execute(_FUNCTIONS, {"names": postgresql_triggers.all_names()})
    return [
        Step(
            statements(f"DROP FUNCTION IF EXISTS {signature} CASCADE"),
            on_table or name,
            [f"Removed {'trigger and function' if on_table else 'function'} {name}"],
        )
        for signature, name, on_table in functions
    ]


def _unseen_triggers(connection: Connection) -> list[Step]:
    """MySQL hides a trigger from an account that may not drop it. This step then fails, before the
    trigger has lost its log."""
    drops = (f"DROP TRIGGER IF EXISTS {name}" for name in mysql_triggers.all_names())
    return [Step(statements(*drops), "the triggers")] if connection.dialect.name == "mysql" else []


def _tables(connection: Connection) -> list[Step]:
    return [
        Step(statements(f"DROP TABLE IF EXISTS {name}"), name, [f"Removed table {name}"])
        for name in _TABLES
        if inspect(connection).has_table(name)
    ]
