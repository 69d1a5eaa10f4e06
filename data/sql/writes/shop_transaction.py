"""Making changes to shops inside one transaction, with few statements.

First every shop that the changes name is locked. A locked shop cannot change, so `expect` and
`increment` can then be worked out here, from what the shop holds.

The changes are made in steps, which `steps.py` explains. The shops are read back after each step,
which gives the results as the table has stored them.
"""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import or_
from typing import Any

from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection

from shopql.data.errors import Conflict, RefusedWrite
from shopql.data.hiding import require_usable
from shopql.data.records import LargeShop, Shop
from shopql.data.sql.reads.shop_rows import ShopRows
from shopql.data.sql.reads.store import Store
from shopql.data.sql.structure.tables import shop_types
from shopql.data.sql.writes.changes import (
    Change,
    Create,
    Delete,
    Update,
    row_to_insert,
    row_to_update,
    shop_after,
    shop_id_of,
    type_id_of,
)
from shopql.data.sql.writes.hooks import Terms, run_hooks
from shopql.data.sql.writes.refusals import as_input_error
from shopql.data.sql.writes.row_locks import lock_rows
from shopql.data.sql.writes.sharing import MayShare, RolledBack, ShopIsLocked, stop_waiting
from shopql.data.sql.writes.steps import CHANGES_PER_STEP, Entry, Row, Run, steps, write_rows
from shopql.data.sql.writes.write_rules import Rules, time_of_write


@dataclass(frozen=True)
class Reflection:
    """What tb_shop was found to be like, and when."""

    rows: ShopRows
    rules: Rules
    may_share: MayShare
    time: float


