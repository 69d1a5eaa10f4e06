"""Loading shops and shop types from a file: all of it, or nothing.

An import has two halves. The first reads the whole file and makes a plan, which says what is to be
added, changed and deleted. The second carries out the plan in one transaction.
"""

import fcntl
import os
import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, nullcontext, suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from shopql.data.errors import ShopqlError
from shopql.data.files import literal
from shopql.data.files.changes.job import Job
from shopql.data.files.changes.plan import Plan
from shopql.data.files.changes.target import Target
from shopql.data.files.changes.type_names import TypeNames
from shopql.data.files.changes.writer import Writer
from shopql.data.files.columns import Columns
from shopql.data.files.formats.file import File, opened
from shopql.data.files.new_fields import NewFields, propose_fields
from shopql.data.files.options import Options
from shopql.data.files.rows import BadRow, RowParser
from shopql.data.files.summary import Summary
from shopql.data.files.values.conventions import Conventions
from shopql.data.sql.connections.database import DATABASE_ERRORS, Database
from shopql.data.sql.connections.failures import InUse
from shopql.data.sql.structure import locks, own_fields, tables
from shopql.data.sql.structure.layout import Layout
from shopql.data.util.logs import one_line


async def import_file(
    database: Database,
    path: Path,
    options: Options,
    on_skip: Callable[[BadRow], None] = lambda _: None,
    on_progress: Callable[[str, int], None] = lambda *_: None,
) -> Summary:
    """Raises ShopqlError, with nothing written, at the first fault that may not be skipped.

    `on_progress` is told how many rows have been "read", "matched" or "written".
    """
    with opened(path, options) as file:
        try:
            async with nullcontext() if options.dry_run else import_lock(database):
                return await _import(database, file, options, on_skip, on_progress)
        except (*DATABASE_ERRORS, sqlite3.Error) as error:
            raise ShopqlError(f"The import failed: {one_line(error)}") from error


async def _import(
    database: Database,
    file: File,
    options: Options,
    on_skip: Callable[[BadRow], None],
    on_progress: Callable[[str, int], None],
) -> Summary:
    marker = _first_marker(file)
    is_literal, exported = marker is not None, literal.fields_in_marker(marker or "")
    layout = await Layout.read(database, tables.shop_types if options.types else tables.shops)
    async with database.reading() as connection:
        new = await propose_fields(connection, layout, exported, options)
        fields = (*layout.own_fields, *new.fields)
        table = tables.shop_types if options.types else own_fields.shops_with(fields)
        target = await connection.run_sync(Target, database, table, layout, new.without_column)
        types = await connection.run_sync(TypeNames)
    columns = Columns(options, (*fields, *new.left_out))
    conventions = Conventions(file, columns, options, layout.zone, is_literal)
    parser = RowParser(conventions, target.table_rules if is_literal else target.rules)
    only = {} if options.only is None else types.with_id(parser.parse_only(options.only))

    job = Job(options, file, columns, marker, target, types, only, on_skip, on_progress)
    with closing(job.scratch):
        plan = Plan(job)
        await plan.make(parser)
        job.summary.new_fields = new.fields
        if not options.dry_run:
            await _carry_out(job, plan, new)
    return job.summary


def _first_marker(file: File) -> str | None:
    """None if the file is no export. The user's --map can be read only once this is known."""
    # The marker's column stands in for the names', which may have been given another heading.
    columns = Columns(Options(mapping=[f"name={literal.MARKER}"]))
    with suppress(ShopqlError):  # whatever is wrong with the file is reported later
        for record in islice(file.records(columns), 1):
            if literal.MARKER in record.names:
                cells = dict(zip(record.names, record.cells, strict=False))
                return str(cells.get(literal.MARKER) or "")
    return None


async def _carry_out(job: Job, plan: Plan, new: NewFields) -> None:
    database, rollbacks = job.target.database, job.options.allow_rollbacks
    # Columns are added first, or the table would stay locked until the commit. SQLite's is anyway.
    if database.dialect != "sqlite":
        for field in new.without_column:
            await own_fields.add_field(
                database, field.name, field.kind, allow_rollbacks=rollbacks, publish=False
            )
    async with database.transaction() as connection, job.target.layout.writing(connection):
        for field in new.fields:  # they appear with their values, or not at all
            await connection.run_sync(own_fields.publish_field, field)
        await Writer(job, connection).write()
        await plan.guards.check_still_hidden(connection)
        job.check_something_is_left()


@asynccontextmanager
async def import_lock(database: Database) -> AsyncIterator[None]:
    """One import runs at a time. Two that planned side by side would each add the same shops."""
    if database.file is None:
        async with locks.command_lock(database, "import"):
            yield
        return
    path = Path(f"{database.file.path.resolve()}-import")
    with await locks.retry(lambda: _lock_file(path), locks.COMMAND_LOCK.format("import")):
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


async def _lock_file(path: Path) -> BinaryIO:
    file = os.fdopen(os.open(path, os.O_RDONLY | os.O_CREAT, 0o666), "rb")
    with suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.fstat(file.fileno()).st_nlink:  # or its last holder has just removed it
            return file
    file.close()
    raise InUse
