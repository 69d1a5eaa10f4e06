"""Reading the columns that the index holds from tb_shop, a bounded page at a time."""

from collections.abc import AsyncIterator
from datetime import UTC, date
from typing import Any

from sqlalchemy import Text, bindparam, case, cast, column, func, select, table, text
from sqlalchemy.sql import quoted_name

from shopql.data.columns import Kind
from shopql.data.ids import MAX_ID
from shopql.data.lists import MAX_LIST_LENGTH
from shopql.data.records import to_epoch_millis
from shopql.data.search.criteria import MAX_VALUE_LENGTH
from shopql.data.search.messages import HIDDEN, Holding, Rows
from shopql.data.sql.connections.database import Database
from shopql.data.sql.structure.layout import Holds, Layout
from shopql.data.sql.structure.tables import is_among_ids, shops
from shopql.data.util.pages import pages_of

VALUES_PER_PAGE = 14_000
"""That is 1,000 rows without own fields, which hold up the worker for a few milliseconds."""

FIXED_COLUMNS = {
    "type_id": Holding.INTEGER,
    "area": Holding.TEXT | Holding.WORDS,
    "address": Holding.WORDS,
    "x": Holding.NUMBER,
    "y": Holding.NUMBER,
    "avg_price": Holding.NUMBER,
    "sold": Holding.COUNT,
    "comments": Holding.COUNT,
    "score": Holding.COUNT,
    "create_time": Holding.TIME,
    "update_time": Holding.TIME,
    "open_hours": Holding.HOURS,
}
_OWN_HOLDINGS = {
    Kind.TEXT: Holding.TEXT,
    Kind.LIST: Holding.LIST,
    Kind.INTEGER: Holding.INTEGER,
    Kind.FLOAT: Holding.NUMBER,
    Kind.BOOLEAN: Holding.FLAG,
}

_TRIGGER_VERSION = {
    # SQLite keeps no version of a trigger, so any change to the file's schema counts.
    "sqlite": "SELECT schema_version FROM pragma_schema_version",
    "mysql": (
        "SELECT max(created) FROM information_schema.triggers "
        "WHERE event_object_schema = DATABASE() AND event_object_table = 'tb_shop' "
        "AND left(trigger_name, 7) = 'shopql_'"
    ),
    # A row's xmin is the transaction that wrote it, so it also changes when a restore disables
    # the triggers for a while.
    "postgresql": (
        "SELECT sum(xmin::text::bigint) FROM pg_trigger "
        "WHERE tgrelid = to_regclass('tb_shop') AND starts_with(tgname, 'shopql_')"
    ),
}


