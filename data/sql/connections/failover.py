"""Leaving a primary that has been demoted.

After a failover the URL leads to the new primary, but a connection that is already open stays with
the old one, which now takes no writes and may lag behind. Such connections are *retired*: each
finishes what it is doing, and is opened anew before its next use.
"""

import math
from contextlib import closing
from time import monotonic
from typing import Any

from sqlalchemy import event
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.ext.asyncio import AsyncEngine

from shopql.data.sql.connections.failures import is_read_only

# A server may stay read-only for long, or an address may waver between two servers. Neither must
# cost every statement a new connection.
RETIRE_EVERY_SECONDS = 0.25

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


class Failover:
    """A sign of a read-only server retires the connections for writing, and so the next one tries
    the URL afresh. Those for reading are retired only once a server that takes writes is reached.
    Until then there is nowhere better to read, and the URL may lead nowhere at all.
    """

    def __init__(self, read_engine: AsyncEngine, write_engine: AsyncEngine) -> None:
        self.met_read_only = False
        """Whether a connection that is not retired may be with a server that takes no writes."""
        self._write_engine = write_engine
        self._engines = (read_engine, write_engine)
        self._retired_at: dict[tuple[AsyncEngine, ...], float] = {}
        for engine in self._engines:
            event.listen(engine.sync_engine, "handle_error", self._on_error)
            event.listen(engine.sync_engine, "connect", self._on_connect)

    async def look_for_primary(self) -> None:
        """Makes a new connection, which moves all the others if its server takes writes."""
        self._leave_read_only()
        async with self._write_engine.connect():
            pass

    def _leave_read_only(self) -> None:
        self.met_read_only = True
        self._retire(self._write_engine)

    def _on_error(self, context: ExceptionContext) -> None:
        if context.sqlalchemy_exception and is_read_only(context.sqlalchemy_exception):
            self._leave_read_only()

    def _on_connect(self, connection: Any, _: object) -> None:
        with closing(connection.cursor()) as cursor:
            cursor.execute(WHY_READ_ONLY[self._write_engine.dialect.name])
            [why_read_only] = cursor.fetchone()
        connection.rollback()
        if why_read_only:
            self.met_read_only = True
        elif self.met_read_only and self._retire(*self._engines):
            self.met_read_only = False

    def _retire(self, *engines: AsyncEngine) -> bool:
        """Returns False, and does nothing, if the same was done a moment ago."""
        if monotonic() - self._retired_at.get(engines, -math.inf) < RETIRE_EVERY_SECONDS:
            return False
        self._retired_at[engines] = monotonic()
        for engine in engines:  # as SQLAlchemy does itself when a connection is lost
            engine.pool._invalidate(None, _checkin=False)  # type: ignore[arg-type]
        return True
