import csv
import json
import random
import time
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from shopql.data.columns import field_name
from shopql.data.own_fields import KINDS
from shopql.data.sql.structure.hiding import store_rule
from shopql.data.sql.structure.own_fields import add_field
from support import brute_force
from support.brute_force import FIND
from support.processes import eventually
from support.shopql_server import codes, run_shopql

sqlite_only = pytest.mark.parametrize("dialect", ["sqlite"])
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


def ids_found(server, **filters):
    return [i for i, _ in find_all(server, **filters)]


IN_UTC = {"postgresql": ["SET TIME ZONE 'UTC'"], "mysql": ["SET time_zone = '+00:00'"]}


def insertion(shop_id, shop):
    def literal(value):
        return "NULL" if value is None else str(value) if type(value) is bool else f"'{value}'"

    row = brute_force.row_of(shop) | {"id": shop_id}
    if shop["tags"]:  # MySQL would take the backslash of an escape for its own
        row["tags"] = json.dumps(shop["tags"], ensure_ascii=False)
    return (
        f"INSERT INTO tb_shop ({', '.join(row)}) VALUES ({', '.join(map(literal, row.values()))})"
    )


def summaries(server, search, field, zoom):
    """A facet and the clusters, in the forms that brute_force has."""
    query = FIND.replace("query(", "query($field: String!, $zoom: Int!,").replace(
        "searchedFor",
        """facet(field: $field, first: 1000) { value count }
        clusters(zoom: $zoom) { bounds { west south east north } count x y shop { id } }""",
    )
    page = server.data(query, field=field, zoom=zoom, **search)["findShops"]
    read = str if field in ("area", "tags", "award") else json.loads
    facet = [(each["value"] and read(each["value"]), each["count"]) for each in page["facet"]]
    clusters = [
        (*c["bounds"].values(), c["count"], c["x"], c["y"], c["shop"] and int(c["shop"]["id"]))
        for c in page["clusters"]
    ]
    return facet, clusters


async def test_searches_equal_brute_force_under_interleaved_writes(sql, database, worker):
    rng = random.Random(sql.dialect)
    for name, kind in brute_force.OWN_FIELDS.items():
        await add_field(database, name, KINDS[kind], searchable=kind == "list")
    shops = {i: brute_force.random_shop(rng) for i in range(1, 121)}
    in_utc = IN_UTC.get(sql.dialect, [])
    sql(*in_utc, "BEGIN", *(insertion(i, shop) for i, shop in shops.items()), "COMMIT")
    servers = [worker() for _ in range(2 if sql.dialect == "postgresql" else 1)]
    update = """mutation($id: ID!, $patch: ShopPatch!) {
      updateShop(id: $id, patch: $patch) { updateTime }
    }"""
    for _ in range(25):
        shop_id, shop = rng.randint(1, 150), brute_force.random_shop(rng)
        is_new = shop_id not in shops
        if is_new:
            # The write that is acknowledged after it makes another program's change visible too.
            sql(*in_utc, insertion(shop_id, shops.setdefault(shop_id, shop)))
        if not is_new and rng.random() < 0.2:
            rng.choice(servers).delete(shop_id)
            del shops[shop_id]
        else:
            shop = brute_force.random_shop(rng)
            patch = {
                key: shop[key] for key in ("name", "x", "y", "avg_price", "tags", "open_hours")
            }
            sent = {field_name(column): value for column, value in patch.items()}
            written = rng.choice(servers).data(update, id=str(shop_id), patch=sent)["updateShop"]
            age = datetime.fromisoformat(written["updateTime"]) - datetime(2023, 12, 31, tzinfo=UTC)
            shops[shop_id] |= patch | {"update_day": age / timedelta(days=1)}

        for server in servers:
            search = brute_force.random_search(rng)
            sent = json.loads(json.dumps(search, default=datetime.isoformat))
            page = server.data(FIND, first=0, **sent)["findShops"]
            by_type = [(n["typeId"] and int(n["typeId"]), n["count"]) for n in page["typeCounts"]]
            hits = find_all(server, rng.choice([17, 100]), counts=rng.random() < 0.5, **sent)
            brute_force.assert_as_by_brute_force(shops, search, hits, page["totalCount"], by_type)

            page = server.data(FIND, first=2, offset=3, **sent)["findShops"]
            assert [int(edge["node"]["id"]) for edge in page["edges"]] == [i for i, _ in hits[3:5]]
            assert page["pageInfo"]["hasPreviousPage"]
            assert page["pageInfo"]["hasNextPage"] == (len(hits) > 5)

            field, zoom = rng.choice([*brute_force.FACETS]), rng.randint(0, 22)
            facet, clusters = summaries(server, sent, field, zoom)
            meant = brute_force.with_text(shops, search)
            assert facet == brute_force.facet(meant, search, field), (search, field)
            brute_force.assert_clusters(meant, search, zoom, clusters)


