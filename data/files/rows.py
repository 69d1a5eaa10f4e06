"""From a file's record to the values that go into the table."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import msgspec

from shopql.data.columns import Kind
from shopql.data.errors import BadInput, ShopqlError
from shopql.data.files import literal
from shopql.data.files.columns import TYPE_NAME, Columns
from shopql.data.files.formats.record import Record
from shopql.data.files.values import numbers, texts, times
from shopql.data.files.values.conventions import Conventions
from shopql.data.files.values.ratings import Ratings
from shopql.data.records import SHOP_COLUMNS, SHOP_TYPE_COLUMNS
from shopql.data.sql.writes.write_rules import Check, Rules

Reader = Callable[[Any], Any]
Values = dict[str, Any]
"""A row of the file or of the table, by the names of the table's columns."""

_OFTEN_REPEATED = {"type_id", "avg_price", "score", "create_time", "update_time"}


class Row(msgspec.Struct, array_like=True):
    line: int
    values: Values
    """Just the columns that the file gives. A time is a datetime with a zone."""


class BadRow(Exception):
    """A fault that concerns only one row, which --skip-bad can therefore pass over."""

    def __init__(self, line: int, reason: str, column: str | None = None, cell: Any = None) -> None:
        self.line = line
        if column is None:
            super().__init__(f"line {line}: {reason}")
        else:
            shown = repr(cell) if isinstance(cell, str) else "null" if cell is None else str(cell)
            shown = shown if len(shown) <= 80 else shown[:77] + "..."
            super().__init__(f"line {line}, column {column!r}, value {shown}: {reason}")


class RowParser:
    def __init__(
        self,
        columns: Columns,
        conventions: Conventions,
        rules: Rules,
        *,
        is_literal: bool,
        file_format: str,
    ) -> None:
        """`is_literal` says that the file is an export. For `file_format`, see `File.format`."""
        self.at_zero_zero = 0
        """How many rows were at 0, 0, which is how many programs write "no place"."""
        self._columns = columns
        self._conventions = conventions
        self._ratings = Ratings(conventions)
        self._rules = rules
        self._is_literal = is_literal
        self._format = file_format
        self._steps = lru_cache(256)(self._steps_for)  # JSON rows differ in their keys

    def parse(self, record: Record) -> Row:
        line, names, cells = record.line, record.names, record.cells
        if record.fault:
            raise BadRow(line, record.fault)
        row = {}
        for field, index, read, check in self._steps(names):
            try:
                row[field] = check(read(cells[index]))
            except (ValueError, BadInput) as error:
                reason = f"it {error.reason if isinstance(error, BadInput) else error}"
                if field == "id":
                    reason += " (--map id= leaves the file's ids out)"
                raise BadRow(line, reason, names[index], cells[index]) from None
            except ShopqlError as error:  # a doubt about the whole column
                raise ShopqlError(f"line {line}, column {names[index]!r}: {error}") from None
        if row.get("id", 0) is None:
            del row["id"]
        if row.get("x") == 0 == row.get("y") and not self._is_literal:
            self._clear_place(line, row)
        return Row(line, row)

    def _clear_place(self, line: int, row: Values) -> None:
        try:
            row["x"], row["y"] = self._rules.checks["x"](None), self._rules.checks["y"](None)
        except BadInput as error:
            raise BadRow(line, f"0, 0 is no place, and {error}") from None
        self.at_zero_zero += 1

    def _steps_for(self, names: tuple[str, ...]) -> list[tuple[str, int, Reader, Check]]:
        steps = []
        for field, index in self._columns.match(names).items():
            read = self._reader(field, names[index])
            # In JSON a cell may be a list, which cannot be looked up.
            if field in _OFTEN_REPEATED and self._format == "csv":
                read = lru_cache(4096)(read)
            if field in self._rules.formulas:
                read = partial(_if_readable, read)
            steps.append((field, index, read, self._check(field)))
        return steps

    def _reader(self, field: str, heading: str) -> Reader:
        is_rating = not self._is_literal or self._conventions.stated_scale
        match Kind.TEXT if field == TYPE_NAME else self._rules.columns[field].kind:
            case Kind.INTEGER if field == "score" and is_rating:
                return partial(self._ratings.score, self._ratings.scale_of(heading))
            case Kind.BIG_INTEGER if field == "avg_price":
                return partial(numbers.price, self._conventions)
            case Kind.ID | Kind.INTEGER | Kind.BIG_INTEGER:
                return partial(numbers.whole_number, self._conventions)
            case Kind.FLOAT if field in self._columns.pair:
                return partial(numbers.half_of_pair, self._columns.pair.index(field))
            case Kind.FLOAT if field in ("x", "y") or self._is_literal:
                return numbers.plain_number
            case Kind.FLOAT:
                return partial(numbers.real_number, self._conventions)
            case Kind.BOOLEAN:
                return texts.boolean
            case Kind.TIME:
                return partial(times.instant, self._conventions)
            case Kind.TEXT | Kind.TEXT_LIST:
                return self._text_reader(field)
            case Kind.LIST:
                return partial(texts.items, self._text_reader(field))

    def _text_reader(self, field: str) -> Reader:
        is_own = field not in (*SHOP_COLUMNS, *SHOP_TYPE_COLUMNS, TYPE_NAME)
        read = _TEXT_READERS.get(field, texts.anything if is_own else texts.optional)
        if not self._is_literal:
            return read
        exactly: Reader = literal.unguard if self._format in ("csv", "workbook") else str
        return lambda cell: exactly(cell) if type(cell) is str else read(cell)

    def _check(self, field: str) -> Check:
        if field == TYPE_NAME or field in self._rules.formulas:
            return lambda value: value
        check = self._rules.checks[field]
        if field in ("id", "type_id", *self._rules.identities):  # these may be filled in later
            return lambda value: None if value is None else check(value)
        return check


def _if_readable(read: Reader, cell: Any) -> Any:
    """For a column that the database computes. Its cells can match a row, but never spoil one."""
    try:
        return read(cell)
    except (ValueError, ShopqlError):
        return None


_TEXT_READERS: dict[str, Reader] = {
    "name": texts.name,
    "images": texts.images,
    "open_hours": texts.hours,
}
