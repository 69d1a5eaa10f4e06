"""Which single changes may share a transaction, and how that is kept from waiting.

A shared transaction holds the locks of many shops. If it waited for one more lock, the service
that holds that one might be waiting for one of those shops, and could be the victim of the
deadlock. So it never waits while it holds a shop. Shops and types are locked with SKIP LOCKED, but
writing a row can need further locks: on a value in a unique index, on the row that a foreign key
names or, on MySQL, on a gap in any index.

- SQLite has one lock for the whole file, so it has nothing more to wait for.
- PostgreSQL is told to give up on such a lock at once.
- MySQL cannot be told that. There only updates that touch no index are shared, as they need no
  lock but their row's.

A table with triggers of its own shares nothing. A trigger may lock any row, and may change the
shop that the next change in the transaction has already read.

Each change is written by a statement of its own, so that the table's constraints see every state
that a reply shows.
"""

from collections.abc import Callable

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from shopql.data.sql.connections.engines import is_mariadb
from shopql.data.sql.log import triggers
from shopql.data.sql.writes.changes import Change, Update
from shopql.data.sql.writes.write_rules import Rules

# Each query names what acts when tb_shop is written. On PostgreSQL, that takes in a rule, the
# triggers of a partition, and a foreign key by which one shop's change cascades to another.
_TRIGGERS = {
    "sqlite": """
        SELECT name FROM sqlite_master WHERE type = 'trigger' AND lower(tbl_name) = 'tb_shop'
    """,
    "mysql": """
        SELECT trigger_name FROM information_schema.triggers
        WHERE event_object_schema = DATABASE() AND event_object_table = 'tb_shop'
    """,
    "postgresql": """
        SELECT tgname::text FROM pg_trigger
        WHERE tgrelid IN (
            SELECT to_regclass('tb_shop')
            UNION SELECT relid FROM pg_partition_tree(to_regclass('tb_shop'))
        )
        AND tgenabled IN ('O', 'A') AND (NOT tgisinternal OR tgconstrrelid = tgrelid)
        UNION SELECT rulename::text FROM pg_rewrite WHERE ev_class = to_regclass('tb_shop')
    """,
}
_OF_SHOPS = "table_schema = DATABASE() AND table_name = 'tb_shop'"
_ENGINE_IN_MYSQL = text(f"SELECT engine FROM information_schema.tables WHERE {_OF_SHOPS}")
# A functional index has no column's name.
_INDEXED_IN_MYSQL = text(
    f"SELECT lower(column_name) FROM information_schema.statistics WHERE {_OF_SHOPS}"
)
_CHANGING_UNASKED_IN_MYSQL = text(
    f"SELECT lower(column_name) FROM information_schema.columns WHERE {_OF_SHOPS} "
    "AND lower(extra) REGEXP 'on update|virtual|stored'"
)
# A timeout of 0 would mean none. A deferred constraint would be checked only against what all the
# changes come to, and its failure could not be told from that of the commit.
_STOP_WAITING_IN_POSTGRESQL = "SET LOCAL lock_timeout = '1ms'; SET CONSTRAINTS ALL IMMEDIATE"

MayShare = Callable[[Change], bool]


class RolledBack(Exception):
    """A shared transaction has failed before its commit, perhaps because of just one change."""


class ShopIsLocked(Exception):
    """A shared transaction has left out a change, as someone else holds its shop."""


async def what_may_share(connection: AsyncConnection, rules: Rules) -> MayShare:
    """Which changes the table, as it is now, lets into a shared transaction."""
    dialect = connection.dialect.name
    ours = {trigger.name for trigger in triggers.required(dialect)}
    if set(await connection.scalars(text(_TRIGGERS[dialect]))) - ours:
        return lambda _: False
    if dialect != "mysql":
        return lambda _: True

    # No other engine can undo a shared transaction. MariaDB has had SKIP LOCKED since 10.6.
    since = (10, 6) if is_mariadb(connection.dialect) else (8,)
    version = connection.dialect.server_version_info or ()
    if version < since or await connection.scalar(_ENGINE_IN_MYSQL) != "InnoDB":
        return lambda _: False
    indexed = set(await connection.scalars(_INDEXED_IN_MYSQL))
    if indexed & {None, "update_time", *await connection.scalars(_CHANGING_UNASKED_IN_MYSQL)}:
        return lambda _: False  # any update would touch an index
    fields = {field for name, field in rules.fields.items() if name.lower() in indexed}
    return lambda change: isinstance(change, Update) and fields.isdisjoint(change.written_fields)


async def stop_waiting(connection: AsyncConnection) -> None:
    """From here on, the transaction fails rather than wait for a lock."""
    if connection.dialect.name == "postgresql":
        await connection.exec_driver_sql(_STOP_WAITING_IN_POSTGRESQL)
