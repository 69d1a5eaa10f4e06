"""Taking the offset from UTC out of a written time.

dateutil is not trusted with this. It reads `GMT+8` as POSIX does, eight hours behind, which no one
who writes it means, and it takes the offset after a bare date for a time of day.
"""

import re
from datetime import timedelta, timezone

UNCLEAR = "has an offset that cannot be read for sure; write it as in 2024-01-31T18:30+08:00"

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


def split_offset(text: str) -> tuple[str, timezone | None]:
    """The text without its offset, and the offset if it has one."""
    found = _AFTER_CLOCK.search(text) or _AFTER_DATE.search(text)
    if found is None:
        if "+" in text or _HYPHEN_AFTER_DATE.fullmatch(text) or _TWO_CLOCKS.search(text):
            raise ValueError(UNCLEAR)
        return text, None
    hours = int(found["hours"]) + int(found["minutes"] or 0) / 60
    if found["sign"] == "-":
        hours = -hours
    name = (found["name"] or "UTC").upper()
    is_agreed = name in ("UTC", "GMT", "UT") or hours in _HOURS_OF_NAMES.get(name, ())
    rest = f"{text[: found.start('offset')]} {text[found.end('offset') :]}"
    if not is_agreed or not -12 <= hours <= 14 or "+" in rest or _TWO_CLOCKS.search(rest):
        raise ValueError(UNCLEAR)
    return rest, timezone(timedelta(hours=hours))
