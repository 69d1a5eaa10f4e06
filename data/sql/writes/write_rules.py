"""What may be written: the API's own rules, narrowed by what the real table can hold."""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from functools import partial
from typing import Any

from sqlalchemy import Connection, Inspector, Table, inspect
from sqlalchemy.dialects import mysql
from sqlalchemy.engine.interfaces import ReflectedColumn

from shopql.data.columns import MAX_INT, Column, Kind, field_name
from shopql.data.errors import BadInput, StatementRefused
from shopql.data.ids import ID_RULE, MAX_ID, parse_id
from shopql.data.lists import MAX_LIST_LENGTH, list_as_text, list_in
from shopql.data.own_fields import OwnField
from shopql.data.records import BLANKS, attribute_for_api
from shopql.data.sql.structure.tables import descriptions

Check = Callable[[Any], Any]

_TIMESTAMPS = (datetime.fromtimestamp(1, UTC), datetime.fromtimestamp(MAX_INT, UTC))
_DATETIMES = (datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC))
_INTEGER_BITS = {"TINYINT": 8, "SMALLINT": 16, "MEDIUMINT": 24, "INTEGER": 32}
_MAX_SINGLE_FLOAT = 3.4028234e38
_DIGITS_INTO_DECIMAL = 15  # PostgreSQL keeps only so many of a float's digits in a decimal


class Rules:
    """The rules of one table.

    `checks[column](value)` returns what to store, or raises BadInput. `required` names the columns
    that a new row must have a value for, of which `checks[column](None)` fills those it can.
    """

    def __init__(
        self,
        connection: Connection,
        table: Table,
        zone: tzinfo | None,
        own_fields: Sequence[OwnField] = (),
        *,
        coming: Collection[str] = (),
        columns: dict[str, Column] | None = None,
    ) -> None:
        """Looks at the real table. With a `zone`, times are stored as its wall-clock times.

        `own_fields` tell their names in the API. The `coming` columns are in `table`, but have yet
        to be added. `columns` takes the place of the API's descriptions, and so of their limits.
        """
        dialect, inspector = connection.dialect.name, inspect(connection)
        reflected = inspector.get_columns(table.name) + [
            ReflectedColumn(name=name, type=table.c[name].type, nullable=True, default=None)
            for name in coming
        ]
        self.table = table
        self._dialect = dialect
        # An own field's column has a quoted name, which `lower` would leave as it is.
        self.columns = {str(name): each for name, each in (columns or descriptions(table)).items()}
        self.definition = repr(reflected)
        """Differs if the real table does."""
        # Only on PostgreSQL can two columns differ just in case, and there the exact name counts.
        real = {each["name"].lower(): each for each in reflected}
        real |= {each["name"]: each for each in reflected}
        if missing := [name for name in self.columns if name not in real]:
            raise StatementRefused(f"{table.name} has no column {', '.join(missing)}.")

        self.attributes = {n: attribute_for_api(n, column) for n, column in self.columns.items()}
        """For each column, the attribute of a record that has its value as the API shows it."""
        self.attributes |= {each.column: each.api_attribute for each in own_fields}
        own = {each.column: each.name for each in own_fields}
        self.fields = {name: own.get(name) or field_name(name) for name in self.columns}
        """Each column's name in the API."""
        self.types = {name: real[name]["type"] for name in self.columns}
        self.constraints = _mysql_constraints(inspector, table.name) if dialect == "mysql" else {}
        self._columns_by_field = {field: name for name, field in self.fields.items()}
        self.formulas = {name for name in self.columns if "computed" in real[name]}
        """The columns that are generated from others, and so may change with any write."""
        self.identities = {
            name: bool(identity["always"])
            for name in self.columns
            if (identity := real[name].get("identity"))
        }
        """PostgreSQL's identity columns, each with whether it is GENERATED ALWAYS."""
        self._computed = self.formulas | {n for n, always in self.identities.items() if always}
        """The columns that take no value, as the database gives them theirs."""
        self._takes_null = {own[n] for n in own.keys() - self._computed if real[n]["nullable"]}
        self._altering = {
            self.fields[name]
            for name, column in self.columns.items()
            if dialect != "sqlite" and _may_alter(column.kind, self.types[name])
        }
        """The fields whose columns may alter a value, as a decimal rounds one."""
        self.checks = {
            name: _check(self.fields[name], column, real[name], dialect, zone)
            for name, column in self.columns.items()
        }
        self.required = [
            column.name
            for column in table.c
            if not column.primary_key
            and not (column.nullable and real[column.name]["nullable"])
            and real[column.name].get("default") is None
            and column.name not in (*self.formulas, *self.identities)
        ]

    def column_of(self, field: str) -> str:
        if field not in self._columns_by_field:  # an own field, removed since the request came
            raise BadInput(field, "is no longer a field")
        return self._columns_by_field[field]

    def foresees(self, sent: Mapping[str, Any]) -> bool:
        """Whether, after a write of these values, the row holds just what `stored` has given."""
        doubtful = {field: sent[field] for field in sent.keys() & self._altering}
        return not self.formulas and all(
            value is None or _is_in_form(value, self.types[name], self._dialect)
            for name, value in self.stored(doubtful, faults=[]).items()
        )

    def stored(self, sent: Mapping[str, Any], faults: list[BadInput]) -> dict[str, Any]:
        """What to store in each column, for values that a client sent by the fields' names.

        A value that is refused is left out, and its reason is added to `faults`.
        """
        row = {}
        for field, value in sent.items():
            try:
                name = self.column_of(field)
                if name in self._computed:
                    raise BadInput(field, "is computed by the database, and cannot be written")
                match None if value is None else self.columns[name].kind:
                    case Kind.ID:
                        value = as_id(field, value)
                    case Kind.URL_LIST:
                        value = join_urls(value)
                    case Kind.LIST:
                        value = list_as_text(value)
                row[name] = self.checks[name](value)
            except BadInput as fault:
                faults.append(fault)
        return row

    def new_row(self, sent: Mapping[str, Any], faults: list[BadInput]) -> dict[str, Any]:
        """Like `stored`, with what a new row needs filled in.

        Null gives the column's default, as leaving a field out does. But an own field's default
        may be anything, so there null is stored if the column can hold it.
        """
        given = {
            field: value
            for field, value in sent.items()
            if value is not None or field in self._takes_null
        }
        for name in self.required:
            given.setdefault(self.fields[name], None)
        return self.stored(given, faults)


