"""Reading and writing shops in SQL."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from datetime import UTC, datetime, tzinfo
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import Executable, delete, insert, select, update
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection

from shopql.data.errors import Conflict, StatementRefused
from shopql.data.ids import MAX_ID, MIN_ID
from shopql.data.own_fields import OwnFields
from shopql.data.records import Answer, LargeShop, Shop, ShopType
from shopql.data.sql.database import Database
from shopql.data.sql.default_zone import default_zone
from shopql.data.sql.lanes import Lane
from shopql.data.sql.layout import Layout
from shopql.data.sql.sequences import follow_ids, insert_with_new_ids
from shopql.data.sql.shop_rows import ShopRows
from shopql.data.sql.tables import shop_types, shops
from shopql.data.sql.write_rules import Rules, as_input_error

T = TypeVar("T")

IDS_PER_SCAN = 5000
LARGE_READS_AT_ONCE = 2


class Store:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.own_fields = OwnFields()
        self._rows: ShopRows | None = None
        self._reading_layout = asyncio.Lock()
        self._reading_large = asyncio.Semaphore(LARGE_READS_AT_ONCE)
        self._looks_begun = self._last_look = 0

    @property
    def layout(self) -> Layout:
        """It is known once any read has succeeded."""
        assert self._rows is not None
        return self._rows.layout

    def zone(self) -> tzinfo:
        """The database's default zone."""
        return self.layout.zone

    async def read_layout(self) -> Layout:
        """Looks at the table's columns again. Later reads select the ones that it has now."""
        # One look at a time, so that an older one never replaces a newer. Those who have waited
        # for their turn share the first look that began after they asked.
        asked_after = self._looks_begun
        async with self._reading_layout:
            if self._rows and self._last_look > asked_after:
                return self._rows.layout
            self._looks_begun += 1
            zone = self.zone() if self._rows else await default_zone(self._database)
            layout = await Layout.read(self._database, shops, zone)
            if self._rows is None or self._rows.layout != layout:
                self._rows = ShopRows(layout)
                self.own_fields.replace(layout.own_fields)
            self._last_look = self._looks_begun
            return layout

    async def read(self, ids: Collection[int], lane: Lane | None = None) -> dict[int, Answer]:
        """An answer for every id, from one query. It goes in the lane for reads by default."""
        rows, found = await self._select(lane, lambda rows: rows.batch, ids=list(ids))
        answers: dict[int, Answer] = dict.fromkeys(ids)
        for row in found:
            if row.id is None:
                answers[row.wanted_id] = LargeShop(partial(self._read_large, row.wanted_id, lane))
            else:
                answers[row.id] = _shop_or_error(rows, row)
        return answers

    async def read_in_parts(
        self, ids: Collection[int], lane: Lane | None = None
    ) -> AsyncIterator[dict[int, Shop | Exception | None]]:
        """The answers of one query, and then, one at a time, the shops too large for that."""
        answers = (await self.read(ids, lane) if ids else {}).items()
        yield {i: answer for i, answer in answers if not isinstance(answer, LargeShop)}
        for shop_id, answer in answers:
            if isinstance(answer, LargeShop):
                yield {shop_id: await answer.read()}

    async def read_types(self) -> list[ShopType]:
        """By sort, then id. Those without a sort come last."""
        query = select(*(shop_types.c[name] for name in ShopType.__struct_fields__))
        query = query.order_by(shop_types.c.sort.is_(None), shop_types.c.sort, shop_types.c.id)
        found = await self._database.read(self._database.upkeep, query)
        return [ShopType(**row._asdict()) for row in found]

    async def scan_ids(self) -> AsyncIterator[list[int]]:
        """All ids in order, a page at a time."""
        start = MIN_ID
        while start <= MAX_ID:
            query = select(shops.c.id).where(shops.c.id.between(start, MAX_ID))
            query = query.order_by(shops.c.id).limit(IDS_PER_SCAN)
            ids = [row[0] for row in await self._database.read(self._database.upkeep, query)]
            yield ids
            if len(ids) < IDS_PER_SCAN:
                return
            start = ids[-1] + 1

    async def create(self, values: Mapping[str, Any]) -> Shop:
        async def work(connection: AsyncConnection, rows: ShopRows) -> Shop:
            now = _now()
            rules = await Rules.of(connection, shops, rows.layout.writing_zone)
            row = rules.for_insert({**values, "create_time": now, "update_time": now})
            async with rows.layout.writing(connection):
                if "id" in row:
                    await connection.execute(insert(shops).values(row))
                    await follow_ids(connection, shops)
                    shop_id = row["id"]
                else:
                    await follow_ids(connection, shops)
                    [shop_id] = await insert_with_new_ids(connection, shops, [row])
            shop = await _read_back(connection, rows, shop_id)
            assert shop is not None
            return shop

        try:
            return await self._write(work)
        except Conflict:
            if values.get("id") is None:
                raise
            raise Conflict(f"id {values['id']} is taken, or another unique value is.") from None

    async def update(self, shop_id: int, values: Mapping[str, Any]) -> Shop | None:
        async def work(connection: AsyncConnection, rows: ShopRows) -> Shop | None:
            if values:
                # Only the given columns are set, so patches to different ones both survive.
                rules = await Rules.of(connection, shops, rows.layout.writing_zone)
                change = update(shops).values(rules.for_update({**values, "update_time": _now()}))
                async with rows.layout.writing(connection):
                    await connection.execute(change.where(shops.c.id == shop_id))
            return await _read_back(connection, rows, shop_id)

        return await self._write(work)

    async def delete(self, shop_id: int) -> bool:
        async def work(connection: AsyncConnection, rows: ShopRows) -> bool:
            await follow_ids(connection, shops)
            async with rows.layout.writing(connection):
                result = await connection.execute(delete(shops).where(shops.c.id == shop_id))
            return result.rowcount > 0

        return await self._write(work)

    async def _read_large(self, shop_id: int, lane: Lane | None) -> Shop | Exception | None:
        async with self._reading_large:
            rows, found = await self._select(lane, lambda rows: rows.one, id=shop_id)
            return _shop_or_error(rows, found[0]) if found else None

    async def _select(
        self, lane: Lane | None, query: Callable[[ShopRows], Executable], **parameters: Any
    ) -> tuple[ShopRows, Sequence[Any]]:
        rows, lane = await self._known_rows(), lane or self._database.reads
        try:
            return rows, await self._database.read(lane, query(rows), **parameters)
        except StatementRefused:
            if await self.read_layout() == rows.layout:
                raise
            return await self._select(lane, query, **parameters)  # a column has been dropped

    async def _known_rows(self) -> ShopRows:
        while self._rows is None:
            await self.read_layout()
        return self._rows

    async def _write(self, work: Callable[[AsyncConnection, ShopRows], Awaitable[T]]) -> T:
        rows = await self._known_rows()

        async def explained(connection: AsyncConnection) -> T:
            try:
                return await work(connection, rows)
            except DBAPIError as error:
                raise as_input_error(error) or error from None

        return await self._database.write(self._database.writes, explained)


def _shop_or_error(rows: ShopRows, row: Any) -> Shop | Exception:
    try:
        return rows.shop(row)
    except ValueError as error:
        return ValueError(f"Row {row.id} of tb_shop is malformed: {error}")


async def _read_back(connection: AsyncConnection, rows: ShopRows, shop_id: int) -> Shop | None:
    row = (await connection.execute(rows.own.one, {"id": shop_id})).first()
    return None if row is None else rows.own.shop(row)


def _now() -> datetime:
    # Whole seconds, which every table holds without rounding.
    return datetime.now(UTC).replace(microsecond=0)