class IndexedTable:
    def __init__(self, database: Database, layout: Layout) -> None:
        self.columns = dict(FIXED_COLUMNS)
        """By the name that filters use, which for an own field is its `attribute`."""
        self._database = database
        self._layout = layout
        # These columns have no types, so that each value comes as the driver gives it.
        rows = table(shops.name, column("id", shops.c.id.type), column("name"))
        shop_id, name = rows.c.id, rows.c.name
        selected = [
            _readable(column(each), holding, database.dialect)
            for each, holding in FIXED_COLUMNS.items()
        ]
        for field in layout.own_fields:
            holding = _OWN_HOLDINGS[field.kind]
            self.columns[field.attribute] = holding | Holding.WORDS if field.searchable else holding
            own: Any = column(quoted_name(field.column, quote=True))
            # As it is, PostgreSQL's driver would widen a REAL of 4.1 to 4.0999999. A list may be
            # of the type JSON, which has no start to take.
            if field.kind in (Kind.FLOAT, Kind.LIST) and database.dialect == "postgresql":
                own = cast(own, Text)
            selected.append(_readable(own, holding, database.dialect))
        if layout.hiding_rule:
            self.columns[HIDDEN] = Holding.COUNT
            selected.append(layout.is_hidden())

        self._in_own_zone = [
            n
            for n, each in enumerate(FIXED_COLUMNS, 2)
            if layout.holds(each) is Holds.WALL_CLOCK and layout.zone is not UTC
        ]
        """The indexes in a row of the times that the table holds with no zone."""

        self.page_size = VALUES_PER_PAGE // (2 + len(selected))
        page = select(shop_id, _start_of(name), *selected).order_by(shop_id)
        from_id = page.where(shop_id.between(bindparam("low"), MAX_ID))
        self._from_id = from_id.limit(bindparam("size"))
        self._by_ids = page.where(is_among_ids(shop_id, database.dialect))
        self._one = select(shop_id, name, *selected).where(shop_id == bindparam("wanted"))

    async def page_from(self, low: int, size: int) -> AsyncIterator[Rows]:
        """The next rows from this id on. The table's last part reaches up to MAX_ID."""
        rows = await self._read_rows(self._from_id, low=low, size=size)
        high = rows[-1][0] if len(rows) == size else MAX_ID
        async for part in self._with_whole_names(Rows(rows, low, high)):
            yield part

    async def rows_of(self, ids: list[int]) -> AsyncIterator[Rows]:
        """The rows of these ids, which must be in order."""
        for some in pages_of(ids, self.page_size):
            rows = await self._read_rows(self._by_ids, ids=some)
            async for part in self._with_whole_names(Rows(rows, some[0], some[-1], some)):
                yield part

    async def count(self, low: int, high: int) -> int:
        [(count,)] = await self._read(select(func.count()).where(shops.c.id.between(low, high)))
        return int(count)

    async def ids(self, low: int, high: int, limit: int) -> list[int]:
        query = select(shops.c.id).where(shops.c.id.between(low, high)).order_by(shops.c.id)
        return [shop_id for (shop_id,) in await self._read(query.limit(limit))]

    async def trigger_version(self) -> object:
        """Changes when the table's triggers are made anew, however briefly they were gone."""
        query = text(_TRIGGER_VERSION[self._database.dialect])
        return await self._database.read(self._database.indexing, query)

    async def _with_whole_names(self, page: Rows) -> AsyncIterator[Rows]:
        """A page has only the start of a very long name. It is split after each such row, which
        is read again by itself, so that the worker never holds two such names at once."""
        low, start = page.low, 0
        for place, row in enumerate(page.rows):
            if type(row[1]) is str and len(row[1]) > MAX_VALUE_LENGTH:
                whole = await self._read_rows(self._one, wanted=row[0])
                yield Rows(page.rows[start:place] + whole, low, row[0], page.ids)
                low, start = row[0] + 1, place + 1
        if low <= page.high:
            yield Rows(page.rows[start:], low, page.high, page.ids)

    async def _read_rows(self, query: Any, **parameters: Any) -> list[tuple[Any, ...]]:
        rows = await self._read(query, **parameters)
        return list(map(self._with_instants, rows)) if self._in_own_zone else rows

    def _with_instants(self, row: tuple[Any, ...]) -> tuple[Any, ...]:
        values = list(row)
        for n in self._in_own_zone:
            if isinstance(values[n], date):
                values[n] = to_epoch_millis(self._layout.moment(values[n], Holds.WALL_CLOCK))
        return tuple(values)

    async def _read(self, query: Any, **parameters: Any) -> list[tuple[Any, ...]]:
        rows = await self._database.read(self._database.indexing, query, **parameters)
        return list(map(tuple, rows))


def _readable(value: Any, holding: Holding, dialect: str) -> Any:
    """The column in a form in which no row's value can fail or swell the page that it is on."""
    if holding in Holding.TEXT | Holding.WORDS | Holding.HOURS:
        return _start_of(value)
    if holding is Holding.LIST:
        return _start_of(value, MAX_LIST_LENGTH)
    if holding is Holding.TIME and dialect == "postgresql":
        # An infinite time counts as none. The time itself is not read as text, which depends on
        # the session's zone: the audit would take a change of that for a change of every row.
        return case((cast(value, Text).not_like("%infinity"), value))
    return value


def _start_of(value: Any, limit: int = MAX_VALUE_LENGTH) -> Any:
    """One character more than the limit, so that a text cut short equals no filter's value."""
    return func.substr(value, text("1"), text(str(limit + 1)))