@sqlite_only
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


@sqlite_only
def test_later_pages_read_a_text_as_the_first_did(sql, worker):
    sql(*(f"INSERT INTO tb_shop (id, name) VALUES ({i}, 'Burger Barn')" for i in (1, 2, 3)))
    server, text = worker(), "old burgre barn"
    after = server.data(FIND, text=text, first=1)["findShops"]["pageInfo"]["endCursor"]
    server.create(4, "Old Burgre Barn")
    page = server.data(FIND, text=text, after=after)["findShops"]
    assert [edge["node"]["id"] for edge in page["edges"]] == ["2", "3"]
    assert page["searchedFor"] == "burger barn"
    assert ids_found(server, text=text) == [4]


@sqlite_only
def test_text_finds_a_type_by_its_new_name_on_every_worker(sql, worker):
    sql("INSERT INTO tb_shop_type (id, name) VALUES (1, 'Sushi')")
    sql("INSERT INTO tb_shop (id, name, type_id, area) VALUES (1, 'Aoi', 1, 'Tokyo')")
    writer, reader = worker(), worker()
    assert ids_found(reader, text="sushi tokyo") == [1]
    writer.data('mutation { updateShopType(id: 1, patch: {name: "Ramen"}) { id } }')
    for server in (reader, writer):
        assert (ids_found(server, text="ramen"), ids_found(server, text="sushi")) == ([1], [])
    sql("UPDATE tb_shop_type SET name = 'Udon'")
    time.sleep(1)
    assert ids_found(reader, text="udon") == [1]
    assert reader.metric("shopql_index_builds_total") == 1


@sqlite_only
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


@sqlite_only
def test_a_worker_that_is_killed_leaves_no_index_behind(worker):
    server = worker()
    assert ids_found(server) == []
    process = psutil.Process(server.pid)
    [index] = process.children()
    process.kill()
    eventually(lambda: has_ended(index), seconds=30)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_bad_arguments_are_the_users_error(demo):
    here = {"x": 120.15, "y": 30.3}
    by_id, by_distance = (
        demo.data(FIND, near=near)["findShops"]["pageInfo"]["endCursor"] for near in (None, here)
    )
    by_name = demo.data(FIND, name="the", orderBy="RELEVANCE")["findShops"]["pageInfo"]["endCursor"]
    by_text = demo.data(FIND, text="the", near=here)["findShops"]["pageInfo"]["endCursor"]
    bad = [
        {"after": "nonsense"},
        {"after": by_id, "orderBy": "NEWEST"},
        {"after": by_name, "orderBy": "RELEVANCE", "name": "bar"},
        {"after": by_name, "text": "the"},
        {"after": by_text, "text": "bar", "near": here},
        {"after": by_text, "text": "the", "near": {"x": 0, "y": 0}},
        {"orderBy": "DISTANCE"},
        {"orderBy": "RELEVANCE"},
        {"box": {"west": 0, "south": 2, "east": 1, "north": 1}},
        {"box": {"west": 0, "south": -91, "east": 1, "north": 1}},
        {"offset": -1},
        {"offset": 1, "after": by_id},
        {"after": by_id, "orderBy": "NAME"},
        {"where": {"openAt": "2026-01-01T12:00:00"}},
        {"where": {"updatedSince": "0001-01-01T00:00:00+08:00"}},
        {"where": {"area": {"in": ["a" * 1001]}}},
        {"after": "茶"},
        {"after": by_distance},
        {"after": by_id, "near": here},
        {"after": by_distance, "near": {"x": 0, "y": 0}},
        {"near": here | {"radius": 0}},
        {"near": here | {"radius": -1}},
        {"near": {"x": 181, "y": 0}},
        {"near": {"x": 0, "y": 91}},
        {"first": -1},
    ]
    assert [codes(demo.ask(FIND, **each)) for each in bad] == [["BAD_USER_INPUT"]] * len(bad)
    for argument, cause in [
        ({"name": "a" * 257}, "at most 256 characters, but has 257"),
        ({"name": "\x00"}, "U+0000"),
        ({"text": "a" * 257}, "at most 256 characters, but has 257"),
        ({"text": "a " * 13}, "at most 12 words, but has 13"),
    ]:
        reply = demo.ask(FIND, **argument)
        assert codes(reply) == ["BAD_USER_INPUT"]
        assert reply["errors"][0]["message"].endswith(cause)
    assert codes(demo.ask(FIND, where={"typeIds": ["1"] * 1001})) == ["LIMIT_EXCEEDED"]
    assert demo.data(FIND, after="") == demo.data(FIND)


