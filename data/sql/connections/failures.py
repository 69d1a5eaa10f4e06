"""What a driver's error means: whether waiting may help, and how to tell of its cause."""

import re
from collections.abc import Iterator, Mapping

from sqlalchemy.exc import DataError, DBAPIError, NoSuchTableError

from shopql.data.util.logs import one_line

# The errors that pass by themselves are few and well known, so it is those that are listed. Any
# other needs a person to act. A code in text matches by its beginning.
_TEMPORARY_IN_TEXT = (
    "08",  # PostgreSQL: the connection failed
    "25P03",  # the transaction was idle for too long
    "40",  # a deadlock, or a conflict with another transaction
    "53200",  # out of memory
    "53300",  # too many connections
    "55P03",  # a lock was not granted in time
    "57",  # the query was cancelled, or the server is starting or stopping
    "58",  # the server's disk failed
    "SQLITE_BUSY",
    "SQLITE_CANTOPEN",
    "SQLITE_INTERRUPT",
    "SQLITE_IOERR",
    "SQLITE_LOCKED",
    "SQLITE_NOMEM",
    "SQLITE_PROTOCOL",
)
_TEMPORARY_IN_MYSQL = {
    *(1020, 1205, 1213, 1412, 1615),  # a lock, a deadlock, or a row or table changed meanwhile
    *(1037, 1041, 1135),  # out of memory or threads
    *(1040, 1203, 1226),  # too many connections
    *(1047, 1053),  # the server is not ready, or is stopping
    *(1317, 1927, 1969, 3024, 4031),  # the query or the connection was killed or timed out
    *range(1152, 1162),  # the network failed, as the server saw it
    *range(2000, 3000),  # the network failed, as the driver saw it
}
MYSQL_TLS_FAILED = 2026
# These are in the driver's range too, but waiting helps neither with TLS nor with a login.
_TEMPORARY_IN_MYSQL -= {MYSQL_TLS_FAILED, 2059, 2061}

# These errors quote a value, or a piece of the statement with its values filled in.
_QUOTING_IN_TEXT = ("22", "23")
_QUOTING_IN_MYSQL = {1062, 1064, 1292, 1300, 1366, 1367, 1411, 1586, 1690}


class InUse(Exception):
    """Another session is in the way, so this must be tried again later."""


def error_code(error: Exception) -> int | str | None:
    """MySQL's error number, PostgreSQL's SQLSTATE or SQLite's name for a driver's error."""
    cause = getattr(error, "orig", None)
    if cause is not None and cause.args and isinstance(cause.args[0], int):
        return cause.args[0]
    return getattr(cause, "sqlstate", None) or getattr(cause, "sqlite_errorname", None)


def is_temporary(error: Exception) -> bool:
    """Whether the same statement may work later, with nobody doing anything about it."""
    if not isinstance(error, DBAPIError):
        return isinstance(error, OSError)
    code = error_code(error)
    if isinstance(code, int):
        return code in _TEMPORARY_IN_MYSQL
    if code is None:  # not the server's answer, but the driver's word on a value or its connection
        return not isinstance(error, DataError)
    return code.startswith(_TEMPORARY_IN_TEXT)


def is_read_only(error: Exception) -> bool:
    """Whether the server takes no writes, as a primary does once it has been demoted."""
    return error_code(error) in ("25006", 1290, 1792, 1836)


def may_retry(error: DBAPIError) -> bool:
    """Whether the whole transaction was undone, and a second try may work at once.

    That is so after a deadlock, on a demoted primary, and if a table of MySQL was altered
    meanwhile. A lost connection is no reason to try again, as the commit may have gone through.
    """
    return error_code(error) in ("40P01", 1213, 1412, 1615) or is_read_only(error)


def cause_of(error: Exception) -> str:
    """One line on why a statement was refused, without the values that were sent with it."""
    if isinstance(error, NoSuchTableError):
        return f"the table {error} is missing, or hidden from this user"
    code, cause = error_code(error), one_line(error)
    if code in _QUOTING_IN_MYSQL or (isinstance(code, str) and code.startswith(_QUOTING_IN_TEXT)):
        cause = re.sub(r"""(?<=\w)(: | ['"]).*""", " ...", cause)
    # Someone's trigger may put a value into a message of its own.
    for value in _texts_in(getattr(error, "params", None)):
        if value in cause:
            cause = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "...", cause)
    return cause


def _texts_in(parameters: object) -> Iterator[str]:
    if isinstance(parameters, Mapping):
        parameters = list(parameters.values())
    if isinstance(parameters, list | tuple):
        for each in parameters:
            yield from _texts_in(each)
    elif isinstance(parameters, str):
        yield from filter(str.strip, parameters.splitlines())
