"""Absent ids that never repeat, on MariaDB: shopql beside plain Strawberry."""

import argparse
import asyncio
import itertools
import random
import time
import tracemalloc

import harness
import workloads

from shopql.data.sql.connections.database import Database
from shopql.data.sql.reads.store import Store
from shopql.data.sync.id_set import IdSet
from support.databases import MariaDbServer
from support.processes import eventually
from support.redis_server import RedisServer

SECONDS = 10
SPACINGS = ["dense", "sparse"]
_starts = itertools.count(1)


def shop_ids(count, spacing):
    if spacing == "dense":
        return range(2, 2 * count + 1, 2)
    rng = random.Random(1)
    return sorted({2 * rng.randrange(-(2**62), 2**62) for _ in range(count)})


def selects(sql):
    return int(sql("SHOW GLOBAL STATUS LIKE 'Com_select'")[0][1])


def under_flood(server, sql, redis, readers_file, seconds):
    """What a flood from 32 connections costs, while 4 more read real, cached shops."""
    before = (selects(sql), redis.client.dbsize())
    flood = harness.start_wrk(server, str(next(_starts)), seconds, script="flood.lua")
    readers = harness.start_wrk(server, readers_file, seconds, connections=4)
    flood, readers = harness.finish_wrk(flood), harness.finish_wrk(readers)
    return [
        f"{10 * flood['rate']:,.0f}",
        f"{(selects(sql) - before[0]) / seconds:,.0f}",
        f"{(redis.client.dbsize() - before[1]) / seconds:,.0f}",
        f"{readers['rate']:,.0f}",
        f"{readers['p99_ms']:.1f}",
    ], readers["max_ms"]


def check_new_shops(server, sql):
    """Shops made during a flood are visible as promised."""
    flood = harness.start_wrk(server, str(next(_starts)), 3, script="flood.lua")
    server.create(3, "by mutation")
    assert server.name_of(3) == "by mutation"
    sql("INSERT INTO tb_shop (id, name) VALUES (5, 'by SQL')")
    time.sleep(1)
    assert server.name_of(5) == "by SQL"
    harness.finish_wrk(flood)


async def measure_id_set(url):
    async with Database(url) as database:
        store = Store(database)
        await store.read([1])
        tracemalloc.start()
        ids = IdSet(store)
        ids.learn()
        while not ids.ready:
            await asyncio.sleep(0.05)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return peak / 1e6


def measure(host, count, spacing):
    sql, ids = host.new_database(), shop_ids(count, spacing)
    label = f"{count:,} {spacing}"
    with harness.scratch() as directory, RedisServer(directory / "redis") as redis:
        harness.load_shops(directory, sql.url, ids)
        popular = random.Random(1).sample(ids, 1000)
        readers = harness.write_bodies(directory / "readers", map(workloads.one, popular))
        with harness.pinned_shopql(directory, sql.url, redis.url) as server:
            # Until it is ready, the worker is reading the whole table for its search index.
            eventually(lambda: server.http.get("/readyz").is_success, seconds=120)
            server.names_of(popular)
            slowest, begun = 0, time.perf_counter()
            while not server.metric('shopql_ids_total{answer="id_set"}'):
                assert time.perf_counter() < begun + 120, "the id set never came into use"
                slowest = max(slowest, under_flood(server, sql, redis, readers, 1)[1])
            learning = time.perf_counter() - begun
            ours = under_flood(server, sql, redis, readers, SECONDS)[0]
            check_new_shops(server, sql)
        with harness.Peer("plain_strawberry.py", directory, sql.url, redis.url) as peer:
            assert harness.post(peer, workloads.one(7)) == {"data": {"shop": None}}
            theirs = under_flood(peer, sql, redis, readers, SECONDS)[0]
    megabytes = asyncio.run(measure_id_set(sql.url))
    floods = [[label, "shopql", *ours], [label, "Strawberry", *theirs]]
    return floods, [label, f"{learning:.0f}", f"{slowest:.0f}", f"{megabytes:.1f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shops", nargs="+", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--ids", nargs="+", choices=SPACINGS, default=SPACINGS)
    args = parser.parse_args()
    harness.use_load_core()
    floods, id_sets = [], []
    with MariaDbServer() as host:
        for count, spacing in itertools.product(args.shops, args.ids):
            rows, id_set = measure(host, count, spacing)
            floods += rows
            id_sets.append(id_set)
    harness.print_table(
        [
            "shops",
            "server",
            "absent ids/s",
            "SELECTs/s",
            "new keys/s",
            "real reads/s",
            "their p99, ms",
        ],
        floods,
    )
    harness.print_table(
        [
            "shops",
            "id set in use within, s",
            "slowest real read meanwhile, ms",
            "its peak memory, MB",
        ],
        id_sets,
    )


if __name__ == "__main__":
    main()