def time_of_write() -> datetime:
    """Now, in whole seconds, which every table holds without rounding."""
    return datetime.now(UTC).replace(microsecond=0)


def as_id(field: str, value: int | str) -> int:
    parsed = parse_id(value) if isinstance(value, str) else value
    if parsed is None:
        raise BadInput(field, ID_RULE)
    return parsed


def join_urls(urls: list[str]) -> str:
    """Commas separate them in the table, so one within a URL is spelt in the other way."""
    return ",".join(url.replace(",", "%2C") for url in urls)


def _mysql_constraints(inspector: Inspector, table: str) -> dict[str, list[str]]:
    """The columns of MySQL's unique indexes, and of the CHECKs that it has named by a number.

    The other databases tell the columns in their messages, or in the names that they make up.
    """
    found = {"PRIMARY": ["id"]}
    for index in inspector.get_unique_constraints(table):
        found[str(index["name"])] = index["column_names"]
    for check in inspector.get_check_constraints(table):
        name, columns = str(check["name"]), set(re.findall(r"`(.+?)`", check["sqltext"]))
        if re.fullmatch(rf"{table}_chk_\d+", name) and len(columns) == 1:
            found[name] = [*columns]
    return found


def _check(
    field: str, column: Column, real: ReflectedColumn, dialect: str, zone: tzinfo | None
) -> Check:
    check_value: Check | None = None  # a boolean needs none
    if column.kind is Kind.TIME:
        check_value = _time_check(field, real["type"], dialect, zone)
    elif column.kind in (Kind.TEXT, Kind.URL_LIST, Kind.LIST):
        length = None if dialect == "sqlite" else getattr(real["type"], "length", None)
        if column.kind is Kind.LIST:
            length = min(length or MAX_LIST_LENGTH, MAX_LIST_LENGTH)
        check_value = partial(_check_text, field, length, column, column.kind is Kind.LIST)
    elif column.kind is not Kind.BOOLEAN:
        check_value = partial(_check_number, field, *_range(column, real, dialect))

    def check(value: Any) -> Any:
        if value is not None:
            return check_value(value) if check_value else value
        if real["nullable"] and not column.required:
            return None
        if column.empty is not None:
            return column.empty
        raise BadInput(field, "must be given" if column.required else "must be given in this table")

    return check


