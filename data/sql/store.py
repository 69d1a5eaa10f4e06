"""Reading and writing shops in SQL."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, TypeVar

from sqlalchemy import Table, delete, insert, text, update
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection
from sqlmodel import col, select

from shopql.data.errors import BadInput, Conflict
from shopql.data.ids import MAX_ID, MIN_ID
from shopql.data.records import Answer, Shop, ShopType, shop_from_row
from shopql.data.sql.database import Database, error_code
from shopql.data.sql.tables import ShopRow, ShopTypeRow, shops
from shopql.data.sql.write_rules import Rules, as_input_error

T = TypeVar("T")

IDS_PER_SCAN = 5000

_OUT_OF_IDS = {"2200H", 167, 1467}
_SQLITE_LAST_ID = text("SELECT seq FROM sqlite_sequence WHERE name = 'tb_shop'")


class Store:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def read(self, ids: Sequence[int]) -> dict[int, Answer]:
        """An answer for every id, from one query."""
        query = select(ShopRow).where(col(ShopRow.id).in_(ids))
        answers: dict[int, Answer] = dict.fromkeys(ids)
        for row in await self._database.read(self._database.reads, query):
            try:
                answers[row[0]] = shop_from_row(tuple(row))
            except ValueError as error:
                answers[row[0]] = ValueError(f"Row {row[0]} of tb_shop is malformed: {error}")
        return answers

    async def read_types(self) -> list[ShopType]:
        """By sort, then id. Those without a sort come last."""
        query = select(ShopTypeRow.id, ShopTypeRow.name, ShopTypeRow.icon, ShopTypeRow.sort)
        sort = col(ShopTypeRow.sort)
        query = query.order_by(sort.is_(None), sort, col(ShopTypeRow.id))
        return [ShopType(*row) for row in await self._database.read(self._database.upkeep, query)]

    async def scan_ids(self) -> AsyncIterator[list[int]]:
        """All ids in order, a page at a time."""
        start = MIN_ID
        while start <= MAX_ID:
            query = select(ShopRow.id).where(col(ShopRow.id).between(start, MAX_ID))
            query = query.order_by(col(ShopRow.id)).limit(IDS_PER_SCAN)
            ids = [row[0] for row in await self._database.read(self._database.upkeep, query)]
            yield ids
            if len(ids) < IDS_PER_SCAN:
                return
            start = ids[-1] + 1

    async def create(self, values: Mapping[str, Any]) -> Shop:
        async def work(connection: AsyncConnection) -> Shop:
            now = _now()
            rules = await Rules.of(connection, shops)
            row = rules.for_insert({**values, "create_time": now, "update_time": now})
            if "id" in row:
                await connection.execute(insert(shops).values(row))
                await follow_ids(connection, shops)
                shop_id = row["id"]
            else:
                shop_id = await _insert_with_new_id(connection, row)
            shop = await _read_back(connection, shop_id)
            assert shop is not None
            return shop

        try:
            return await self._write(work)
        except Conflict:
            if values.get("id") is None:
                raise
            raise Conflict(f"id {values['id']} is taken, or another unique value is.") from None

    async def update(self, shop_id: int, values: Mapping[str, Any]) -> Shop | None:
        async def work(connection: AsyncConnection) -> Shop | None:
            if values:
                # Only the given columns are set, so patches to different ones both survive.
                row = (await Rules.of(connection, shops)).for_update(values)
                change = update(shops).values({**row, "update_time": _now()})
                await connection.execute(change.where(shops.c.id == shop_id))
            return await _read_back(connection, shop_id)

        return await self._write(work)

    async def delete(self, shop_id: int) -> bool:
        async def work(connection: AsyncConnection) -> bool:
            await follow_ids(connection, shops)
            result = await connection.execute(delete(shops).where(shops.c.id == shop_id))
            return result.rowcount > 0

        return await self._write(work)

    async def _write(self, work: Callable[[AsyncConnection], Awaitable[T]]) -> T:
        async def explained(connection: AsyncConnection) -> T:
            try:
                return await work(connection)
            except DBAPIError as error:
                raise as_input_error(error) or error from None

        return await self._database.write(self._database.writes, explained)


async def follow_ids(connection: AsyncConnection, table: Table) -> None:
    """Moves PostgreSQL's sequence past the ids in `table`, as the other databases do unasked."""
    if connection.dialect.name == "postgresql":
        await connection.execute(
            text(
                "SELECT setval(sequence, highest) FROM "
                f"(SELECT pg_get_serial_sequence('{table.name}', 'id')::regclass AS sequence, "
                f"max(id) AS highest FROM {table.name}) AS ids "
                "WHERE highest > coalesce(pg_sequence_last_value(sequence), 0)"
            )
        )


async def _insert_with_new_id(connection: AsyncConnection, row: dict[str, Any]) -> int:
    exhausted = BadInput("id", "must be given, because the highest possible id has been used")
    await follow_ids(connection, shops)
    try:
        result = await connection.execute(insert(shops).values(row))
    except DBAPIError as error:
        code = error_code(error)
        # SQLite reports it as it does a full disk.
        if code in _OUT_OF_IDS or (
            code == "SQLITE_FULL" and await connection.scalar(_SQLITE_LAST_ID) == MAX_ID
        ):
            raise exhausted from None
        raise
    shop_id: int = result.inserted_primary_key[0]  # type: ignore[index]
    if shop_id > MAX_ID:
        raise exhausted
    return shop_id


async def _read_back(connection: AsyncConnection, shop_id: int) -> Shop | None:
    row = (await connection.execute(select(ShopRow).where(ShopRow.id == shop_id))).first()
    return None if row is None else shop_from_row(tuple(row))


def _now() -> datetime:
    # Whole seconds, which every table holds without rounding.
    return datetime.now(UTC).replace(microsecond=0)
