"""What may be written: the API's own rules, narrowed by what the real table can hold."""

import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any, Self

from sqlalchemy import Table, inspect
from sqlalchemy.dialects import mysql
from sqlalchemy.engine.interfaces import ReflectedColumn
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection

from shopql.data.columns import MAX_INT, Column, Kind, field_name
from shopql.data.errors import BadInput, Conflict, ShopqlError, StatementRefused
from shopql.data.records import BLANKS
from shopql.data.sql.failures import error_code
from shopql.data.sql.tables import descriptions
from shopql.data.util.outage import one_line

Check = Callable[[Any], Any]

_TIMESTAMPS = (datetime.fromtimestamp(1, UTC), datetime.fromtimestamp(MAX_INT, UTC))
_DATETIMES = (datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC))
_INTEGER_BITS = {"TINYINT": 8, "SMALLINT": 16, "MEDIUMINT": 24, "INTEGER": 32}

_TAKEN = {"23505", 1062, "SQLITE_CONSTRAINT_PRIMARYKEY", "SQLITE_CONSTRAINT_UNIQUE"}
_UNFIT_IN_MYSQL = {1048, 1264, 1265, 1292, 1364, 1366, 1406, 1452, 3819, 4025}


class Rules:
    """The rules of one table.

    `checks[column](value)` returns what to store, or raises BadInput. `required` names the columns
    that a new row must have a value for, of which `checks[column](None)` fills those it can.
    """

    def __init__(
        self, table: Table, reflected: list[ReflectedColumn], dialect: str, zone: tzinfo | None
    ) -> None:
        real = {column["name"].lower(): column for column in reflected}
        self.columns = descriptions(table)
        if missing := [name for name in self.columns if name not in real]:
            raise StatementRefused(f"{table.name} has no column {', '.join(missing)}.")
        self.checks = {
            name: _check(field_name(name), column, real[name], dialect, zone)
            for name, column in self.columns.items()
        }
        self.required = [
            column.name
            for column in table.c
            if not column.primary_key
            and not (column.nullable and real[column.name]["nullable"])
            and real[column.name].get("default") is None
        ]

    @classmethod
    async def of(cls, connection: AsyncConnection, table: Table, zone: tzinfo | None) -> Self:
        """With a `zone`, times are stored as its wall-clock times. See `Layout.writing_zone`."""
        columns = await connection.run_sync(lambda sync: inspect(sync).get_columns(table.name))
        return cls(table, columns, connection.dialect.name, zone)

    def for_update(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {column: self.checks[column](value) for column, value in values.items()}

    def for_insert(self, values: Mapping[str, Any]) -> dict[str, Any]:
        given = {column: value for column, value in values.items() if value is not None}
        return self.for_update(dict.fromkeys(self.required) | given)


def join_images(images: list[str]) -> str:
    for image in images:
        if "," in image:
            raise BadInput("images", "must not hold a comma, which separates them in the table")
    return ",".join(images)


def as_input_error(error: DBAPIError) -> ShopqlError | None:
    """The user's share in a failed write, for a constraint that `Rules` cannot see."""
    code = error_code(error)
    if code in _TAKEN:
        return Conflict("Another row already has that id, or another value that must be unique.")
    if code in _UNFIT_IN_MYSQL or (
        isinstance(code, str) and code.startswith(("22", "23", "SQLITE_CONSTRAINT"))
    ):
        named = re.search(
            r"(?:column|Field|constraint|failed:) (?:\S+\.)?[`'\"]?(\w+)", one_line(error), re.I
        )
        return BadInput(field_name(named[1]) if named else "input", "does not fit the table")
    return None


def _check(
    field: str, column: Column, real: ReflectedColumn, dialect: str, zone: tzinfo | None
) -> Check:
    def none() -> Any:
        if real["nullable"] and not column.required:
            return None
        if column.empty is not None:
            return column.empty
        raise BadInput(field, "must be given" if column.required else "must be given in this table")

    if column.kind is Kind.TIME:
        return _time_check(field, real["type"], zone, none)
    if column.kind in (Kind.TEXT, Kind.TEXT_LIST):
        length = None if dialect == "sqlite" else getattr(real["type"], "length", None)
        return _text_check(field, length, column.required, none)
    return _number_check(field, *_range(column, real, dialect), none)


def _range(column: Column, real: ReflectedColumn, dialect: str) -> tuple[float, float]:
    low, high = column.limits
    bits = 64 if dialect == "sqlite" else _INTEGER_BITS.get(type(real["type"]).__name__, 64)
    if getattr(real["type"], "unsigned", False):
        return max(low, 0), min(high, 2**bits - 1)
    return max(low, -(2 ** (bits - 1))), min(high, 2 ** (bits - 1) - 1)


def _number_check(field: str, low: float, high: float, none: Callable[[], Any]) -> Check:
    def check(value: float | None) -> Any:
        if value is None:
            return none()
        if not low <= value <= high:
            raise BadInput(field, f"must be from {low} to {high}, but is {value}")
        return value

    return check


def _time_check(field: str, type_: object, zone: tzinfo | None, none: Callable[[], Any]) -> Check:
    whole_seconds = isinstance(type_, mysql.TIMESTAMP | mysql.DATETIME) and not type_.fsp
    first, last = _TIMESTAMPS if isinstance(type_, mysql.TIMESTAMP) else _DATETIMES
    if zone and first == _DATETIMES[0]:  # so that the wall-clock time is within those years too
        first, last = first + timedelta(days=1), last - timedelta(days=1)

    def check(value: datetime | None) -> Any:
        if value is None:
            return none()
        if not first <= value <= last:
            raise BadInput(field, f"must be from {first.date()} to {last.date()} in this table")
        if whole_seconds and value.microsecond:
            raise BadInput(field, "holds whole seconds in this table")
        return value.astimezone(zone).replace(tzinfo=None) if zone else value

    return check


def _text_check(field: str, length: int | None, needed: bool, none: Callable[[], Any]) -> Check:
    def check(value: str | None) -> Any:
        if value is None:
            return none()
        if needed and not value.strip(BLANKS):
            raise BadInput(field, "must not be empty")
        if "\x00" in value:
            raise BadInput(field, "must not hold the character U+0000")
        if length is not None and len(value) > length:
            raise BadInput(field, f"holds {length} characters in this table, but has {len(value)}")
        return value

    return check
