"""Loading shops and shop types from a file: all of it, or nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from shopql.data.errors import ShopqlError
from shopql.data.files.columns import Columns
from shopql.data.files.conventions import Conventions
from shopql.data.files.file import File
from shopql.data.files.rows import BadRow, RowParser
from shopql.data.files.writer import Writer
from shopql.data.sql import tables
from shopql.data.sql.database import DATABASE_ERRORS, Database
from shopql.data.sql.default_zone import default_zone
from shopql.data.sql.layout import Layout
from shopql.data.sql.write_rules import Rules
from shopql.data.util.outage import one_line

ROWS_PER_WRITE = 1000
_WAYS_OUT = "--skip-bad loads the other rows; --map FIELD= leaves a field out."


@dataclass(frozen=True)
class Options:
    types: bool = False
    mapping: list[str] = field(default_factory=list)
    timezone: str = "UTC"
    encoding: str = "utf-8"
    date_order: str | None = None
    decimal: str | None = None
    skip_bad: bool = False


@dataclass
class Summary:
    added: int = 0
    updated: int = 0
    skipped: int = 0
    new_types: int = 0
    ignored_columns: list[str] = field(default_factory=list)


async def import_file(
    database: Database,
    path: Path,
    options: Options,
    on_skip: Callable[[BadRow], None] = lambda _: None,
    on_progress: Callable[[int], None] = lambda _: None,
) -> Summary:
    """Raises ShopqlError, with nothing written, at the first fault that may not be skipped."""
    table = tables.shop_types if options.types else tables.shops
    columns = Columns(table, options.mapping)
    file = File(path, options.encoding, columns)
    conventions = Conventions(file, columns, options.timezone, options.date_order, options.decimal)
    summary = Summary()

    def reject(bad: BadRow) -> None:
        if not options.skip_bad:
            raise ShopqlError(f"{bad}. Nothing was imported. {_WAYS_OUT}")
        summary.skipped += 1
        on_skip(bad)

    layout = await Layout.read(database, table, await default_zone(database))
    try:
        async with database.transaction() as connection, layout.writing(connection):
            rules = await Rules.of(connection, table, layout.writing_zone)
            parser = RowParser(columns, conventions, rules)
            async with Writer(connection, table, rules, reject) as writer:
                rows = []
                for count, record in enumerate(file.records(), 1):
                    try:
                        rows.append(parser.parse(record))
                    except BadRow as bad:
                        if not options.skip_bad:
                            await writer.write(rows)  # which may find an earlier fault
                        reject(bad)
                    if count % ROWS_PER_WRITE == 0:
                        await writer.write(rows)
                        rows = []
                        on_progress(count)
                await writer.write(rows)
                columns.check_mapping_was_used()
                await writer.finish(on_progress)
    except DATABASE_ERRORS as error:
        raise ShopqlError(f"The import failed: {one_line(error)}") from error

    summary.added, summary.updated, summary.new_types = (
        writer.added,
        writer.updated,
        writer.new_types,
    )
    summary.ignored_columns = columns.ignored()
    return summary
