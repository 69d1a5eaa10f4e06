"""The table's rows in the form that a file's rows have, so that they can be compared or written."""

import struct
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache, partial
from typing import Any

from sqlalchemy import ColumnElement, Table, Text, cast, type_coerce
from sqlalchemy.types import NullType

from shopql.data.columns import Kind
from shopql.data.files.values.times import to_the_millisecond
from shopql.data.lists import list_as_text, list_in
from shopql.data.sql.structure.layout import Holds, Layout
from shopql.data.sql.structure.tables import as_boolean, descriptions


def untyped(table: Table, name: str) -> ColumnElement[Any]:
    """A column to select for `stored_columns`, which SQLAlchemy does not convert on the way."""
    if table.c[name].info["column"].kind is Kind.LIST:  # a driver may decode a column of JSON
        return cast(table.c[name], Text)
    return type_coerce(table.c[name], NullType())


def stored_columns(
    table: Table, layout: Layout, names: Sequence[str], rows: Sequence[Sequence[Any]]
) -> dict[str, Sequence[Any]]:
    """Each column's values. One that does not fit its field, as SQLite allows, stays as it is."""
    columns: dict[str, Sequence[Any]] = dict(zip(names, zip(*rows, strict=True), strict=False))
    for name, column in descriptions(table).items():
        if name in columns and (convert := _converter(layout, name, column.kind)):
            columns[name] = list(map(convert, columns[name]))
    return columns


def as_single(dialect: str, number: float) -> float:
    """The number as the database shows it, once it has been in a float of four bytes.

    MySQL shows six digits, and PostgreSQL as few as tell it from its neighbours.
    """
    single = struct.pack("f", number)
    for digits in range(6, 10):
        shown = float(f"{struct.unpack('f', single)[0]:.{digits}g}")
        if dialect == "mysql" or struct.pack("f", shown) == single:
            break
    return shown


def _converter(layout: Layout, name: str, kind: Kind) -> Callable[[Any], Any] | None:
    if kind is Kind.TIME:
        return cache(partial(_instant, layout, layout.holds(name)))
    if kind is Kind.FLOAT and layout.dialect == "postgresql" and layout.types.get(name) == "real":
        return lambda value: value and as_single(layout.dialect, value)  # 4.1 comes as 4.0999999
    if kind is Kind.FLOAT:  # the column may be one of decimals, or in SQLite, hold an int
        return lambda value: float(value) if type(value) in (int, Decimal) else value
    if kind is Kind.BOOLEAN:
        return as_boolean
    return _as_shopql_writes if kind is Kind.LIST else None


def _as_shopql_writes(stored_list: str | None) -> str | bytes | None:
    """Bytes stand for text that spells no list, as they equal no file's value and fit no field."""
    try:
        items = None if stored_list is None else list_in(stored_list)
    except ValueError:
        return str(stored_list).encode()
    return None if items is None else list_as_text(items)


def _instant(layout: Layout, holds: Holds | None, value: Any) -> Any:
    try:
        moment = layout.moment(value, holds)
        if not isinstance(moment, datetime):
            return moment
        # In its own zone, a time in the hour that occurs twice would equal no other.
        moment = moment.astimezone(UTC)
    except (ValueError, OverflowError):  # no time, or the first day of the year 1 east of UTC
        return str(value)
    return to_the_millisecond(moment) if moment.microsecond else moment
