"""findShops against the last release: at a million shops, for a finder, and while people type."""

import argparse
import csv
import random
import shutil
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime, timedelta
from itertools import accumulate, count
from statistics import median, quantiles

import harness
import psutil
from finder_shops import CITIES, invented_details
from release import RELEASE, add_release_flag, install_release

from shopql.data.search.process import ENGINE
from support.processes import eventually
from support.redis_server import RedisServer
from support.shopql_server import SHOPQL

MILLION = 1_000_000
TYPED_SHOPS = 100_000
PAGES = 15
PAGE = "edges { distance node { name } } pageInfo { endCursor }"
COUNTS = "totalCount typeCounts { typeId count }"
FIND = f"""query(
  $name: String, $near: Near, $box: Box, $where: ShopFilter, $orderBy: ShopOrder, $after: String
) {{
  findShops(name: $name, near: $near, box: $box, where: $where, orderBy: $orderBy, after: $after) {{
    {PAGE} {COUNTS}
  }}
}}"""
BY_NAME = f"query($name: String) {{ findShops(name: $name) {{ {PAGE} }} }}"
BEST_BY_NAME = (
    f"query($name: String) {{ findShops(name: $name, orderBy: RELEVANCE) {{ {PAGE} totalCount }} }}"
)
FIND_TEXT = FIND.replace("$name", "$text").replace("name: $text", "text: $text")
BY_TEXT = f"query($name: String) {{ findShops(text: $name) {{ {PAGE} searchedFor }} }}"
ONE_SHOP = {"query": "{ shop(id: 1) { name } }"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_release_flag(parser)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    args = parser.parse_args()
    with harness.scratch() as directory:
        release = args.release or install_release(directory)
        harness.use_load_core()
        for part in args.parts:
            PARTS[part](directory, release)


def load(release, shops, changes=None):
    """Puts the file's shops into an SQLite file of the same name, as the release makes it.

    `changes` has an endless supply of other values for the shops, which may include `tags`.
    """
    original = shops.with_suffix(".db")
    command = [release, "migrate", f"--database-url=sqlite:///{original}"]
    subprocess.run(command, check=True, capture_output=True)
    with closing(sqlite3.connect(original)) as database, database, shops.open(newline="") as file:
        database.execute("ALTER TABLE tb_shop ADD COLUMN tags TEXT")
        rows = csv.DictReader(file)
        columns = [*rows.fieldnames, "tags"]
        database.executemany(
            f"INSERT INTO tb_shop ({', '.join(columns)}) VALUES (:{', :'.join(columns)})",
            (row | (next(changes) if changes else {"tags": None}) for row in rows),
        )


@contextmanager
def starter(directory, release, shops, changes=None):
    """Loads the file, and gives a function that starts a shopql on a copy of its own."""
    load(release, shops, changes)
    original = shops.with_suffix(".db")
    with ExitStack() as stack:

        def start(program):
            name = f"{shops.stem}-{'now' if program == SHOPQL else 'release'}"
            url = f"sqlite:///{shutil.copy(original, directory / f'{name}.db')}"
            # A server that has to migrate the file itself holds more memory from then on.
            command = [program, "migrate", f"--database-url={url}"]
            subprocess.run(command, check=True, capture_output=True)
            if changes and program == SHOPQL:
                command = [program, "field", "add", "tags", "--type=list", f"--database-url={url}"]
                subprocess.run(command, check=True, capture_output=True)
            redis = stack.enter_context(RedisServer(directory / name))
            return stack.enter_context(
                harness.pinned_shopql(directory, url, redis.url, shopql=program)
            )

        yield start


def at_a_million(directory, release):
    shops = harness.write_shops(directory / "million.csv", range(1, MILLION + 1))
    with starter(directory, release, shops) as start:
        old, _ = built(start, release)
        old.pause()

        server, begun = start(SHOPQL), time.monotonic()
        during_build = reads_until(server, lambda: server.metric("shopql_index_builds_total"))
        build_seconds = time.monotonic() - begun
        worker_megabytes = harness.peak_megabytes(server)
        old.resume()

        rows, slowest, old_slowest, old_searches = [], (0, None), 0, searches(old)
        for title, variables in searches(server).items():
            with harness.alone(old, [server]):
                old_took = median(timed(old, FIND, old_searches[title])[0] for _ in range(PAGES))
            with harness.alone(server, [old]):
                runs = [timed(server, FIND, variables) for _ in range(PAGES)]
            took, page = median(ms for ms, _ in runs), runs[0][1]
            assert len(page["edges"]) == min(page["totalCount"], 20)
            rows.append([title, f"{page['totalCount']:,}", f"{took:.1f}", f"{old_took:.1f}"])
            slowest = max(slowest, (took, variables), key=lambda each: each[0])
            old_slowest = max(old_slowest, old_took)
        with harness.alone(server, [old]):
            during_searches = reads_beside(server, slowest[1])
        harness.print_table(["search", "shops found", "ms", f"{RELEASE}'s"], rows)

        with harness.alone(server, [old]):
            print_text_searches(server, old_slowest)

        figures = {
            "Building the index, s": f"{build_seconds:.1f}",
            "The index's process at its peak, MB": f"{index_megabytes(server):.0f}",
            "The worker once it has built the index, MB": f"{worker_megabytes:.0f}",
            f"{RELEASE}'s worker, MB": f"{harness.peak_megabytes(old):.0f}",
            "A cached read during the build, p99, ms": f"{p99(during_build):.0f}",
            "The same beside four clients' slowest searches": f"{p99(during_searches):.0f}",
        }
        harness.print_table(["at a million shops", ""], figures.items())


def built(start, program):
    """A server whose index is ready, and the seconds that its build took."""
    server, begun = start(program), time.monotonic()
    while not server.metric("shopql_index_builds_total"):
        time.sleep(0.5)  # each asking takes processor time from the build
    return server, time.monotonic() - begun


def index_megabytes(server):
    [engine] = [c for c in psutil.Process(server.pid).children() if ENGINE in c.cmdline()]
    return harness.peak_megabytes(engine)


def for_a_finder(directory, release):
    """Each search is set against the release's page with `typeCounts` over all the shops."""
    shops = harness.write_shops(directory / "finder.csv", range(1, MILLION + 1))
    details = invented_details(random.Random(1), MILLION)
    with starter(directory, release, shops, details) as start:
        old, _ = built(start, release)
        plain = f"{{ findShops {{ {PAGE} {COUNTS} }} }}"
        old_took = median(timed(old, plain, {})[0] for _ in range(3 * PAGES))
        old.pause()
        server, build_seconds = built(start, SHOPQL)
        rows = [[f"{RELEASE}: a page with `typeCounts`", "", f"{old_took:.1f}", "1.0"]]
        for title, (selected, arguments) in finder_searches().items():
            queries = (f"{{ findShops({arguments()}) {{ {selected} }} }}" for _ in range(PAGES))
            runs = [timed(server, query, {}) for query in queries]
            took, page = median(ms for ms, _ in runs), runs[0][1]
            found = f"{page['totalCount']:,}"
            found += f" in {len(page['clusters']):,}" if "clusters" in page else ""
            rows.append([title, found, f"{took:.1f}", f"{took / old_took:.1f}"])
        old.resume()
        harness.print_table(["for a finder", "shops found", "ms", "ratio"], rows)
        figures = {
            "Building the index, s": f"{build_seconds:.1f}",
            "The index's process at its peak, MB": f"{index_megabytes(server):.0f}",
            "The worker at its peak, MB": f"{harness.peak_megabytes(server):.0f}",
        }
        harness.print_table(["for a finder", ""], figures.items())


def finder_searches():
    """What each selects, and a function that gives its arguments."""
    page = f"{PAGE} totalCount"
    facets = page + "".join(
        f' {each}: facet(field: "{each}") {{ value count }}' for each in ("area", "typeId", "tags")
    )
    clusters = "totalCount clusters(zoom: %d) { x y count bounds { west south east north } }"
    (x, y), evening = CITIES[0], datetime(2026, 6, 3, 17, tzinfo=UTC)
    city = f"box: {{west: {x - 0.9}, south: {y - 0.3}, east: {x + 0.9}, north: {y + 0.3}}}"
    ticked = 'where: {typeIds: [1, 2, 3], tags: {in: ["tag1"]}}'
    minutes = (evening + timedelta(minutes=n) for n in count(1))
    days = (evening + timedelta(days=n) for n in count(1))

    def open_at(instant):
        return f'where: {{openAt: "{instant.isoformat()}"}}'

    return {
        "The same": (f"{PAGE} {COUNTS}", lambda: "first: 20"),
        "Facets of area, type and a list": (facets, lambda: "first: 20"),
        "The same, with two of them filtered": (facets, lambda: ticked),
        "Clusters of the world": (clusters % 2, lambda: "first: 0"),
        "Clusters of a city": (clusters % 10, lambda: f"first: 0, {city}"),
        "Clusters of the world, as many as allowed": (clusters % 22, lambda: "first: 0"),
        "`openAt`": (page, lambda: open_at(evening)),
        "`openAt`, the first to ask about that minute": (page, lambda: open_at(next(minutes))),
        "`openAt`, the first to ask about that day": (page, lambda: open_at(next(days))),
        "By name": (page, lambda: "orderBy: NAME"),
        "By name, at the highest offset": (page, lambda: "orderBy: NAME, offset: 10000"),
    }


def searches(server):
    """Every name is 示例茶餐厅, a number and 号店, so a common word is one that all shops have."""
    half = harness.half_side(MILLION)
    outside = {"x": half + 120 / 111.2, "y": 0, "radius": 1_000_000}
    circle = {"x": 0.01, "y": 0.02, "radius": 12_000}
    view = {"west": -half / 2, "south": -half / 2, "east": half / 2, "north": half / 2}
    cheap = {"typeIds": [1, 2], "avgPrice": {"max": 100}}
    # Nine tenths of the shops cost under 270.
    dearest = {"where": {"avgPrice": {"min": 270}}, "orderBy": "PRICE_ASC"}
    deep = timed(server, FIND, dearest)[1]["pageInfo"]["endCursor"]
    return {
        "A name that no shop has": {"name": "no such name"},
        "Two digits, by relevance": {"name": "42", "orderBy": "RELEVANCE"},
        "A two-letter word that all have, by score": {"name": "餐厅", "orderBy": "SCORE_DESC"},
        "The same, by relevance": {"name": "餐厅", "orderBy": "RELEVANCE"},
        "Two types and a price, by sales": {"where": cheap, "orderBy": "SOLD_DESC"},
        "A map's view, newest first": {"box": view, "orderBy": "NEWEST"},
        "A circle of 12 km, by score": {"near": circle, "orderBy": "SCORE_DESC"},
        "Nearest, from 120 km outside the data": {"near": outside},
        "The same, with a word that all have": {"near": outside, "name": "餐厅"},
        "A page 900,000 shops deep, by price": {"orderBy": "PRICE_ASC", "after": deep},
    }


def print_text_searches(server, old_slowest):
    """The last two have as many words as are allowed, and every shop has nearly all of them."""
    outside = {"x": harness.half_side(MILLION) + 120 / 111.2, "y": 0, "radius": 1_000_000}
    texts = {
        "Nonsense": {"text": "qzxvk wkkjh"},
        "Two digits": {"text": "42"},
        "A word that all have in name, area and address": {"text": "示例"},
        "Pinyin that all have, nearest first": {"text": "canting", "near": outside},
        "Three words that all have, nearest first": {"text": "示例 餐厅 号店", "near": outside},
        "A typo, and a word to drop": {"text": "餐厅 tinga nosuchword", "near": outside},
        "At the limit: long words": {"text": "shilichacanting " * 12, "near": outside},
        "At the limit: words to join and drop": {
            "text": "示例茶餐厅 " * 6 + "示 例 示例 tinga diana zzzzz",
            "near": outside,
        },
    }
    rows = []
    for title, variables in texts.items():
        runs = [timed(server, FIND_TEXT, variables) for _ in range(5)]
        took, page = median(ms for ms, _ in runs), runs[0][1]
        rows.append([title, f"{page['totalCount']:,}", f"{took:.1f}", f"{took / old_slowest:.1f}"])
    harness.print_table(["`text`", "shops found", "ms", f"against {RELEASE}'s slowest"], rows)


def timed(server, query, variables):
    begun = time.perf_counter()
    reply = harness.post(server, {"query": query, "variables": variables})
    assert "errors" not in reply, reply
    return (time.perf_counter() - begun) * 1000, reply["data"]["findShops"]


def reads_until(server, is_done):
    """The milliseconds that each of another client's cached reads took."""
    times = []
    while not is_done():
        for _ in range(20):
            begun = time.perf_counter()
            assert harness.post(server, ONE_SHOP)["data"]["shop"]
            times.append((time.perf_counter() - begun) * 1000)
            time.sleep(0.01)
    return times


def reads_beside(server, variables):
    end = time.monotonic() + 5

    def keep_searching():
        while time.monotonic() < end:
            server.data(FIND, **variables)

    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(keep_searching) for _ in range(4)]
        times = reads_until(server, lambda: time.monotonic() >= end)
    for each in clients:
        each.result()
    return times


