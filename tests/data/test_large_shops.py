"""Shops that are too large to batch are read one at a time, and harm nobody else."""

import asyncio
import json
import tracemalloc

import pytest
import strawberry
from starlette.testclient import TestClient
from strawberry.extensions import SchemaExtension

from shopql.data.batcher import LONG_READS_AT_ONCE
from shopql.data.cache.link import RedisLink
from shopql.data.cache.shop_cache import CacheSettings
from shopql.data.catalog import Catalog
from shopql.data.metrics import Metrics
from shopql.schema import Context, ShopRecord
from shopql.server import Settings, create_app
from support.embedded import ask
from support.java_service import JavaService
from support.processes import eventually
from support.shopql_server import TOKEN, codes

MEGABYTE = 10**6
CACHED_BYTES = 64 * 1024
sqlite_only = pytest.mark.parametrize("dialect", ["sqlite"])


@strawberry.type
class OwnFields:
    @strawberry.field
    async def length(self, info: strawberry.Info[Context], id: int) -> int:
        return len((await info.context.loader.load(id)).address)


def test_the_bound_counts_the_bytes_of_all_texts_and_other_columns(sql, worker, redis_server):
    half = "茶" * (CACHED_BYTES // 6)
    sql("ALTER TABLE tb_shop ADD story text")
    sql.add_shops([1, 2, 3])
    sql(
        f"UPDATE tb_shop SET address = '{half}'",
        f"UPDATE tb_shop SET area = '{half}茶' WHERE id = 2",
        f"UPDATE tb_shop SET story = '{half}茶' WHERE id = 3",
    )
    server = worker()
    shops = server.data("{ shops(ids: [1, 2, 3, 404]) { address } }")["shops"]
    assert shops == [{"address": half}] * 3 + [None]
    assert sorted(redis_server.client.keys("cache:*")) == [b"cache:shop:1", b"cache:shop:404"]
    assert redis_server.client.keys("lease:*") == []

    java = JavaService(sql, redis_server.client)
    java.warm_up([2])
    server.rename(2, "new")
    eventually(lambda: java.read_logical(2, rebuild=False)["name"] == "new")


@sqlite_only
def test_large_values_that_another_program_cached_are_not_fetched(sql, worker, redis_server):
    ids, redis = range(1, 51), redis_server.client
    sql.add_shops(ids)
    server = worker()
    server.stop()
    for i in ids:
        shop = {"id": i, "name": "old", "story": "a" * MEGABYTE}
        value = {"data": shop, "expireTime": 2 * 10**12} if i % 2 else shop
        redis.set(f"cache:shop:{i}", json.dumps(value))
    sent = redis.info("stats")["total_net_output_bytes"]
    assert server.start().names_of([*ids, 404]) == ["old"] * 50 + [None]
    assert redis.info("stats")["total_net_output_bytes"] - sent < MEGABYTE
    assert json.loads(redis.get("cache:shop:1")).keys() == {"data", "expireTime"}


@sqlite_only
def test_a_request_for_thousands_of_shops_holds_only_a_part_at_once(sql, redis_server):
    sql.add_shops(range(10_000))
    sql("UPDATE tb_shop SET address = hex(zeroblob(4000))")  # 80 MB in all
    settings = Settings(database_url=sql.url, redis_url=redis_server.url, memory_mb=0)
    lists = {f"v{n}": list(range(1000 * n, 1000 * n + 1000)) for n in range(10)}
    fields = " ".join(f"{name}: shops(ids: ${name}) {{ id }}" for name in lists)
    query = f"query({' '.join(f'${name}: [ID!]!' for name in lists)}) {{ {fields} }}"
    with TestClient(create_app(settings)) as client:
        tracemalloc.start()
        data = client.post("/graphql", json={"query": query, "variables": lists}).json()["data"]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert {name: [int(shop["id"]) for shop in data[name]] for name in lists} == lists
    assert peak < 55 * MEGABYTE


@sqlite_only
def test_what_is_cached_is_read_back_however_json_escapes_it(sql, worker, redis_server):
    texts = {1: "a", 2: '"', 3: "\x01"}
    sql.add_shops(texts)
    for i, text in texts.items():
        sql(f"UPDATE tb_shop SET address = '{text * (CACHED_BYTES - 3)}' WHERE id = {i}")
    server = worker(memory_mb=0)
    assert server.names_of([1, 2, 3]) == server.names_of([1, 2, 1]) == ["old"] * 3
    assert server.sql_reads() == 1
    assert sorted(redis_server.client.keys("cache:*")) == [b"cache:shop:1", b"cache:shop:2"]


@sqlite_only
def test_an_envelope_too_large_to_fetch_follows_every_change(sql, worker, redis_server):
    sql.add_shops([1])
    java = JavaService(sql, redis_server.client)
    java.warm_up([1])
    worker()
    for name in ("first", "second"):
        sql(f"UPDATE tb_shop SET name = '{name}', address = hex(zeroblob(100000))")
        eventually(lambda name=name: java.read_logical(1, rebuild=False)["name"] == name)


@sqlite_only
def test_a_large_shop_is_read_once_a_request_and_again_after_a_write(sql, worker):
    sql.add_shops([1])
    sql("UPDATE tb_shop SET address = hex(zeroblob(50000))")
    server = worker()
    lists = " ".join(f"{name}: shops(ids: {[1] * 1000}) {{ name }}" for name in "abc")
    data = server.data(f"{{ {lists} shop(id: 1) {{ name }} }}")
    assert data["a"] == data["c"] == [data["shop"]] * 1000
    assert server.sql_reads() == 2  # one finds that it is large, and one reads it

    read = {"query": "{ shop(id: 1) { name } }"}
    write = {"query": 'mutation { updateShop(id: 1, patch: {name: "new"}) { id } }'}
    headers = {"authorization": f"Bearer {TOKEN}"}
    before, _, after = server.http.post(
        "/graphql", json=[read, write, read], headers=headers
    ).json()
    assert [each["data"]["shop"]["name"] for each in (before, after)] == ["old", "new"]


@sqlite_only
def test_a_list_holds_only_so_much_of_shops_that_are_just_small_enough_to_cache(sql, redis_server):
    ids = list(range(1, 1001))
    sql.add_shops(ids)
    sql("UPDATE tb_shop SET address = hex(zeroblob(30000))")  # 60 MB in all

    @strawberry.type
    class Fields:
        @strawberry.field
        async def held(self, info: strawberry.Info[Context]) -> int:
            answers = await info.context.catalog.batcher.read(ids)
            return sum(isinstance(each, ShopRecord) for each in answers.values())

    settings = Settings(database_url=sql.url, redis_url=redis_server.url, memory_mb=0)
    with TestClient(create_app(settings, query_fields=[Fields])) as client:
        for _ in ("cold", "partly cached"):
            assert 100 < ask(client, "{ held }")["data"]["held"] < 150
        assert redis_server.client.exists(*(f"cache:shop:{i}" for i in ids)) == 1000
        shops = ask(client, f"{{ shops(ids: {ids}) {{ id }} }}")["data"]["shops"]
    assert [int(shop["id"]) for shop in shops] == ids


@sqlite_only
async def test_lists_that_wait_their_turn_heed_the_sizes_met_meanwhile(sql, database, redis_server):
    ids = range(1, 1001)
    sql.add_shops(ids, "n" * 4000)
    async with RedisLink(redis_server.url) as link:
        catalog = Catalog(database, link, CacheSettings(memory_bytes=0), Metrics())
        async with catalog.running():
            await catalog.batcher.read(ids)
            catalog.batcher.size.ids = 1000  # as if another worker had cached them
            lists = await asyncio.gather(*(catalog.batcher.read(ids) for _ in range(8)))
    assert [len(each) for each in lists] == [1000] * 8
    # Only those that began at once, before any size was known, were read in a single batch.
    assert redis_server.calls("mget") >= 1 + 2 * 8 - (LONG_READS_AT_ONCE + 1)


@sqlite_only
@pytest.mark.parametrize("extensions", [[], [SchemaExtension]])
def test_large_shops_count_towards_a_limit(sql, redis_server, extensions):
    sql.add_shops(range(1, 101))
    sql(f"UPDATE tb_shop SET address = hex(zeroblob({MEGABYTE // 2}))")
    settings = Settings(database_url=sql.url, redis_url=redis_server.url)
    ids = list(range(1, 21))
    aliases = " ".join(f"s{i}: shop(id: {i}) {{ id }}" for i in ids)
    search = "findShops(first: 20) { edges { node { id } } }"
    app = create_app(settings, extensions=extensions, query_fields=[OwnFields])
    with TestClient(app) as client:
        tracemalloc.start()
        data = ask(client, f"{{ shops(ids: {ids}) {{ id }} {aliases} {search} length(id: 1) }}")[
            "data"
        ]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        lengths = " ".join(f"s{i}: length(id: {i})" for i in range(1, 101))
        for greedy in (f"shops(ids: {list(range(1, 101))}) {{ id }}", lengths):
            assert codes(ask(client, f"{{ {greedy} }}")) == ["LIMIT_EXCEEDED"]
        assert client.get("/healthz").json()["redis"] == "up"
    expected = [{"id": str(i)} for i in ids]
    assert data["shops"] == [data[f"s{i}"] for i in ids] == expected
    assert [edge["node"] for edge in data["findShops"]["edges"]] == expected
    assert data["length"] == MEGABYTE
    assert peak < 25 * MEGABYTE
