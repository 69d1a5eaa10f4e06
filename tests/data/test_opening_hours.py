import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from shopql.data.opening_hours import ordinary_week, read_hours, zone_at

ZONE = "Europe/Copenhagen"


def local(text):
    return text and datetime.fromisoformat(f"2026-{text}").replace(tzinfo=ZoneInfo(ZONE))


def next_change(hours, at):
    changes = (t for t in hours.possible_changes(at) if hours.is_open(t) != hours.is_open(at))
    return next(changes, None)


# The 12th of June 2026 is a Friday.
@pytest.mark.parametrize(
    ("text", "at", "is_open", "until"),
    [
        ("10:00-22:00", "06-12 10:00", True, "06-12 22:00"),
        ("10:00-22:00", "06-12 22:00", False, "06-13 10:00"),
        ("Monday 8-17; Friday 9-12", "06-12 12:30", False, "06-15 08:00"),
        ("Monday 8:0-17:0; Friday 9:30-12:0;", "06-12 09:00", False, "06-12 09:30"),
        ("monday 8-12, 13-17; tuesday Closed", "06-12 14:00", False, "06-15 08:00"),
        ("Mon, Fri: 8 – 17", "06-15 07:00", False, "06-15 08:00"),
        ("Friday 0:0-0:0", "06-12 00:00", True, "06-13 00:00"),
        ("Mo-Th 11:00-22:00,Fr 17:00-23:00", "06-12 12:00", False, "06-12 17:00"),
        ("10:00-18:00; Jun 12-14 off", "06-12 12:00", False, "06-15 10:00"),
        # A night belongs to the day on which it began.
        ("Friday 18-2; Saturday 12-22", "06-12 23:00", True, "06-13 02:00"),
        ("Fr 18:00-26:00; Sa off", "06-13 01:00", True, "06-13 02:00"),
        ("18:00-02:00; Fr off", "06-12 01:00", True, "06-12 02:00"),
        ("18:00-02:00; Fr off", "06-13 01:00", False, "06-13 18:00"),
        ("18:00-02:00; Fr 10:00-12:00", "06-13 01:00", False, "06-13 18:00"),
        ("Th 18:00-02:00; Fr", "06-12 01:00", True, "06-13 00:00"),
        ('10:00-22:00 "last order 21:30"', "06-12 11:00", True, "06-12 22:00"),
        ("10:00-18:00; PH off", "12-25 12:00", False, "12-27 10:00"),
        ('10:00-12:00 open "a", Fr 12:00-15:00 open "b"', "06-12 11:00", True, "06-12 15:00"),
        ('Fr 10:00-12:00; Sa "by appointment"', "06-12 13:00", False, "06-13 00:00"),
        ('Fr 10:00-12:00; Sa "by appointment"', "06-13 13:00", None, "06-14 00:00"),
        ("Fr 20:00-02:00 unknown", "06-13 01:00", None, "06-13 02:00"),
        # After an open end, or outside the rules before a fallback, it may still be open.
        ("18:00+", "06-12 19:00", True, "06-13 00:00"),
        ("Fr 18:00+; Sa off", "06-13 00:30", None, "06-13 06:00"),
        ("18:00+", "06-12 12:00", False, "06-12 18:00"),
        ("12:00-14:30+,17:30-21:30+", "06-12 15:00", None, "06-12 17:30"),
        ("Fr 22:00-07:00+", "06-13 07:00", None, "06-13 13:00"),
        ("23:00-22:00+", "06-12 22:30", None, "06-12 23:00"),
        ('Fr 10:00-12:00 || "by appointment"', "06-12 11:00", True, "06-12 12:00"),
        ('Fr 10:00-12:00 || "by appointment"', "06-12 13:00", None, "06-19 10:00"),
        ("Su 02:00-03:00", "03-22 03:00", False, "04-05 02:00"),
        ("24/7; Dec 24 off", "06-12 12:00", True, "12-24 00:00"),
        ("24/7", "06-12 12:00", True, None),
        ("06:00-06:00", "06-12 12:00", True, None),
        ("closed", "06-12 12:00", False, None),
        ("2030 10:00-12:00", "06-12 12:00", False, None),
    ],
)
def test_the_state_and_its_next_change(text, at, is_open, until):
    hours = read_hours(text, ZONE)
    assert (hours.is_open(local(at)), next_change(hours, local(at))) == (is_open, local(until))


