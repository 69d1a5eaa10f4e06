"""From a file's record to the values that go into the table."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import msgspec

from shopql.data.columns import Kind
from shopql.data.errors import BadInput
from shopql.data.files import times, values
from shopql.data.files.columns import TYPE_NAME, Columns
from shopql.data.files.conventions import Conventions
from shopql.data.files.record import Record
from shopql.data.sql.write_rules import Check, Rules


class BadRow(Exception):
    def __init__(self, line: int, reason: str, column: str | None = None, cell: Any = None) -> None:
        if column is None:
            super().__init__(f"line {line}: {reason}")
        else:
            shown = repr(cell) if isinstance(cell, str) else "null" if cell is None else str(cell)
            shown = shown if len(shown) <= 80 else shown[:77] + "..."
            super().__init__(f"line {line}, column {column!r}, value {shown}: {reason}")


class Row(msgspec.Struct):
    line: int
    values: dict[str, Any]


class RowParser:
    def __init__(self, columns: Columns, conventions: Conventions, rules: Rules) -> None:
        self._columns = columns
        self._conventions = conventions
        self._rules = rules
        self._ids: set[int] = set()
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
                reason = error.reason if isinstance(error, BadInput) else f"{error}"
                raise BadRow(line, f"it {reason}", names[index], cells[index]) from None
        if row.get("id") is None:
            row.pop("id", None)
        elif row["id"] in self._ids:
            index = self._columns.match(names)["id"]
            raise BadRow(line, "an earlier row has the same id", names[index], cells[index])
        else:
            self._ids.add(row["id"])
        return Row(line, row)

    def _steps_for(self, names: tuple[str, ...]) -> list[tuple[str, int, Check, Check]]:
        fields = self._columns.match(names)
        return [(f, index, self._cell_parser(f), self._check(f)) for f, index in fields.items()]

    def _cell_parser(self, field: str) -> Callable[[Any], Any]:
        match Kind.TEXT if field == TYPE_NAME else self._rules.columns[field].kind:
            case Kind.ID | Kind.INTEGER | Kind.BIG_INTEGER:
                return partial(values.whole_number, self._conventions)
            case Kind.TIME:
                return partial(times.instant, self._conventions)
            case Kind.FLOAT:
                return values.coordinate
            case Kind.TEXT_LIST:
                return values.images
            case Kind.TEXT | Kind.BOOLEAN:
                return values.text

    def _check(self, field: str) -> Check:
        if field == TYPE_NAME:
            return lambda name: (name or "").strip() or None
        check = self._rules.checks[field]
        if field in ("id", "type_id"):  # either may be filled in later
            return lambda value: None if value is None else check(value)
        return check
