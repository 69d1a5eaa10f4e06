"""One row of a file, before its values are understood."""

import math
from collections.abc import Collection, Iterator, Sequence
from datetime import date, time
from decimal import Decimal
from typing import Any

import msgspec

MAX_DEPTH = 5
"""How far into nested objects rows and columns are looked for. A flag's path may go deeper."""


class Record(msgspec.Struct):
    line: int
    names: tuple[str, ...]
    cells: Sequence[Any]
    """Texts, or where the format has them, JSON's other values, with a Decimal for a fraction.

    A cell that cannot be read is a ValueError, which spoils the row only if the column is used.
    """
    fault: str | None = None
    """Why the row could not be split into cells."""
    merged: Collection[int] = ()
    """The indexes of the cells that a sheet has merged with one in an earlier row."""


def nested_record(line: int, row: dict[str, Any], source: Any, paths: list[str]) -> Record:
    """A member of a nested object is a column too, such as `place.city`.

    So is each of the `paths` that --map names, be it in the row or in the `source` of the row.
    """
    if dict in map(type, row.values()):
        row = row | dict(_nested_columns(row, "", MAX_DEPTH)) | row  # its own keys lead, and win
    for path in paths:
        if path not in row:
            row = row | (_at_path(row, path) or _at_path(source, path))
    return Record(line, tuple(row), list(row.values()))


def as_cell(value: Any) -> Any:
    """A value from a library for workbooks or Parquet, as JSON would have given it."""
    match value:
        case float() if math.isnan(value):
            return None
        case float() if value.is_integer() and abs(value) < 10**15:  # a postcode is not 1067.0
            return int(value)
        case float():
            return Decimal(repr(value))
        case date() | time():
            return value.isoformat()
        case str() | int() | Decimal() | ValueError() | None:
            return value
        case dict():
            return {str(key): as_cell(each) for key, each in value.items()}
        case list():
            return list(map(as_cell, value))
        case bytes():  # some writers do not mark their texts as such
            try:
                return value.decode()
            except UnicodeError:
                return ValueError("is binary")
    return str(value)


def _nested_columns(parent: dict[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    for key, value in parent.items():
        yield prefix + key, value
        if type(value) is dict and depth > 1:
            yield from _nested_columns(value, f"{prefix}{key}.", depth - 1)


def _at_path(value: Any, path: str) -> dict[str, Any]:
    """The column for a path such as `photos.0.url`, or none if the row has no such path.

    A plain value is its own item 0, as many files leave out the brackets around a single one.
    """
    for step in path.split("."):
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list) and step.isdecimal():
            value = value[int(step)] if int(step) < len(value) else None
        elif value is not None and (step != "0" or isinstance(value, dict)):
            return {}
    return {path: value}
