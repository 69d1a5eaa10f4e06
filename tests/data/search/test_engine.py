import random
import tracemalloc
from datetime import timedelta
from itertools import islice
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest
import tzfpy
from msgspec.structs import astuple, replace

from shopql.data.ids import MAX_ID, MIN_ID
from shopql.data.opening_hours import read_hours, zone_at
from shopql.data.own_fields import KINDS, OwnField
from shopql.data.search.criteria import Circle, Criteria, Order, Question
from shopql.data.search.engine import clusters
from shopql.data.search.engine import index as index_module
from shopql.data.search.engine.index import Index
from shopql.data.search.engine.searching import answer
from shopql.data.search.messages import HIDDEN, Holding, Rows
from shopql.data.search.table import FIXED_COLUMNS
from shopql.resolvers.filters import facet_column, read_criteria
from support import brute_force
from support.brute_force import (
    TYPE_NAMES,
    assert_as_by_brute_force,
    assert_searched_for,
    random_search,
    random_shop,
)

FIELDS = [OwnField.named(name, KINDS[kind]) for name, kind in brute_force.OWN_FIELDS.items()]
HOLDINGS = [Holding.LIST | Holding.WORDS, Holding.INTEGER, Holding.FLAG, Holding.TEXT]
COLUMNS = FIXED_COLUMNS | {f.attribute: h for f, h in zip(FIELDS, HOLDINGS, strict=True)}
COLUMNS[HIDDEN] = Holding.COUNT
CONTEXT = SimpleNamespace(catalog=SimpleNamespace(store=SimpleNamespace(own_fields=FIELDS)))


def row_of(shop_id, shop):
    values = map(brute_force.row_of(shop).get, [*FIXED_COLUMNS, *(f.column for f in FIELDS)])
    return (shop_id, shop["name"], *values, shop.get("is_hidden"))


def part_of(shops, ids=None):
    rows = [row_of(i, shops[i]) for i in sorted(shops) if ids is None or i in ids]
    return Rows(rows, MIN_ID, MAX_ID, ids and sorted(ids))


def criteria_of(search):
    return read_criteria(
        CONTEXT, search | {"orderBy": search["orderBy"] and Order[search["orderBy"]]}
    )


def all_pages(index, search, size):
    criteria = criteria_of(search)
    found = answer(index, Question(criteria, size, None, True, True))
    hits = page = found.hits
    while page:
        page = answer(index, Question(criteria, size, hits[-1], reading=found.reading)).hits
        hits = hits + page
    return [(hit.id, hit.distance) for hit in hits], found.total, found.type_counts


def keep_writing(rng, monkeypatch, rounds):
    """After each write, it gives the index, its shops and the names of their types."""
    monkeypatch.setattr(index_module, "FULL_ROWS", 60)
    monkeypatch.setattr(index_module, "TINY_ROWS", 5)
    monkeypatch.setattr("shopql.data.search.engine.names.NAMES_PER_PASS", 2)
    monkeypatch.setattr(clusters, "MAX_CLUSTERS", 40)
    shops, index = {}, Index(COLUMNS)
    ids = [MIN_ID, MAX_ID, *range(-100, 400)]
    for _ in range(rounds):
        changed = set(rng.sample(ids, rng.choice([1, 3, 30, 150])))
        for shop_id in changed:
            shops.pop(shop_id, None)
            if rng.random() < 0.8:
                shops[shop_id] = random_shop(rng)
        index.store(part_of(shops, changed))
        types = {i: rng.choice(TYPE_NAMES) for i in rng.sample([0, 1, 2, 3, 2**62 + 1], 3)}
        index.name_types(types)
        yield index, shops, types


@pytest.mark.parametrize("seed", range(3))
def test_pages_facets_and_clusters_equal_brute_force_as_segments_merge_and_thin(seed, monkeypatch):
    rng = random.Random(seed)
    for index, shops, types in keep_writing(rng, monkeypatch, 35):
        assert index.compare(part_of(shops)) == []
        assert index.ids_from(20, 30) == sorted(i for i in shops if i >= 20)[:30]
        for _ in range(4):
            search = random_search(rng)
            hits, total, by_type = all_pages(index, search, rng.choice([9, 60]))
            assert_as_by_brute_force(shops, search, hits, total, by_type, types)

            fields = {facet_column(CONTEXT, f): f for f in rng.sample([*brute_force.FACETS], 3)}
            limits = {column: rng.choice([0, 1, 2, 5, 1000]) for column in fields}
            offset, zoom = rng.choice([0, 1, 7, 100]), rng.randint(0, 22)
            question = Question(criteria_of(search), 9, None, True, True, None, offset, limits)
            found = answer(index, replace(question, zooms=[zoom]))
            assert [(hit.id, hit.distance) for hit in found.hits] == hits[offset : offset + 9]
            assert (found.total, found.type_counts) == (total, by_type)
            meant = brute_force.with_text(shops, search, types)
            for column, field in fields.items():
                expected = brute_force.facet(meant, search, field)[: limits[column]]
                assert found.facets[column] == expected, (search, field)
            groups = [
                (*astuple(c.bounds), c.count, c.x, c.y, c.shop_id if c.count == 1 else None)
                for c in found.clusters[zoom]
            ]
            brute_force.assert_clusters(meant, search, zoom, groups, most=40)
            if text := search.get("text"):
                assert_searched_for(shops, types, text, found.searched_for)
    assert 3 < len(index.segments) < 20
    assert sum(len(each.ids) for each in index.segments) <= 1.25 * len(shops)


