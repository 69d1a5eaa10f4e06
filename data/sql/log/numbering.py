"""Giving the changes that have become visible their positions, on PostgreSQL and MySQL.

The log's one row is locked first, so that only one worker numbers at a time. A page of changes is
then put past the head, in the order of their ids and all with one new stamp.
"""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import BigInteger, bindparam, select, text, update
from sqlalchemy.ext.asyncio import AsyncConnection

from shopql.data.sql.connections.database import Database
from shopql.data.sql.structure.tables import changes, log

PAGE = 1000
"""How many changes are numbered, read or pruned at once, so that each query stays short."""

# Looking for changes to number means passing over every row of each transaction that is still open.
_WAITING = select(changes.c.id).where(changes.c.position.is_(None))
UNNUMBERED = {
    # Ordered so that PostgreSQL uses the index even when its statistics predate a bulk change.
    "postgresql": _WAITING.order_by(changes.c.position),
    # MySQL does that ten times as fast in the primary key as in another index. So numbering makes
    # a row's id negative there, which leaves the waiting rows together at the end of the key.
    "mysql": _WAITING.where(changes.c.id > 0).with_hint(changes, "FORCE INDEX (PRIMARY)"),
}

# Statements that are sent together are one transaction. Every write waits for this one, so it takes
# a single round trip. The lock has a statement of its own, as the next needs a later snapshot.
# Unlike a write, it may be sent again if its answer is lost: it numbers only what has no position.
_IN_POSTGRESQL = text(
    f"""SET LOCAL transaction_isolation = 'read committed'; SET LOCAL lock_timeout = :wait;
    SELECT FROM shopql_log FOR UPDATE;
    WITH waiting AS (
        SELECT id FROM shopql_change WHERE position IS NULL ORDER BY position LIMIT {PAGE}
    ), numbered AS (
        UPDATE shopql_change SET stamp = :stamp,
        position = id - (SELECT min(id) FROM waiting) + (SELECT head + 1 FROM shopql_log)
        WHERE id = ANY (ARRAY(SELECT id FROM waiting)) RETURNING position, shop_id
    ), moved AS (
        UPDATE shopql_log SET head = (SELECT max(position) FROM numbered)
        WHERE EXISTS (SELECT FROM numbered)
    )
    SELECT head, (SELECT stamp FROM shopql_change WHERE position = head),
    ARRAY(SELECT position FROM numbered), ARRAY(SELECT shop_id FROM numbered) FROM shopql_log"""
).bindparams(
    *(bindparam(each, type_=BigInteger, literal_execute=True) for each in ("wait", "stamp"))
)

_LOCK_HEAD = select(log.c.head).with_for_update()
_STAMP_AT_HEAD = select(changes.c.stamp).where(changes.c.position == bindparam("head"))
_NEXT_IN_MYSQL = (
    UNNUMBERED["mysql"]
    .add_columns(changes.c.shop_id, _STAMP_AT_HEAD.correlate(None).scalar_subquery())
    .limit(PAGE)
)
_POSITION = changes.c.id + bindparam("shift")
_NUMBER_IN_MYSQL = (
    update(changes)
    # The rows are named by id, as a range would wait for rows that are not yet committed.
    .where(changes.c.id.in_(bindparam("ids", expanding=True)))
    .ordered_values(("position", _POSITION), ("stamp", bindparam("new")), ("id", -_POSITION))
)
_MOVE_HEAD = update(log).values(head=bindparam("new"))


async def number_page(database: Database, stamp: int) -> Sequence[Any]:
    """Returns the head as it was, its stamp, and the positions and shop ids of the page.

    The page is empty if another worker was quicker.
    """
    if database.dialect == "postgresql":
        wait = 1000 * database.lock_wait  # in milliseconds
        [row] = await database.read(database.upkeep, _IN_POSTGRESQL, wait=wait, stamp=stamp)
        return tuple(row)

    async def in_mysql(connection: AsyncConnection) -> Sequence[Any]:
        head = (await connection.execute(_LOCK_HEAD)).scalar_one()
        rows = (await connection.execute(_NEXT_IN_MYSQL, {"head": head})).all()
        if not rows:
            return head, await connection.scalar(_STAMP_AT_HEAD, {"head": head}), [], []
        ids, shop_ids, head_stamps = zip(*rows, strict=True)
        shift = head + 1 - min(ids)
        await connection.execute(_NUMBER_IN_MYSQL, {"ids": list(ids), "shift": shift, "new": stamp})
        await connection.execute(_MOVE_HEAD, {"new": max(ids) + shift})
        return head, head_stamps[0], [each + shift for each in ids], shop_ids

    return await database.write(database.upkeep, in_mysql)
