"""Keeping a change of schema on MySQL from rolling back another program's transaction.

A transaction that has read a table keeps a read lock on it. If it goes on to write that table
while a change of schema is queued for it, each waits for the other, and MySQL always ends the
transaction. MySQL cannot ask for a lock without queueing, as MariaDB can. So just before each
change we look for such readers, and do not send it while there is one.

No check can see a reader that begins in the millisecond before the change arrives. On a table that
is written a hundred times a second, that is a likely event. So the table must also have gone
unwritten for a while, which makes it a very unlikely one.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, event, inspect, text
from sqlalchemy.exc import DBAPIError

from shopql.data.errors import ShopqlError
from shopql.data.sql.connections.failures import InUse, is_temporary
from shopql.data.sql.structure.tables import shop_types, shops

QUIET_SECONDS = 1
"""At the least. MySQL keeps the time of a table's last write in whole seconds."""

_CHANGES_SCHEMA = re.compile(r"\s*(ALTER|CREATE|DROP|RENAME)\b", re.IGNORECASE)
_JUST_WRITTEN = text(
    "SELECT 1 FROM information_schema.tables WHERE table_schema = DATABASE() "
    "AND table_name = :table AND update_time >= NOW() - INTERVAL :seconds SECOND"
)
_READ_BY_OTHERS = text(
    "SELECT object_name FROM performance_schema.metadata_locks "
    "WHERE object_schema = DATABASE() AND lock_type = 'SHARED_READ' "
    "AND owner_thread_id <> PS_CURRENT_THREAD_ID()"
)
# This query takes a lock itself. If it finds none, the server is not recording them.
_ANY_LOCK = text("SELECT 1 FROM performance_schema.metadata_locks LIMIT 1")
_CANNOT_SEE_READERS = (
    "Changing {} could roll back another program's transaction, and shopql cannot see whether "
    "there is one. Turn performance_schema on and grant this account SELECT on "
    "performance_schema.metadata_locks, or run the command again with --allow-rollbacks, which "
    "does no harm while nothing else uses the table."
)


def can_see_readers(connection: Connection) -> bool:
    try:
        return connection.scalar(_ANY_LOCK) is not None
    except DBAPIError as error:
        if is_temporary(error):
            raise
        return False


def shared_tables(connection: Connection) -> list[str]:
    """Those that other programs may be using. Nobody yet uses one that is created later."""
    return [each.name for each in (shops, shop_types) if inspect(connection).has_table(each.name)]


@contextmanager
def yielding_to_readers(
    connection: Connection, shared: Collection[str], needs: str
) -> Iterator[None]:
    """In this block, a change of one of the `shared` tables raises InUse if it is not safe.

    A statement is taken to change the tables that it names, and the one that its step `needs`.
    """

    def check(_connection: Connection, _cursor: object, statement: str, *_: object) -> None:
        if not _CHANGES_SCHEMA.match(statement):
            return
        changed = {needs, *re.findall(r"\w+", statement)}.intersection(shared)
        if not changed:
            return
        if not can_see_readers(connection):
            raise ShopqlError(_CANNOT_SEE_READERS.format(min(changed)))
        connection.exec_driver_sql("SET information_schema_stats_expiry = 0")  # or they are stale
        for table in changed:
            if connection.scalar(_JUST_WRITTEN, {"table": table, "seconds": QUIET_SECONDS}):
                raise InUse
        if changed.intersection(connection.scalars(_READ_BY_OTHERS)):
            raise InUse

    event.listen(connection, "before_cursor_execute", check)
    try:
        yield
    finally:
        event.remove(connection, "before_cursor_execute", check)