@pytest.mark.parametrize(
    "text",
    [
        *(None, "", " ", "ask", "Mo 9-5", "9am-5pm", "1900-2300", "25:00-26:00", "\ud800"),
        *("sunrise-sunset", "24/7; Apr 31 off", "Fr 10:00-48:00", "10:00-12:00;" * 100),
        "10:00-18:00; SH off",
    ],
)
def test_hours_that_cannot_be_read(text):
    assert read_hours(text, ZONE) is None


def test_nothing_is_known_of_the_ends_of_time():
    hours = read_hours("18:00-02:00", ZONE)
    for at in (datetime.min, datetime.max):
        assert hours.is_open(at.replace(tzinfo=UTC)) is None


def test_zones():
    assert (zone_at(12.57, 55.68), zone_at(-74, 40.7)) == (ZONE, "America/New_York")
    assert read_hours("24/7", zone_at(500, 0)) is None
    noon = datetime(2026, 6, 12, 12, tzinfo=UTC)
    for without_calendar in (zone_at(0, 0), "Asia/Thimphu"):
        assert read_hours("08:00-20:00", without_calendar).is_open(noon)
        assert read_hours("08:00-20:00; PH off", without_calendar) is None


@pytest.mark.parametrize(
    ("zone", "day"),
    [(ZONE, "2026-03-28"), (ZONE, "2026-10-24"), ("America/Santiago", "2026-04-04")],
)
def test_hours_follow_the_wall_clock_across_summer_time(zone, day):
    chance = random.Random(day)
    first = datetime.fromisoformat(day).replace(tzinfo=UTC)
    instants = [first + timedelta(minutes=15 * n) for n in range(4 * 24 * 4)]
    clocks = [f"{each.astimezone(ZoneInfo(zone)):%H:%M}" for each in instants]
    times = [f"{hour:02}:{minute}" for hour in (0, 1, 2, 3, 23) for minute in ("00", "15", "30")]
    for _ in range(15):
        start, end = chance.sample(times, 2)
        hours = read_hours(f"{start}-{end}", zone)
        states = [start <= c < end if start < end else not end <= c < start for c in clocks]
        for n in range(80, 130):
            until = instants[states.index(not states[n], n)]
            found = hours.is_open(instants[n]), next_change(hours, instants[n])
            assert found == (states[n], until), (start, end, instants[n])


def test_the_spans_of_a_week_and_of_a_day_agree_with_the_state():
    chance = random.Random(1)
    days = ["", "Mo", "Su", "Fr-Mo", "Tu,Su", "Sa", "PH", "Dec 24"]
    times = ["", "off", "unknown", "10-22", "18-2", "0-3,20-1", "6:0-6:0", "22-4 unknown", "09:00+"]
    for _ in range(200):
        rules = [f"{chance.choice(days)} {chance.choice(times)}" for _ in range(3)]
        text = chance.choice(["; ", ", ", " || "]).join(rules)
        hours, week = read_hours(text, ZONE), ordinary_week(text)
        for minute in range(0, 7 * 24 * 60, 60):
            at = local("12-21") + timedelta(minutes=minute)
            is_open = bool(hours and hours.is_open(at))
            day = hours.open_minutes_on(at.date()) if hours else []
            assert any(start <= at.hour * 60 < end for start, end in day) == is_open, text
            if week is not None:
                assert any(start <= minute < end for start, end in week) == is_open, text
    for text in ("Dec 10:00-12:00", "Mo[1]", "week 2", "2027 Mo", "PH", "easter"):
        assert ordinary_week(text) is None
