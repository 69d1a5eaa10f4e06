"""Leaving a primary that has been demoted.

After a failover the URL leads to the new primary, but a connection that is already open stays with
the old one, which now takes no writes and may lag behind. Such connections are *retired*: each
finishes what it is doing, and is opened anew before its next use.
"""

import math
from time import monotonic
from typing import Any
from weakref import WeakSet

from sqlalchemy import event
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.ext.asyncio import AsyncEngine
from sqlalchemy.pool import ConnectionPoolEntry

from shopql.data.sql.failures import is_read_only

# A server may stay read-only for long, and each write that it refuses must not cost every read a
# new connection.
RETIRE_EVERY_SECONDS = 1

# Each query gives the reason why nothing can be written, or null. An account with SUPER could write
# to a MySQL replica in spite of read_only, but would spoil its copy of the change log.
WHY_READ_ONLY = {
    "postgresql": (
        "SELECT CASE WHEN pg_is_in_recovery() THEN 'it is a standby' "
        "WHEN current_setting('transaction_read_only')::boolean "
        "THEN 'default_transaction_read_only is on' END"
    ),
    "mysql": (
        "SELECT CASE WHEN CONCAT(@@read_only) NOT IN ('0', 'OFF') THEN 'read_only is on' "
        "WHEN @@innodb_read_only THEN 'innodb_read_only is on' END"
    ),
}


def follow_primary(dialect: str, engines: list[AsyncEngine]) -> None:
    """Has the engines retire their connections together, so that reads follow the writes."""
    connections: WeakSet[ConnectionPoolEntry] = WeakSet()
    retired_at = -math.inf
    met_read_only = False

    def retire_all() -> None:
        for each in connections:
            each.invalidate(soft=True)
        connections.clear()

    def on_error(context: ExceptionContext) -> None:
        nonlocal retired_at, met_read_only
        if context.sqlalchemy_exception and is_read_only(context.sqlalchemy_exception):
            met_read_only = True
            if monotonic() - retired_at >= RETIRE_EVERY_SECONDS:
                retired_at = monotonic()
                retire_all()

    def on_connect(connection: Any, entry: ConnectionPoolEntry) -> None:
        # The URL may lead to the old primary for a while yet. Reads that connect to it then meet
        # no error, so they are moved as soon as any connection reaches a server that takes writes.
        nonlocal met_read_only
        if _takes_no_writes(dialect, connection):
            met_read_only = True
        elif met_read_only:
            met_read_only = False
            retire_all()
        connections.add(entry)

    for engine in engines:
        event.listen(engine.sync_engine, "handle_error", on_error)
        event.listen(engine.sync_engine, "connect", on_connect)


def _takes_no_writes(dialect: str, connection: Any) -> bool:
    cursor = connection.cursor()
    cursor.execute(WHY_READ_ONLY[dialect])
    [why] = cursor.fetchone()
    cursor.close()
    connection.rollback()
    return why is not None
