"""Random shops and searches, and what findShops must answer, worked out the slow and plain way.

It shares no code with the server, but for whether one shop is open. A shop is a dictionary of the
table's columns, and a search is the variables of FIND.
"""

import json
import math
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from statistics import fmean

import pytest

from shopql.data.opening_hours import read_hours, zone_at
from support.brute_force_text import grade, name_lengths, pieces, plain, search_text

FIND = """query(
  $typeId: ID, $name: String, $near: Near, $box: Box, $where: ShopFilter, $orderBy: ShopOrder,
  $first: Int! = 20, $after: String, $text: String, $counts: Boolean! = true, $offset: Int
) {
  findShops(
    typeId: $typeId, name: $name, near: $near, box: $box, where: $where, orderBy: $orderBy,
    first: $first, after: $after, text: $text, offset: $offset
  ) {
    edges { distance node { id } }
    pageInfo { hasNextPage hasPreviousPage endCursor }
    searchedFor
    totalCount @include(if: $counts)
    typeCounts @include(if: $counts) { typeId count }
  }
}"""

WORDS = ["tea", "Tea", "steak", "Café", "cafe", "a", "Øl", "茶", "茶餐厅", "l’eau", "🍵", "(te)"]
WORDS += ["teateateateateateas"]
ADDRESSES = [None, "12345 Springfield", "12 Stack-Lane", "Springfeld, Stalk 茶", "Tea 12346"]
TYPE_NAMES = ["Tea", "Lane Café", "餐厅", "Bar"]
TYPED = ["tea", "Café", "cafe,", "a", "te", "ol", "leau", "l'e", "茶餐", "chacan", "xihu", "nor"]
TYPED += ["steak", "teasteak", "bar", "stacklane", "12", "12345", "12347", "nonsense"]
TYPED += ["staek", "nortx", "sprnigfield", "springfeldt", "sprnigfeidl"]
PLACES = [(120.15, 30.3), (180, 10), (-179.99, 10), (0, 90), (77, -89.99), (0, 0), (12.5, 55.7)]
HOURS = [None, "ask us", "24/7", "10:00-22:00", "Su 18:00-03:00", "Monday 8-17; Friday 9-12"]
HOURS += ["Mo-Sa 02:15-02:45,20:00-04:00", "08:00-02:00; PH off", "Oct-Dec 00:00-14:00; Dec 25 off"]
HOURS += ["Sa 12:00-14:00 unknown", "PH 22:00-11:00", '02:00+ "phone"', "Su 01:00-02:00 || 24/7"]
# Summer time begins and ends in Copenhagen, and then it is Christmas.
DAYS = [datetime(2026, *day, tzinfo=UTC) for day in [(3, 29), (10, 25), (12, 25), (12, 27)]]
TAGS = ["tea", "Tea", "wifi", "Stalk", "a, b", "茶"]
OWN_FIELDS = {"tags": "list", "seats": "int", "isVegan": "bool", "award": "text"}
FACETS = {"typeId": "type_id", "area": "area", "isVegan": "is_vegan"}
FACETS |= {name: name for name in ("tags", "seats", "award")}
AREAS = ["North", "north", "西湖", ""]
RANGES = {"avgPrice": "avg_price", **{n: n for n in ("score", "sold", "comments", "seats")}}
ORDERS = {
    "SCORE_DESC": ("score", -1),
    "PRICE_ASC": ("avg_price", 1),
    "PRICE_DESC": ("avg_price", -1),
    "SOLD_DESC": ("sold", -1),
    "COMMENTS_DESC": ("comments", -1),
    "NEWEST": ("day", -1),
    "UPDATED": ("update_day", -1),
}
SOME_COUNTS = [0, 1, 300, 2**24, 2**24 + 1]  # single precision cannot tell the last two apart


def random_place(rng):
    (x, y), spread = rng.choice(PLACES), rng.choice([0, 0.0001, 0.03, 3, 180])
    x += rng.uniform(-spread, spread)
    y += rng.uniform(-spread, spread) / 2
    return round(x if abs(x) <= 180 else x - math.copysign(360, x), 6), round(
        max(-89.999, min(89.999, y)), 6
    )


def random_shop(rng):
    """`day` and `update_day` stand for its two times, in January 2024."""
    x, y = random_place(rng) if rng.random() < 0.9 else (None, None)
    return {
        "name": rng.choice([" ", "", "\u3000"]).join(rng.choices(WORDS, k=rng.randint(1, 3))),
        "type_id": rng.choice([None, 0, 1, 2, 2**62 + 1]),
        "area": rng.choice([None, *AREAS]),
        "address": rng.choice(ADDRESSES),
        "x": x,
        "y": y,
        "avg_price": rng.choice([None, *SOME_COUNTS]),
        "sold": rng.choice(SOME_COUNTS),
        "comments": rng.randrange(1000),
        "score": rng.choice([0, 45, 50]),
        "day": rng.choice([None, 10, 11, 12]),
        "update_day": rng.choice([None, 10, 11, 12]),
        "open_hours": rng.choice(HOURS),
        "tags": rng.choice([None, rng.choices(TAGS, k=rng.randint(0, 3))]),
        "seats": rng.choice([None, -1, 0, 9, 10, 2**24 + 1]),
        "is_vegan": rng.choice([None, False, True]),
        "award": rng.choice([None, f"Prize of the year {rng.randrange(300)}"]),
    }


