"""Making changes to shops inside one transaction, with few statements.

First every shop that the changes name is locked. A locked shop cannot change, so `expect` and
`increment` can then be worked out here, from what the shop holds.

The changes are made in steps, which `steps.py` explains. The shops are read back after each step,
which gives the results as the table has stored them.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from functools import partial, reduce
from operator import or_
from typing import Any

from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection

from shopql.data.errors import Conflict, RefusedWrite
from shopql.data.hiding import require_usable
from shopql.data.records import LargeShop, Shop
from shopql.data.sql.reads.shop_rows import ShopRows
from shopql.data.sql.structure.tables import shop_types
from shopql.data.sql.writes.changes import (
    Change,
    Create,
    Delete,
    Outcome,
    Update,
    row_to_insert,
    row_to_update,
    shop_after,
    shop_id_of,
    type_id_of,
)
from shopql.data.sql.writes.hooks import Pair, Terms, run_hooks
from shopql.data.sql.writes.refusals import as_input_error
from shopql.data.sql.writes.row_locks import lock_rows
from shopql.data.sql.writes.steps import CHANGES_PER_STEP, Entry, Row, Run, Statements, steps
from shopql.data.sql.writes.write_rules import Rules, time_of_write


class ShopTransaction:
    def __init__(
        self,
        connection: AsyncConnection,
        rows: ShopRows,
        rules: Rules,
        known_types: Collection[int],
        read_later: Callable[[int], Awaitable[Shop | Exception | None]],
        terms: Terms,
    ) -> None:
        """`known_types` are the ids of the types that there were when the write was asked for.

        `read_later` reads a large shop after the commit, so that a list's results stay small.
        """
        self._connection = connection
        self._rows = rows
        self._rules = rules
        self._known_types = known_types
        self._read_later = read_later
        self._terms = terms
        self._now = time_of_write()
        self._is_list = False
        """Whether the changes stand or fall together, as those of `make_all` do."""
        self._sums_increments = False
        """Whether a run of increments is written as one. In a list, every run is."""
        self._foreseen = 0
        """How many updates have been worked out in memory, with no statement to await."""
        self._deleted_types: set[int] = set()
        self._existing: set[int] = set()
        """The named shops that exist by now. Each is locked, or was made in this transaction."""
        self._shops: dict[int, Shop] = {}
        """Those of them that have been read since they last changed, except for large ones."""
        self.picked_ids: set[int] = set()

    async def make(self, change: Change) -> Outcome:
        await self._lock([change])
        before = await self._shops_for_hooks()
        [entry] = await self.make_each([change])
        if entry.refusal:
            raise entry.refusal
        await self._run_hooks(before, [entry])
        return entry.outcome

    async def make_each(
        self, changes: Sequence[Change], *, sums_increments: bool = False
    ) -> list[Entry]:
        """Makes changes whose shops and types have been locked, each as if it were alone.

        One that breaks a rule is left out, and its entry says why. But a refusal by the database
        is raised, and the transaction must then be rolled back.
        """
        self._sums_increments = sums_increments
        entries = _entries(changes)
        for part in _named_and_unnamed(entries):
            await self._make_steps(part)
        return entries

    async def make_all(self, changes: Sequence[Change]) -> list[Outcome]:
        """An error names the first change that fails. Updating a missing shop is such a failure."""
        self._is_list = True
        await self._lock(changes)
        before = await self._shops_for_hooks()
        entries = _entries(changes)
        named, unnamed = _named_and_unnamed(entries)
        try:
            await self._make_or_find_fault(named)
        except RefusedWrite as refusal:
            # One of those that were put off may fail too, and come earlier in the list.
            assert refusal.index is not None
            await self._make_or_find_fault([each for each in unnamed if each.index < refusal.index])
            raise
        await self._make_or_find_fault(unnamed)
        await self._run_hooks(before, entries)
        return [entry.outcome for entry in entries]

    async def lock_types(self, changes: Sequence[Change], *, wait: bool) -> set[int]:
        """Returns the ids of those that others hold, which is none if it may `wait`.

        Deleting a type takes its lock first. So it either waits and then finds these shops, or
        has ended by the time that this lock is granted.
        """
        ids = {each for each in map(type_id_of, changes) if each is not None}
        locked, skipped = await lock_rows(self._connection, shop_types, ids, shared=True, wait=wait)
        self._deleted_types = {each for each in ids - locked - skipped if each in self._known_types}
        return skipped

    async def lock_shops(self, changes: Sequence[Change], *, wait: bool) -> set[int]:
        """Returns the ids of those that others hold, which is none if it may `wait`."""
        ids = {each for each in map(shop_id_of, changes) if each is not None}
        table = self._rules.table
        self._existing, skipped = await lock_rows(self._connection, table, ids, wait=wait)
        return skipped

    async def _lock(self, changes: Sequence[Change]) -> None:
        await self.lock_types(changes, wait=True)
        await self.lock_shops(changes, wait=True)
        if not self._terms.sees_hidden and (rule := self._rows.layout.hiding_rule):
            require_usable(rule)
            shown = await self._connection.execute(
                self._rows.shown.batch, {"ids": [*self._existing]}
            )
            self._existing = {row.wanted_id for row in shown}

    async def _shops_for_hooks(self) -> dict[int | None, Shop | None]:
        """The locked shops as they are now, if a hook will want them."""
        ids = self._existing if self._terms.hooks else ()
        await self._read(ids)
        return {shop_id: await self._shop(shop_id) for shop_id in ids}

    async def _run_hooks(self, shops: dict[int | None, Shop | None], entries: list[Entry]) -> None:
        """`shops` are as they were before the first of the changes."""
        if not self._terms.hooks:
            return
        pairs: list[Pair] = []
        for entry in entries:
            before, after = shops.pop(entry.shop_id, None), entry.outcome
            if isinstance(after, Shop):
                shops[after.id] = after
                pairs.append((before, after))
            elif before:
                pairs.append((before, None))
        async with self._rows.layout.writing(self._connection):
            await run_hooks(self._connection, self._terms.hooks, pairs)

    async def _make_or_find_fault(self, entries: list[Entry]) -> None:
        """If the changes fail together, they are undone, and each half is tried in its turn.

        That leads to the first change that fails, though the database does not say which row of a
        statement it refused. It also lets through a list that needs its own order, as when one
        shop gives up a unique name and then another takes it.
        """
        if not entries:
            return
        existing = self._existing.copy()
        # This is no `async with`, as MySQL has no savepoint to go back to after a deadlock.
        savepoint = await self._connection.begin_nested()
        try:
            await self._make_steps(entries)
        except RefusedWrite as refusal:
            await savepoint.rollback()
            self._existing, self._shops = existing, {}
            if len(entries) == 1:
                refusal.name_change(entries[0].index)
                raise
            middle = len(entries) // 2
            await self._make_or_find_fault(entries[:middle])
            await self._make_or_find_fault(entries[middle:])
        else:
            await savepoint.commit()

    async def _make_steps(self, entries: list[Entry]) -> None:
        for step in steps(entries, self._rules):
            await self._make_step(step)

    async def _make_step(self, runs: Sequence[Run]) -> None:
        await self._read(run[0].shop_id for run in runs if _depends_on_shop(run))
        statements = Statements()
        for run in runs:
            await self._prepare(run, statements)
        try:
            async with self._rows.layout.writing(self._connection):
                new_ids = await statements.execute(self._connection, self._rules.table)
        except DBAPIError as error:
            raise as_input_error(error, self._rules.fields_to_blame) or error from None
        self._existing.update(new_ids.values())
        self.picked_ids.update(new_ids.values())

        kept = [
            (last, new_ids.get(last.index, last.shop_id))
            for last in (run[-1] for run in runs)
            if not (last.refusal or isinstance(last.change, Delete))
        ]
        await self._read(shop_id for _, shop_id in kept)
        for entry, shop_id in kept:
            entry.outcome = self._if_large(shop_id) or await self._shop(shop_id)

    async def _prepare(self, run: Run, statements: Statements) -> None:
        """Checks each change against what those before it leave, and adds it to `statements`."""
        shop_id = run[0].shop_id
        shop = await self._shop(shop_id) if _depends_on_shop(run) else None
        rows: list[Row] = []
        for entry in run:
            try:
                rows.append(self._row_for(entry, shop))
            except RefusedWrite as refusal:
                if self._is_list:
                    raise
                entry.refusal = refusal
                continue
            if shop and entry is not run[-1]:
                shop = shop_after(shop, rows[-1], self._now)
                entry.outcome = self._if_large(shop_id) or shop
                self._foreseen += 1
                if self._foreseen % CHANGES_PER_STEP == 0:
                    await asyncio.sleep(0)
        if rows:
            is_merged = self._is_list or (self._sums_increments and _only_increments(run))
            self._add(run[0], [reduce(or_, rows)] if is_merged else rows, statements)

    def _row_for(self, entry: Entry, shop: Shop | None) -> Row:
        """The columns that the change writes. Raises the reason why it may not."""
        change, exists = entry.change, entry.shop_id in self._existing
        row: Row = {}
        if isinstance(change, Create):
            row = row_to_insert(change, self._rules, self._now)
            if exists:
                raise Conflict(f"id {entry.shop_id} is taken.", ["id"])
        elif isinstance(change, Update):
            row = row_to_update(change, shop, self._rules, self._now)
            if not exists and self._is_list:
                raise Conflict("There is no such shop to update.")
        if (type_id := type_id_of(change)) in self._deleted_types:
            raise Conflict(f"The type {type_id} has just been deleted.", ["typeId"])
        return row

    def _add(self, first: Entry, rows: list[Row], statements: Statements) -> None:
        """`rows` are what the run that begins with `first` writes."""
        shop_id = first.shop_id
        if isinstance(first.change, Create):
            statements.insert(first, rows[0])
            if shop_id is not None:
                self._existing.add(shop_id)
        elif shop_id is not None and shop_id in self._existing:
            self._shops.pop(shop_id, None)
            if isinstance(first.change, Update):
                statements.update(shop_id, rows)
            else:
                statements.delete(shop_id)
                self._existing.remove(shop_id)
                first.outcome = True
        elif isinstance(first.change, Delete):
            first.outcome = False

    async def _read(self, ids: Iterable[int | None]) -> None:
        """Fills `_shops` with those of these shops that exist and are not large."""
        if wanted := [each for each in ids if each in self._existing and each not in self._shops]:
            found: Iterable[Any] = await self._connection.execute(self._rows.batch, {"ids": wanted})
            for row in found:
                if row.id is not None:
                    self._shops[row.id] = self._rows.shop(row)

    def _if_large(self, shop_id: int | None) -> LargeShop | None:
        """In a list, a stand-in for a shop that `_read` has passed over. Hooks get whole shops."""
        may_wait = self._is_list and not self._terms.hooks
        if may_wait and shop_id is not None and shop_id not in self._shops:
            return LargeShop(partial(self._read_later, shop_id))
        return None

    async def _shop(self, shop_id: int | None) -> Shop | None:
        if shop_id is None or shop_id not in self._existing:
            return None
        if shop_id in self._shops:
            return self._shops[shop_id]
        row = (await self._connection.execute(self._rows.one, {"id": shop_id})).one()
        return self._rows.shop(row)


def _entries(changes: Sequence[Change]) -> list[Entry]:
    return [Entry(index, change, shop_id_of(change)) for index, change in enumerate(changes)]


def _named_and_unnamed(entries: list[Entry]) -> tuple[list[Entry], list[Entry]]:
    """New shops with no id go last, so that none is given an id that a later change names."""
    named = [entry for entry in entries if entry.shop_id is not None]
    return named, [entry for entry in entries if entry.shop_id is None]


def _depends_on_shop(run: Run) -> bool:
    change = run[0].change
    return len(run) > 1 or (isinstance(change, Update) and change.depends_on_shop)


def _only_increments(run: Run) -> bool:
    return all(isinstance(entry.change, Update) and not entry.change.values for entry in run)
