"""Writing the catalogue to a file, as it stood at one moment."""

import os
import secrets
import shutil
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from datetime import UTC, datetime
from math import isfinite
from pathlib import Path
from typing import Any, BinaryIO

from sqlalchemy import Table, select

from shopql.data.columns import Kind, field_name
from shopql.data.errors import ShopqlError
from shopql.data.files import literal
from shopql.data.files.columns import TYPE_NAME
from shopql.data.files.export_formats import FORMATS
from shopql.data.files.stored import stored_values, untyped
from shopql.data.sql.connections.database import DATABASE_ERRORS, Database
from shopql.data.sql.structure.layout import Layout
from shopql.data.sql.structure.own_fields import shops_with
from shopql.data.sql.structure.tables import descriptions, shop_types, shops
from shopql.data.util.outage import one_line

ROWS_PER_PAGE = 1000
_IS_HIDDEN = "(is hidden)"  # a key of each row, beside its columns

_PYTHON_TYPES: dict[Kind, type] = {
    **dict.fromkeys((Kind.ID, Kind.INTEGER, Kind.BIG_INTEGER), int),
    **dict.fromkeys((Kind.TEXT, Kind.TEXT_LIST, Kind.LIST), str),
    Kind.FLOAT: float,
    Kind.BOOLEAN: bool,
    Kind.TIME: datetime,
}


async def export_file(
    database: Database,
    path: Path,
    *,
    types: bool = False,
    on_progress: Callable[[int], None] = lambda _: None,
) -> int:
    """Returns how many rows it wrote. If it fails, whatever was at `path` is still there."""
    file_format = FORMATS.get(path.suffix.lower())
    if file_format is None:
        raise ShopqlError(f"{path}: the name must end in one of {', '.join(FORMATS)}.")
    layout = await Layout.read(database, shop_types if types else shops)
    table = shop_types if types else shops_with(layout.own_fields)

    kinds = {str(name): column.kind for name, column in descriptions(table).items()}
    if not types:
        kinds[TYPE_NAME] = Kind.TEXT
    own_names = {each.column: each.name for each in layout.own_fields}
    names = {column: own_names.get(column) or field_name(column) for column in kinds}
    header = {names[column]: kind for column, kind in kinds.items()} | {literal.MARKER: Kind.TEXT}
    markers = [literal.marker_for(layout.own_fields)] * 2  # for a shown row, and for a hidden one
    if rule := layout.hiding_rule:
        if rule.fault:
            raise ShopqlError(f"An export cannot tell which shops are hidden. {rule.fault}")
        markers = [f"{markers[0]} {word}" for word in (literal.SHOWN, literal.HIDDEN)]

    count = 0
    try:
        with _replacing(path) as file:
            file.write(file_format.start(header))
            async with aclosing(_snapshot(database, table, layout, list(kinds))) as pages:
                async for page in pages:
                    columns = [_column(page, each, names[each], kinds[each]) for each in kinds]
                    columns.append([markers[row[_IS_HIDDEN]] for row in page])
                    file.write(file_format.between_pages if count else b"")
                    file.write(file_format.encode(header, columns))
                    count += len(page)
                    on_progress(count)
            file.write(file_format.end)
    except DATABASE_ERRORS as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else one_line(error)
        raise ShopqlError(f"The export to {path} failed: {cause}") from error
    return count


async def _snapshot(
    database: Database, table: Table, layout: Layout, columns: list[str]
) -> AsyncGenerator[list[dict[str, Any]], None]:
    """One statement sees one snapshot in each of the three databases, and locks no row."""
    query = select(*(untyped(table, name) for name in columns if name != TYPE_NAME))
    if TYPE_NAME in columns:
        query = query.add_columns(shop_types.c.name.label("type_name"))
        query = query.select_from(table.outerjoin(shop_types, shop_types.c.id == table.c.type_id))
    query = query.add_columns(layout.is_hidden().label("is_hidden")).order_by(table.c.id)
    async with database.reading() as connection, connection.stream(query) as result:
        async for rows in result.partitions(ROWS_PER_PAGE):
            yield stored_values(table, layout, [*columns, _IS_HIDDEN], rows)


def _column(page: list[dict[str, Any]], column: str, name: str, kind: Kind) -> list[Any]:
    """A column's values, with times as text. Raises ShopqlError for one that no file could hold."""
    values = [row[column] for row in page]
    fitting = {_PYTHON_TYPES[kind], type(None)}
    if not set(map(type, values)) <= fitting or (
        kind is Kind.FLOAT and not all(map(isfinite, filter(None, values)))
    ):
        for row, value in zip(page, values, strict=True):
            if type(value) not in fitting or (type(value) is float and not isfinite(value)):
                raise ShopqlError(
                    f"The row with the id {row['id']} has {value!r:.80} as its {name}, which does "
                    "not fit that field. Nothing was exported. Correct the row, and try again."
                )
    if kind is Kind.TIME:
        texts = {time: time and _as_text(time) for time in set(values)}
        return [texts[time] for time in values]
    return values


def _as_text(time: datetime) -> str:
    text = time.astimezone(UTC).isoformat(
        timespec="milliseconds" if time.microsecond else "seconds"
    )
    return text.removesuffix("+00:00") + "Z"


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` in one step, and only once it is whole."""
    path = path.resolve()
    if path.exists() and not path.is_file():
        raise ShopqlError(f"{path} is not a regular file.")
    partial = path.with_name(f".shopql-{secrets.token_hex(4)}.part")
    try:
        with partial.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
