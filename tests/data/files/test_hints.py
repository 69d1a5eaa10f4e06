"""The flag that a refusal or a summary shows is run, and must give the right values."""

import json
import re
import shlex

import pytest

from shopql.data.errors import ShopqlError
from shopql.data.files.options import Options
from shopql.data.files.summary import lines_of

pytestmark = pytest.mark.parametrize("dialect", ["sqlite"])


def maps_in(text):
    return [shlex.split(each)[0] for each in re.findall(r"--map ('.*?'|\S*[^\s.])", text)]


@pytest.mark.parametrize(
    ("members", "column", "value"),
    [
        ({"type": ["cafe", "bar"]}, "type_id", 1),
        ({"area": [{"full name": "Docks"}]}, "area", "Docks"),
        ({"id": "abc"}, "id", 1),
        ({"sold": "many"}, "sold", 0),
        ({"x": -8520000.5, "y": 4760000.5}, "x", None),
        ({"properties": {"name": "a"}, "geometry": {"type": "Polygon"}}, "x", None),
    ],
)
async def test_the_map_that_a_refusal_shows_works(load, sql, members, column, value):
    content = json.dumps([{"name": "a"} | members])
    with pytest.raises(ShopqlError) as refusal:
        await load(content, "a.json")
    await load(content, "a.json", mapping=maps_in(str(refusal.value)))
    assert sql(f"SELECT {column} FROM tb_shop") == [(value,)]


@pytest.mark.parametrize(
    "place",
    [
        "100.12,22.19",
        [22.19, 100.12],
        "SRID=4326;POINT (100.12 22.19)",
        "22.19N 100.12E",
        {"lat": 22.19, "lng": 100.12},
    ],
)
async def test_the_summary_shows_the_map_for_coordinates_that_were_ignored(load, sql, place):
    content = json.dumps([{"name": "a", "sizes": "12,5", "the place": place}])
    shown = "\n".join(lines_of(await load(content, "a.json"), Options()))
    assert "No shop in the file has coordinates" in shown
    assert "--key name" in shown
    summary = await load(content, "a.json", mapping=maps_in(shown), key=["name"])
    assert sql("SELECT x, y FROM tb_shop") == [(100.12, 22.19)]
    assert summary.flags_for_place == []


async def test_a_pair_that_fits_both_ways_is_not_guessed_at(load):
    summary = await load("name;at\na;4.9, 52.3")
    assert summary.flags_for_place == ["--map x,y=at", "--map y,x=at"]


async def test_the_path_to_a_first_item_loses_no_value_that_stands_alone(load):
    rows = [{"name": "a", "type": "Tea"}, {"name": "b", "type": ["Bar"]}, {"name": "c", "type": []}]
    summary = await load(json.dumps(rows), "a.json", mapping=["type=type.0"])
    assert (summary.added, summary.new_types) == (3, ["Tea", "Bar"])
