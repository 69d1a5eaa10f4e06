"""Making a list of changes to shops inside one transaction, with few statements.

First every shop that the list names is locked, in the order of ids. All of shopql's writes lock in
that order, so they queue instead of deadlocking. A locked shop cannot change, so `expect` and
`increment` can then be worked out here, from what the shop holds.

The changes are made in rounds. Round one has each shop's first change, round two its second, and
so on. Within a round no change depends on another, so many can share a statement. The shops are
read back after each round, which gives every change its own result, as the table stored it.
A row of increments to one shop, as a list of sales has, is added up and takes a single round.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import msgspec
from sqlalchemy import Table, bindparam, delete, insert, select, update
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection

from shopql.data.errors import Conflict, RefusedWrite
from shopql.data.records import COUNTS, LargeShop, Shop
from shopql.data.sql.changes import (
    Change,
    Create,
    Delete,
    Update,
    row_to_insert,
    row_to_update,
    shape_of,
    shop_id_of,
    type_id_of,
)
from shopql.data.sql.sequences import follow_ids, insert_with_new_ids
from shopql.data.sql.shop_rows import ShopRows
from shopql.data.sql.tables import shop_types
from shopql.data.sql.write_rules import Rules, as_input_error, time_of_write

T = TypeVar("T")
Row = dict[str, Any]
Outcome = Shop | LargeShop | bool | None
"""The shop after a create or an update, or None if there is none. For a delete, if there was."""

# The event loop serves others whenever a statement is awaited, so this bounds how long it is held.
CHANGES_PER_STEP = 50
# MariaDB turns a list of 1,000 ids into a join, which would lock them in an order of its own.
IDS_PER_LOCK = 250

_OLD_ID = "shopql old id"  # a parameter's name, which must not be that of a column


@dataclass(slots=True)
class _Task:
    index: int
    change: Change
    shop_id: int | None
    outcome: Outcome = None
    counts: Row = field(default_factory=dict)
    """If it is added up with other increments, the counts as it leaves them."""


Run = list[_Task]
"""Changes to one shop that are written as one. It has one change, or else only increments."""


@dataclass
class _Statements:
    """What one step writes. Rows with the same columns are kept together, to share a statement."""

    deletes: list[int] = field(default_factory=list)
    updates: dict[frozenset[str], list[Row]] = field(default_factory=partial(defaultdict, list))
    inserts: dict[frozenset[str], list[tuple[_Task, Row]]] = field(
        default_factory=partial(defaultdict, list)
    )


class ShopTransaction:
    def __init__(
        self,
        connection: AsyncConnection,
        rows: ShopRows,
        rules: Rules,
        known_types: Collection[int],
        read_later: Callable[[int], Awaitable[Shop | Exception | None]],
    ) -> None:
        """`known_types` are the ids of the types that there were when the write was asked for.

        `read_later` reads a large shop after the commit, so that a list's results stay small.
        """
        self._connection = connection
        self._rows = rows
        self._rules = rules
        self._table = rules.table
        self._known_types = known_types
        self._read_later = read_later
        self._now = time_of_write()
        self._is_list = False
        self._added_up = 0
        self._deleted_types: set[int] = set()
        self._existing: set[int] = set()
        """The named shops that exist by now. Each is locked, or was made in this transaction."""
        self._shops: dict[int, Shop] = {}
        """Those of them that have been read since they last changed, except for large ones."""
        self.written_ids: set[int] = set()

    async def make(self, change: Change) -> Outcome:
        [task] = await self._run([change])
        return task.outcome

    async def make_all(self, changes: Sequence[Change]) -> list[Outcome]:
        """An error names the first change that fails. Updating a missing shop is such a failure."""
        self._is_list = True
        return [task.outcome for task in await self._run(changes)]

    async def _run(self, changes: Sequence[Change]) -> list[_Task]:
        tasks = [_Task(index, each, shop_id_of(each)) for index, each in enumerate(changes)]
        # Deleting a type takes its lock first. So it either waits and then finds these shops, or
        # has ended by the time that this lock is granted.
        types = {each for each in map(type_id_of, changes) if each is not None}
        missing_types = types - await self._lock(shop_types, types, shared=True)
        self._deleted_types = {each for each in missing_types if each in self._known_types}
        ids = {task.shop_id for task in tasks if task.shop_id is not None}
        self._existing = await self._lock(self._table, ids, shared=False)
        await self._make_or_find_fault(tasks)
        return tasks

    async def _lock(self, table: Table, ids: set[int], *, shared: bool) -> set[int]:
        """Locks those of the rows that exist, and returns their ids."""
        found: set[int] = set()
        for part in _parts(sorted(ids), IDS_PER_LOCK):
            query = select(table.c.id).where(table.c.id.in_(part)).order_by(table.c.id)
            # A scan of the whole table, which MySQL likes if it is small, would wait for the
            # locks on other rows too.
            query = query.with_hint(table, "FORCE INDEX (PRIMARY)", "mysql")
            # On PostgreSQL, `key_share` leaves others free to rename a type or refer to a shop.
            query = query.with_for_update(read=shared, key_share=True)
            found.update(await self._connection.scalars(query))
        return found

    async def _make_or_find_fault(self, tasks: list[_Task]) -> None:
        """If the changes fail together, they are undone, and each half is tried in its turn.

        That leads to the first change that fails, though the database does not say which row of a
        statement it refused. It also lets through a list that needs its own order, as when one
        shop gives up a unique name and then another takes it.
        """
        if len(tasks) == 1:
            try:
                return await self._make_in_rounds(tasks)
            except RefusedWrite as refusal:
                if self._is_list:
                    refusal.name_change(tasks[0].index)
                raise
        existing = self._existing.copy()
        # This is no `async with`, as MySQL has no savepoint to go back to after a deadlock.
        savepoint = await self._connection.begin_nested()
        try:
            await self._make_in_rounds(tasks)
        except RefusedWrite:
            await savepoint.rollback()
            self._existing, self._shops = existing, {}
            middle = len(tasks) // 2
            await self._make_or_find_fault(tasks[:middle])
            await self._make_or_find_fault(tasks[middle:])
        else:
            await savepoint.commit()

    async def _make_in_rounds(self, tasks: list[_Task]) -> None:
        for round_ in _rounds(tasks):
            round_.sort(key=lambda run: shape_of(run[0].change))
            for step in _parts(round_, CHANGES_PER_STEP):
                await self._make_step(step)

    async def _make_step(self, runs: Sequence[Run]) -> None:
        await self._read(run[0].shop_id for run in runs if _depends_on_shop(run[0].change))
        statements = _Statements()
        for run in runs:
            await self._prepare(run, statements)
        try:
            async with self._rows.layout.writing(self._connection):
                new_ids = await self._execute(statements)
        except DBAPIError as error:
            raise as_input_error(error) or error from None

        kept = [
            (run, new_ids.get(run[0].index, run[0].shop_id))
            for run in runs
            if not isinstance(run[0].change, Delete)
        ]
        await self._read(shop_id for _, shop_id in kept)
        for run, shop_id in kept:
            if self._is_list and shop_id is not None and shop_id not in self._shops:
                for task in run:
                    task.outcome = LargeShop(partial(self._read_later, shop_id))
            else:
                run[-1].outcome = shop = await self._shop(shop_id)
                for task in run[:-1]:
                    task.outcome = shop and msgspec.structs.replace(shop, **task.counts)

    async def _prepare(self, run: Run, statements: _Statements) -> None:
        """Adds what the run writes to `statements`, or raises the reason why it may not."""
        task = run[0]
        change, shop_id = task.change, task.shop_id
        exists = shop_id in self._existing
        if isinstance(change, Create):
            row = row_to_insert(change, self._rules, self._now)
            if exists:
                raise Conflict(f"id {shop_id} is taken.", ["id"])
            statements.inserts[frozenset(row)].append((task, row))
        elif isinstance(change, Update):
            shop = await self._shop(shop_id) if change.depends_on_shop else None
            if shop and len(run) > 1:
                row = await self._add_up(run, shop)
            else:
                row = row_to_update(change, shop, self._rules, self._now)
            if not exists and self._is_list:
                raise Conflict("There is no such shop to update.")
            if exists and row:
                statements.updates[frozenset(row)].append(row | {_OLD_ID: shop_id})
        else:
            task.outcome = exists
            if exists and shop_id is not None:
                statements.deletes.append(shop_id)
        if self._deleted_types and (type_id := type_id_of(change)) in self._deleted_types:
            raise Conflict(f"The type {type_id} has just been deleted.", ["typeId"])
        if shop_id is not None:
            self._shops.pop(shop_id, None)
            self.written_ids.add(shop_id)

    async def _add_up(self, run: Run, shop: Shop) -> Row:
        """Checks each increment against the sum so far, and returns the row that they come to."""
        row: Row = {}
        for task in run:
            assert isinstance(task.change, Update)
            row |= row_to_update(task.change, shop, self._rules, self._now)
            task.counts = {name: row.get(name, getattr(shop, name)) for name in COUNTS}
            shop = msgspec.structs.replace(shop, **task.counts)
            self._added_up += 1
            if self._added_up % CHANGES_PER_STEP == 0:
                await asyncio.sleep(0)
        return row

    async def _execute(self, statements: _Statements) -> dict[int, int]:
        """Returns the ids that the database has picked, by the indexes of their changes."""
        connection, table = self._connection, self._table
        if statements.deletes:
            await follow_ids(connection, table)  # or a deleted id could be picked later
            by_id = delete(table).where(table.c.id == bindparam(_OLD_ID))
            await connection.execute(by_id, [{_OLD_ID: each} for each in statements.deletes])
            self._existing.difference_update(statements.deletes)
        for rows in statements.updates.values():
            await connection.execute(update(table).where(table.c.id == bindparam(_OLD_ID)), rows)

        new_ids: dict[int, int] = {}
        for columns, group in statements.inserts.items():
            if "id" in columns:
                await connection.execute(insert(table), [row for _, row in group])
                self._existing.update(row["id"] for _, row in group)
        if statements.inserts:
            await follow_ids(connection, table)
        for columns, group in statements.inserts.items():
            if "id" not in columns:
                ids = await insert_with_new_ids(connection, table, [row for _, row in group])
                new_ids.update(zip((task.index for task, _ in group), ids, strict=True))
        self._existing.update(new_ids.values())
        self.written_ids.update(new_ids.values())
        return new_ids

    async def _read(self, ids: Iterable[int | None]) -> None:
        """Fills `_shops` with those of these shops that exist and are not large."""
        if wanted := [each for each in ids if each in self._existing and each not in self._shops]:
            found: Iterable[Any] = await self._connection.execute(self._rows.batch, {"ids": wanted})
            for row in found:
                if row.id is not None:
                    self._shops[row.id] = self._rows.shop(row)

    async def _shop(self, shop_id: int | None) -> Shop | None:
        if shop_id is None or shop_id not in self._existing:
            return None
        if shop_id in self._shops:
            return self._shops[shop_id]
        row = (await self._connection.execute(self._rows.one, {"id": shop_id})).one()
        return self._rows.shop(row)


def _depends_on_shop(change: Change) -> bool:
    return isinstance(change, Update) and change.depends_on_shop


def _only_increments(change: Change) -> bool:
    return isinstance(change, Update) and change.only_increments


def _rounds(tasks: list[_Task]) -> list[list[Run]]:
    runs_by_shop: defaultdict[int, list[Run]] = defaultdict(list)
    for task in tasks:
        if task.shop_id is not None:
            runs = runs_by_shop[task.shop_id]
            if runs and _only_increments(runs[-1][0].change) and _only_increments(task.change):
                runs[-1].append(task)
            else:
                runs.append([task])
    rounds: defaultdict[int, list[Run]] = defaultdict(list)
    for shop_id in sorted(runs_by_shop):  # as inserting an id locks it too
        for number, run in enumerate(runs_by_shop[shop_id]):
            rounds[number].append(run)
    # New shops with no id go last, so that none is given an id that a later change names.
    return [*rounds.values(), [[task] for task in tasks if task.shop_id is None]]


def _parts(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))
