import csv
import json
import math
import random
from unicodedata import normalize

import pytest

from support.processes import eventually
from support.shopql_server import codes, run_shopql

FIND = """query($typeId: ID, $name: String, $near: Near, $first: Int! = 20, $after: String) {
  findShops(typeId: $typeId, name: $name, near: $near, first: $first, after: $after) {
    edges { distance node { id } }
    pageInfo { hasNextPage hasPreviousPage endCursor }
  }
}"""


PRICES = "{ findShops { edges { node { avgPrice } } } }"


def find_all(server, first=100, **filters):
    """Each hit's id and distance, page by page."""
    hits, after = [], None
    while True:
        page = server.data(FIND, first=first, after=after, **filters)["findShops"]
        hits += [(int(edge["node"]["id"]), edge["distance"]) for edge in page["edges"]]
        assert page["pageInfo"]["hasPreviousPage"] == (after is not None)
        if not page["pageInfo"]["hasNextPage"]:
            return hits
        assert len(page["edges"]) == first
        after = page["pageInfo"]["endCursor"]


def metres(x1, y1, x2, y2):
    """By the angle between unit vectors, which is not how the server does it."""

    def vector(x, y):
        x, y = math.radians(x), math.radians(y)
        return math.cos(y) * math.cos(x), math.cos(y) * math.sin(x), math.sin(y)

    a, b = vector(x1, y1), vector(x2, y2)
    return 2 * math.atan2(math.dist(a, b), math.dist(a, [-part for part in b])) * 6_371_008.8


def assert_as_by_brute_force(hits, places, x, y, radius):
    distances = {i: metres(x, y, *place) for i, place in places.items()}
    assert dict(hits) == pytest.approx({i: d for i, d in distances.items() if d <= radius}, abs=0.2)
    assert hits == sorted(set(hits), key=lambda hit: hit[::-1])


def test_distances_equal_brute_force_with_ties_at_the_meridian_and_the_poles(sql, worker):
    rng, places = random.Random(1), {}
    centres = [(120.15, 30.3), (180, 10), (-179.99, -45), (0, 90), (77, -89.99), (0, 0), (10, 89.9)]
    for x, y in centres:
        for spread in [0.001, 0.03, 3, 180] * 8:
            near_x = (x + rng.uniform(-spread, spread) + 180) % 360 - 180
            near_y = max(-90, min(90, y + rng.uniform(-spread, spread) / 2))
            for _ in range(rng.choice([1, 1, 5])):
                places[len(places) + 1] = (near_x, near_y)
    places[len(places) + 1] = (1e-200, 1e-200)
    rows = ", ".join(f"({i}, 'a', {i % 2}, {x:.17e}, {y:.17e})" for i, (x, y) in places.items())
    sql(f"INSERT INTO tb_shop (id, name, type_id, x, y) VALUES {rows}, (9999, 'a', 1, NULL, NULL)")
    server = worker()
    for x, y in centres:
        for radius, first in [(100, 2), (5000, 3), (300_000, 7), (9e6, 100), (1e300, 100)]:
            hits = find_all(server, first, near={"x": x, "y": y, "radius": radius})
            assert_as_by_brute_force(hits, places, x, y, radius)
    odd = {i: place for i, place in places.items() if i % 2}
    hits = find_all(server, 4, typeId="1", name="A", near={"x": 180, "y": 10})
    assert_as_by_brute_force(hits, odd, 180, 10, 5000)


def test_a_name_matches_in_any_case_and_script_and_has_no_wildcards(worker):
    server = worker()
    names = [
        "Nørrebro Øl",
        "103茶餐厅",
        "100% a_b",
        "Café",
        "cafe",
        "ΟΔΟΣ",
        "Straße",
        "[a]*?\\.(^$",
        "İzmir Kırmızı",
        "Schloss Gaße, cre\u0300me",
    ]
    for shop_id, name in enumerate(names, 1):
        server.create(shop_id, name)
    expected = {
        "NØRRE": [1],
        "øl": [1],
        "茶": [2],
        "%": [3],
        "_": [3],
        "% A_": [3],
        "CAFÉ": [4],
        "CAFE": [5],
        "οδος": [6],
        "οδοσ": [6],
        "STRASSE": [7],
        "straße": [7],
        "[A]*?\\.(^$": [8],
        "*": [8],
        ".": [8],
        "]": [8],
        "izmir": [9],
        "KIRMIZI": [9],
        "SCHLOSS GASSE, CRÈME": [10],
        "İZ": [9],
        "' OR 1=1 --": [],
        "": list(range(1, 11)),
    }
    assert {part: [i for i, _ in find_all(server, 2, name=part)] for part in expected} == expected


def test_pages_by_type_go_in_id_order_whatever_changes_between_them(sql, worker):
    sql(
        *(
            f"INSERT INTO tb_shop (id, name, type_id) VALUES ({i}, 'a', {i % 2})"
            for i in range(-9, 10, 1)
            if i
        )
    )
    server = worker()
    assert find_all(server, 3, typeId="1") == [(i, None) for i in range(-9, 10, 2)]
    assert find_all(server, typeId="tea") == find_all(server, typeId="5") == []

    after = server.data(FIND, typeId="1", first=2)["findShops"]["pageInfo"]["endCursor"]
    server.delete(-9)
    server.delete(-7)
    page = server.data(FIND, typeId="1", first=1, after=after)["findShops"]
    assert page["edges"] == [{"distance": None, "node": {"id": "-5"}}]


