"""Loading shops and shop types from a file: all of it, or nothing.

An import has two halves. The first reads the whole file and makes a plan, which says what is to be
added, changed and deleted. The second carries out the plan in one transaction.
"""

import asyncio
import sqlite3
from collections.abc import Callable
from contextlib import closing, nullcontext, suppress
from pathlib import Path

from shopql.data.errors import ShopqlError
from shopql.data.files import literal
from shopql.data.files.changes import guards
from shopql.data.files.changes.import_lock import import_lock
from shopql.data.files.changes.job import Job, Only
from shopql.data.files.changes.plan import Plan
from shopql.data.files.changes.target import Target
from shopql.data.files.changes.type_names import TypeNames
from shopql.data.files.changes.writer import Writer
from shopql.data.files.columns import TYPE_NAME, Columns
from shopql.data.files.formats.file import File, opened
from shopql.data.files.hidden_shops import HiddenShops
from shopql.data.files.new_fields import NewFields
from shopql.data.files.options import Options
from shopql.data.files.rows import BadRow, Row, RowParser
from shopql.data.files.summary import Summary
from shopql.data.files.values.conventions import Conventions
from shopql.data.own_fields import OwnField
from shopql.data.sql.connections.database import DATABASE_ERRORS, Database
from shopql.data.sql.structure import tables
from shopql.data.sql.structure.layout import Layout
from shopql.data.sql.structure.own_fields import shops_with
from shopql.data.util.outage import one_line

ROWS_PER_PAGE = 1000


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
    table = tables.shop_types if options.types else tables.shops
    exported = _exported_fields(file, Columns(table))
    layout = await Layout.read(database, table)
    wanted = [] if options.types else exported or []
    new = await NewFields.propose(database, layout.own_fields, wanted, options)
    fields = (*layout.own_fields, *new.fields)
    columns = Columns(table, options.mapping, [*fields, *new.left_out], new.kept, options.key)
    table = table if options.types else shops_with(fields)
    target = await Target.read(database, table, layout, new.without_column)
    types = await TypeNames.read(database)

    is_literal = exported is not None
    conventions = Conventions(file, columns, options, layout.zone)
    rules = target.table_rules if is_literal else target.rules
    parser = RowParser(columns, conventions, rules, is_literal, file.format)
    only = _only(options.only, parser, types) if options.only is not None else None
    job = Job(options, target, columns, types, only, is_literal, file.format, on_skip, on_progress)
    hidden = HiddenShops(layout, may_publish=options.publish_hidden)
    with closing(job.scratch):
        plan = await _make_plan(job, file, parser, hidden)
        job.summary.new_types, job.summary.new_fields = types.new, new.fields
        if not options.dry_run:
            await new.add_columns(database, allow_rollbacks=options.allow_rollbacks)
            await _carry_out(job, plan, new, hidden)
    return job.summary


def _exported_fields(file: File, columns: Columns) -> list[OwnField] | None:
    """The own fields of an export, or None if the file is no export."""
    first = None
    # Whatever is wrong with the file is reported when it is read with the user's --map.
    with suppress(ShopqlError):
        first = next(file.records(columns), None)
    if first is None or literal.MARKER not in first.names:
        return None
    cells = dict(zip(first.names, first.cells, strict=False))
    return literal.fields_in_marker(cells.get(literal.MARKER))


def _only(text: str, parser: RowParser, types: TypeNames) -> Only:
    field, value = parser.field_and_value(text)
    return Only("type_id", types.id_of(value.strip())) if field == TYPE_NAME else Only(field, value)


async def _make_plan(job: Job, file: File, parser: RowParser, hidden: HiddenShops) -> Plan:
    plan, summary, columns = Plan(job), job.summary, job.columns
    await plan.begin()
    rows: list[Row] = []
    for count, record in enumerate(file.records(columns), 1):
        try:
            row = parser.parse(record)
            hidden.note(record, row)
            rows.append(row)
        except BadRow as bad:
            if not job.options.skip_bad:
                await plan.add(rows)  # first, as it may find a fault on an earlier line
            job.reject(bad)
        if count % ROWS_PER_PAGE == 0:
            await plan.add(rows)
            await asyncio.sleep(0)  # where Ctrl-C takes effect, if the plan had nothing to wait for
            rows = []
            job.on_progress("read", count)
    await plan.add(rows)
    columns.check_mapping_was_used()
    await plan.finish()
    job.check_something_is_left()
    await guards.check(job, plan)

    summary.ignored_columns = columns.ignored()
    computed = columns.filled & plan.completer.formulas
    summary.computed_fields = sorted(columns.labels[each] for each in computed)
    if summary.added and summary.ignored_columns and columns.lacks_place():
        summary.flags_for_place = parser.flags_for_place()
    return plan


async def _carry_out(job: Job, plan: Plan, new: NewFields, hidden: HiddenShops) -> None:
    target = job.target
    async with target.database.transaction() as connection, target.layout.writing(connection):
        await new.publish(connection)
        await Writer(job, connection).write(plan.completer.highest)
        await hidden.check_still_hidden(connection)
        job.check_something_is_left()