def test_others_get_what_an_index_without_hidden_shops_and_private_values_gives(monkeypatch):
    rng, tags = random.Random(1), FIELDS[0].attribute
    for index, shops, types in keep_writing(rng, monkeypatch, 12):
        # With few shops left, a hidden one would often change how a text is read.
        share = rng.choice([0.5, 0.97])
        for shop in shops.values():
            shop["is_hidden"] = rng.random() < share
        index.store(part_of(shops))
        public = index_of({i: s | {"tags": None} for i, s in shops.items() if not s["is_hidden"]})
        everything = index_of({i: s | {"is_hidden": False} for i, s in shops.items()})
        for each in (public, everything):
            each.name_types(types)
        for _ in range(15):
            search = random_search(rng)
            search["where"].pop("tags", None)
            question = Question(criteria_of(search), 20, None, True, True, facets={"area": 9})
            asked = replace(question, private_columns=[tags])
            assert answer(index, asked) == answer(public, question), search
            assert answer(index, replace(asked, is_staff=True)) == answer(everything, question)
            zoomed = replace(asked, zooms=[3])
            counts = [[c.count for c in answer(i, zoomed).clusters[3]] for i in (index, public)]
            assert counts[0] == counts[1]


@pytest.mark.parametrize(
    "secret", [{"is_hidden": True, "name": "Burgerbarn"}, {"tags": ["Burger-Barn"]}]
)
def test_no_typo_is_corrected_towards_a_secret_word_even_if_that_would_find_a_shop(secret):
    shop = random_shop(random.Random(1)) | {"name": "Burger Barn", "tags": None}
    shops = {1: shop, 2: shop | {"name": "Burgerbarn"}}
    index = index_of(shops)
    question = Question(Criteria(text="burgerbarm"), 9, private_columns=[FIELDS[0].attribute])
    assert answer(index, question).searched_for == "burgerbarn"
    index.store(part_of({2: shop | secret}, [2]))
    assert answer(index, question) == answer(index_of({1: shop}), question)
    assert answer(index, replace(question, is_staff=True)).searched_for == "burgerbarn"


def test_open_at_agrees_with_opening_on_both_sides_of_each_change():
    shop, first = random_shop(random.Random(1)), brute_force.DAYS[2] - timedelta(days=1)
    for x, y in [(12.5, 55.7), (100.5, 13.7)]:  # with a calendar of holidays, and without
        texts = dict(enumerate(brute_force.HOURS))
        index = index_of({i: shop | {"x": x, "y": y, "open_hours": texts[i]} for i in texts})
        hours = {i: read for i in texts if (read := read_hours(texts[i], zone_at(x, y)))}
        changes = {at for each in hours.values() for at in islice(each.possible_changes(first), 12)}
        for at in changes | {each - timedelta(seconds=1) for each in changes}:
            hits = answer(index, Question(Criteria(open_at=at), 99)).hits
            assert [hit.id for hit in hits] == [i for i in hours if hours[i].is_open(at)], at


def test_the_pages_of_a_build_are_merged_into_full_segments(monkeypatch):
    monkeypatch.setattr(index_module, "FULL_ROWS", 60)
    rng, index = random.Random(1), Index(COLUMNS)
    shops = {i: random_shop(rng) | {"name": "茶" if i % 4 else "tea"} for i in range(200)}
    for low in range(0, 201, 20):
        rows = [row_of(i, shops[i]) for i in range(low, low + 20) if i in shops]
        index.store(Rows(rows, low, low + 19 if rows else MAX_ID))
    assert sorted(len(each.ids) for each in index.segments) == [20, 60, 60, 60]
    assert index.compare(part_of(shops)) == []


def test_every_zone_on_the_map_has_a_clock():
    assert all(map(ZoneInfo, tzfpy.timezonenames()))


def index_of(shops):
    index = Index(COLUMNS)
    index.store(part_of(shops))
    return index