@pytest.mark.parametrize("dialect", ["sqlite"])
def test_a_shop_that_cannot_be_read_is_left_out_with_an_error_and_paging_goes_on(sql, worker):
    sql.add_shops(range(1, 6))
    sql(
        "UPDATE tb_shop SET x = 'east' WHERE id = 2",
        f"UPDATE tb_shop SET sold = {2**40} WHERE id = 3",
    )
    server = worker()
    query = """query($after: String) {
      shop(id: 1) { id }
      findShops(first: 3, after: $after) { edges { node { id sold } } pageInfo { endCursor } }
    }"""
    reply = server.ask(query)
    page = reply["data"]["findShops"]
    assert reply["data"]["shop"] == {"id": "1"}
    assert page["edges"] == [{"node": {"id": "1", "sold": 0}}]
    assert codes(reply) == ["INTERNAL_SERVER_ERROR"] * 2
    assert [error["path"] for error in reply["errors"]] == [["findShops", "edges"]] * 2

    # The error of an edge that stays has the index that the edge ends up with.
    sql(f"UPDATE tb_shop SET avg_price = {2**40} WHERE id = 4")
    eventually(lambda: len(server.ask(PRICES)["errors"]) == 2)
    paths = [error["path"][2:] for error in server.ask(PRICES)["errors"]]
    assert paths == [[], [2, "node", "avgPrice"]]

    page = server.data(query, after=page["pageInfo"]["endCursor"])["findShops"]
    assert [edge["node"]["id"] for edge in page["edges"]] == ["4", "5"]


def test_bad_arguments_are_the_users_error(demo):
    here = {"x": 120.15, "y": 30.3}
    by_id, by_distance = (
        demo.data(FIND, near=near)["findShops"]["pageInfo"]["endCursor"] for near in (None, here)
    )
    bad = [
        {"after": "nonsense"},
        {"after": ""},
        {"after": "茶"},
        {"after": by_distance},
        {"after": by_id, "near": here},
        {"after": by_distance, "near": {"x": 0, "y": 0}},
        {"near": here | {"radius": 0}},
        {"near": here | {"radius": -1}},
        {"near": {"x": 181, "y": 0}},
        {"near": {"x": 0, "y": 91}},
        {"first": -1},
        {"name": "a" * 257},
        {"name": "\x00"},
    ]
    assert [codes(demo.ask(FIND, **each)) for each in bad] == [["BAD_USER_INPUT"]] * len(bad)


def write_invented_files(directory):
    """A guide's CSV with columns of its own, and a map's GeoJSON with one nameless feature."""
    rng = random.Random(1)

    def around(x, y, spread):
        return [
            round(x + rng.uniform(-spread, spread), 6),
            round(y + rng.uniform(-spread, spread), 6),
        ]

    rows = [["Name", "Location", "Cuisine", "Longitude", "Latitude", "Award"]]
    rows.append(["Maison Imaginaire", "Nowhere, USA", "Invented, French", "", "", "A spoon"])
    for n in range(150):
        rows.append([f"Café {n}", "West", "Coffee", *around(-122.4, 37.8, 7), ""])
        rows.append([f"茶馆 {n}", "East", "Tea", *around(120.15, 30.31, 0.06), ""])
    with (directory / "guide.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)

    features = [
        {
            "type": "Feature",
            "properties": {"name": f"Smørrebrød {n}"} if n else {},
            "geometry": {"type": "Point", "coordinates": around(12.57, 55.68, 0.04)},
        }
        for n in range(60)
    ]
    collection = {"type": "FeatureCollection", "features": features}
    (directory / "map.geojson").write_text(json.dumps(collection))


def test_imported_files_are_searched_as_by_brute_force(sql, worker, tmp_path):
    def load(name, *flags):
        return run_shopql(tmp_path, "import", name, *flags, database_url=sql.url).stdout

    server = worker()
    write_invented_files(tmp_path)
    assert "301 added" in load("guide.csv", "--map", "type=Cuisine", "--map", "area=Location")
    assert "59 added, 0 updated, 1 skipped" in load("map.geojson", "--skip-bad")

    found = server.data(
        '{ findShops(name: "maison imag") { edges { node { area type { name } } } } }'
    )
    maison = {"area": "Nowhere, USA", "type": {"name": "Invented, French"}}
    assert found["findShops"]["edges"] == [{"node": maison}]
    shops = sql("SELECT id, name, x, y FROM tb_shop ORDER BY id")
    for part in ("Ø", "茶", "É"):
        expected = [
            i for i, name, _, _ in shops if part.casefold() in normalize("NFC", name).casefold()
        ]
        assert [i for i, _ in find_all(server, name=part)] == expected != []
    places = {i: (x, y) for i, _, x, y in shops if x is not None}
    for x, y, radius in [(12.57, 55.68, 3000), (120.15, 30.31, 5000), (-122.4, 37.8, 600_000)]:
        hits = find_all(server, near={"x": x, "y": y, "radius": radius})
        assert len(hits) > 10
        assert_as_by_brute_force(hits, places, x, y, radius)
