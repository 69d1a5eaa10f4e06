"""JSON of any shape can be loaded, and each path that a refusal offers is one that works."""

import json
import re

import pytest

from shopql.data.errors import ShopqlError

pytestmark = pytest.mark.parametrize("dialect", ["sqlite"])

A, B = {"name": "a", "area": "n"}, {"name": "b", "area": "s"}
POLYGON = {"type": "Polygon", "coordinates": [[[0, 0], [1, 0], [0, 1], [0, 0]]]}
POSITIONS = {"mapping": ["name=0", "area=1"]}

SHAPES = {
    "features that are none": ({"features": ["wifi", "pets"], "shops": [A, B]}, {}),
    "features that are named": ({"features": [{"name": "x"}], "shops": [A, B]}, {"sheet": "shops"}),
    "features of ArcGIS": (
        {"fields": [{"name": "x"}], "features": [{"attributes": A}, {"attributes": B}]},
        {"mapping": ["name=attributes.name", "area=attributes.area"]},
    ),
    "an envelope": ({"meta": {"count": 2}, "data": {"count": 2, "shops": [A, B]}}, {}),
    "by id": ({"k1": A, "k2": B}, {}),
    "by id, inside": ({"count": 2, "shops": {"1": A, "2": B}}, {}),
    "by name": ({"a": {"area": "n"}, "b": {"area": "s"}}, {"mapping": ["name=@key"]}),
    "name to value": ({"a": "n", "b": "s"}, {"sheet": "*", "mapping": ["name=@key", "area=0"]}),
    "by area": (
        {"n": [{"name": "a"}], "w": [], "s": [{"name": "b"}]},
        {"sheet": "*", "mapping": ["area=@key"]},
    ),
    "pages": ([{"shops": [A]}, {"shops": []}, {}, {"shops": [B]}], {"sheet": "*.shops"}),
    "deep": ({"a": {"b": {"c": {"d": [{"e": {"f.g": [A, B]}}]}}}}, {"sheet": "a.b.c.d.0.e.f.g"}),
    "arrays": ([["a", "n"], ["b", "s"]], POSITIONS),
    "arrays, header": (
        {"range": "A1", "values": [["Name", "area"], ["a", "n"], ["b", "s"]]},
        {"sheet": "values"},
    ),
    "columns": ({"name": ["a", "b"], "area": ["n", "s"]}, {}),
    "columns by index": ({"name": {"0": "a", "1": "b"}, "area": {"1": "s", "0": "n"}}, {}),
    "areas, not points": (
        [{"properties": each, "geometry": POLYGON} for each in (A, B)],
        {"mapping": ["x,y="]},
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
async def test_any_shape_can_be_loaded(load, sql, shape):
    document, options = SHAPES[shape]
    await load(json.dumps(document, indent=1), "a.json", **options)
    assert sql("SELECT name, area FROM tb_shop ORDER BY id") == [("a", "n"), ("b", "s")]


@pytest.mark.parametrize(
    ("document", "counts"),
    [
        ({"name": "a", "photos": [B], "reviews": [A, B]}, {"photos": 1, "reviews": 2, ".": 1}),
        ({"features": [A], "shops": [A, B]}, {"features": 1, "shops": 2}),
        ({"1": A | {"menu": [A]}, "2": B}, {"*": 2, "1.menu": 1}),
    ],
)
async def test_each_path_that_is_offered_works(load, document, counts):
    for sheet in (None, "wrong"):
        with pytest.raises(ShopqlError, match="--sheet") as refusal:
            await load(json.dumps(document), "a.json", sheet=sheet)
        assert re.findall("'(.*?)'", str(refusal.value)) == list(counts)
    for path, count in counts.items():
        assert (await load(json.dumps(document), "a.json", sheet=path, dry_run=True)).added == count


async def test_an_array_of_names_is_a_column(load):
    assert (await load('["name", "b"]', "a.json", mapping=["name=0"])).added == 2


async def test_an_answer_with_no_features_has_no_shops(load):
    assert (await load('{"fields": [{"name": "OBJECTID"}], "features": []}', "a.json")).added == 0


async def test_rows_that_are_arrays_are_not_taken_for_one_column(load):
    with pytest.raises(ShopqlError, match="could be at 'data'"):
        await load('{"data": [["a", "n"], ["b", "s"]]}', "a.json", mapping=["name=0"])


async def test_the_summary_shows_each_of_the_rows_that_share_a_line(load):
    summary = await load('[{"name": "a"}, {"name": "b"}]', "a.json")
    assert summary.first_rows == [(1, "name 'a'"), (1, "name 'b'")]