def test_distances_equal_brute_force_with_ties_at_the_meridian_and_the_poles():
    rng, points = random.Random(1), [(1e-200, 1e-200), (None, None)]
    centres = [(120.15, 30.3), (180, 10), (-179.99, -45), (0, 90), (77, -89.99), (0, 0), (10, 89.9)]
    for x, y in centres:
        for spread in [0.001, 0.03, 3, 180] * 8:
            near_x = (x + rng.uniform(-spread, spread) + 180) % 360 - 180
            near_y = max(-90, min(90, y + rng.uniform(-spread, spread) / 2))
            points += [(near_x, near_y)] * rng.choice([1, 1, 5])
    shops = {i: random_shop(rng) | {"x": x, "y": y} for i, (x, y) in enumerate(points)}
    index = index_of(shops)
    for x, y in centres:
        for radius, size in [(100, 2), (5000, 3), (300_000, 7), (9e6, 100), (1e300, 100)]:
            search = {"near": {"x": x, "y": y, "radius": radius}, "where": {}, "orderBy": None}
            assert_as_by_brute_force(shops, search, *all_pages(index, search, size))


def names_found(names, typed, order="ID"):
    rng = random.Random(1)
    index = index_of({i: random_shop(rng) | {"name": name} for i, name in enumerate(names)})
    hits, _, _ = all_pages(index, {"name": typed, "where": {}, "orderBy": order}, 2)
    return [names[i] for i, _ in hits]


TYPED_FOR_NAME = {
    "Nørrebro Øl": ["NØRRE", "øl", "ol norrebro"],
    "103茶餐厅（东门）": ["茶", "厅(东门)", "１０３"],
    "100% a_b": ["%", "_", "% A_"],
    "Café Zoë": ["CAFÉ", "cafe ", "zoe\u3000 cafe"],
    "Παλιά ΟΔΟΣ": ["οδος", "οδοσ", "παλια"],
    "Große Straße, cre\u0300me": ["STRASSE", "straße", "creme grosse", "SSE, CRÈME"],
    "[a]*?\\.(^$": ["]*?\\.(^$", "*", ".", "]"],
    "İzmir Kırmızı Çorba": ["izmir", "KIRMIZI", "İZ", "corba kir"],
    "Otto's\u00a0Wurst": ["Otto’s", "otto's wurst"],
    "Nell’s ＢＢＱ": ["nell's", "bbq"],
    "ﾒﾛﾝﾊﾟﾝ": ["ﾊ", "ﾝﾊ", "ﾊﾟ", "パン", "ﾝﾊ ﾒﾛ", "ﾟﾝ"],
    None: ["' OR 1=1 --", "ハ", "ﾊﾝ", "ﾊﾞ", "__", "otto z'"],
}


@pytest.mark.parametrize("name", TYPED_FOR_NAME)
def test_a_name_is_found_as_people_type_it_and_nothing_is_a_wildcard(name):
    names = list(filter(None, TYPED_FOR_NAME))
    for typed in TYPED_FOR_NAME[name]:
        assert names_found(names, typed) == ([name] if name else []), typed


def test_relevance_has_the_whole_name_then_its_start_then_starts_of_words():
    names = ["Steam Bar", "𠮷tea bar", "Bar Tea", "🍵Tea-Bar", "Tea Barn", "TÉA  BAR"]
    ranked = ["🍵Tea-Bar", "TÉA  BAR", "Tea Barn", "𠮷tea bar", "Bar Tea", "Steam Bar"]
    assert names_found(names, "tea bar ", "RELEVANCE") == ranked
    assert names_found(names, " ", "RELEVANCE") == names


def test_comparing_names_the_rows_that_were_added_changed_or_removed():
    rng = random.Random(1)
    shops, index = {i: random_shop(rng) for i in range(1, 10)}, Index(COLUMNS)
    index.store(part_of(shops))
    shops[20] = shops.pop(3)
    shops[5]["comments"] += 1
    assert index.compare(part_of(shops)) == [3, 5, 20]
    index.store(part_of(shops))
    assert index.compare(part_of(shops)) == []


def test_a_long_name_is_found_by_its_end_and_is_not_read_anew_at_each_write():
    shop = random_shop(random.Random(1))
    name = "lorem ipsum " * 100_000 + "quick"
    index = index_of({1: shop | {"name": name}})
    tracemalloc.start()
    index.store(part_of({2: shop | {"name": "Buick"}}, [2]))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5 * len(name)
    assert [hit.id for hit in answer(index, Question(Criteria("uick"), 9)).hits] == [1, 2]


def test_values_of_the_wrong_kind_count_as_missing():
    index = Index(COLUMNS)
    odd = [b"\xff", "east", 2**64 - 1, float("inf"), None]
    index.store(
        Rows([(n, *[each] * len(COLUMNS), 0) for n, each in enumerate(odd)], MIN_ID, MAX_ID)
    )
    found = answer(index, Question(Criteria(order=Order.NEWEST), 9, None, True, True))
    assert (len(found.hits), found.type_counts) == (5, [(None, 5)])
    facets = {each.attribute: 9 for each in FIELDS[1:3]}
    found = answer(index, Question(Criteria(), 9, facets=facets, zooms=[0]))
    assert (list(found.facets.values()), found.clusters) == ([[(None, 5)]] * 2, {0: []})
    assert answer(index, Question(Criteria(near=Circle(0, 0, 1e9)), 9)).hits == []
