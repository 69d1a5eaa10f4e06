"""The table's rows in the form that a file's rows have, so that they can be compared or written."""

import struct
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from itertools import repeat
from typing import Any

from sqlalchemy import ColumnElement, Table, Text, cast, type_coerce
from sqlalchemy.types import NullType

from shopql.data.columns import Kind
from shopql.data.files.values.times import to_the_millisecond
from shopql.data.lists import list_as_text, list_in
from shopql.data.sql.structure.layout import Holds, Layout
from shopql.data.sql.structure.tables import as_boolean, descriptions


def untyped(table: Table, name: str) -> ColumnElement[Any]:
    """A column to select for `stored_values`, which SQLAlchemy does not convert on the way."""
    if table.c[name].info["column"].kind is Kind.LIST:  # a driver may decode a column of JSON
        return cast(table.c[name], Text)
    return type_coerce(table.c[name], NullType())


def stored_values(
    table: Table, layout: Layout, columns: Sequence[str], rows: Iterable[Sequence[Any]]
) -> list[dict[str, Any]]:
    """Each row by column. A value that does not fit its field, as SQLite allows, stays as it is."""
    found = list(map(dict, map(zip, repeat(columns), rows)))
    holds = {name.lower(): each for name, each in layout.columns.items()}
    for name, column in descriptions(table).items():
        if name in columns and column.kind is Kind.TIME:
            distinct = {values[name] for values in found}
            instants = {each: _instant(each, layout, holds.get(name)) for each in distinct}
            for values in found:
                values[name] = instants[values[name]]
        elif name in columns and column.kind is Kind.FLOAT:
            for values in found:  # the column may be one of decimals, or in SQLite, hold an int
                if type(values[name]) in (int, Decimal):
                    values[name] = float(values[name])
            if layout.dialect == "postgresql" and layout.types.get(name) == "real":
                for values in found:
                    values[name] = values[name] and _shortest(values[name])
        elif name in columns and column.kind is Kind.BOOLEAN:
            for values in found:
                values[name] = as_boolean(values[name])
        elif name in columns and column.kind is Kind.LIST:
            for values in found:
                values[name] = _as_shopql_writes(values[name])
    return found


def _as_shopql_writes(stored_list: str | None) -> str | bytes | None:
    """Bytes stand for text that spells no list, as they equal no file's value and fit no field."""
    try:
        items = None if stored_list is None else list_in(stored_list)
    except ValueError:
        return str(stored_list).encode()
    return None if items is None else list_as_text(items)


def as_single(number: float) -> float:
    """The nearest number that a float of four bytes holds."""
    return float(struct.unpack("f", struct.pack("f", number))[0])


def _shortest(single: float) -> float:
    """A REAL as PostgreSQL shows it. Its driver gives 4.1 as 4.099999904632568."""
    shorter = (float(f"{single:.{digits}g}") for digits in range(6, 10))
    return next((each for each in shorter if as_single(each) == single), single)


def _instant(value: Any, layout: Layout, holds: Holds | None) -> Any:
    try:
        moment = layout.moment(value, holds)
        if not isinstance(moment, datetime):
            return moment
        # In its own zone, a time in the hour that occurs twice would equal no other.
        moment = moment.astimezone(UTC)
    except (ValueError, OverflowError):  # no time, or the first day of the year 1 east of UTC
        return str(value)
    return to_the_millisecond(moment) if moment.microsecond else moment
