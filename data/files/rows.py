"""From a file's record to the values that go into the table."""

import re
import shlex
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import islice
from typing import Any

import msgspec

from shopql.data.columns import Kind
from shopql.data.errors import BadInput, ShopqlError
from shopql.data.files import literal
from shopql.data.files.columns import TYPE_NAME
from shopql.data.files.formats.record import Record
from shopql.data.files.values import coordinates, numbers, texts, times
from shopql.data.files.values.conventions import Conventions
from shopql.data.sql.writes.write_rules import Rules

Reader = Callable[[Any], Any]
Values = dict[str, Any]
"""A row of the file or of the table, by the names of the table's columns."""

_KINDS_FOR_ONLY = (Kind.TEXT, Kind.ID, Kind.INTEGER, Kind.BIG_INTEGER, Kind.BOOLEAN)
_TEXT_READERS = {"name": texts.name, "images": texts.images, "open_hours": texts.hours}
_OFTEN_REPEATED = {"type_id", "avg_price", "score", "create_time", "update_time"}

# The name of a row of totals, or a note. Without its colon, a word such as Source is just a name.
_FOOTER = re.compile(
    r"(?P<totals>(?:(?:grand |sub)?total[se]?|totaal|sum|summe|gesamt|итого|всего|[合总總小][计計]"
    r"|합계)[ :：]*$|total\s*:\s*\d)"
    r"|©|(?:(?:data )?sources?|notes?|total|(?:last )?updated|quelle|fuente|fonte|bron|источник"
    r"|(?:数据|资料)?来源|(?:資料)?來源|备?注|備?註|说明|說明|出典|출처)\s*[:：]"
)
_AMOUNT = re.compile(r"\W*(?:\d[\d.,' ]*\W*)?")
_NO_AMOUNTS = {"id", "type_id", TYPE_NAME, "x", "y", "address"}
_EMPTY = {None, ""}


class Row(msgspec.Struct, array_like=True):
    line: int
    values: Values
    """Just the columns that the file gives. A time is a datetime with a zone."""
    was_at_zero_zero: bool = False
    """Many programs write 0, 0 for "no place"."""
    is_like_footer: bool = False


class BadRow(Exception):
    """A fault that concerns only one row, which --skip-bad can therefore pass over."""

    def __init__(self, line: int, reason: str, fix: str = "", where: str = "") -> None:
        """`fix` names a flag with which the row would load."""
        super().__init__(f"line {line}{where}: {reason}")
        self.fix = fix and f"{fix}. "


