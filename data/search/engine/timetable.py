"""Which shops are open at an instant.

Shops with the same hours in the same zone share an *entry*, and a segment holds each shop's entry
as a number. There may still be too many entries to ask the library about each in every search. But
most hours repeat every week. Their week is worked out once, as spans of minutes on the wall clock,
and a search compares all the spans at once with the clock of their zone.

The library is asked only about hours that name dates, and about those that name public holidays
when it is one. It is asked only for shops that pass the other filters, and once for each minute.
"""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from shopql.data.opening_hours import YEARS, Hours, read_hours, zone_at
from shopql.data.search.engine.columns import Array
from shopql.data.search.engine.places import has_place
from shopql.data.search.engine.weeks import week_of

MAX_MINUTES = 16
"""For this many, the answers are kept. Most people ask about now, or about a full hour today."""

_NOT_OPEN, _OPEN, _NOT_ASKED = range(3)


@dataclass
class _Zone:
    """The entries of one zone."""

    starts: "array[int]" = field(default_factory=lambda: array("H"))
    ends: "array[int]" = field(default_factory=lambda: array("H"))
    owners: "array[int]" = field(default_factory=lambda: array("I"))
    """For each span, its entry."""
    with_dates: "array[int]" = field(default_factory=lambda: array("I"))
    with_holidays: "array[int]" = field(default_factory=lambda: array("I"))


class Timetable:
    """It forgets no entry until the index is built again. Entry 0 is for unknown hours."""

    def __init__(self) -> None:
        self._entries: dict[int, int] = {}
        """By the hash of their hours and zone, which takes less memory than those."""
        self._zones: defaultdict[str, _Zone] = defaultdict(_Zone)
        self._irregular: dict[int, Hours] = {}
        self._states_at = lru_cache(MAX_MINUTES)(self._work_out_states)

    def entries_of(self, hours: Sequence[Any], xs: Array, ys: Array) -> Array:
        shops = zip(hours, xs.tolist(), ys.tolist(), has_place(xs, ys).tolist(), strict=True)
        entries = [
            self._entry(text, zone_at(x, y)) if is_placed and text and type(text) is str else 0
            for text, x, y, is_placed in shops
        ]
        return np.array(entries, np.min_scalar_type(len(self._entries)))

    def open_among(self, entries: Array, passes: Array, at: datetime) -> Array:
        """For each row with these entries, whether it `passes` and is known to be open."""
        states = self._states_at(at.replace(second=0, microsecond=0))
        by_row = states.take(entries)
        if len(rows := np.flatnonzero(passes & (by_row == _NOT_ASKED))):
            unasked = entries.take(rows)
            for entry in set(unasked.tolist()):
                states[entry] = _OPEN if self._irregular[entry].is_open(at) else _NOT_OPEN
            by_row[rows] = states.take(unasked)
        is_open: Array = passes & (by_row == _OPEN)
        return is_open

    def _entry(self, text: str, zone_name: str | None) -> int:
        key = hash((text, zone_name))
        if zone_name is None or key in self._entries:
            return self._entries.get(key, 0)
        entry = self._entries[key] = len(self._entries) + 1
        self._states_at.cache_clear()
        zone, week = self._zones[zone_name], week_of(text)
        if week is None or "PH" in text.upper():
            if not (hours := read_hours(text, zone_name)):
                return entry
            self._irregular[entry] = hours
            (zone.with_dates if week is None else zone.with_holidays).append(entry)
        if week:
            zone.starts.extend(week[::2])
            zone.ends.extend(week[1::2])
            zone.owners.extend([entry] * (len(week) // 2))
        return entry

    def _work_out_states(self, at: datetime) -> Array:
        """One for each entry."""
        states = np.full(len(self._entries) + 1, _NOT_OPEN, np.uint8)
        for name, zone in self._zones.items() if at.year in YEARS else ():
            clock = at.astimezone(ZoneInfo(name))
            minute = (clock.weekday() * 24 + clock.hour) * 60 + clock.minute
            covers = (np.asarray(zone.starts) <= minute) & (minute < np.asarray(zone.ends))
            states.put(np.asarray(zone.owners).compress(covers), _OPEN)
            states.put(zone.with_dates, _NOT_ASKED)
            if zone.with_holidays and _is_near_holiday(name, at):
                states.put(zone.with_holidays, _NOT_ASKED)
        return states


def _is_near_holiday(zone: str, at: datetime) -> bool:
    """A holiday's night reaches into the next day, which may be an hour short or long."""
    holidays = read_hours("PH", zone)
    return any(holidays and holidays.is_open(at - timedelta(hours=ago)) for ago in (0, 13, 26))
