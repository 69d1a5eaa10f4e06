"""How a file writes numbers and times: as the flags say, or else as its own values prove."""

import re
from collections.abc import Iterator
from datetime import tzinfo
from functools import cached_property
from typing import Any

from shopql.data.errors import ShopqlError
from shopql.data.files.columns import Columns
from shopql.data.files.formats.file import File
from shopql.data.files.options import Options
from shopql.data.util.zones import parse_zone

# A date that begins with its day or its month.
DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?)([./-] ?| )(\d\d?)\2(\d{4}|\d\d)(?![\d:])")


class Conventions:
    """The file is searched for proof only if a value turns out to be ambiguous."""

    def __init__(self, file: File, columns: Columns, options: Options, zone: tzinfo) -> None:
        """`zone` is the database's, in which a plain dump of its table shows the times."""
        try:
            self.zone = parse_zone(options.timezone) if options.timezone else zone
        except ValueError as error:
            raise ShopqlError(f"--timezone {options.timezone} is unknown; it {error}.") from None
        self.options = options
        self._file = file
        self._columns = columns

    @cached_property
    def coordinates_mark(self) -> str | None:
        """The decimal mark of the coordinates, if they agree on one."""
        if self._columns.pair:  # a comma may just be what separates the two
            return "." if any("." in text for text in self._texts("x")) else None
        marks = {mark for text in self._texts("x", "y") for mark in ".," if mark in text}
        return marks.pop() if len(marks) == 1 else None

    @cached_property
    def date_order(self) -> str | None:
        """The order of day and month, if all the file's dates that reveal it agree."""
        dates = filter(None, map(DAY_AND_MONTH.search, self._texts("create_time", "update_time")))
        seen = {(evident_order(date), date[2][0]) for date in dates}
        orders = {order for order, _ in seen if order}
        if not orders and {mark for _, mark in seen} == {"."}:
            return "dmy"  # as wherever dates are written with dots
        return orders.pop() if len(orders) == 1 else None

    def cells(self, *fields: str) -> Iterator[Any]:
        """Every cell that fills one of these fields, from the start of the file."""
        names, indexes = None, []
        for record in self._file.records(self._columns):
            if record.names != names:
                names = record.names
                indexes = [i for field, i in self._columns.match(names).items() if field in fields]
            if record.fault is None:
                yield from (record.cells[i] for i in indexes)

    def _texts(self, *fields: str) -> Iterator[str]:
        return (cell for cell in self.cells(*fields) if isinstance(cell, str))


def evident_order(date: re.Match[str]) -> str | None:
    if int(date[1]) > 12:
        return "dmy"
    return "mdy" if int(date[3]) > 12 else None