class ShopTransaction:
    """It serves for one call of `make`, `make_all` or `make_together`."""

    def __init__(
        self, connection: AsyncConnection, table: Reflection, store: Store, terms: Terms
    ) -> None:
        self._connection = connection
        self._rows = table.rows.published
        self._rules = table.rules
        self._may_share = table.may_share
        self._read_later = partial(store.read_large, with_hidden=terms.sees_hidden)
        self._terms = terms
        self._now = time_of_write()
        self._is_list = False
        """Whether the changes stand or fall together, as those of `make_all` do."""
        self._foreseen = 0
        """How many updates have been worked out in memory, with no statement to await."""
        self._deleted_types: set[int] = set()
        self._existing: set[int] = set()
        """The named shops that exist by now. Each is locked, or was made in this transaction."""
        self._small_shops: dict[int, Shop] = {}
        """What `_read` found last. It passes over large shops."""

    async def make(self, change: Change) -> Entry:
        [entry] = await self._lock([change])
        await self._make_steps([entry])
        if entry.refusal:
            raise entry.refusal
        await self._run_hooks([entry])
        return entry

    async def make_all(self, changes: Sequence[Change]) -> list[Entry]:
        """An error names the first change that fails. Updating a missing shop is such a failure."""
        self._is_list = True
        entries = await self._lock(changes)
        named = [entry for entry in entries if entry.shop_id is not None]
        unnamed = [entry for entry in entries if entry.shop_id is None]  # last, as `steps` says
        try:
            await self._make_or_find_fault(named)
        except RefusedWrite as refusal:
            # One of those that were put off may fail too, and come earlier in the list.
            assert refusal.index is not None
            await self._make_or_find_fault([each for each in unnamed if each.index < refusal.index])
            raise
        await self._make_or_find_fault(unnamed)
        await self._run_hooks(entries)
        return entries

    async def make_together(self, changes: Sequence[Change], *, wait: bool) -> list[Entry]:
        """Makes unrelated changes, each as if it were alone, by the rules in `sharing.py`.

        It may `wait` for its shop's lock if they all name the same one. A change that breaks a rule
        or finds its shop locked is left out, and its entry says why. Any error but RolledBack is
        one that each change would have met alone.
        """
        if not all(map(self._may_share, changes)):
            raise RolledBack
        entries = await self._lock_shops(changes, wait=wait)
        try:
            await stop_waiting(self._connection)
            await self._lock_types(changes, wait=False)
            await self._make_steps([entry for entry in entries if not entry.refusal])
        except Exception as error:
            raise RolledBack from error
        return entries

    async def _lock(self, changes: Sequence[Change]) -> list[Entry]:
        await self._lock_types(changes, wait=True)
        entries = await self._lock_shops(changes, wait=True)
        if not self._terms.sees_hidden and (rule := self._rows.layout.hiding_rule):
            require_usable(rule)
            query = self._rows.shown.batch
            shown = await self._connection.execute(query, {"ids": [*self._existing]})
            self._existing = {row.wanted_id for row in shown}
        return entries

    async def _lock_types(self, changes: Sequence[Change], *, wait: bool) -> None:
        """Deleting a type takes its lock first. So it either waits and then finds these shops, or
        has ended by the time that this lock is granted.
        """
        ids = {each for each in map(type_id_of, changes) if each is not None}
        locked, skipped = await lock_rows(self._connection, shop_types, ids, shared=True, wait=wait)
        if skipped:
            raise RolledBack
        self._deleted_types = {each for each in ids - locked if each in self._terms.known_types}

    async def _lock_shops(self, changes: Sequence[Change], *, wait: bool) -> list[Entry]:
        entries = [Entry(index, change, shop_id_of(change)) for index, change in enumerate(changes)]
        ids = {entry.shop_id for entry in entries if entry.shop_id is not None}
        table = self._rules.table
        self._existing, skipped = await lock_rows(self._connection, table, ids, wait=wait)
        for entry in entries:
            if entry.shop_id in skipped:
                entry.refusal = ShopIsLocked()
        return entries

    async def _run_hooks(self, entries: list[Entry]) -> None:
        if self._terms.hooks:
            pairs = [
                (entry.before, entry.outcome if isinstance(entry.outcome, Shop) else None)
                for entry in entries
                if entry.outcome  # or else the change has found no shop
            ]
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
            self._existing = existing
            for entry in entries:
                entry.shop_id = shop_id_of(entry.change)  # an id that was picked is undone too
            if len(entries) == 1:
                refusal.name_change(entries[0].index)
                raise
            middle = len(entries) // 2
            await self._make_or_find_fault(entries[:middle])
            await self._make_or_find_fault(entries[middle:])
        else:
            await savepoint.commit()

    async def _make_steps(self, entries: list[Entry]) -> None:
        for runs in steps(entries, self._rules):
            await self._read(run[0].shop_id for run in runs if self._needs_shop(run))
            writes = [each for run in runs for each in await self._rows_to_write(run)]
            try:
                async with self._rows.layout.writing(self._connection):
                    await write_rows(self._connection, self._rules.table, writes)
            except DBAPIError as error:
                raise as_input_error(error, self._rules) or error from None
            await self._note_outcomes([run[-1] for run in runs if not run[-1].refusal])

    def _needs_shop(self, run: Run) -> bool:
        change = run[0].change
        depends_on_shop = isinstance(change, Update) and change.depends_on_shop
        return depends_on_shop or len(run) > 1 or bool(self._terms.hooks)

    async def _rows_to_write(self, run: Run) -> list[tuple[Entry, Row]]:
        """Checks each change against what those before it leave. A list writes a run as one row."""
        first = run[0]
        shop = await self._whole_shop(first.shop_id) if self._needs_shop(run) else None
        rows: list[Row] = []
        for entry in run:
            if self._terms.hooks:
                entry.before = shop
            try:
                rows.append(self._row_for(entry, shop))
            except RefusedWrite as refusal:
                if self._is_list:
                    raise
                entry.refusal = refusal
                continue
            if shop and entry is not run[-1]:
                shop = shop_after(shop, rows[-1], self._now)
                entry.outcome = self._if_large(shop.id) or shop
                self._foreseen += 1
                if self._foreseen % CHANGES_PER_STEP == 0:
                    await asyncio.sleep(0)
        if not isinstance(first.change, Create) and first.shop_id not in self._existing:
            return []
        if self._is_list:
            rows = [reduce(or_, rows)]
        return [(first, row) for row in rows if row or isinstance(first.change, Delete)]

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

    async def _note_outcomes(self, written: list[Entry]) -> None:
        """Each of these is the last change that a step has made to its shop."""
        for entry in written:
            if isinstance(entry.change, Delete):
                entry.outcome = entry.shop_id in self._existing
                self._existing.discard(entry.shop_id)
            elif isinstance(entry.change, Create) and entry.shop_id is not None:
                self._existing.add(entry.shop_id)
        await self._read(entry.shop_id for entry in written)
        for entry in written:
            if entry.shop_id in self._existing:
                shop_id = entry.shop_id
                entry.outcome = self._if_large(shop_id) or await self._whole_shop(shop_id)

    async def _read(self, ids: Iterable[int | None]) -> None:
        self._small_shops = {}
        if wanted := [each for each in ids if each in self._existing]:
            rows: Iterable[Any] = await self._connection.execute(self._rows.batch, {"ids": wanted})
            self._small_shops = {row.id: self._rows.shop(row) for row in rows if row.id is not None}

    async def _whole_shop(self, shop_id: int | None) -> Shop | None:
        if shop_id not in self._existing:
            return None
        if shop_id in self._small_shops:
            return self._small_shops[shop_id]
        row = (await self._connection.execute(self._rows.one, {"id": shop_id})).one()
        return self._rows.shop(row)

    def _if_large(self, shop_id: int) -> LargeShop | None:
        """A list's results stay small: a large shop is read after the commit, but for a hook."""
        if self._is_list and not self._terms.hooks and shop_id not in self._small_shops:
            return LargeShop(partial(self._read_later, shop_id))
        return None