def test_facets_and_clusters_check_their_arguments_and_count_against_the_limits(demo):
    def aliases(count, field):
        return " ".join(f"a{n}: {field}" for n in range(count))

    def search(selection, arguments="first: 0"):
        return f"findShops({arguments}) {{ {selection} }}"

    area = 'facet(field: "area") { count }'
    cases = {
        search('facet(field: "score") { count }'): "BAD_USER_INPUT",
        search('facet(field: "area", first: -1) { count }'): "BAD_USER_INPUT",
        search("clusters(zoom: 23) { count }"): "BAD_USER_INPUT",
        search('facet(field: "area", first: 1001) { count }'): "LIMIT_EXCEEDED",
        search("totalCount", "offset: 10001"): "LIMIT_EXCEEDED",
        search(aliases(21, area)): "LIMIT_EXCEEDED",
        aliases(5, search(aliases(20, "clusters(zoom: 1) { count }"))): "LIMIT_EXCEEDED",
        # These ask for exactly as many shops as a request may, but for those of the clusters.
        aliases(10, f"shops(ids: {[1] * 1000}) {{ id }}")
        + search("clusters(zoom: 22) { shop { id } }"): "LIMIT_EXCEEDED",
    }
    assert [codes(demo.ask(f"{{ {each} }}")) for each in cases] == [[c] for c in cases.values()]

    both = 'many: facet(field: "typeId") { value } one: facet(field: "typeId", first: 1) { value }'
    page = demo.data(f"{{ {search(both + ' __typename')} }}")["findShops"]
    assert page["one"] == page["many"][:1] != page["many"]


@sqlite_only
async def test_long_lists_and_names_are_searched_and_private_fields_only_by_staff(
    sql, database, worker
):
    await add_field(database, "tags", KINDS["list"], searchable=True)
    tags = json.dumps([f"tag{n}" for n in range(300)] + ["rooftop"])
    names = ["x" * 2000 + "b", "x" * 2000 + "a", "Émile"]
    sql(*(f"INSERT INTO tb_shop (name, tags) VALUES ('{name}', '{tags}')" for name in names))
    server = worker()
    assert ids_found(server, where={"tags": {"in": ["rooftop"]}}, text="rooftpo") == [1, 2, 3]
    assert ids_found(server, first=1, orderBy="NAME") == [3, 1, 2]

    await add_field(database, "tags", private=True)
    by_filter = "{ findShops(where: {tags: {in: []}}) { totalCount } }"
    by_facet = '{ findShops { facet(field: "tags") { value } } }'
    by_text = '{ findShops(text: "rooftpo") { totalCount searchedFor } }'

    def anonymously(query):
        return server.http.post("/graphql", json={"query": query}).json()

    eventually(lambda: "errors" in anonymously(by_filter))
    assert [codes(anonymously(each)) for each in (by_filter, by_facet)] == [["UNAUTHENTICATED"]] * 2
    assert anonymously(by_text)["data"]["findShops"] == {"totalCount": 0, "searchedFor": None}
    assert server.data(by_text)["findShops"] == {"totalCount": 3, "searchedFor": "rooftop"}
    assert server.data(by_facet)["findShops"]["facet"][0] == {"value": "rooftop"}


@pytest.mark.parametrize("dialect", ["postgresql"])
def test_updated_since_reads_a_time_with_no_zone_as_the_api_shows_it(sql, worker):
    [(database,)] = sql("SELECT current_database()")
    sql(f"ALTER DATABASE {database} SET timezone = 'Asia/Shanghai'")
    sql("ALTER TABLE tb_shop ALTER update_time TYPE timestamp")
    sql("INSERT INTO tb_shop (id, name, update_time) VALUES (1, 'a', '2024-01-01 08:00')")
    server = worker()
    for since, ids in [("2024-01-01T00:00:00Z", [1]), ("2024-01-01T00:00:01Z", [])]:
        assert ids_found(server, where={"updatedSince": since}) == ids


async def test_only_staff_find_hidden_shops_and_own_fields_keep_their_names(sql, database, worker):
    sql("ALTER TABLE tb_shop ADD COLUMN open_at INTEGER")
    await add_field(database, "door", KINDS["int"])
    # No new field may take this name, but one that 0.2.0 added may have it.
    sql("UPDATE shopql_field SET name = 'openAt', column_name = 'open_at' WHERE name = 'door'")
    sql(
        "INSERT INTO tb_shop (id, name, x, y, open_at) "
        "VALUES (1, 'Harbour', 0, 0, 0), (2, 'Lighthouse', 9, 9, 7)"
    )
    server = worker()
    assert ids_found(server, where={"openAt": {"min": 5}}) == [2]
    query = """{
      all: findShops { facet(field: "openAt") { value } clusters(zoom: 9) { shop { id } } }
      typo: findShops(text: "lighthuose") { searchedFor edges { node { id } } }
    }"""

    def anonymously():
        return server.http.post("/graphql", json={"query": query}).json()["data"]

    everything = anonymously()
    await store_rule(database, "when", "open_at")
    public = {
        "all": {"facet": [{"value": "0"}], "clusters": [{"shop": {"id": "1"}}]},
        "typo": {"searchedFor": None, "edges": []},
    }
    eventually(lambda: anonymously() == public)
    assert server.data(query) == everything != public
    server.data("mutation { updateShop(id: 2, patch: {openAt: null}) { id } }")
    assert anonymously()["typo"] == everything["typo"]


