"""Cutting a list of changes into steps, each of which takes few statements.

Updates to one shop that follow each other form a *run*, which is worked out in memory without
asking the table in between. A *step* holds runs for different shops. None of those depends on
another, so all that write the same columns can share a statement.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Any

from sqlalchemy import Executable, Table, bindparam, delete, insert, update
from sqlalchemy.ext.asyncio import AsyncConnection

from shopql.data.errors import RefusedWrite
from shopql.data.sql.writes.changes import Change, Outcome, Update, shape_of
from shopql.data.sql.writes.sequences import follow_ids, insert_with_new_ids
from shopql.data.sql.writes.write_rules import Rules

Row = dict[str, Any]

CHANGES_PER_STEP = 50
"""The event loop serves others whenever a statement is awaited, so this bounds their wait."""

_OLD_ID = "shopql old id"  # a parameter's name, which must not be that of a column


@dataclass(slots=True)
class Entry:
    """A change, with its place in the list and what has come of it."""

    index: int
    change: Change
    shop_id: int | None
    outcome: Outcome = None
    refusal: RefusedWrite | None = None


Run = list[Entry]
"""One change, or several updates to one shop."""


def steps(entries: list[Entry], rules: Rules) -> Iterator[list[Run]]:
    """The steps with each shop's first run, then those with its second, and so on."""
    runs_by_shop: defaultdict[int, list[Run]] = defaultdict(list)
    nth_runs: defaultdict[int, list[Run]] = defaultdict(list)
    for entry in entries:
        if entry.shop_id is None:
            nth_runs[0].append([entry])
            continue
        runs = runs_by_shop[entry.shop_id]
        if runs and isinstance(entry.change, Update) and _can_go_on(runs[-1], rules):
            runs[-1].append(entry)
        else:
            runs.append([entry])
    # Inserting an id locks it too, and locks are taken in the order of ids to avoid deadlocks.
    for shop_id in sorted(runs_by_shop):
        for n, run in enumerate(runs_by_shop[shop_id]):
            nth_runs[n].append(run)
    for runs in nth_runs.values():
        runs.sort(key=lambda run: shape_of(run[0].change))
        for start in range(0, len(runs), CHANGES_PER_STEP):
            yield runs[start : start + CHANGES_PER_STEP]


def _can_go_on(run: Run, rules: Rules) -> bool:
    """Whether the shop as the run leaves it is known without asking the table."""
    last = run[-1].change
    return isinstance(last, Update) and rules.foresees(last.values)


class Statements:
    """What one step writes. Rows with the same columns are kept together, to share a statement."""

    def __init__(self) -> None:
        self._deletes: list[Row] = []
        self._updates: defaultdict[tuple[int, frozenset[str]], list[Row]] = defaultdict(list)
        self._inserts: defaultdict[frozenset[str], list[tuple[Entry, Row]]] = defaultdict(list)

    def delete(self, shop_id: int) -> None:
        self._deletes.append({_OLD_ID: shop_id})

    def update(self, shop_id: int, rows: list[Row]) -> None:
        """The rows are written in their order, so the statements that they need are numbered."""
        for number, (columns, alike) in enumerate(groupby(filter(None, rows), key=frozenset)):
            self._updates[number, columns] += (row | {_OLD_ID: shop_id} for row in alike)

    def insert(self, entry: Entry, row: Row) -> None:
        self._inserts[frozenset(row)].append((entry, row))

    async def execute(self, connection: AsyncConnection, table: Table) -> dict[int, int]:
        """Returns the ids that the database has picked, by the indexes of their changes."""
        update_by_id, delete_by_id = _by_id(table)
        if self._deletes:
            await follow_ids(connection, table)  # or a deleted id could be picked later
            await connection.execute(delete_by_id, self._deletes)
        for key in sorted(self._updates, key=lambda each: each[0]):
            await connection.execute(update_by_id, self._updates[key])

        for columns, group in self._inserts.items():
            if "id" in columns:
                await connection.execute(insert(table), [row for _, row in group])
        if self._inserts:
            await follow_ids(connection, table)
        new_ids: dict[int, int] = {}
        for columns, group in self._inserts.items():
            if "id" not in columns:
                ids = await insert_with_new_ids(connection, table, [row for _, row in group])
                new_ids.update(zip((entry.index for entry, _ in group), ids, strict=True))
        return new_ids


@lru_cache(maxsize=8)
def _by_id(table: Table) -> list[Executable]:
    """A statement that is kept need not be hashed again, to find its compiled form."""
    by_id = table.c.id == bindparam(_OLD_ID)
    return [
        kind(table).where(by_id).execution_options(send_together=True) for kind in (update, delete)
    ]
