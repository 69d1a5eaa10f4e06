"""The ordinary week of a shop's hours, without asking the library about every text.

What hours mean depends only on the order of their times. `Mo 09:00-17:00` and `Mo 10:30-22:00` both
have the *pattern* `Mo 00:01-00:02`, in which each time is replaced by its rank. A catalogue has far
fewer patterns than hours, so the library reads the pattern, and the times are then put back.
"""

import re
from functools import lru_cache

from shopql.data.opening_hours import ordinary_week

MAX_PATTERNS = 10_000
"""How many are kept as read. Each takes about 1 kB."""

_DAY = 24 * 60
_CLOCKS = [f"{minute // 60:02}:{minute % 60:02}" for minute in range(_DAY)]
_MINUTES = {clock: minute for minute, clock in enumerate(_CLOCKS)}
# The times at the ends of a day have meanings of their own, so a pattern keeps them.
_END_OF_DAY = "00:00|23:59|24:00"
_RANKED_TIME = re.compile(rf"((?<![\d:])(?!{_END_OF_DAY})(?:[01][0-9]|2[0-3]):[0-5][0-9](?![\d:]))")
_ONLY_RANKED_TIMES = re.compile(rf"(?:\D|{_END_OF_DAY})*")
_week_of_pattern = lru_cache(MAX_PATTERNS)(ordinary_week)


def week_of(text: str) -> list[tuple[int, int]] | None:
    """What `ordinary_week` gives."""
    parts = _RANKED_TIME.split(text)
    times = sorted({"00:00", *parts[1::2]})
    ranks = dict(zip(times, _CLOCKS, strict=False))
    parts[1::2] = [ranks[each] for each in parts[1::2]]
    if (spans := _week_of_pattern("".join(parts))) is None:
        return None
    if not _ONLY_RANKED_TIMES.fullmatch(" ".join(parts[::2])):  # as in `Mo 8-17:30`
        return ordinary_week(text) or []
    minutes = {rank: _MINUTES[time] for rank, time in enumerate(times)} | {_DAY - 1: _DAY - 1}
    edges = [edge - edge % _DAY + minutes[edge % _DAY] for span in spans for edge in span]
    return list(zip(edges[::2], edges[1::2], strict=True))
