"""Whether a shop is open at an instant, from its hours and the time zone of its place.

opening-hours-py reads OpenStreetMap's syntax. It is asked only about times on the wall clock, as
it confuses the two halves of the hour that repeats when summer time ends.

It also lets one day's rule cut short the night before: by `Fr 18:00-02:00; Sa 12:00-22:00` a bar
would shut at midnight. People mean a span to belong to the day on which it starts. So hours are
read twice, with the same rules: once with every span ending by midnight, and once with only what
is left of each span after midnight. That second reading is then moved a day later.
"""

import heapq
import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from functools import cache, lru_cache
from importlib.resources import files
from zoneinfo import ZoneInfo

import opening_hours
import tzfpy
from opening_hours import OpeningHours, State

# Longer hours are unknown. This bounds the work for one shop; OpenStreetMap allows 255.
MAX_LENGTH = 500
# How many hours are kept as read. A catalogue's shops share few, and each takes a few kB.
MAX_KEPT = 2048
# How far ahead the next change is sought. Without an end, the search could run to the year 9999.
HORIZON = timedelta(days=366)
# The same for hours that are alike every week. Two weeks, as summer time may skip one's change.
WEEKLY_HORIZON = timedelta(days=15)
# For how many hours after an open end, as in `18:00-22:00+`, a shop is not yet known to be closed.
OPEN_END_HOURS = 6
# The library calls everything closed outside its years, and `datetime` ends with 9999.
YEARS = range(1901, 9998)

_MINUTE, _DAY = timedelta(minutes=1), timedelta(days=1)
_DAY_MINUTES = _DAY // _MINUTE
_A_MONDAY = datetime(2024, 1, 1)
_UNREADABLE = (ValueError, opening_hours.ParserError, opening_hours.UnknownCountryError)  # type: ignore[attr-defined]
_MAX_CLOCK_CHANGE = timedelta(hours=2)
_IS_OPEN = {State.OPEN: True, State.CLOSED: False, State.UNKNOWN: None}

