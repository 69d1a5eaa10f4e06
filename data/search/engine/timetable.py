"""Which shops are open at an instant.

Shops with the same hours in the same zone share an *entry*, and a segment holds each shop's entry
as a number. There may still be too many entries to ask the library about each in every search. But
most hours repeat every week. Their week is worked out once, as spans of minutes on the wall clock,
and a search compares all the spans at once with the clock of their zone.

Hours that name dates or public holidays have no such week. Their spans are worked out for one day
at a time, when a search first asks about that day.
"""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from shopql.data.opening_hours import YEARS, Hours, ordinary_week, read_hours, zone_at
from shopql.data.search.engine.columns import Array
from shopql.data.search.engine.places import has_place

# For how many minutes and days the answers are cached. Most people ask about now, or this week.
MAX_MINUTES = 16
MAX_DAYS = 12


class _Spans:
    """When some entries are open, in minutes from the start of a week or of a day."""

    def __init__(self) -> None:
        self.entry_count = 0
        self._starts, self._ends, self._entries = array("H"), array("H"), array("I")

    def add(self, entry: int, spans: Sequence[tuple[int, int]]) -> None:
        self.entry_count += 1
        self._starts.extend(start for start, _ in spans)
        self._ends.extend(end for _, end in spans)
        self._entries.extend([entry] * len(spans))

    def entries_open_in(self, minute: int) -> Array:
        covers = (np.asarray(self._starts) <= minute) & (minute < np.asarray(self._ends))
        return np.asarray(self._entries).compress(covers)


class Timetable:
    """It forgets no entry until the index is built again. Entry 0 is for unknown hours."""

    def __init__(self) -> None:
        self._entries: dict[int, int] = {}
        """By the hash of their hours and zone, which takes less memory than those."""
        self._weeks: defaultdict[str, _Spans] = defaultdict(_Spans)
        self._irregular: defaultdict[str, list[tuple[int, Hours]]] = defaultdict(list)
        self._day_so_far = lru_cache(MAX_DAYS)(lambda _day: defaultdict[str, _Spans](_Spans))
        """This and the two above are by zone."""
        self._open_at = lru_cache(MAX_MINUTES)(self._work_out_open_at)

    def entries_of(self, hours: Sequence[Any], xs: Array, ys: Array) -> Array:
        shops = zip(hours, xs.tolist(), ys.tolist(), has_place(xs, ys).tolist(), strict=True)
        entries = [
            self._entry(text, zone_at(x, y)) if is_placed and text and type(text) is str else 0
            for text, x, y, is_placed in shops
        ]
        return np.array(entries, np.min_scalar_type(len(self._entries)))

    def are_open(self, entries: Array, at: datetime) -> Array:
        """For each of these entries, whether it is known to be open."""
        return self._open_at(at.replace(second=0, microsecond=0)).take(entries)

    def _entry(self, text: str, zone_name: str | None) -> int:
        key = hash((text, zone_name))
        if zone_name is None or key in self._entries:
            return self._entries.get(key, 0)
        entry = self._entries[key] = len(self._entries) + 1
        self._open_at.cache_clear()
        if (week := ordinary_week(text)) is not None:
            self._weeks[zone_name].add(entry, week)
        elif hours := read_hours(text, zone_name):
            self._irregular[zone_name].append((entry, hours))
        return entry

    def _work_out_open_at(self, at: datetime) -> Array:
        """A flag for each entry."""
        is_open = np.zeros(len(self._entries) + 1, bool)
        for zone in {*self._weeks, *self._irregular} if at.year in YEARS else ():
            clock = at.astimezone(ZoneInfo(zone))
            minute = clock.hour * 60 + clock.minute
            is_open[self._weeks[zone].entries_open_in(clock.weekday() * 24 * 60 + minute)] = True
            day = self._day_so_far(clock.date())[zone]
            for entry, hours in self._irregular[zone][day.entry_count :]:
                day.add(entry, hours.open_minutes_on(clock.date()))
            is_open[day.entries_open_in(minute)] = True
        return is_open
