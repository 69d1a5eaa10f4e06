"""Locking rows in the order of their ids, so that shopql's writes queue instead of deadlocking."""

from sqlalchemy import Table, select
from sqlalchemy.ext.asyncio import AsyncConnection

from shopql.data.sql.structure.tables import is_among_ids
from shopql.data.util.pages import pages_of

# MariaDB turns a list of 1,000 ids into a join, which would lock them in an order of its own.
IDS_PER_LOCK = 250


async def lock_rows(
    connection: AsyncConnection,
    table: Table,
    ids: set[int],
    *,
    shared: bool = False,
    wait: bool = True,
) -> tuple[set[int], set[int]]:
    """Locks those of the rows that exist. Unless it may `wait`, it skips those that others hold.

    Returns the ids of the locked rows, and those of the skipped.
    """
    query = select(table.c.id).where(is_among_ids(table.c.id, connection.dialect.name))
    # A scan of the whole table, which MySQL likes if it is small, would wait for the locks on
    # other rows too.
    query = query.order_by(table.c.id).with_hint(table, "FORCE INDEX (PRIMARY)", "mysql")
    # On PostgreSQL, `key_share` leaves others free to rename a type or refer to a shop.
    locking = query.with_for_update(read=shared, key_share=True, skip_locked=not wait)
    locked: set[int] = set()
    skipped: set[int] = set()
    for page in pages_of(sorted(ids), IDS_PER_LOCK):
        wanted = set(page)
        while wanted:
            locked.update(await connection.scalars(locking, {"ids": sorted(wanted)}))
            # If the transaction that was waited for has deleted a row and inserted it anew,
            # PostgreSQL's statement finds neither. Only a later statement sees the new row.
            if wanted := wanted - locked:
                existing = select(table.c.id).where(table.c.id.in_(wanted))
                wanted = set(await connection.scalars(existing))
            if not wait:
                skipped |= wanted
                break
    return locked, skipped
