"""Writing shop types in SQL. Values are as a client sent them, by their names in the API."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from sqlalchemy import delete, func, select, update
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection

from shopql.data.errors import BadInput, Conflict, InvalidFields
from shopql.data.ids import parse_id
from shopql.data.records import BLANKS, ShopType
from shopql.data.sql.connections.database import Database
from shopql.data.sql.reads.store import SELECT_TYPES, Store
from shopql.data.sql.structure.layout import Layout
from shopql.data.sql.structure.tables import shop_types, shops
from shopql.data.sql.writes.changes import Fields
from shopql.data.sql.writes.refusals import as_input_error
from shopql.data.sql.writes.row_locks import lock_rows
from shopql.data.sql.writes.sequences import follow_ids, insert_rows
from shopql.data.sql.writes.write_rules import Rules, time_of_write

T = TypeVar("T")


@dataclass
class TypeTransaction:
    connection: AsyncConnection
    rules: Rules

    async def create(self, values: Fields) -> ShopType | None:
        faults, now = _blank_name(values), time_of_write()
        row = self.rules.new_row({**values, "createTime": now, "updateTime": now}, faults)
        InvalidFields.raise_any(faults)
        if "id" in row and await self._read(row["id"]):
            raise Conflict(f"id {row['id']} is taken.", ["id"])
        [type_id] = await insert_rows(self.connection, shop_types, [row])
        # Shops may point at a type that is missing, and must not get the new one by chance.
        if "id" not in row and await self._a_shop_of(type_id) is not None:
            highest = (select(func.max(each)) for each in (shops.c.type_id, shop_types.c.id))
            unused = max([await self.connection.scalar(each) for each in highest]) + 1
            await self.connection.execute(delete(shop_types).where(shop_types.c.id == type_id))
            return await self.create({**values, "id": unused})
        return await self._read(type_id)

    async def update(self, sent_id: str, values: Fields) -> ShopType | None:
        if (type_id := parse_id(sent_id)) is None:
            return None
        faults = _blank_name(values)
        row = self.rules.stored({**values, "updateTime": time_of_write()}, faults)
        InvalidFields.raise_any(faults)
        locked, _ = await lock_rows(self.connection, shop_types, {type_id})
        if not locked:
            return None
        if values:
            await self.connection.execute(update(shop_types).where(shop_types.c.id == type_id), row)
        return await self._read(type_id)

    async def delete(self, sent_id: str) -> bool:
        if (type_id := parse_id(sent_id)) is None:
            return False
        # A write that gives a shop this type holds a shared lock on it until it commits. So once
        # this lock is granted, the next statement sees every such shop.
        locking = select(shop_types.c.id).where(shop_types.c.id == type_id).with_for_update()
        if await self.connection.scalar(locking) is None:
            return False
        if (shop_id := await self._a_shop_of(type_id)) is not None:
            raise Conflict(f"The type {type_id} is in use: the shop {shop_id} has it.")
        await follow_ids(self.connection, shop_types)  # or the deleted id could be picked later
        await self.connection.execute(delete(shop_types).where(shop_types.c.id == type_id))
        return True

    async def _a_shop_of(self, type_id: int) -> int | None:
        query = select(shops.c.id).where(shops.c.type_id == type_id).limit(1)
        shop_id: int | None = await self.connection.scalar(query)
        return shop_id

    async def _read(self, type_id: int) -> ShopType | None:
        query = SELECT_TYPES.where(shop_types.c.id == type_id)
        row = (await self.connection.execute(query)).first()
        return None if row is None else ShopType(**row._asdict())


class TypeWrites:
    def __init__(self, database: Database, store: Store) -> None:
        self._database = database
        self._store = store
        # Reading a layout uses the queue of the background work, which many at once would fill.
        self._reading_layout = asyncio.Lock()

    async def write(self, work: Callable[[TypeTransaction], Awaitable[T]]) -> T:
        """Types are seldom written, and nothing watches their table, so each write looks at it."""
        zone = (await self._store.shop_rows()).layout.zone
        async with self._reading_layout:
            layout = await Layout.read(self._database, shop_types, zone)

        async def explained(connection: AsyncConnection) -> T:
            rules = await connection.run_sync(Rules, shop_types, layout.writing_zone)
            try:
                async with layout.writing(connection):
                    return await work(TypeTransaction(connection, rules))
            except DBAPIError as error:
                raise as_input_error(error, rules) or error from None

        return await self._database.write(self._database.writes, explained)


def _blank_name(values: Fields) -> list[BadInput]:
    """The table may hold types with no name, but the API makes none."""
    is_blank = "name" in values and not (values["name"] or "").strip(BLANKS)
    return [BadInput("name", "must not be empty")] if is_blank else []