def test_counts_are_found_through_aliases_and_fragments_and_name_their_types(demo):
    # Written out in full, these fragments would select thousands of fields.
    doubling = " ".join(
        f"fragment F{n} on ShopConnection {{ ...F{n + 1} ...F{n + 1} }}" for n in range(12)
    )
    query = f"""{{ findShops(name: "imaginary ba") {{ ...F0 }} }} {doubling}
    fragment F12 on ShopConnection {{
      ... {{ n: totalCount @skip(if: false) }} typeCounts {{ count type {{ name }} }}
    }}"""
    counts = [{"count": 1, "type": {"name": name}} for name in ("Bakery", "Noodle Bar", "Barber")]
    assert demo.data(query)["findShops"] == {"n": 3, "typeCounts": counts}


async def test_own_fields_filter_as_soon_as_a_running_server_shows_them(sql, database, worker):
    flag = "BIT(1)" if sql.dialect == "mysql" else "BOOLEAN"
    sql(f"ALTER TABLE tb_shop ADD COLUMN step_free {flag}", "ALTER TABLE tb_shop ADD stars FLOAT4")
    sql.add_shops([1, 2, 3])
    sql("UPDATE tb_shop SET step_free = (id = 1), stars = id + 3.1 WHERE id < 3")
    server = worker()
    kinds = {"group": "text", "seats": "int", "stars": "float", "stepFree": "bool"}
    for name, kind in kinds.items():
        await add_field(database, name, KINDS[kind])
    eventually(lambda: "errors" not in server.ask("{ shop(id: 1) { stepFree } }"), seconds=30)
    server.data('mutation { updateShop(id: 2, patch: {group: "Bib", seats: -4}) { id } }')

    cases = [
        ({"stepFree": True}, [1]),
        ({"stepFree": False}, [2]),
        ({"stars": {"min": 4.1, "max": 4.1}}, [1]),
        ({"stars": {"min": 4.1000001}}, [2]),
        ({"seats": {"max": 0}}, [2]),
        ({"seats": {}}, [2]),
        ({"group": {"in": ["Bib", ""]}, "score": {"max": 0}}, [2]),
        ({"group": {"in": ["bib"]}}, []),
    ]
    assert [(where, ids_found(server, where=where)) for where, _ in cases] == cases


@pytest.mark.parametrize("dialect", ["postgresql"])
def test_a_flood_of_searches_that_match_nothing_adds_no_select(sql, worker):
    sql.add_shops(range(1, 100))
    server = worker()
    assert ids_found(server, name="old")

    def queries():
        lanes = ("reads", "indexing", "upkeep", "mending", "probes")
        return sum(server.metric(f'shopql_sql_queries_total{{lane="{n}"}}') for n in lanes)

    fields = " ".join(
        f"a{n}: findShops({'name' if n % 2 else 'text'}: $n{n}) {{ totalCount }}" for n in range(50)
    )
    query = f"query({' '.join(f'$n{n}: String' for n in range(50))}) {{ {fields} }}"
    begun, reads, before = time.monotonic(), server.sql_reads(), queries()
    for request in range(20):
        names = {f"n{n}": f"no{request}-{n}" for n in range(50)}
        assert list(server.data(query, **names).values()) == [{"totalCount": 0}] * 50
    # The background work makes its queries by the clock, and only fewer on a busy machine.
    added, seconds = queries() - before, time.monotonic() - begun
    assert added < 30 + 80 * seconds
    assert server.sql_reads() == reads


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


@sqlite_only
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
    for typed, part in (("SMORRE", "Smørre"), ("茶", "茶"), ("cafe", "Café")):
        expected = [i for i, name, _, _ in shops if part in name]
        assert ids_found(server, name=typed) == expected != []
    places = {i: {"name": name, "x": x, "y": y} for i, name, x, y in shops}
    for x, y, radius in [(12.57, 55.68, 3000), (120.15, 30.31, 5000), (-122.4, 37.8, 600_000)]:
        search = {"near": {"x": x, "y": y, "radius": radius}}
        hits = find_all(server, **search)
        assert len(hits) > 10
        brute_force.assert_as_by_brute_force(places, search, hits)
