"""Bringing a database up to date, in small steps that can each be interrupted and run again."""

import asyncio
import logging
from collections.abc import Callable

from sqlalchemy import Connection, text

from shopql.data.errors import ShopqlError, Unavailable
from shopql.data.sql.connections.database import DATABASE_ERRORS, Database
from shopql.data.sql.connections.failover import WHY_READ_ONLY
from shopql.data.sql.connections.failures import error_code, is_temporary
from shopql.data.sql.connections.urls import seconds_to_connect
from shopql.data.sql.log import triggers
from shopql.data.sql.log.changelog import new_epoch
from shopql.data.sql.migrations import (
    mysql_triggers,
    postgresql_triggers,
    revisions,
    settings,
    sqlite_triggers,
)
from shopql.data.sql.migrations.step import Step, run_stages
from shopql.data.sql.structure import locks, tables
from shopql.data.util.logs import one_line

logger = logging.getLogger("shopql.migrations")

_TRIGGER_STEPS = {
    "sqlite": sqlite_triggers.steps,
    "postgresql": postgresql_triggers.steps,
    "mysql": mysql_triggers.steps,
}
_PRIVILEGES = {
    "postgresql": "CREATE on the schema, and to own tb_shop, tb_shop_type and shopql's tables",
    "mysql": (
        "the CREATE, ALTER, INDEX, TRIGGER, SELECT, INSERT, UPDATE and DELETE privileges, "
        "and with binary logging on, SUPER or log_bin_trust_function_creators"
    ),
}
_DENIED = {"42501", 1044, 1142, 1143, 1227, 1419}
# How long `prepare` waits for answers, beyond the time that connecting may take.
ANSWER_SECONDS = 5


async def migrate(
    database: Database,
    report: Callable[[str], None] = logger.debug,
    *,
    allow_rollbacks: bool = False,
) -> list[str]:
    """Adds what the database lacks, and returns a line for each thing done.

    `report` is given those lines as they come about, and one for each long wait. `locks`
    explains `allow_rollbacks`.
    """
    try:
        if database.file:
            await database.file.create()
            await locks.turn_on_wal(database, report)
        async with database.command_engine.connect() as connection:
            if database.dialect != "sqlite":
                await connection.run_sync(_require_writable)
            # Looking first needs no write lock, which an import may be holding.
            if not await connection.run_sync(lambda sync: any(stage(sync) for stage in _STAGES)):
                return []
        async with locks.runner_for(database, report, allow_rollbacks) as runner:
            if database.dialect == "postgresql":
                path = postgresql_triggers.PATH_TO_TB_SHOP
                runner.search_path = await runner.run(lambda sync: sync.scalar(path), "tb_shop")
            return await run_stages(runner, _STAGES)
    except DATABASE_ERRORS as error:
        raise _explain(database, error) from error


async def prepare(database: Database, *, only_reads: bool = False) -> None:
    """Migrates SQLite, and checks that any other database was migrated and takes writes.

    Raises Unavailable if it is down or locked, and ShopqlError if waiting will not help.
    """
    if database.dialect == "sqlite":
        if settings.NO_EARLIER_RULE in await migrate(database):
            logger.warning(settings.NO_EARLIER_RULE)
        return
    seconds = seconds_to_connect(database.url) + ANSWER_SECONDS
    try:
        async with asyncio.timeout(seconds), database.read_engine.connect() as connection:
            if not only_reads:
                await connection.run_sync(_require_writable)
            version = await connection.run_sync(revisions.version)
    except DATABASE_ERRORS as error:
        raise _explain(database, error) from error
    if version != revisions.HEAD:
        raise ShopqlError("The database is not ready for this shopql. Run: shopql migrate")


def _require_writable(connection: Connection) -> None:
    if why := connection.scalar(text(WHY_READ_ONLY[connection.dialect.name])):
        raise ShopqlError(
            f"The database {connection.engine.url.database} is read-only: {why}. shopql writes "
            "to its change log even when it only serves reads, so give it the primary's URL."
        )


def _trigger_steps(connection: Connection) -> list[Step]:
    dialect = connection.dialect.name
    steps = _TRIGGER_STEPS[dialect](connection)
    if not steps and revisions.version(connection) == revisions.HEAD:
        return []
    # A transaction that wrote while the log was missing may still be open. If it committed after
    # the new epoch had begun, nothing would remove its shops from the cache.
    if dialect == "postgresql":
        steps += map(postgresql_triggers.outlast_writers, triggers.TABLES)
    elif dialect == "mysql":  # where installing a trigger has waited for its table's writers
        outlasted = {step.needs for step in steps}
        steps += [mysql_triggers.outlast_writers(t) for t in triggers.TABLES if t not in outlasted]
    # Changes may have gone unlogged, so a new epoch begins once the triggers are in. One begins
    # before that too, since a run that is interrupted after the last trigger leaves no other trace.
    begin_epoch = Step(lambda connection: connection.execute(new_epoch()), "shopql_log")
    return [begin_epoch, *steps, begin_epoch]


def _require_columns(connection: Connection) -> list[Step]:
    # Only after the last revision can the tables be expected to have the models' columns.
    for table in (tables.shops, tables.shop_types):
        revisions.require_columns(connection, table.name, table.c.keys())
    return []


# The triggers come before the later revisions, so that servers, which ask only for the revision,
# never start on outdated triggers.
_STAGES = (
    settings.rule_steps,
    revisions.first_steps,
    settings.field_list_steps,
    _trigger_steps,
    revisions.later_steps,
    _require_columns,
)


def _explain(database: Database, error: Exception) -> ShopqlError:
    name = database.url.database
    if database.dialect != "sqlite" and is_temporary(error):
        return Unavailable(f"The database {name} is unavailable or locked: {one_line(error)}")
    message = f"Cannot use the database {name}: {one_line(error)}"
    if error_code(error) in _DENIED:
        message += f". To migrate, its user needs {_PRIVILEGES[database.dialect]}."
    return ShopqlError(message)