def row_of(shop):
    """The values that the table holds."""
    days = {"create_time": shop["day"], "update_time": shop["update_day"]}
    row = {column: value for column, value in shop.items() if not column.endswith("day")}
    row |= {column: day and f"2024-01-{day} 00:00:00" for column, day in days.items()}
    return row | {"tags": None if shop["tags"] is None else json.dumps(shop["tags"])}


def random_search(rng):
    def sometimes(chance=0.3):
        return rng.random() < chance

    search, where, orders = {}, {}, ["ID", "NAME", "NAME", *ORDERS]
    if sometimes(0.45):
        search["text"] = " ".join(rng.choices(TYPED, k=rng.randint(1, 4)))
        orders += ["RELEVANCE"] * 10
    if sometimes(0.15 if "text" in search else 0.5):
        parts = [word[rng.choice([0, 0, 1]) :][: rng.choice([2, 30])] for word in WORDS]
        search["name"] = " ".join(rng.choices(parts, k=rng.randint(1, 2))).upper()
        orders += ["RELEVANCE"] * 5
    if sometimes(0.4):
        x, y = random_place(rng)
        search["near"] = {"x": x, "y": y, "radius": rng.choice([10, 5000, 3e5, 9e6, 1e300])}
        orders += ["DISTANCE", None] * 3
    if sometimes(0.2):
        (west, y1), (east, y2) = random_place(rng), random_place(rng)
        west, east = (each + rng.choice([0, 0, -360, 720]) for each in (west, east))
        search["box"] = {"west": west, "south": min(y1, y2), "east": east, "north": max(y1, y2)}
    if sometimes(0.1):
        search["typeId"] = rng.choice(["0", "1", "tea"])
    if sometimes(0.15):
        where["typeIds"] = rng.sample(["0", "1", "02", "tea", str(2**62 + 1)], rng.randint(0, 4))
    if sometimes(0.15):
        where["area"] = {"in": rng.sample(AREAS, 2)}
    if sometimes(0.3):
        minutes = rng.choice([rng.randrange(180), rng.randrange(-2000, 2000)])
        where["openAt"] = rng.choice(DAYS) + timedelta(minutes=minutes)
    if sometimes(0.1):
        since = datetime(2024, 1, 11, tzinfo=UTC)
        where["updatedSince"] = since + timedelta(microseconds=rng.choice([-1, 0, 1]))
    if sometimes(0.2):
        where["tags"] = {"in": rng.sample(TAGS, rng.randint(0, 3))}
    if sometimes(0.1):
        where["isVegan"] = sometimes(0.5)
    for part in RANGES:
        if sometimes(0.1):
            where[part] = {end: rng.choice(SOME_COUNTS) for end in ("min", "max") if sometimes(0.6)}
    return search | {"where": where, "orderBy": rng.choice(orders)}


def metres(x1, y1, x2, y2):
    """By the angle between unit vectors, which is not how the server does it."""

    def vector(x, y):
        x, y = math.radians(x), math.radians(y)
        return math.cos(y) * math.cos(x), math.cos(y) * math.sin(x), math.sin(y)

    a, b = vector(x1, y1), vector(x2, y2)
    return 2 * math.atan2(math.dist(a, b), math.dist(a, [-part for part in b])) * 6_371_008.8


def assert_as_by_brute_force(shops, search, hits, total=None, type_counts=None, types=None):
    """`hits` are the id and the distance of each shop on all pages. `types` has their names."""
    if "text" in search:
        ranks, _ = search_text(shops, types or {}, search["text"])
        shops = {i: shops[i] for i in ranks}
    found = _found(shops, search)
    distances = {i: _distance(shop, search) for i, shop in found.items()}
    assert dict(hits) == pytest.approx(distances, abs=0.3), search

    order = search.get("orderBy") or default_order(search)
    # Shops that are equally far may differ in the last digits here, so the server's are used.
    if order == "DISTANCE":
        keys = dict(hits)
    elif order == "RELEVANCE" and "text" in search:
        # Among equal ranks, distances count as equal if they differ by under a millimetre.
        keys = {i: (ranks[i], 0) for i, _ in hits[:1]}
        for (before, nearer), (i, distance) in pairwise(hits):
            step = (distance or 0) - (nearer or 0)
            keys[i] = (ranks[i], keys[before][1] + (step if abs(step) > 0.001 else abs(step)))
    else:
        keys = {i: _key(shop, order, search) for i, shop in found.items()}
    assert [i for i, _ in hits] == sorted(found, key=lambda i: (keys[i], i)), search
    if total is not None:
        counts = Counter(shop["type_id"] for shop in found.values()).items()
        expected = sorted(counts, key=lambda each: (-each[1], each[0] is None, each[0]))
        assert (total, type_counts) == (len(found), expected), search


