"""The transactions that write shops, by rules that follow the table without reading it for each."""

import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from sqlalchemy.ext.asyncio import AsyncConnection

from shopql.data.errors import BadInput, StatementRefused
from shopql.data.freshness import FRESH_SECONDS
from shopql.data.sql.connections.database import Database
from shopql.data.sql.reads.shop_rows import ShopRows
from shopql.data.sql.reads.store import Store
from shopql.data.sql.structure.own_fields import shops_with
from shopql.data.sql.writes.changes import Change
from shopql.data.sql.writes.hooks import HookFailed, Terms
from shopql.data.sql.writes.sharing import what_may_share
from shopql.data.sql.writes.shop_transaction import Reflection, ShopTransaction
from shopql.data.sql.writes.write_rules import Rules

T = TypeVar("T")
Work = Callable[[ShopTransaction], Awaitable[T]]


class ShopWrites:
    def __init__(self, database: Database, store: Store) -> None:
        self.queue = database.writes
        self._database = database
        self._store = store
        self._reflection: Reflection | None = None

    def may_share(self, change: Change) -> bool:
        """False if it must be made alone, as far as that is known without asking."""
        return self._reflection is None or self._reflection.may_share(change)

    async def write(self, work: Work[T], terms: Terms) -> T:
        """Runs `work` in a transaction, and commits it."""
        try:
            return await self._write_by_rules(work, terms)
        except HookFailed as failure:
            error = failure.error
        raise error

    async def _write_by_rules(self, work: Work[T], terms: Terms) -> T:
        """Goes by a reflection that is up to a second old, but refuses nothing by one. If the write
        is refused and the table turns out to have been altered, it is tried once more.
        """
        earlier = self._reflection
        try:
            return await self._transact(work, terms)
        except (BadInput, StatementRefused):
            if earlier is None:
                raise
            await self._store.read_layout()
            rows = await self._store.shop_rows()
            table = await self._database.write(self.queue, partial(self._reflect, rows))
            if rows is earlier.rows and table.rules.definition == earlier.rules.definition:
                raise
        return await self._transact(work, terms)

    async def _transact(self, work: Work[T], terms: Terms) -> T:
        rows = await self._store.shop_rows()

        async def attempt(connection: AsyncConnection) -> T:
            table, now = self._reflection, time.monotonic()
            if table is None or table.rows is not rows or now >= table.time + FRESH_SECONDS:
                table = await self._reflect(rows, connection)
            return await work(ShopTransaction(connection, table, self._store, terms))

        return await self._database.write(self.queue, attempt)

    async def _reflect(self, rows: ShopRows, connection: AsyncConnection) -> Reflection:
        now, fields = time.monotonic(), rows.layout.own_fields
        zone = rows.layout.writing_zone
        rules = await connection.run_sync(Rules, shops_with(fields), zone, fields)
        self._reflection = Reflection(rows, rules, await what_may_share(connection, rules), now)
        return self._reflection