class RowParser:
    def __init__(self, conventions: Conventions, rules: Rules) -> None:
        self._conventions = conventions
        self._columns = conventions.columns
        self._rules = rules
        self._is_table = conventions.file.format in ("csv", "workbook")
        options = conventions.options
        self._may_have_footer = self._is_table and not (options.types or options.no_footer)
        self._steps = lru_cache(256)(self._steps_for)  # JSON rows differ in their keys
        self._first: Record | None = None

    def parse(self, record: Record) -> Row:
        line, names, cells = record.line, record.names, record.cells
        if record.fault:
            raise BadRow(line, record.fault)
        self._first = self._first or record
        row, steps = {}, self._steps(names)
        for field, index, convert in steps:
            try:
                row[field] = convert(cells[index])
            except (ValueError, BadInput) as error:
                raise self._bad_cell(line, field, names[index], cells[index], error) from None
            except ShopqlError as error:  # a doubt about the whole column
                raise ShopqlError(f"line {line}, column {names[index]!r}: {error}") from None
        if row.get("id", 0) is None:
            del row["id"]
        unmerged = row
        if record.merged:  # a subtotal may lie within its group's merged type or area
            merged = {field for field, index, _ in steps if index in record.merged}
            unmerged = {field: row[field] for field in row.keys() - merged}
        is_at_zero_zero = not self._conventions.is_literal and row.get("x") == 0 == row.get("y")
        if is_at_zero_zero:
            try:
                row["x"], row["y"] = self._rules.checks["x"](None), self._rules.checks["y"](None)
            except BadInput as error:
                raise BadRow(line, f"0, 0 is no place, and {error}") from None
        return Row(line, row, is_at_zero_zero, self._may_have_footer and _is_like_footer(unmerged))

    def parse_only(self, only: str) -> Values:
        """Reads the FIELD=VALUE of --only as a cell would be read."""
        name, _, text = only.partition("=")
        field = self._columns.field_called(name)
        if field is None:
            raise ShopqlError(
                f"--only {only}: there is no such field. Run: shopql field add {name}"
            )
        kind = self._columns.kinds[field]
        if (
            kind not in _KINDS_FOR_ONLY
            or field in ("id", *self._rules.formulas)
            or not text.strip()
        ):
            raise ShopqlError(
                f"--only {only}: it must be FIELD=VALUE, with a field that can be written, "
                "and holds a text, a type, a whole number or a boolean."
            )
        try:
            if self._reader(field, name)(text) is None:
                raise ValueError("must be a value")
            return {field: self._converter(field, name)(text)}
        except (ValueError, BadInput) as error:
            raise ShopqlError(f"--only {only}: {_reason(error)}.") from None

    def flags_for_place(self) -> list[str]:
        """The --map that would give the first row its coordinates, or each that might."""
        halves: dict[str, str] = {}
        names, cells = (self._first.names, self._first.cells) if self._first else ((), ())
        for name, cell in zip(names, cells, strict=False):
            if orders := coordinates.orders_of_pair(cell):
                return [_map(order, name) for order in orders]
            if (field := self._columns.field_called(name.rpartition(".")[2])) in ("x", "y"):
                halves.setdefault(field, name)
        return [" ".join(_map(axis, halves.get(axis, "COLUMN")) for axis in "xy")]

    def _bad_cell(self, line: int, field: str, column: str, cell: Any, error: Exception) -> BadRow:
        label = "x,y" if field in ("x", "y") else self._columns.labels[field]
        fix = "" if field == "name" else f"{_map(label, '')} leaves the field out"
        if type(cell) in (list, dict) and cell and label != "x,y":
            flags = (_map(label, path) for path in islice(_paths_into(cell, column), 3))
            fix = f"{' or '.join(flags)} takes a part of it"
        where = f", column {column!r}"
        if isinstance(cell, ValueError):
            return BadRow(line, _reason(cell), fix, where)
        shown = repr(cell) if isinstance(cell, str) else "null" if cell is None else str(cell)
        shown = shown if len(shown) <= 80 else shown[:77] + "..."
        return BadRow(line, _reason(error), fix, f"{where}, value {shown}")

    def _steps_for(self, names: tuple[str, ...]) -> list[tuple[str, int, Reader]]:
        steps = []
        for field, index in self._columns.match(names).items():
            convert = self._converter(field, names[index])
            steps.append((field, index, _cached(convert) if field in _OFTEN_REPEATED else convert))
        return steps

    def _converter(self, field: str, heading: str) -> Reader:
        """What reads a cell, and checks its value."""
        read = self._reader(field, heading)
        if field == TYPE_NAME:
            return read
        if field in self._rules.formulas:
            return partial(_if_readable, read)
        check = self._rules.checks[field]
        if field in ("id", "type_id", *self._rules.identities):  # these may be filled in later
            return lambda cell: None if (value := read(cell)) is None else check(value)
        return lambda cell: check(read(cell))

    def _reader(self, field: str, heading: str) -> Reader:
        is_rating = not self._conventions.is_literal or self._conventions.options.score_out_of
        match self._columns.kinds[field]:
            case Kind.INTEGER if field == "score" and is_rating:
                return partial(numbers.score, self._conventions, heading)
            case Kind.BIG_INTEGER if field == "avg_price":
                return partial(numbers.price, self._conventions)
            case Kind.ID | Kind.INTEGER | Kind.BIG_INTEGER:
                return partial(numbers.whole_number, self._conventions)
            case Kind.FLOAT if field in self._columns.pair:
                return partial(coordinates.half_of_pair, self._columns.pair, field)
            case Kind.FLOAT if self._conventions.is_literal:
                return numbers.plain_number
            case Kind.FLOAT if field in ("x", "y"):
                return partial(coordinates.coordinate, field)
            case Kind.FLOAT:
                return partial(numbers.real_number, self._conventions)
            case Kind.BOOLEAN:
                return texts.boolean
            case Kind.TIME:
                return partial(times.instant, self._conventions)
            case Kind.TEXT | Kind.URL_LIST:
                return self._text_reader(field)
            case Kind.LIST:
                return partial(texts.items, self._text_reader(field))

    def _text_reader(self, field: str) -> Reader:
        usual = texts.anything if field in self._columns.own else texts.optional
        read = _TEXT_READERS.get(field, usual)
        if not self._conventions.is_literal:
            return read
        exactly: Reader = literal.unguard if self._is_table else str
        return lambda cell: exactly(cell) if type(cell) is str else read(cell)


def _is_like_footer(values: Values) -> bool:
    """Whether a row is named like totals and has only amounts, or like a note and has nothing."""
    if not _EMPTY.issuperset(map(values.get, _NO_AMOUNTS)):
        return False
    if not (name := _FOOTER.match(str(values.get("name")).strip().casefold())):
        return False
    others = [value for field, value in values.items() if field != "name" and value not in _EMPTY]
    if name["totals"]:
        return all(_AMOUNT.fullmatch(str(value)) for value in others)
    return not any(others)  # an empty count has become 0


def _reason(error: Exception) -> str:
    return f"it {error.reason if isinstance(error, BadInput) else error}"


def _map(field: str, column: str) -> str:
    return f"--map {shlex.quote(f'{field}={column}')}"


def _paths_into(cell: Any, path: str) -> Iterator[str]:
    """The paths to the plain values in an object, or in the first item of an array."""
    if type(cell) not in (list, dict):
        yield path
        return
    for step, part in cell.items() if type(cell) is dict else enumerate(cell[:1]):
        yield from _paths_into(part, f"{path}.{step}")


def _cached(convert: Reader) -> Reader:
    of_text = lru_cache(4096)(convert)
    return lambda cell: of_text(cell) if type(cell) is str else convert(cell)


def _if_readable(read: Reader, cell: Any) -> Any:
    """For a column that the database computes. Its cells can match a row, but never spoil one."""
    try:
        return read(cell)
    except (ValueError, ShopqlError):
        return None
