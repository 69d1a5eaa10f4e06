"""Removing what `migrate` added, in small steps that can each be interrupted and run again.

All triggers go before any table, because those of shopql 0.1.0 fail every write if their log is
missing. tb_shop and tb_shop_type stay as they are, whoever made them.
"""

import sqlite3
from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import Connection, NullPool, bindparam, create_engine, inspect, text

from shopql.data.sql.connections.database import Database
from shopql.data.sql.connections.engines import existing_file_uri
from shopql.data.sql.log import triggers
from shopql.data.sql.migrations import mysql_triggers, postgresql_triggers, revisions
from shopql.data.sql.migrations.step import Step, statements
from shopql.data.sql.structure import locks
from shopql.data.sql.structure.tables import field_list, hiding_rule
from shopql.data.util.clock import SYSTEM_CLOCK

# Without the first of these, no server starts on what is left.
_TABLES = (revisions.VERSION_TABLE, field_list.name, *triggers.LOG_TABLES, hiding_rule.name)

# Triggers are found by name, so that those of a table that has been renamed are found too.
_TRIGGERS = {
    "sqlite": "SELECT name, tbl_name FROM sqlite_master WHERE type = 'trigger'",
    "mysql": (
        "SELECT trigger_name, event_object_table FROM information_schema.triggers "
        "WHERE event_object_schema = DATABASE()"
    ),
}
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


@dataclass(frozen=True)
class Part:
    """One thing that `migrate` added."""

    description: str
    drop: str
    table: str
    """The one that is locked while it is dropped."""

    def step(self) -> Step:
        return Step(statements(self.drop), self.table, [f"Removed {self.description}"])


async def installed_parts(database: Database) -> list[Part]:
    """What `remove` would remove. This changes nothing."""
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
    async with locks.runner_for(database, report, SYSTEM_CLOCK, allow_rollbacks) as runner:
        for step in await runner.run(_steps, "the database"):
            await runner.run(step.run, step.needs)
            for line in step.lines:
                report(line)


def _parts(connection: Connection) -> list[Part]:
    revisions.version(connection)  # which refuses a newer shopql's database
    return _triggers(connection) + _tables(connection)


def _steps(connection: Connection) -> list[Step]:
    steps = [part.step() for part in _triggers(connection)]
    if connection.dialect.name == "mysql":
        # MySQL hides a trigger from an account that may not drop it. This step then fails, before
        # the trigger has lost its log.
        drops = (f"DROP TRIGGER IF EXISTS {name}" for name in mysql_triggers.all_names())
        steps.append(Step(statements(*drops), "the triggers"))
    return steps + [part.step() for part in _tables(connection)]


def _triggers(connection: Connection) -> list[Part]:
    dialect = connection.dialect.name
    if dialect == "postgresql":
        return [
            Part(
                f"trigger and function {name}" if on_table else f"function {name}",
                f"DROP FUNCTION IF EXISTS {signature} CASCADE",
                on_table or name,
            )
            for signature, name, on_table in connection.execute(
                _FUNCTIONS, {"names": postgresql_triggers.all_names()}
            )
        ]
    return [
        Part(f"trigger {name}", f"DROP TRIGGER IF EXISTS {name}", table)
        for name, table in sorted(connection.execute(text(_TRIGGERS[dialect])))
        if name in mysql_triggers.all_names()  # among which are SQLite's
    ]


def _tables(connection: Connection) -> list[Part]:
    inspector = inspect(connection)
    return [
        Part(f"table {name}", f"DROP TABLE IF EXISTS {name}", name)
        for name in _TABLES
        if inspector.has_table(name)
    ]
