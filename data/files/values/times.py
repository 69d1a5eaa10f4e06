"""Reading a cell as an instant."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Any

from dateutil import parser

from shopql.data.files.values.conventions import Conventions
from shopql.data.files.values.texts import is_missing
from shopql.data.records import from_epoch_millis

_IN_ASCII = str.maketrans("年月日\u2212\u2013＋－：\xa0\u202f", "-- --+-:  ")
# `fromisoformat` takes any character between the date and the time, even the sign of an offset.
_ISO = re.compile(r"[0-9]{4}-.{5}(?:[ T]..:|$)|[0-9]{8}T[0-9]{4}")
_DOTTED_TIME = re.compile(r"(?<=\d[ T])\d\d?\.\d\d(\.\d\d)?(?![\d.])")  # 18.30
# A date that begins with its day or its month.
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?)([./-] ?| )(\d\d?)\2(\d{4}|\d\d)(?![\d:])")
_HOUR = timedelta(hours=1)
_NO_TIME = "must be a date and time, such as 2024-01-31 18:30:00"
_UNCLEAR = "has an offset that cannot be read for sure; write it as in 2024-01-31T18:30+08:00"

_OFFSET = (
    r"\(?(?P<name>[a-z]{1,5})?\s*(?P<sign>[+-])\s*(?P<hours>\d\d?)(?::?(?P<minutes>[0-5]\d))?\)?"
    # Go, JavaScript and Java repeat the offset as a name, which adds nothing.
    r"(?![\d:./-])(?:\s+(?-i:[A-Z]{3,5})$|\s*\([a-z ]+\)$|\[[\w/+-]+\]$)?"
)
_CLOCK = r"\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s*[ap]\.?m\b\.?)?"
_AFTER_CLOCK = re.compile(rf"{_CLOCK}(?P<offset>\s*{_OFFSET})", re.IGNORECASE)
# After a bare date, a hyphen may as well lead to the time of day.
_AFTER_DATE = re.compile(
    rf"^[^:+]*?\d(?P<offset>\s*(?=\(?(?:UTC|GMT)|\+){_OFFSET})$", re.IGNORECASE
)
_HYPHEN_AFTER_DATE = re.compile(
    r"\d{4}-\d\d-\d\d ?-\d\d:\d\d|[^:]*\d(?: ?-(?:0\d|1[012]):?\d\d| -\d\d?(?::\d\d)?)"
)
# dateutil keeps only the second of two, which may be an offset whose + a URL has made a space.
_TWO_CLOCKS = re.compile(r"\d:\d\d(?![\d:]).*\d:\d\d")

# The hours that each name may stand for. Beside any other offset, such as in POSIX's `CET-1`, it
# is not clear which of the two is right.
_HOURS_OF_NAMES: dict[str, list[float]] = {
    **{"WET": [0], "WEST": [1], "BST": [1, 6], "CET": [1], "CEST": [2], "EET": [2], "EEST": [3]},
    **{"MSK": [3], "IST": [1, 2, 5.5], "HKT": [8], "SGT": [8], "JST": [9], "KST": [9]},
    **{"AEST": [10], "AEDT": [11], "EST": [-5], "EDT": [-4], "CST": [-6, 8], "CDT": [-5]},
    **{"MST": [-7], "MDT": [-6], "PST": [-8], "PDT": [-7]},
}


def instant(conventions: Conventions, cell: Any) -> datetime | None:
    text = str(cell).strip()
    try:
        time = datetime.fromisoformat(text) if _ISO.match(text) else None
    except ValueError:
        time = None
    if time is None:
        if is_missing(cell) or text.startswith("0000-00-00"):  # MySQL's "no time"
            return None
        time = _spelt_otherwise(conventions, text)
    if time.tzinfo is None:
        time = datetime.combine(time, time.time(), conventions.zone)
        if time.tzinfo is not UTC and time.utcoffset() != time.replace(fold=1).utcoffset():
            raise ValueError(
                "falls in a change of the clocks, so it needs an offset such as +01:00"
            )
    elif time.tzinfo is not UTC and not -12 <= time.utcoffset() / _HOUR <= 14:  # type: ignore[operator]
        raise ValueError(_UNCLEAR)  # it is more likely a span, such as 10:00-22:00
    return to_the_millisecond(time) if time.microsecond else time


def to_the_millisecond(time: datetime) -> datetime:
    return time.replace(microsecond=time.microsecond // 1000 * 1000)


def _spelt_otherwise(conventions: Conventions, text: str) -> datetime:
    if re.fullmatch(r"(19|20)\d\d(0\d|1[012])[0-3]\d(\d\d){1,2}", text):
        raise ValueError("could be a date or a count since 1970; write it as 2024-01-31 18:30")
    if re.fullmatch(r"[0-9]{9,10}|[0-9]{12,13}", text):
        return from_epoch_millis(int(text) * (1000 if len(text) <= 10 else 1))
    is_compact_date = (text.isdigit() and len(text) in (8, 14)) or text.count(".") == 2
    if len(text) > 100 or (re.fullmatch(r"[0-9.,]+", text) and not is_compact_date):
        raise ValueError(_NO_TIME)

    text = _DOTTED_TIME.sub(lambda time: time[0].replace(".", ":"), text.translate(_IN_ASCII))
    text, offset = _split_offset(text)
    day_first = _is_day_first(conventions, text)
    try:
        # It takes whatever is missing from the default, so two defaults show a partial date.
        one, other = (
            parser.parse(text, default=default, dayfirst=day_first, tzinfos=_zone_named)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
    except (parser.ParserError, OverflowError):
        raise ValueError(_NO_TIME) from None
    if one != other:
        raise ValueError("must have a year, a month and a day")
    if offset and one.tzinfo:
        raise ValueError(_UNCLEAR)
    return one.replace(tzinfo=offset) if offset else one


def _split_offset(text: str) -> tuple[str, timezone | None]:
    """The text without its offset from UTC, and the offset if it has one.

    dateutil is not trusted with this. It reads `GMT+8` as POSIX does, eight hours behind, which no
    one who writes it means, and it takes the offset after a bare date for a time of day.
    """
    found = _AFTER_CLOCK.search(text) or _AFTER_DATE.search(text)
    if found is None:
        if "+" in text or _HYPHEN_AFTER_DATE.fullmatch(text) or _TWO_CLOCKS.search(text):
            raise ValueError(_UNCLEAR)
        return text, None
    hours = int(found["hours"]) + int(found["minutes"] or 0) / 60
    if found["sign"] == "-":
        hours = -hours
    name = (found["name"] or "UTC").upper()
    is_agreed = name in ("UTC", "GMT", "UT") or hours in _HOURS_OF_NAMES.get(name, ())
    rest = f"{text[: found.start('offset')]} {text[found.end('offset') :]}"
    if not is_agreed or not -12 <= hours <= 14 or "+" in rest or _TWO_CLOCKS.search(rest):
        raise ValueError(_UNCLEAR)
    return rest, timezone(timedelta(hours=hours))


def _is_day_first(conventions: Conventions, text: str) -> bool:
    date = _DAY_AND_MONTH.search(text)
    if date is None:
        return False
    evident, stated = _evident_order(date), conventions.options.date_order
    if not stated and date[2] == "-" and len(date[4]) == 2:
        raise ValueError("may begin with its year; write that in full, or use --date-order")
    if int(date[1]) == int(date[3]):
        return False
    if stated and evident and stated != evident:
        raise ValueError(f"is not in the order of --date-order {stated}")
    order = stated or evident or _order_of_file(conventions)
    if order is None:
        raise ValueError("is ambiguous; say which comes first with --date-order dmy or mdy")
    return order == "dmy"


def _evident_order(date: re.Match[str]) -> str | None:
    return "dmy" if int(date[1]) > 12 else "mdy" if int(date[3]) > 12 else None


@lru_cache(1)
def _order_of_file(conventions: Conventions) -> str | None:
    """The order of day and month, if all the file's dates that reveal it agree."""
    dates = map(_DAY_AND_MONTH.search, conventions.texts("create_time", "update_time"))
    seen = {(_evident_order(date), date[2][0]) for date in dates if date}
    orders = {order for order, _ in seen if order}
    if not orders and {mark for _, mark in seen} == {"."}:
        return "dmy"  # as wherever dates are written with dots
    return orders.pop() if len(orders) == 1 else None


def _zone_named(name: str | None, offset: int | None) -> tzinfo | None:
    """What dateutil is to make of a zone that `_split_offset` has left in the text."""
    if offset:
        raise ValueError(_UNCLEAR)
    if offset == 0:
        return UTC
    if name is not None:  # CST is both China's and Chicago's
        raise ValueError(f"has the ambiguous zone {name}; use an offset, or none and --timezone")
    return None
