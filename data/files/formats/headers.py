"""Telling a table's header from the titles above it and the data below it."""

import re
from collections.abc import Sequence

from shopql.data.errors import ShopqlError
from shopql.data.files.columns import Columns, no_name_among

HEADER_WITHIN_LINES = 50

_LIKE_DATA = {"id", "x", "y"}
_NUMBER = re.compile(r"[-+]?[0-9][0-9.,]*")


class Candidate:
    """One of the first rows, looked at as if it were the header."""

    def __init__(self, cells: Sequence[str], columns: Columns) -> None:
        self.cells = cells
        self.texts = [cell.strip() for cell in cells if cell.strip()]
        self.fields = columns.fields_named(self.texts)

    def outweighs(self, above: "Candidate") -> bool:
        """Whether this row could be the header although the other stands above it.

        Data may hold the names of fields, such as the state `ID` and the answer `Y`. So naming
        more fields is not enough: the row above must also look like no part of the same table.
        """
        if not above.texts:
            return True
        is_wider = len(self.texts) > len(above.texts)
        has_number = any(map(_NUMBER.fullmatch, self.texts))
        if "name" not in self.fields:  # a file of changes needs no names, but this asks more proof
            is_below_title = len(self.cells) > len(above.cells) or (
                len(above.texts) == 1 and not self.fields <= _LIKE_DATA
            )
            is_surely_header = len(self.fields) == len(self.texts) or (
                is_below_title and not has_number
            )
            return is_wider and is_surely_header and "name" not in above.fields
        if above.fields:  # a title may name a field too, as `Name,Weekly` does
            return is_wider and len(self.fields) > len(above.fields) and not has_number
        if len(above.texts) == 1 or len(above.cells) != len(self.cells):
            return True  # the row above is a title, or has another shape
        return not has_number and (is_wider or len(self.fields) > 1)


def find_header(rows: Sequence[Candidate]) -> int:
    """The index of the last row that names a field and outweighs every row above it."""
    for index, row in reversed(list(enumerate(rows))):
        if row.fields and all(map(row.outweighs, rows[:index])):
            return index
    widest = max((len(row.texts) for row in rows), default=0)
    if not widest:
        raise ShopqlError("The file is empty.")
    likely = next(row.texts for row in rows if 2 * len(row.texts) > widest)
    raise ShopqlError(
        f"No header names a field: {no_name_among(likely)}, or --encoding if they look garbled. "
        "If those are a shop's values, the file has no header: add a line that names the columns."
    )


def column_names(header: Sequence[str], columns: Columns) -> tuple[str, ...]:
    """The header's names. Raises ShopqlError at once if no row below it could be loaded."""
    names = [name.strip() for name in header]
    while not names[-1]:
        names.pop()
    fields = columns.match(names)
    columns.check_mapping_was_used()
    if not fields.keys() & columns.identifying:
        raise ShopqlError(f"The file cannot be loaded, as {columns.why_no_name()}.")
    return tuple(names)
