"""Writing a file's rows into the table, many to a statement, inside the import's transaction."""

import pickle
import tempfile
from collections.abc import Callable
from itertools import groupby
from typing import Any, Self

from sqlalchemy import Executable, Table, bindparam, func, insert, select, update
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection

from shopql.data.errors import BadInput
from shopql.data.files.columns import TYPE_NAME
from shopql.data.files.rows import BadRow, Row
from shopql.data.sql.sequences import follow_ids
from shopql.data.sql.tables import shop_types, shops
from shopql.data.sql.write_rules import Rules, as_input_error


class Writer:
    def __init__(
        self,
        connection: AsyncConnection,
        table: Table,
        rules: Rules,
        reject: Callable[[BadRow], None],
    ) -> None:
        self.added = self.updated = self.new_types = 0
        self._connection = connection
        self._table = table
        self._rules = rules
        self._reject = reject
        self._postponed_pages = 0

    async def __aenter__(self) -> Self:
        if self._connection.dialect.name == "sqlite":
            await self._connection.exec_driver_sql("PRAGMA cache_size = -64000")  # KiB, for indexes
        self._type_rules = await Rules.of(self._connection, shop_types, zone=None)
        # Of two types with one name, the first.
        known = select(shop_types.c.name, shop_types.c.id).order_by(shop_types.c.id.desc())
        self._type_ids = {row.name: row.id for row in await self._connection.execute(known)}
        self._highest_type = await self._connection.scalar(select(func.max(shop_types.c.id))) or 0
        self._highest_used = await self._connection.scalar(select(func.max(shops.c.type_id))) or 0
        self._postponed = tempfile.TemporaryFile()  # noqa: SIM115
        return self

    async def __aexit__(self, *_: object) -> None:
        self._postponed.close()

    async def write(self, rows: list[Row]) -> None:
        ids = [row.values["id"] for row in rows if "id" in row.values]
        query = select(self._table.c.id).where(self._table.c.id.in_(ids)).with_for_update()
        existing = set(await self._connection.scalars(query)) if ids else set()

        updates: list[Row] = []
        inserts: list[Row] = []
        without_id: list[Row] = []
        for row in rows:
            is_new = row.values.get("id") not in existing
            try:
                await self._complete(row.values, is_new)
            except BadInput as error:
                absent = " (--map names its column)" if error.field == "name" else ""
                self._reject(BadRow(row.line, f"{error}{absent}"))
            else:
                (updates if not is_new else inserts if "id" in row.values else without_id).append(
                    row
                )

        by_id = update(self._table).where(self._table.c.id == bindparam("old_id"))
        for row in updates:
            row.values["old_id"] = row.values.pop("id")
        changing = [row for row in updates if len(row.values) > 1]
        self.updated += len(updates) - len(changing) + await self._execute(by_id, changing)
        self.added += await self._execute(insert(self._table), inserts)

        # These go last. An id picked for one now could be that of a row further down the file.
        if without_id:
            pickle.dump(without_id, self._postponed)
            self._postponed_pages += 1

    async def finish(self, on_progress: Callable[[int], None]) -> None:
        for table in (self._table, shop_types):
            await follow_ids(self._connection, table)
        self._postponed.seek(0)
        for _ in range(self._postponed_pages):
            self.added += await self._execute(insert(self._table), pickle.load(self._postponed))
            on_progress(self.added + self.updated)

    async def _complete(self, values: dict[str, Any], is_new: bool) -> None:
        """Fills in what the table needs, and turns a type's name into its id."""
        checks = self._rules.checks
        by_name = TYPE_NAME in values and values.get("type_id") is None
        type_name = values.pop(TYPE_NAME, None)
        if (values.get("type_id") or 0) > self._highest_used:
            self._highest_used = values["type_id"]
        if is_new:
            for column in self._rules.required:
                if column not in values and not (column == "type_id" and by_name):
                    values[column] = checks[column](None)
        if by_name and type_name:
            values["type_id"] = await self._type_id(type_name)
        elif by_name or values.get("type_id", 0) is None:
            values["type_id"] = checks["type_id"](None)

    async def _type_id(self, name: str) -> int:
        if name not in self._type_ids:
            try:
                # Shops may point at a type that is missing, and must not get this one by chance.
                dangling = self._highest_used > self._highest_type
                new_id = self._highest_used + 1 if dangling else None
                row = self._type_rules.for_insert({"id": new_id, "name": name})
            except BadInput as error:
                raise BadInput(f"the type {name!r}:", f"its {error}") from None
            await follow_ids(self._connection, shop_types)
            result = await self._connection.execute(insert(shop_types).values(row))
            self._type_ids[name] = result.inserted_primary_key[0]  # type: ignore[index]
            self._highest_type = self._type_ids[name]
            self.new_types += 1
        return int(self._type_ids[name])

    async def _execute(self, statement: Executable, rows: list[Row]) -> int:
        """Returns how many rows went in."""
        groups = groupby(rows, lambda row: row.values.keys())
        return sum([await self._execute_alike(statement, list(group)) for _, group in groups])

    async def _execute_alike(self, statement: Executable, rows: list[Row]) -> int:
        try:
            async with self._connection.begin_nested():
                await self._connection.execute(statement, [row.values for row in rows])
        except DBAPIError as error:
            reason = as_input_error(error)
            if reason is None:
                raise
            # The table has a constraint of its own. One by one shows which row breaks it.
            if len(rows) > 1:
                return sum([await self._execute_alike(statement, [row]) for row in rows])
            self._reject(BadRow(rows[0].line, str(reason).rstrip(".")))
            return 0
        return len(rows)
