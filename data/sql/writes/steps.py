"""Cutting a list of changes into steps, each of which takes few statements.

Updates to one shop that follow each other form a *run*, which is worked out in memory without
asking the table in between. A *step* holds runs for different shops. None of those depends on
another, so all that write the same columns can share a statement.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, zip_longest
from typing import Any

from sqlalchemy import Table, bindparam, delete, update
from sqlalchemy.ext.asyncio import AsyncConnection

from shopql.data.records import Shop
from shopql.data.sql.writes.changes import Change, Create, Delete, Outcome, Update
from shopql.data.sql.writes.sequences import follow_ids, insert_rows
from shopql.data.sql.writes.write_rules import Rules
from shopql.data.util.pages import pages_of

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
    """The id that the change names. A new shop that names none gets its id once it is inserted."""
    before: Shop | None = None
    """The shop as the change found it. It is kept only for hooks."""
    outcome: Outcome = None
    refusal: Exception | None = None


Run = list[Entry]
"""One change, or several updates to one shop."""


def steps(entries: list[Entry], rules: Rules) -> Iterator[list[Run]]:
    """The steps with each shop's first run, then those with its second, and so on.

    New shops with no id go last, so that none is given an id that a later change names.
    """
    runs_by_shop: defaultdict[int, list[Run]] = defaultdict(list)
    unnamed: list[Run] = []
    for entry in entries:
        runs = unnamed if entry.shop_id is None else runs_by_shop[entry.shop_id]
        if runs and isinstance(entry.change, Update) and _can_go_on(runs[-1], rules):
            runs[-1].append(entry)
        else:
            runs.append([entry])
    # Inserting an id locks it too, and locks are taken in the order of ids to avoid deadlocks.
    by_id = (runs_by_shop[shop_id] for shop_id in sorted(runs_by_shop))
    for nth_runs in (*zip_longest(*by_id), unnamed):
        yield from pages_of(sorted(filter(None, nth_runs), key=_shape), CHANGES_PER_STEP)


def _can_go_on(run: Run, rules: Rules) -> bool:
    """Whether the shop as the run leaves it is known without asking the table."""
    last = run[-1].change
    return isinstance(last, Update) and rules.foresees(last.values)


def _shape(run: Run) -> tuple[int, list[str]]:
    """Equal for runs that write the same columns. Those that may free a unique value sort first."""
    change = run[0].change
    if isinstance(change, Create):
        return 1, sorted(field for field, value in change.values.items() if value is not None)
    updates = (entry.change for entry in run if isinstance(entry.change, Update))
    return 0, sorted({field for each in updates for field in each.written_fields})


async def write_rows(
    connection: AsyncConnection, table: Table, writes: list[tuple[Entry, Row]]
) -> None:
    """Writes them in their order. Neighbours of one kind and columns share a statement."""
    for (kind, _), group in groupby(writes, lambda each: (type(each[0].change), each[1].keys())):
        alike = list(group)
        if kind is Create:
            ids = await insert_rows(connection, table, [row for _, row in alike])
            for (entry, _), shop_id in zip(alike, ids, strict=True):
                entry.shop_id = shop_id
            continue
        if kind is Delete:
            await follow_ids(connection, table)  # or a deleted id could be picked later
        rows = [row | {_OLD_ID: entry.shop_id} for entry, row in alike]
        statement = delete(table) if kind is Delete else update(table)
        by_id = statement.where(table.c.id == bindparam(_OLD_ID))
        await connection.execute(by_id, rows, execution_options={"send_together": True})
