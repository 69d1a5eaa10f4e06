"""The table that an import goes into: its rules, and the rows that it holds now."""

from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import replace
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import partial
from itertools import repeat
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, null, select

from shopql.data.columns import NO_LIMITS, Kind
from shopql.data.files.rows import Values
from shopql.data.files.stored import as_single, stored_columns, untyped
from shopql.data.ids import MAX_ID, MIN_ID
from shopql.data.own_fields import OwnField
from shopql.data.sql.connections.database import Database
from shopql.data.sql.structure.layout import Layout
from shopql.data.sql.writes.write_rules import Rules

ROWS_PER_SCAN = 5000


class Target:
    """Each read is a short statement of its own, which locks nothing."""

    def __init__(
        self,
        connection: Connection,
        database: Database,
        table: Table,
        layout: Layout,
        coming: Sequence[OwnField],
    ) -> None:
        """`table` already has the columns of the `coming` fields, but the real table does not."""
        self.database = database
        self.table = table
        self.layout = layout
        self._coming = {each.column for each in coming}
        # With no zone, the checks leave a time as it is. It keeps its own until it is written.
        rules = partial(Rules, connection, table, None, coming=self._coming)
        self.rules = rules()
        allows_nul = database.dialect != "postgresql"
        unlimited = partial(replace, limits=NO_LIMITS, required=False, allows_nul=allows_nul)
        self.table_rules = rules(columns={n: unlimited(c) for n, c in self.rules.columns.items()})
        """What the table can hold, which is more than the API lets anyone write."""
        self.columns = list(self.rules.columns)
        self._roundings = {
            name: rounding
            for name in self.columns
            if self.rules.columns[name].kind is Kind.FLOAT
            and (rounding := _rounding(database.dialect, self.rules.types[name]))
        }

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
        start, names = MIN_ID, list({"id", *columns})
        while start <= MAX_ID and (
            page := await self._select(names, self.table.c.id.between(start, MAX_ID), ROWS_PER_SCAN)
        ):
            yield page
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
        self, names: list[str], where: ColumnElement[bool], limit: int | None = None
    ) -> list[Values]:
        selected = (null() if name in self._coming else untyped(self.table, name) for name in names)
        query = select(*selected).where(where).order_by(self.table.c.id).limit(limit)
        rows = await self.database.read(self.database.upkeep, query)
        columns = stored_columns(self.table, self.layout, names, rows).values()
        return list(map(dict, map(zip, repeat(names), zip(*columns, strict=True))))


def _rounding(dialect: str, type_: Any) -> Callable[[float], float] | None:
    if dialect == "sqlite":  # which keeps every digit, whatever the declared type
        return None
    if (scale := getattr(type_, "scale", None)) is not None:
        exact, unit = Context(1000, ROUND_HALF_UP, traps=[]), Decimal(1).scaleb(-scale)
        return lambda number: float(exact.quantize(Decimal(repr(number)), unit))
    is_single = type(type_).__name__ == ("FLOAT" if dialect == "mysql" else "REAL")
    return partial(as_single, dialect) if is_single else None
