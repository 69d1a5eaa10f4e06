"""Cells as people and programs write them."""

import json

import pytest

from shopql.data.errors import ShopqlError

pytestmark = pytest.mark.parametrize("dialect", ["sqlite"])


def column_of(heading, cells):
    return f"name|{heading}\n" + "".join(f"shop {n}|{cell}\n" for n, cell in enumerate(cells))


@pytest.fixture
def stored(load, sql):
    """What the cells of one column become, with None for each that is refused."""

    async def stored(heading, cells, column, **options):
        await load(column_of(heading, [*cells, ""]), skip_bad=True, **options)
        found = dict(sql(f"SELECT name, {column} FROM tb_shop"))
        return [found.get(f"shop {n}") for n in range(len(cells))]

    return stored


@pytest.mark.parametrize(
    ("heading", "cells", "options", "scores"),
    [
        ("score", ["4.0", "5", "4.5", "4,25", "3.8分", "-1"], {}, [40, 50, 45, 43, 38, None]),
        ("score", ["4.0", "5"], {}, [40, 50]),
        ("score", ["4.0", "45.0", "3"], {}, [4, 45, 3]),
        ("score", ["4.0E+00", "4.5e0", "5E-01"], {}, [40, 45, 5]),
        ("score", ["4.5E+01", "1E+999", "9" * 35], {}, [45, None, None]),
        ("score", ["0", "0"], {}, [0, 0]),
        ("score", ["4/5", "9 / 10", "3 stars", "2星"], {}, [40, 45, 30, 20]),
        ("Stars", ["4", "5"], {}, [40, 50]),
        ("avg_rating", ["4"], {"mapping": ["score=avg_rating"]}, [40]),
        ("score", ["4", "5", "6"], {"score_out_of": 5}, [40, 50, None]),
        ("score", ["4", "5"], {"score_out_of": 50}, [4, 5]),
        ("rating", ["8.7", "10"], {"score_out_of": 10}, [44, 50]),
    ],
)
async def test_ratings_become_stars_times_ten(stored, heading, cells, options, scores):
    assert await stored(heading, cells, "score", **options) == scores


@pytest.mark.parametrize(
    ("heading", "cells"),
    [("score", "0 4 5"), ("score", "9 8.5"), ("score", "4.5 45"), ("rating", "4 45")],
)
async def test_a_scale_that_is_in_doubt_is_refused_even_when_skipping(load, heading, cells):
    with pytest.raises(ShopqlError, match=r"line \d, column .*--score-out-of N"):
        await load(column_of(heading, cells.split()), skip_bad=True)


async def test_a_price_may_have_a_currency_but_nothing_else(stored):
    good = ["￥88", "88元", "人均88元/人", "$88.00", "88 €", "USD 88", "R$ 88", "Rs. 88", "88,- kr"]
    bad = ["88k", "88万", "88¢", "$$", "$10-20", "under 88", "$88.50", "-$88"]
    assert await stored("avgPrice", good + bad, "avg_price") == [88] * len(good) + [None] * len(bad)


async def test_an_offset_is_kept_or_the_time_is_refused(stored):
    in_utc = {
        "2024-01-31 18:30 UTC +8": "01-31 10:30",
        "2024-01-31 18:30 (utc+08:00)": "01-31 10:30",
        "2024-01-31 18:30 GMT\u22125": "01-31 23:30",
        "2024-01-31 18:30 CET+01:00": "01-31 17:30",
        "2024-01-31+08:00": "01-30 16:00",
        "31 Jan 2024 UTC-5": "01-31 05:00",
        "1/31/2024 6:30 PM -05:00": "01-31 23:30",
        "Wed Jan 31 18:30:00 +0530 2024": "01-31 13:00",
        "Wed Jan 31 2024 18:30:00 GMT+0800 (China Standard Time)": "01-31 10:30",
        "2024-01-31 18:30:00 +0800 CST": "01-31 10:30",
        "2024-01-31T18:30+01:00[Europe/Paris]": "01-31 17:30",
        "20240131T183000-0100": "01-31 19:30",
        "2024-01-31 18:30 UTC": "01-31 18:30",
        "31.01.2024 - 18:30": "01-31 09:30",
        "31.01.2024-18:30": "01-31 09:30",
        "31-01-2024": "01-30 15:00",
        "2024-01-31 18:30 CET-1": None,
        "2024-01-31 18:30 XYZ+01:00": None,
        "2024-01-31 18:30 Etc/GMT+8": None,
        "2024-01-31 18:30 Asia/Shanghai": None,
        "2024-01-31 18:30 +08:00 UTC+1": None,
        "2024-01-31 10:00-22:00": None,
        "2024-01-31 10-11": None,
        "2024-01-31-05:00": None,
        "01/31/2024-05:00": None,
        "31 Jan 2024 -0500": None,
        "2024/01/31 -5": None,
        "2024-01-31 18:30:00 08:00": None,
        "2024-01-31 18:30 19:30 +01:00": None,
    }
    shown = "strftime('%m-%d %H:%M', create_time)"
    found = await stored("created at", in_utc, shown, timezone="Asia/Tokyo")
    assert dict(zip(in_utc, found, strict=True)) == in_utc


