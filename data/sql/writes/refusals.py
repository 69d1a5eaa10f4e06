"""From a database's refusal of a write to an error that tells the user what to change.

This is for the constraints that `Rules` cannot see beforehand, such as a CHECK or a foreign key.
"""

import re
from typing import Any

from sqlalchemy.exc import DBAPIError

from shopql.data.errors import BadInput, Conflict, InvalidFields, RefusedWrite
from shopql.data.sql.connections.failures import error_code
from shopql.data.sql.writes.write_rules import Rules
from shopql.data.util.logs import one_line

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


def as_input_error(error: DBAPIError, rules: Rules) -> RefusedWrite | None:
    """None if the user is not at fault."""
    code = error_code(error)
    if code in _TAKEN:
        taken = _fields_in(_unique_key(error.orig, rules.table.name), rules)
        what = f"that {' and '.join(taken)}, which" if taken else "a value that"
        return Conflict(f"Another row already has {what} must be unique.", taken)
    is_delete = (error.statement or "").startswith("DELETE")
    if code == _STILL_REFERRED_TO_IN_MYSQL or (code == "23503" and is_delete):
        return Conflict("A row of another table still refers to it.")
    if code in _UNFIT_IN_MYSQL or (
        isinstance(code, str) and code.startswith(("22", "23", "SQLITE_CONSTRAINT"))
    ):
        reason = "refers to no row" if code in _REFERS_TO_NOTHING else "does not fit the table"
        return InvalidFields([_blame(one_line(error), reason, rules)])
    return None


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


def _blame(message: str, reason: str, rules: Rules) -> BadInput:
    """Names the field that the database's message points to, or else the input as a whole."""
    for pattern in _NAME_IN_MESSAGE:
        if found := re.search(pattern, message):
            if named := _fields_in(found[1], rules):
                return BadInput(named[0], reason)
            return BadInput("input", f"{reason}, because of {found[1]}")
    return BadInput("input", reason)


def _fields_in(name: str, rules: Rules) -> list[str]:
    """Those that are meant by a column's name, a list of columns, or a constraint's name."""
    columns = rules.constraints.get(name) or re.findall(r"(?<![:\w])\w+", name)
    words = {each.lower() for each in columns}
    if named := [field for column, field in rules.fields.items() if column.lower() in words]:
        return named
    # A constraint's name usually holds its column's. `id` is part of too many others.
    for column in sorted(rules.fields.keys() - {"id"}, key=lambda each: (-len(each), each)):
        if re.search(rf"(?i)(?<![a-z\d]){re.escape(column)}(?![a-z\d])", name):
            return [rules.fields[column]]
    return []
