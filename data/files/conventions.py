"""How a file writes numbers and times: as the flags say, or else as its own values prove."""

import re
from collections.abc import Iterator
from datetime import UTC, tzinfo
from functools import cached_property
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from shopql.data.errors import ShopqlError
from shopql.data.files.columns import Columns
from shopql.data.files.file import File

# A date that begins with its day or its month.
DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?)([./-] ?| )(\d\d?)\2(\d{4}|\d\d)(?![\d:])")


class Conventions:
    """The file is searched for proof only if a value turns out to be ambiguous."""

    def __init__(
        self, file: File, columns: Columns, zone: str, date_order: str | None, decimal: str | None
    ) -> None:
        self.zone = _zone(zone)
        self.stated_decimal_mark = decimal
        self.stated_date_order = date_order
        self._file = file
        self._columns = columns

    @cached_property
    def coordinates_mark(self) -> str | None:
        """The decimal mark of the coordinates, if they agree on one."""
        marks = {mark for text in self._texts("x", "y") for mark in ".," if mark in text}
        return marks.pop() if len(marks) == 1 else None

    @cached_property
    def date_order(self) -> str | None:
        if self.stated_date_order:
            return self.stated_date_order
        dates = filter(None, map(DAY_AND_MONTH.search, self._texts("create_time", "update_time")))
        seen = {(evident_order(date), date[2][0]) for date in dates}
        orders = {order for order, _ in seen if order}
        if not orders and {mark for _, mark in seen} == {"."}:
            return "dmy"  # as wherever dates are written with dots
        return orders.pop() if len(orders) == 1 else None

    def _texts(self, *fields: str) -> Iterator[str]:
        names, indexes = None, []
        for record in self._file.records():
            if record.names != names:
                names = record.names
                indexes = [i for field, i in self._columns.match(names).items() if field in fields]
            if record.fault is None:
                yield from (record.cells[i] for i in indexes if isinstance(record.cells[i], str))


def evident_order(date: re.Match[str]) -> str | None:
    if int(date[1]) > 12:
        return "dmy"
    return "mdy" if int(date[3]) > 12 else None


def _zone(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ShopqlError(f"--timezone {name} is unknown; use a name like Asia/Shanghai.") from None