def p99(times):
    return quantiles(times, n=100, method="inclusive")[-1]


def while_typing(directory, release):
    """Each request is one more letter of the name of a shop that is picked at random."""
    rng = random.Random(1)
    names = invented_names(rng, TYPED_SHOPS)
    shops = harness.write_shops(directory / "typed.csv", range(1, TYPED_SHOPS + 1))
    with shops.open(newline="") as file:
        header, *rows = csv.reader(file)
    with shops.open("w", newline="") as file:
        renamed = ([row[0], name, *row[2:]] for row, name in zip(rows, names, strict=True))
        csv.writer(file).writerows([header, *renamed])
    typed = [name[:n].lower() for name in rng.sample(names, 3000) for n in range(1, len(name) + 1)]

    with starter(directory, release, shops) as start:
        old, new = servers = start(release), start(SHOPQL)
        for server in servers:
            eventually(lambda each=server: each.metric("shopql_index_builds_total"), seconds=60)
            for first in range(1, TYPED_SHOPS, 1000):
                ids = list(range(first, first + 1000))
                server.data("query($ids: [ID!]!) { shops(ids: $ids) { id } }", ids=ids)

        def rate(server, query):
            bodies = ({"query": query, "variables": {"name": each}} for each in typed)
            file = harness.write_bodies(directory / "bodies", bodies)
            with harness.alone(server, servers):
                run = harness.finish_wrk(harness.start_wrk(server, file, 4, connections=8))
                timed(server, query, {"name": "a"})  # lets it finish what wrk left behind
            return run["rate"]

        cases = {
            RELEASE: (old, BY_NAME),
            "The same query": (new, BY_NAME),
            "By relevance, with `totalCount`": (new, BEST_BY_NAME),
            "With `text`": (new, BY_TEXT),
        }
        rounds = [[rate(*case) for case in cases.values()] for _ in range(3)]
        rates = dict(zip(cases, map(median, zip(*rounds, strict=True)), strict=True))
        rows = [[title, f"{n:,.0f}", f"{n / rates[RELEASE]:.2f}"] for title, n in rates.items()]
        harness.print_table(["while typing", "searches/s", "ratio"], rows)


def invented_names(rng, count):
    """One to three words each. As in real names, a few words are common and most are rare."""
    syllables = [first + rest for first in "bcdfghklmnprstvz" for rest in [*"aeiou", "an", "er"]]
    words = ["".join(rng.choices(syllables, k=rng.randint(2, 4))).title() for _ in range(50_000)]
    weights = list(accumulate(1 / rank for rank in range(10, len(words) + 10)))
    return [
        " ".join(rng.choices(words, cum_weights=weights, k=rng.randint(1, 3))) for _ in range(count)
    ]


PARTS = {"million": at_a_million, "finder": for_a_finder, "typing": while_typing}

if __name__ == "__main__":
    main()
