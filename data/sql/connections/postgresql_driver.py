"""Connections to PostgreSQL, made with psycopg, that also work through a pooler such as PgBouncer.

A pooler may run each transaction on another of its own connections to the server, and lends those
to other programs in between. So nothing here relies on a session or leaves anything in one. No
statement is prepared, and results come in binary, which no setting of the session changes.
"""

import re
import ssl
from datetime import UTC, date, datetime, timedelta
from typing import Any, Self

from psycopg import AsyncConnection, AsyncCursor, OperationalError, ProgrammingError, errors, pq
from psycopg.abc import Buffer
from psycopg.adapt import Loader

from shopql.data.errors import ShopqlError

# libpq gives no SQLSTATE for a failure to connect, so its words must tell. There is a reason for
# each address that was tried.
_REASON = re.compile(r"(?:failed|is bad): (?!connection (?:to server|failed|is bad))(.+)")
_PASSES_BY_ITSELF = re.compile(
    r"Connection (refused|reset|timed out)|Operation timed out|timeout|unreachable|No route"
    r"|Host is down|Cannot assign|Too many open|No such file|temporarily unavailable|Broken pipe"
    r"|closed the connection|closed unexpectedly|SSL SYSCALL|unexpected eof|during SSL exchange"
    r"|the database system is|too many|connection slots|out of memory|could not fork"
    r"|terminating connection|server is in hot standby|session is read-only"  # as in a failover
    r"|no more connections|cannot connect to server|login has been failing",  # PgBouncer's words
    re.IGNORECASE,
)
CANCEL_SECONDS = 1
_ANY_OTHER_TYPE = 0


async def connect(conninfo: str = "", *, context: Any, **options: Any) -> AsyncConnection[Any]:
    """`options` are those of the URL. `context` holds SQLAlchemy's conversions of values."""
    if unknown := options.keys() - {each.keyword.decode() for each in pq.Conninfo.get_defaults()}:
        raise ShopqlError(f"The database URL has an unknown option: {min(unknown)}")
    try:
        connection = await _Connection.connect(
            conninfo, context=context, cursor_factory=_Cursor, **with_our_settings(options)
        )
    except (OperationalError, ProgrammingError) as error:
        raise _with_sqlstate(error) from None
    connection.adapters.register_loader(_ANY_OTHER_TYPE, _TextLoader)
    connection.adapters.register_loader('"char"', _TextLoader)
    connection.adapters.register_loader("timestamptz", _InstantLoader)
    connection.adapters.register_loader("timestamp", _WallClockLoader)
    connection.adapters.register_loader("date", _DateLoader)
    return connection


def with_our_settings(options: dict[str, Any]) -> dict[str, Any]:
    """The URL's options for psycopg, with those that every connection needs."""
    options = options | {"client_encoding": "utf8", "prepare_threshold": None}
    if options.get("sslrootcert") == "system":
        # psycopg brings an OpenSSL of its own, which does not know where this system keeps them.
        options["sslrootcert"] = ssl.get_default_verify_paths().cafile or "system"
    return options


def _with_sqlstate(error: Exception) -> Exception:
    """Tells a server that cannot be reached from one that refuses us, or that we refuse."""
    reasons = dict.fromkeys(_REASON.findall(str(error)))  # in order, and each only once
    refusals = [reason for reason in reasons if not _PASSES_BY_ITSELF.search(reason)]
    if refusals or isinstance(error, ProgrammingError):
        return errors.InvalidAuthorizationSpecification("; ".join(refusals) or str(error))
    return errors.SqlclientUnableToEstablishSqlconnection(str(error))


class _Cursor(AsyncCursor[Any]):
    async def execute(self, query: Any, params: Any = None, **options: Any) -> Self:
        """A query that begins by setting up its transaction may hold further statements, and
        gives the rows of the last. Those come as text, so they should hold only numbers."""
        if not query.startswith(("BEGIN", "SET ")):
            return await super().execute(query, params, **options)
        await super().execute(query, params, binary=False)
        return await self.set_result(-1)


class _Connection(AsyncConnection[Any]):
    def cursor(self, *args: Any, **keywords: Any) -> Any:
        return super().cursor(*args, **{**keywords, "binary": True})

    async def cancel_safe(self, *, timeout: float = CANCEL_SECONDS) -> None:
        """psycopg calls this when a query is given up, and would wait 10 s for a silent server.

        Meanwhile the query would keep its place in its queue, and a new primary go unnoticed.
        """
        try:
            await super().cancel_safe(timeout=min(timeout, CANCEL_SECONDS))
        finally:
            await self.close()


class _TextLoader(Loader):
    """For types that psycopg does not know: an enum or a citext is sent as its text.

    It is also for the one-letter flags in PostgreSQL's catalogue. An empty one is sent as a zero
    byte, and if that were kept, SQLAlchemy would take every column for a generated one.
    """

    format = pq.Format.BINARY

    def load(self, data: Buffer) -> str:
        return bytes(data).decode(errors="replace").rstrip("\x00")


class _WallClockLoader(Loader):
    """psycopg's own loaders fail the whole query if one time lies outside the years 1 to 9999."""

    format = pq.Format.BINARY
    origin: date = datetime(2000, 1, 1)
    unit = timedelta(microseconds=1)

    def load(self, data: Buffer) -> date | str:
        count = int.from_bytes(data, signed=True)
        try:
            return self.origin + count * self.unit
        except OverflowError:
            if abs(count) < 2 ** (8 * len(data) - 1) - 1:
                return "a time outside the years 1 to 9999"  # which fails just its own row
            # The two ends of the range stand for 'infinity' and '-infinity'.
            return self.origin.max if count > 0 else self.origin.min


class _InstantLoader(_WallClockLoader):
    origin = datetime(2000, 1, 1, tzinfo=UTC)


class _DateLoader(_WallClockLoader):
    origin = date(2000, 1, 1)
    unit = timedelta(days=1)
