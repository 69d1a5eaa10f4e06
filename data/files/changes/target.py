"""The table that an import goes into: its rules, and the rows that it holds now."""

import sys
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import replace
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import partial
from itertools import product
from typing import Any, Self

from sqlalchemy import ColumnElement, Table, inspect, select
from sqlalchemy.engine.interfaces import ReflectedColumn

from shopql.data.columns import Column, Kind
from shopql.data.files.rows import Values
from shopql.data.files.stored import as_single, stored_values, untyped
from shopql.data.ids import MAX_ID, MIN_ID
from shopql.data.own_fields import OwnField
from shopql.data.records import TIME_COLUMNS
from shopql.data.sql.connections.database import Database
from shopql.data.sql.structure.layout import Layout
from shopql.data.sql.writes.refusals import columns_of_constraints
from shopql.data.sql.writes.write_rules import Check, Rules

ROWS_PER_SCAN = 5000


class Target:
    """Each read is a short statement of its own, which locks nothing."""

    def __init__(
        self,
        database: Database,
        table: Table,
        layout: Layout,
        reflected: list[ReflectedColumn],
        coming: Sequence[OwnField],
        constraints: dict[str, list[str]],
    ) -> None:
        """`table` already has the columns of the `coming` fields, but the real table does not."""
        self.database = database
        self.table = table
        self.layout = layout
        self._coming = {each.column: None for each in coming}
        planned = [
            ReflectedColumn(name=name, type=table.c[name].type, nullable=True, default=None)
            for name in self._coming
        ]
        rules = partial(Rules, table, reflected + planned, database.dialect, layout.writing_zone)
        self.rules = rules(constraints=constraints)
        unlimited = {n: _unlimited(c, database.dialect) for n, c in self.rules.columns.items()}
        self.table_rules = rules(columns=unlimited)
        """What the table can hold, which is more than the API lets anyone write."""
        if layout.writing_zone:  # times keep their zone until they are written
            for checks, name in product((self.rules.checks, self.table_rules.checks), TIME_COLUMNS):
                checks[name] = partial(_checked, checks[name])
        self.columns = list(map(str, self.rules.columns))
        types = {each["name"].lower(): each["type"] for each in reflected}
        self._roundings = {
            name: rounding
            for name in self.columns
            if self.rules.columns[name].kind is Kind.FLOAT
            and (rounding := _rounding(database.dialect, types.get(name.lower())))
        }

    @classmethod
    async def read(
        cls, database: Database, table: Table, layout: Layout, coming: Sequence[OwnField] = ()
    ) -> Self:
        async with database.reading() as connection:
            found = await connection.run_sync(lambda sync: inspect(sync).get_columns(table.name))
            constraints = await connection.run_sync(columns_of_constraints, table.name)
        return cls(database, table, layout, found, coming, constraints)

    async def is_empty(self) -> bool:
        return not await self.database.read(self.database.upkeep, select(self.table.c.id).limit(1))

    async def rows(self, ids: Sequence[int]) -> dict[int, Values]:
        """Those that exist, by id. There may be a few others among them."""
        if not ids:
            return {}
        low, high, key = min(ids), max(ids), self.table.c.id
        among = key.between(low, high) if high - low < 2 * len(ids) else key.in_(ids)
        return {values["id"]: values for values in await self._select(self.columns, among)}

    async def scan(self, columns: Sequence[str]) -> AsyncIterator[list[Values]]:
        """Every row's id and these columns, a page at a time."""
        start = MIN_ID
        while start <= MAX_ID:
            onward = self.table.c.id.between(start, MAX_ID)
            page = await self._select(["id", *columns], onward, ROWS_PER_SCAN)
            yield page
            if len(page) < ROWS_PER_SCAN:
                return
            start = page[-1]["id"] + 1

    def as_held(self, values: Values) -> Values:
        """The values to compare by. Another service's column may hold fewer digits than a file."""
        if not self._roundings:
            return values
        return values | {
            name: rounding(values[name])
            for name, rounding in self._roundings.items()
            if type(values.get(name)) is float
        }

    async def _select(
        self, columns: Sequence[str], where: ColumnElement[bool], limit: int | None = None
    ) -> list[Values]:
        names = [name for name in dict.fromkeys(columns) if name not in self._coming]
        query = select(*(untyped(self.table, name) for name in names)).select_from(self.table)
        query = query.where(where).order_by(self.table.c.id).limit(limit)
        rows = await self.database.read(self.database.upkeep, query)
        found = stored_values(self.table, self.layout, names, rows)
        return [values | self._coming for values in found] if self._coming else found


def _unlimited(column: Column, dialect: str) -> Column:
    is_float = column.kind is Kind.FLOAT
    limits = (-sys.float_info.max, sys.float_info.max) if is_float else (MIN_ID, MAX_ID)
    return replace(column, limits=limits, required=False, allows_nul=dialect != "postgresql")


def _checked(check: Check, value: Any) -> Any:
    check(value)
    return value


def _rounding(dialect: str, type_: Any) -> Callable[[float], float] | None:
    if dialect == "sqlite":  # which keeps every digit, whatever the declared type
        return None
    if (scale := getattr(type_, "scale", None)) is not None:
        return partial(_to_places, Decimal(1).scaleb(-scale))
    if type(type_).__name__ == ("FLOAT" if dialect == "mysql" else "REAL"):
        return partial(_to_single, 6 if dialect == "mysql" else 17)  # MySQL shows only six digits
    return None


def _to_places(unit: Decimal, number: float) -> float:
    exact = Context(prec=1000, rounding=ROUND_HALF_UP, traps=[])
    return float(exact.quantize(Decimal(repr(number)), unit))


def _to_single(digits: int, number: float) -> float:
    return float(f"{as_single(number):.{digits}g}")