def with_text(shops, search, types=None):
    """The shops that the search's text finds. `facet` and `assert_clusters` take only those."""
    ids = search_text(shops, types or {}, search["text"])[0] if "text" in search else shops
    return {i: shops[i] for i in ids}


def _found(shops, search):
    return {i: shop for i, shop in shops.items() if _passes(shop, search)}


def facet(shops, search, field):
    """Every value with its count, in order."""
    own = {field, "typeIds"} if field == "typeId" else {field}
    search = {key: value for key, value in search.items() if key not in own}
    search["where"] = {key: part for key, part in search["where"].items() if key not in own}
    counts = Counter()
    for shop in _found(shops, search).values():
        value = shop[FACETS[field]]
        counts.update(set(value or [None]) if field == "tags" else [value])
    return sorted(counts.items(), key=lambda each: (-each[1], each[0] is None, each[0]))


def assert_clusters(shops, search, zoom, clusters, most=2000):
    """Each cluster is its west, south, east, north, count, x, y, and its only shop's id or None."""
    found = _found(shops, search)
    for side in (4 * 2**each for each in range(zoom, -1, -1)):
        cells = {}
        for i, shop in found.items():
            if (x := shop["x"]) is not None:
                sine = math.sin(math.radians(y := shop["y"]))
                parts = x / 360 + 0.5, 0.5 - math.log((1 + sine) / (1 - sine)) / (4 * math.pi)
                cell = tuple(min(max(math.floor(each * side), 0), side - 1) for each in parts)
                cells.setdefault(cell, []).append((x, y, i))
        if len(cells) <= most:
            break
    expected = []
    for xs, ys, ids in (zip(*members, strict=True) for members in cells.values()):
        bounds, only = (min(xs), min(ys), max(xs), max(ys)), None if ids[1:] else ids[0]
        means = (pytest.approx(fmean(each), abs=1e-9) for each in (xs, ys))
        expected.append((*bounds, len(ids), *means, only))
    assert sorted(clusters) == sorted(expected), (search, zoom)


def assert_searched_for(shops, types, text, searched_for):
    _, words = search_text(shops, types, text)
    assert searched_for != text.replace(",", "")
    shown = (searched_for or text.replace(",", "")).split()
    assert all(word in allowed for word, allowed in zip(shown, words, strict=True)), text


def default_order(search):
    return "RELEVANCE" if "text" in search else "DISTANCE" if "near" in search else "ID"


def _begins_a_word(word, name):
    return any(map(str.isalnum, word)) and grade(name, "".join(pieces(word)), True) < math.inf


def _distance(shop, search):
    near = search.get("near")
    return near and metres(near["x"], near["y"], shop["x"], shop["y"])


def _passes(shop, search):
    where, box, x, y = search.get("where", {}), search.get("box"), shop["x"], shop["y"]
    words = plain(search.get("name", "")).split()
    checks = [word in plain(shop["name"]) or _begins_a_word(word, shop["name"]) for word in words]
    for ids in ("typeId" in search and [search["typeId"]], where.get("typeIds", False)):
        if ids is not False:
            checks.append(shop["type_id"] in [int(i) for i in ids if i.isdigit()])
    if "area" in where:
        checks.append(shop["area"] in where["area"]["in"])
    if "tags" in where:
        checks.append(any(tag in where["tags"]["in"] for tag in shop["tags"] or []))
    if "isVegan" in where:
        checks.append(shop["is_vegan"] is where["isVegan"])
    if "updatedSince" in where:
        day, day_0 = shop["update_day"], datetime(2023, 12, 31, tzinfo=UTC)
        checks.append(day and day_0 + timedelta(days=day) >= where["updatedSince"])
    if "openAt" in where:
        hours = x is not None and read_hours(shop["open_hours"], zone_at(x, y))
        checks.append(hours and hours.is_open(where["openAt"]))
    for part in RANGES.keys() & where.keys():
        value, low, high = shop[RANGES[part]], where[part].get("min"), where[part].get("max")
        checks.append(
            value is not None and (low is None or low <= value) and (high is None or value <= high)
        )
    if x is None:
        return all(checks) and not box and "near" not in search
    if box:
        west, east = box["west"], box["east"]
        while east < west:
            east += 360
        checks.append(any(west <= x + turns * 360 <= east for turns in range(-3, 5)))
        checks.append(box["south"] <= y <= box["north"])
    if "near" in search:
        checks.append(_distance(shop, search) <= search["near"]["radius"])
    return all(checks)


def _key(shop, order, search):
    if order == "ID":
        return 0
    if order == "NAME":
        return plain(shop["name"])
    if order == "RELEVANCE":
        name, typed = shop["name"], "".join(pieces(search["name"]))
        begins_name = bool(typed) and grade(name, typed, True) in (0, 2)
        begins_words = all(_begins_a_word(word, name) for word in plain(search["name"]).split())
        is_whole = begins_name and len(typed) in name_lengths(name)
        return [is_whole, begins_name, begins_words, True].index(True)
    column, direction = ORDERS[order]
    return math.inf if shop[column] is None else shop[column] * direction
