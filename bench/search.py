"""One page of findShops at 100,000 and at 1,000,000 shops, equally dense, on each database."""

import argparse
import random
import time
from contextlib import ExitStack
from statistics import median

import harness

from support.databases import SERVERS, sqlite_database
from support.processes import eventually
from support.redis_server import RedisServer
from support.shopql_server import ShopqlServer

SIZES = (100_000, 1_000_000)
PAGES = 300
FIND = """query($typeId: ID, $name: String, $near: Near, $after: String) {
  findShops(typeId: $typeId, name: $name, near: $near, after: $after) {
    edges { node { name } } pageInfo { endCursor }
  }
}"""


def searches(rng):
    # The same area at both sizes, so that as many of the shops found are cached.
    half = harness.half_side(min(SIZES)) * 0.8
    near = {"x": rng.uniform(-half, half), "y": rng.uniform(-half, half)}
    type_id = rng.randint(1, 10)
    return {
        "by type": {"typeId": type_id},
        "by distance": {"near": near},
        "by type and distance": {"typeId": type_id, "near": near},
    }


def milliseconds(server, variables, expected=20):
    begun = time.perf_counter()
    page = server.data(FIND, **variables)["findShops"]
    assert len(page["edges"]) == expected
    return (time.perf_counter() - begun) * 1000, page["pageInfo"]["endCursor"]


def measure(dialect, stack):
    host = dialect != "sqlite" and stack.enter_context(SERVERS[dialect]())
    servers, times = {}, {}
    for size in SIZES:
        directory = stack.enter_context(harness.scratch())
        sql = host.new_database() if host else sqlite_database(directory)
        harness.load_shops(directory, sql.url, range(1, size + 1))
        if host:  # as each does by itself within minutes
            sql("VACUUM ANALYZE" if dialect == "postgresql" else "ANALYZE TABLE tb_shop")
        redis = stack.enter_context(RedisServer(directory / "redis"))
        server = ShopqlServer(directory, database_url=sql.url, redis_url=redis.url)
        servers[size] = stack.enter_context(server)
        eventually(lambda server=server: server.health()["status"] == "ok", seconds=120)

    rng, cursors = random.Random(1), {}
    for page in range(PAGES):
        for title, variables in searches(rng).items():
            for size, server in servers.items():
                # Pages by type go on from where that type's last page ended.
                key = (size, variables["typeId"]) if title == "by type" else None
                took, cursor = milliseconds(server, variables | {"after": key and cursors.get(key)})
                cursors[key] = cursor
                times.setdefault(title, {}).setdefault(size, []).append(took)
        for size, server in servers.items() if page < 5 else ():
            took, _ = milliseconds(server, {"name": "no such name"}, expected=0)
            times.setdefault("by a name that none has", {}).setdefault(size, []).append(took)

    for title, by_size in times.items():
        small, large = (median(by_size[size]) for size in SIZES)
        yield [dialect, title, f"{small:.1f}", f"{large:.1f}", f"{large / small:.2f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dialects", nargs="*", default=["sqlite", *SERVERS])
    rows = []
    for dialect in parser.parse_args().dialects:
        with ExitStack() as stack:
            rows += measure(dialect, stack)
    harness.print_table(["database", "a page", "100,000 shops, ms", "1,000,000, ms", "ratio"], rows)


if __name__ == "__main__":
    main()