async def test_exactly_three_words_are_no_value_and_never_in_a_name(load, sql):
    words = ["null", "NULL", "\\N", "Null", "NA", "None"]
    await load("name,type,address,hours,images\n" + "\n".join(",".join([w] * 5) for w in words))
    rows = sql("SELECT name, address, open_hours, images FROM tb_shop ORDER BY id")
    assert rows == [(w, None, None, None) for w in words[:3]] + [(w,) * 4 for w in words[3:]]
    assert sql("SELECT name FROM tb_shop_type ORDER BY id") == [(w,) for w in words[3:]]


async def test_zero_zero_is_no_place_but_one_zero_is(load, sql):
    assert (await load("name,x,y\na,0,0.0\nb,0,51.5")).at_zero_zero == 1
    assert sql("SELECT x, y FROM tb_shop ORDER BY id") == [(None, None), (0, 51.5)]


async def test_a_skipped_row_is_not_counted_as_stored_at_zero_zero(load, sql):
    sql("CREATE UNIQUE INDEX own_rule ON tb_shop (name)")
    rows = [{"x": 0, "y": 0}, *[{"name": "a", "x": 0, "y": 0}] * 2]
    summary = await load(json.dumps(rows), "a.json", skip_bad=True)
    assert (summary.skipped, summary.at_zero_zero) == (2, 1)


async def test_a_coordinate_may_name_its_hemisphere(load, sql):
    good = ["0.125W|51.5N", "W0.125|n 51,5", "0.125° W|51.5°", "-0°7'30\"|51° 30′ N", "-٠٫١٢٥|٥١٫٥"]
    bad = ["51.5N|0.125W", "-0.125W|51.5", "W0.125E|51.5", "0°60'W|51.5", "1.5,2.5|3"]
    summary = await load(
        "name|x|y\n" + "\n".join(f"a|{each}" for each in good + bad), skip_bad=True
    )
    assert summary.skipped == len(bad)
    assert sql("SELECT x, y FROM tb_shop") == [(-0.125, 51.5)] * len(good)


async def test_numbers_may_have_arabic_digits_and_marks(stored):
    assert await stored("rating", ["4٫4", "٣٫٩", "۴٫۵"], "score") == [44, 39, 45]
    assert await stored("sold", ["١٬٢٣٤", "\u200f١٢"], "sold") == [1234, 12]


async def test_ewkt_must_be_in_degrees(stored):
    good = [
        "SRID=4326;POINT (-103.3 20.6)",
        "srid=4326;point(-103.3 20.6)",
        "POINT Z (-103.3 20.6 9)",
    ]
    good += ["103.3 W 20.6 N", "W 103.3 N 20.6", "103.3°W, 20.6°N"]
    bad = ["SRID=3857;POINT (-103.3 20.6)", "LINESTRING (1 2)", "20.6N 103.3W"]
    found = await stored("at", good + bad, "x || ' ' || y", mapping=["x,y=at"])
    assert found == ["-103.3 20.6"] * len(good) + [None] * len(bad)


async def test_a_pair_in_one_cell_is_read_in_the_order_that_map_gives(stored):
    good = ["12.5,55.25", "(12.5, 55.25)", "POINT (12.5 55.25)", "12,5; 55,25", "[12.5,55.25]"]
    found = await stored(
        "at", [*good, "12,5,55,25", "12.5"], "x || ' ' || y", mapping=["lat,lng=at"]
    )
    assert found == ["55.25 12.5"] * len(good) + [None, None]


async def test_hours_may_be_an_object_or_an_array(load, sql):
    hours = [{"Monday": "8:0-17:0", "Friday": "9:0-12:0", "Sunday": None}, ["Mo 8-5", "Tu 9-5"], {}]
    summary = await load(json.dumps([{"name": "a", "hours": each} for each in hours]), "a.json")
    expected = [("Monday 8:0-17:0; Friday 9:0-12:0",), ("Mo 8-5; Tu 9-5",), (None,)]
    assert sql("SELECT open_hours FROM tb_shop ORDER BY id") == expected
    assert summary.ignored_columns == []