_END_OF_RULE = r"(:\d\d\+?|24/7|open|closed|off|unknown)"
_COMMENT = re.compile(rf'{_END_OF_RULE}? ?"[^"]*"', re.I)
_DAY_NAME = re.compile(r"\b(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?\b:?", re.I)
_HAS_DATES = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|week|\[", re.I)
_SPAN = re.compile(r"(?<![\d:])(\d\d?)(?::(\d\d?))? ?- ?(\d\d?)(?::(\d\d?))?(?![\d:])")
_CLOCK_SPAN = re.compile(r"(\d\d:\d\d)-(\d\d):(\d\d)")
_OPEN_END = re.compile(r"(\d\d?:\d\d)(?:-(\d\d):(\d\d))? ?\+")
_COMMA_BETWEEN_RULES = re.compile(rf"{_END_OF_RULE},(?=[a-z])", re.I)
# The library takes these, but answers wrongly: it has the sun rise at 07:00 everywhere, finds a
# day such as April 31 all year round, takes `1900-2300` for years, and knows few school holidays.
_MISREAD = re.compile(
    r"sunrise|sunset|dawn|dusk|feb ?30|(feb|apr|jun|sep|nov) ?31|^[\d -]*$|SH", re.I
)
_WEEKLY = re.compile(rf"({_END_OF_RULE}|\d\d(?=:)|Mo|Tu|We|Th|Fr|Sa|Su|[-,;| ])*", re.I)


def zone_at(x: float, y: float) -> str | None:
    """The name of the time zone at this longitude and latitude. The first call loads the map."""
    return tzfpy.get_tz(x, y) or None


class Hours:
    """A shop's hours in its zone. Every instant must have a zone, which may be any."""

    def __init__(self, rules: str, zone: str) -> None:
        self._days, self._nights = _days_and_nights(rules, zone)
        self._horizon = WEEKLY_HORIZON if _WEEKLY.fullmatch(rules) else HORIZON
        self._zone = ZoneInfo(zone)
        # An open end, or a fallback such as `|| "by appointment"`, leaves it in doubt whether the
        # shop is closed. It surely is only when these longest hours are closed too.
        longest = "24/7" if "||" in rules else _OPEN_END.sub(_to_latest_end, rules)
        self._longest = Hours(longest, zone) if longest != rules else None

    def is_open(self, at: datetime) -> bool | None:
        """None if that is unknown."""
        if at.year not in YEARS:
            return None
        clock = self._wall_clock(at)
        if self._nights:
            yesterday = clock - _DAY
            midnight = clock.replace(hour=0, minute=0, second=0, microsecond=0)
            _, end, state, _ = next(self._nights.intervals(yesterday, midnight))
            # What lasts all day comes from a rule with no span, such as `24/7`, and is no night.
            if state != State.CLOSED and end < midnight:
                return _IS_OPEN[state] or self._days.is_open(clock) or None
        is_open = _IS_OPEN[self._days.state(clock)[0]]
        if is_open is False and self._longest and self._longest.is_open(at) is not False:
            return None
        return is_open

    def open_minutes_on(self, day: date) -> list[tuple[int, int]]:
        """The spans in which `is_open` is true, in minutes on that day's wall clock."""
        return _open_spans(self._days, self._nights, datetime.combine(day, time()), _DAY)

    def possible_changes(self, at: datetime) -> Iterator[datetime]:
        """Instants in UTC. The first at which `is_open` differs from `at`'s is the next change."""
        clock = self._wall_clock(at)
        start, end = clock - _MAX_CLOCK_CHANGE, clock + self._horizon
        edges = [
            _edges(rules, start, end, delay)
            for hours in filter(None, (self, self._longest))
            for rules, delay in ((hours._days, timedelta()), (hours._nights, _DAY))
            if rules
        ]
        for edge in heapq.merge(*edges):
            # A time that the clocks skip or repeat has two readings, and they jump between those.
            readings = (edge.replace(tzinfo=self._zone, fold=fold) for fold in (0, 1))
            instant, last = sorted(reading.astimezone(UTC) for reading in readings)
            while instant <= last:
                if instant > at:
                    yield instant
                instant += _MINUTE

    def _wall_clock(self, at: datetime) -> datetime:
        return at.astimezone(self._zone).replace(tzinfo=None, fold=0)


def read_hours(text: str | None, zone: str | None) -> Hours | None:
    """None if the hours cannot be read, or there is no zone."""
    # One character past the limit is enough to be refused, and no more is kept as a key.
    return _read(text[: MAX_LENGTH + 1], zone) if text and zone else None


@lru_cache(MAX_KEPT)
def _read(text: str, zone: str) -> Hours | None:
    try:
        return Hours(_in_osm_syntax(text), zone)
    except _UNREADABLE:
        return None


def ordinary_week(text: str) -> list[tuple[int, int]] | None:
    """When the hours are open, in minutes from Monday's start, or None if their weeks differ.

    There are no spans if the hours cannot be read.
    """
    try:
        rules = _in_osm_syntax(text)
        if not _WEEKLY.fullmatch(rules):
            return None
        return _open_spans(*_days_and_nights(rules, None), _A_MONDAY, 7 * _DAY)
    except _UNREADABLE:
        return []


def _open_spans(
    days: OpeningHours, nights: OpeningHours | None, first: datetime, length: timedelta
) -> list[tuple[int, int]]:
    """In minutes from the midnight `first`. They may overlap."""
    spans = _open_minutes(days, first, length)
    if nights:
        for start, end in _open_minutes(nights, first - _DAY, length):
            if past_midnight := end % _DAY_MINUTES:
                spans.append((max(start, end - past_midnight), end))
    return spans


def _open_minutes(rules: OpeningHours, first: datetime, length: timedelta) -> list[tuple[int, int]]:
    return [
        ((start - first) // _MINUTE, (end - first) // _MINUTE)
        for start, end, state, _ in rules.intervals(first, first + length)
        if state == State.OPEN
    ]


def _days_and_nights(rules: str, zone: str | None) -> tuple[OpeningHours, OpeningHours | None]:
    rules = rules.partition("||")[0].strip()  # the library's answers about a fallback disagree
    days = _CLOCK_SPAN.sub(_before_midnight, rules)
    nights = _parse(_CLOCK_SPAN.sub(_after_midnight, rules), zone) if days != rules else None
    return _parse(days, zone), nights


def _in_osm_syntax(text: str) -> str:
    """Respells `Monday 8-17; Friday 9:0-12:0`, and mends the commonest slips of spacing."""
    if len(text) > MAX_LENGTH:
        raise ValueError("These hours are too long.")
    text = " ".join(text.replace("\N{EN DASH}", "-").split()).strip("; ")
    # The library takes a comment in place of hours, as in `Sa "by appointment"`, for open.
    text = _COMMENT.sub(lambda found: found[1] or " unknown", text).strip()
    text = _DAY_NAME.sub(lambda found: found[0][:2].title(), text)
    has_dates = bool(_HAS_DATES.search(text))
    text = _SPAN.sub(lambda found: _clock_span(found, has_dates), text)
    text = _COMMA_BETWEEN_RULES.sub(r"\1, ", re.sub(" ?, ?", ",", text))
    if _MISREAD.search(text):
        raise ValueError("The library would misread these hours.")
    return text


def _clock_span(span: re.Match[str], has_dates: bool) -> str:
    start, start_minute, end, end_minute = (int(part or 0) for part in span.groups())
    # `Dec 24-26` is days, and `9-5` may end in the afternoon or at night.
    if ":" not in span[0] and (has_dates or 0 < end <= start <= 12):
        return span[0]
    return f"{start:02}:{start_minute:02}-{end:02}:{end_minute:02}"


def _to_latest_end(span: re.Match[str]) -> str:
    start, hour, minute = span[1].zfill(5), span[2] or "24", span[3] or "00"
    next_day = 24 if f"{hour}:{minute}" <= start else 0
    return f"{start}-{min(int(hour) + next_day + OPEN_END_HOURS, 47):02}:{minute}"


def _end_after_midnight(span: re.Match[str]) -> str | None:
    start, hour, minute = span.groups()
    if hour >= "48":
        raise ValueError("A span must end before its second midnight.")
    end = f"{int(hour) - 24:02}:{minute}" if hour >= "24" else f"{hour}:{minute}"
    return end if end != "00:00" and (hour >= "24" or end <= start) else None


def _before_midnight(span: re.Match[str]) -> str:
    return f"{span[1]}-24:00" if _end_after_midnight(span) else span[0]


def _after_midnight(span: re.Match[str]) -> str:
    # The syntax has no empty span. The day's last minute serves, as it lasts until midnight.
    return f"00:00-{end}" if (end := _end_after_midnight(span)) else "23:59-24:00"


def _edges(
    rules: OpeningHours, start: datetime, end: datetime, delay: timedelta
) -> Iterator[datetime]:
    for _, edge, _, _ in rules.intervals(start - delay, end - delay):
        yield edge + delay


def _parse(rules: str, zone: str | None) -> OpeningHours:
    """With the public holidays of the zone's country. It fails if they matter and are unknown."""
    if zone and "PH" in rules.upper():
        return OpeningHours(rules, country=_countries().get(zone, ""))
    return OpeningHours(rules)


@cache
def _countries() -> dict[str, str]:
    table = files("tzdata").joinpath("zoneinfo/zone.tab").read_text("utf-8")
    rows = (line.split("\t") for line in table.splitlines() if not line.startswith("#"))
    return {row[2]: row[0] for row in rows}
