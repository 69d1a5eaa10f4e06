"""Writing the catalogue to a file, as it stood at one moment. See also `literal`."""

import csv
import io
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import lru_cache
from math import isfinite
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
from sqlalchemy import Select, select

from shopql.data.columns import VALUE_TYPES, Kind
from shopql.data.errors import ShopqlError
from shopql.data.files import literal
from shopql.data.files.columns import TYPE_NAME, Columns
from shopql.data.files.options import Options
from shopql.data.files.stored import stored_columns, untyped
from shopql.data.sql.connections.database import DATABASE_ERRORS, Database
from shopql.data.sql.structure.layout import Layout
from shopql.data.sql.structure.tables import shop_types, shops
from shopql.data.util.logs import one_line

SUFFIXES = (".csv", ".jsonl", ".ndjson", ".geojson")
ROWS_PER_PAGE = 1000
_IS_HIDDEN = "(is hidden)"  # a column of each page, beside those of the fields

_json = msgspec.json.Encoder()


@lru_cache(ROWS_PER_PAGE)
def _as_text(time: datetime) -> str:
    text = time.isoformat(timespec="milliseconds" if time.microsecond else "seconds")
    return text.replace("+00:00", "Z")


# What converts the kinds of value that CSV or JSON does not take as they are.
_IN_CSV: dict[Kind, Any] = {
    **dict.fromkeys((Kind.TEXT, Kind.URL_LIST, Kind.LIST), literal.guard),
    Kind.BOOLEAN: {True: "true", False: "false"}.get,
    Kind.TIME: _as_text,
}
# An id is text as in the API, since JavaScript would round a number of 64 bits.
_IN_JSON: dict[Kind, Any] = {Kind.ID: str, Kind.LIST: msgspec.Raw, Kind.TIME: _as_text}


async def export_file(
    database: Database,
    path: Path,
    *,
    types: bool = False,
    on_progress: Callable[[int], None] = lambda _: None,
) -> int:
    """Returns how many rows it wrote. If it fails, whatever was at `path` is still there."""
    if (suffix := path.suffix.lower()) not in SUFFIXES:
        raise ShopqlError(f"{path}: the name must end in one of {', '.join(SUFFIXES)}.")
    layout = await Layout.read(database, shop_types if types else shops)
    columns = Columns(Options(types=types), layout.own_fields)
    fields, query = list(columns.kinds), _query(columns, layout)
    header = [*columns.labels.values(), literal.MARKER]
    markers = [literal.marker_for(layout.own_fields)] * 2  # for a shown row, and for a hidden one
    if rule := layout.hiding_rule:
        if rule.fault:
            raise ShopqlError(f"An export cannot tell which shops are hidden. {rule.fault}")
        markers = [f"{markers[0]} {word}" for word in (literal.SHOWN, literal.HIDDEN)]

    count = 0
    try:
        with _replacing(path) as file:
            if suffix == ".csv":  # without the mark, Excel reads it in a legacy encoding
                file.write("\ufeff".encode() + _csv_lines([header]))
            elif suffix == ".geojson":
                file.write(b'{"type":"FeatureCollection","features":[\n')
            # One statement sees one snapshot in each of the three databases, and locks no row.
            async with database.reading() as connection, connection.stream(query) as result:
                async for rows in result.partitions(ROWS_PER_PAGE):
                    page = stored_columns(columns.table, layout, [*fields, _IS_HIDDEN], rows)
                    cells = [_cells(page, columns, each, suffix == ".csv") for each in fields]
                    cells.append([markers[is_hidden] for is_hidden in page[_IS_HIDDEN]])
                    file.write(b",\n" if count and suffix == ".geojson" else b"")
                    file.write(_encoded(suffix, header, zip(*cells, strict=True)))
                    count += len(rows)
                    on_progress(count)
            file.write(b"\n]}\n" if suffix == ".geojson" else b"")
    except DATABASE_ERRORS as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else one_line(error)
        raise ShopqlError(f"The export to {path} failed: {cause}") from error
    return count


def _query(columns: Columns, layout: Layout) -> Select[Any]:
    table = columns.table
    query = select(*(untyped(table, column.key) for column in table.c))
    if TYPE_NAME in columns.kinds:
        query = query.add_columns(shop_types.c.name.label("type_name"))
        query = query.select_from(table.outerjoin(shop_types, shop_types.c.id == table.c.type_id))
    return query.add_columns(layout.is_hidden().label("is_hidden")).order_by(table.c.id)


def _cells(page: dict[str, Sequence[Any]], columns: Columns, field: str, is_csv: bool) -> list[Any]:
    """A column's values as the file has them. Raises ShopqlError for one that none could hold."""
    values, kind = page[field], columns.kinds[field]
    held, convert = VALUE_TYPES[kind], (_IN_CSV if is_csv else _IN_JSON).get(kind)
    for row_id, value in zip(page["id"], values, strict=True):
        if not (value is None or (type(value) is held and (held is not float or isfinite(value)))):
            raise ShopqlError(
                f"The row with the id {row_id} has {value!r:.80} as its "
                f"{columns.labels[field]}, which does not fit that field. Nothing was exported. "
                "Correct the row, and try again."
            )
    return [None if each is None else convert(each) for each in values] if convert else list(values)


def _encoded(suffix: str, header: list[str], rows: Iterable[Iterable[Any]]) -> bytes:
    if suffix == ".csv":
        return _csv_lines(rows)
    objects = (dict(zip(header, row, strict=True)) for row in rows)
    if suffix == ".geojson":
        return b",\n".join(_json.encode(_feature(each)) for each in objects)
    return _json.encode_lines(objects)


def _csv_lines(rows: Iterable[Iterable[Any]]) -> bytes:
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue().encode()


def _feature(properties: dict[str, Any]) -> dict[str, Any]:
    point = None
    # With no place, x and y stay among the properties, so that an import clears the old ones.
    if properties.get("x") is not None and properties.get("y") is not None:
        point = {"type": "Point", "coordinates": [properties.pop("x"), properties.pop("y")]}
    return {"type": "Feature", "geometry": point, "properties": properties}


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
