"""From a database's refusal of a write to an error that tells the user what to change.

This is for the constraints that `Rules` cannot see beforehand, such as a CHECK or a foreign key.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from sqlalchemy import Connection, inspect, text
from sqlalchemy.exc import DBAPIError

from shopql.data.errors import BadInput, Conflict, InvalidFields, RefusedWrite
from shopql.data.sql.connections.failures import error_code
from shopql.data.util.outage import one_line

# A code is PostgreSQL's SQLSTATE, MySQL's error number or SQLite's name for the error.
_TAKEN = {"23505", 1062, "SQLITE_CONSTRAINT_PRIMARYKEY", "SQLITE_CONSTRAINT_UNIQUE"}
_STILL_REFERRED_TO_IN_MYSQL = 1451
_REFERS_TO_NOTHING = {"23503", 1452}
_UNFIT_IN_MYSQL = {
    *(1048, 1364),  # a value is missing
    *(1264, 1265, 1292, 1366, 1406),  # it is out of range, malformed or too long
    *(1452, 3819, 4025),  # it fails a foreign key or a CHECK
}

# Where a message has the name of a column or a constraint. The first pattern that matches wins.
# A message that quotes the user's value does so before that name, so the last name is taken.
_NAME_IN_MESSAGE = (
    r"CONSTRAINT `.+` FOREIGN KEY \(`(.+?)`",
    r"^[A-Z ]+ constraint failed: (.+)",
    r"(?i).*\b(?:column|constraint|field) (?:`[^`]+`\.)*\\?[`'\"](.+?)\\?[`'\"]",
)

_UNIQUE_INDEXES_IN_MYSQL = text(
    "SELECT index_name, column_name FROM information_schema.statistics WHERE NOT non_unique "
    "AND table_schema = DATABASE() AND table_name = :table AND column_name IS NOT NULL"
)


class FieldsToBlame(NamedTuple):
    """What the names mean that the database may give in a refusal."""

    table: str
    by_column: Mapping[str, str]
    constraints: Mapping[str, list[str]]
    """See `columns_of_constraints`."""


def as_input_error(error: DBAPIError, fields: FieldsToBlame) -> RefusedWrite | None:
    """None if the user is not at fault."""
    code = error_code(error)
    if code in _TAKEN:
        taken = _fields_in(_unique_key(error.orig, fields.table), fields)
        what = f"that {' and '.join(taken)}, which" if taken else "a value that"
        return Conflict(f"Another row already has {what} must be unique.", taken)
    is_delete = (error.statement or "").startswith("DELETE")
    if code == _STILL_REFERRED_TO_IN_MYSQL or (code == "23503" and is_delete):
        return Conflict("A row of another table still refers to it.")
    if code in _UNFIT_IN_MYSQL or (
        isinstance(code, str) and code.startswith(("22", "23", "SQLITE_CONSTRAINT"))
    ):
        reason = "refers to no row" if code in _REFERS_TO_NOTHING else "does not fit the table"
        return InvalidFields([_blame(one_line(error), reason, fields)])
    return None


def columns_of_constraints(connection: Connection, table: str) -> dict[str, list[str]]:
    """The columns of MySQL's unique indexes, and of the CHECKs that it has named by a number.

    The other databases tell the columns in their messages, or in the names that they make up.
    """
    found: dict[str, list[str]] = {}
    if connection.dialect.name == "mysql":
        for index, column in connection.execute(_UNIQUE_INDEXES_IN_MYSQL, {"table": table}):
            found.setdefault(index, []).append(column)
        for check in inspect(connection).get_check_constraints(table):
            name, columns = str(check["name"]), set(re.findall(r"`(.+?)`", check["sqltext"]))
            if re.fullmatch(rf"{table}_chk_\d+", name) and len(columns) == 1:
                found[name] = [*columns]
    return found


def _unique_key(cause: Any, table: str) -> str:
    """The columns or the name of the unique index that a driver's error is about.

    It is empty for another table's index, which a trigger may break.
    """
    if diagnosis := getattr(cause, "diag", None):  # PostgreSQL: Key (a, lower(b))=(1, x) exists.
        key = (diagnosis.message_detail or "").partition(")=(")[0].partition("(")[2]
        return (key or diagnosis.constraint_name or "") if diagnosis.table_name == table else ""
    in_mysql = re.search(rf"for key '(?:{table}\.)?([^'.]+)'$", cause.args[-1])
    found = in_mysql or re.search(rf"failed: (?:index '|{table}\.)(.+)", cause.args[-1])
    return found[1] if found else ""


def _blame(message: str, reason: str, fields: FieldsToBlame) -> BadInput:
    """Names the field that the database's message points to, or else the input as a whole."""
    for pattern in _NAME_IN_MESSAGE:
        if found := re.search(pattern, message):
            if named := _fields_in(found[1], fields):
                return BadInput(named[0], reason)
            return BadInput("input", f"{reason}, because of {found[1]}")
    return BadInput("input", reason)


def _fields_in(name: str, fields: FieldsToBlame) -> list[str]:
    """Those that are meant by a column's name, a list of columns, or a constraint's name."""
    columns = fields.constraints.get(name) or re.findall(r"(?<![:\w])\w+", name)
    words = {each.lower() for each in columns}
    if named := [field for column, field in fields.by_column.items() if column.lower() in words]:
        return named
    # A constraint's name usually holds its column's. `id` is part of too many others.
    for column in sorted(fields.by_column.keys() - {"id"}, key=lambda each: (-len(each), each)):
        if re.search(rf"(?i)(?<![a-z\d]){re.escape(column)}(?![a-z\d])", name):
            return [fields.by_column[column]]
    return []