def _range(column: Column, real: ReflectedColumn, dialect: str) -> tuple[float, float]:
    low, high = column.limits
    if column.kind is Kind.FLOAT:
        if dialect != "sqlite":
            largest = _largest_float(real["type"])
            low, high = max(low, -largest), min(high, largest)
        return (max(low, 0) if getattr(real["type"], "unsigned", False) else low), high
    bits = 64 if dialect == "sqlite" else _INTEGER_BITS.get(type(real["type"]).__name__, 64)
    if getattr(real["type"], "unsigned", False):
        return max(low, 0), min(high, 2**bits - 1, MAX_ID)
    return max(low, -(2 ** (bits - 1))), min(high, 2 ** (bits - 1) - 1)


def _largest_float(type_: Any) -> float:
    name, scale = type(type_).__name__, getattr(type_, "scale", None)
    if scale is not None and type_.precision:
        return float(Decimal(10**type_.precision - 1).scaleb(-scale))
    return _MAX_SINGLE_FLOAT if name in ("REAL", "FLOAT") else math.inf


def _check_number(field: str, low: float, high: float, value: float) -> float:
    if not low <= value <= high:
        raise BadInput(field, f"must be from {low} to {high}, but is {value}")
    return value


def _time_check(field: str, type_: object, dialect: str, zone: tzinfo | None) -> Check:
    whole_seconds = isinstance(type_, mysql.TIMESTAMP | mysql.DATETIME) and not type_.fsp
    first, last = _TIMESTAMPS if isinstance(type_, mysql.TIMESTAMP) else _DATETIMES
    if dialect == "mysql" and first == _DATETIMES[0]:  # the wall-clock time must fit too
        first, last = first + timedelta(days=1), last - timedelta(days=1)

    def check(value: datetime) -> datetime:
        if not first <= value <= last:
            raise BadInput(field, f"must be from {first.date()} to {last.date()} in this table")
        if whole_seconds and value.microsecond:
            raise BadInput(field, "holds whole seconds in this table")
        return value.astimezone(zone).replace(tzinfo=None) if zone else value

    return check


def _check_text(field: str, length: int | None, column: Column, is_list: bool, value: str) -> str:
    if column.required and not value.strip(BLANKS):
        raise BadInput(field, "must not be empty")
    characters = "".join(list_in(value) or ()) if is_list else value
    if "\x00" in characters and not column.allows_nul:
        raise BadInput(field, "must not hold the character U+0000")
    if length is not None and len(value) > length:
        raise BadInput(field, f"holds {length} characters in this table, but has {len(value)}")
    return value


def _may_alter(kind: Kind, type_: Any) -> bool:
    """When in doubt it says yes, which costs only reading the shop back."""
    is_plain = re.fullmatch(r"VARCHAR|\w*TEXT|DOUBLE\w*", type(type_).__name__)
    has_scale = getattr(type_, "scale", None) is not None
    return kind in (Kind.TEXT, Kind.URL_LIST, Kind.FLOAT) and (has_scale or not is_plain)


def _is_in_form(value: Any, type_: Any, dialect: str) -> bool:
    """Whether a column that may alter values is known to keep this one."""
    match type(type_).__name__, value:
        case "NUMERIC" | "DECIMAL", int() | float():
            is_short = float(f"{value:.{_DIGITS_INTO_DECIMAL}g}") == value
            return is_short and (type_.scale is None or round(value, type_.scale) == value)
        case "CHAR", str():
            # MySQL drops the spaces at the end, and PostgreSQL adds them up to the full length.
            return not value.endswith(" ") if dialect == "mysql" else len(value) == type_.length
        case "ENUM", str():
            return value in type_.enums  # MySQL also takes a member in another case, or its number
    return False
