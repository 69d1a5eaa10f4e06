"""Beside a service that keeps {"data": ..., "expireTime": ...} under its keys."""

import json
import threading
import time
from datetime import UTC
from functools import partial

import pytest

from shopql.data.cache.link import RedisLink
from shopql.data.cache.shop_cache import CacheSettings, ShopCache
from shopql.data.check import Checker
from support import faults
from support.java_service import STALE_MARK, JavaService
from support.processes import eventually
from support.shopql_server import codes, run_shopql

sqlite_only = pytest.mark.parametrize("dialect", ["sqlite"])


@pytest.fixture
def redis(redis_server):
    return redis_server.client


@pytest.fixture
def java(sql, redis):
    sql.add_shops(range(1, 11))
    return JavaService(sql, redis)


def cached(redis, shop_id):
    return json.loads(redis.get(f"cache:shop:{shop_id}"))


def is_fresh_envelope(redis, shop_id, name):
    value = cached(redis, shop_id)
    assert value.keys() == {"data", "expireTime"}
    assert redis.ttl(f"cache:shop:{shop_id}") == -1
    return value["data"]["name"] == name and value["expireTime"] > time.time() * 1000


@sqlite_only
def test_an_envelope_is_read_and_kept_and_one_that_ran_out_is_refreshed(java, redis, worker):
    server = worker()
    [value] = java.warm_up([1])
    java.cache_envelope(404, None)
    assert server.names_of([1, 404]) == ["old", None]
    assert (redis.get("cache:shop:1"), server.sql_reads()) == (value, 0)

    java.cache_envelope(2, {"id": 2, "name": "ran out"}, seconds=-1)
    java.cache_envelope(3, {"id": 3, "name": ["broken"]})
    assert server.names_of([2, 3]) == ["old", "old"]
    assert is_fresh_envelope(redis, 2, "old")
    assert is_fresh_envelope(redis, 3, "old")


def test_a_change_refreshes_the_envelope_and_a_delete_removes_it_until_the_row_returns(
    java, sql, redis, worker
):
    big = 2**53 + 1
    sql.add_shops([big])
    java.warm_up([1, 2, 3, big])
    server = worker()
    server.rename(1, "new")
    assert is_fresh_envelope(redis, 1, "new")

    sql(
        f"UPDATE tb_shop SET name = 'new' WHERE id IN (2, {big})",
        "DELETE FROM tb_shop WHERE id = 3",
    )
    eventually(lambda: is_fresh_envelope(redis, 2, "new") and is_fresh_envelope(redis, big, "new"))
    assert cached(redis, big)["data"]["id"] == big
    eventually(lambda: not redis.exists("cache:shop:3"))

    assert server.name_of(3) is None
    sql.add_shops([3], "reloaded")
    eventually(lambda: is_fresh_envelope(redis, 3, "reloaded"), ignoring=(TypeError, ValueError))


@sqlite_only
def test_an_envelope_comes_back_whoever_deleted_it_and_however_soon(java, redis, worker):
    java.warm_up(range(1, 11))
    servers = [worker(), worker()]
    for shop_id in range(1, 11):
        servers[0].delete(shop_id)
        servers[shop_id % 2].name_of(shop_id)
        servers[1].create(shop_id, "again")
    for shop_id in range(1, 11):
        came_back = partial(is_fresh_envelope, redis, shop_id, "again")
        eventually(came_back, ignoring=(TypeError, ValueError, AssertionError))


@sqlite_only
async def test_a_command_copes_with_an_envelope_that_is_refreshed_just_before_its_lease(
    java, sql, database, redis_server, monkeypatch
):
    java.warm_up([1])
    sql("UPDATE tb_shop SET name = 'new' WHERE id = 1")
    lease = ShopCache.lease

    def after_the_service(cache, ids):
        java.warm_up([1])
        return lease(cache, ids)

    monkeypatch.setattr(ShopCache, "lease", after_the_service)
    async with RedisLink(redis_server.url) as link:
        # To translate the envelope's times, the command must know the database's zone.
        checker = await Checker.connect(database, link, CacheSettings(service_zone=UTC))
        await checker.catch_up()
    assert is_fresh_envelope(java.redis, 1, "new")


@sqlite_only
def test_the_commands_keep_envelopes_with_no_server_running(java, sql, redis_server, tmp_path):
    settings = {"database_url": sql.url, "redis_url": redis_server.url}
    redis = redis_server.client
    java.warm_up([1])
    (tmp_path / "shops.csv").write_text("id,name\n1,imported\n")
    assert run_shopql(tmp_path, "import", "shops.csv", **settings).returncode == 0
    assert is_fresh_envelope(redis, 1, "imported")

    java.cache_envelope(2, {"id": 2, "name": "wrong"})
    result = run_shopql(tmp_path, "check", "--repair", 1, 2, **settings)
    assert "cache:shop:1: a shop in an envelope, no TTL\n" in result.stdout
    assert "2 checked, 1 differ" in result.stdout
    assert is_fresh_envelope(redis, 2, "old")


@sqlite_only
@pytest.mark.parametrize("sabotage", [None, faults.no_care_for_envelopes])
def test_both_kinds_of_reader_are_unharmed_throughout_changes_and_sweeps(
    java, sql, redis, worker, sabotage
):
    logical, plain = range(1, 6), range(6, 11)
    java.warm_up(logical)
    servers = [worker(sabotage), worker(sabotage)]
    harm, done = [], threading.Event()

    def keep_reading():
        while not done.wait(0.002):
            try:
                shops = [*map(java.read_logical, logical), *map(java.read_plain, plain)]
                assert [shop["id"] for shop in shops] == [*logical, *plain]
            except Exception as error:
                harm.append(error)

    service = threading.Thread(target=keep_reading)
    service.start()
    try:
        for round_ in range(12):
            sql(f"UPDATE tb_shop SET name = 'round {round_}'")
            if round_ % 3 == 0:
                sql(f"UPDATE shopql_log SET epoch = 'sweep {round_}'")
            servers[round_ % 2].rename(1 + round_ % 10, f"round {round_}")
            servers[0].names_of(range(1, 11))
    finally:
        done.set()
        service.join()
    assert bool(harm) == bool(sabotage), harm
    if not sabotage:
        eventually(lambda: {java.read_logical(i, False)["name"] for i in logical} == {"round 11"})
        eventually(lambda: {java.read_plain(i)["name"] for i in plain} == {"round 11"})


@sqlite_only
def test_an_envelope_seen_at_start_makes_cold_keys_fit_both_readers(java, redis, worker):
    java.warm_up([1])
    server = worker()
    assert server.names_of([2, 404]) == ["old", None]
    assert java.read_logical(2)["name"] == java.read_plain(2)["name"] == "old"
    assert 1600 < redis.ttl("cache:shop:2") <= 1800
    assert redis.get("cache:shop:404") == b""
    redis.set("cache:shop:2", redis.get("cache:shop:2").replace(b"old", b"from Redis"))
    eventually(lambda: server.name_of(2) == "from Redis")
    server.rename(2, "new")
    assert not redis.exists("cache:shop:2")


@sqlite_only
def test_an_envelope_seen_later_by_one_worker_changes_what_all_write(java, redis, worker):
    one, other = worker(), worker()
    other.name_of(2)
    assert "expireTime" not in cached(redis, 2)
    java.warm_up([1])
    one.name_of(1)
    eventually(lambda: not redis.exists("cache:shop:2"))  # the service would throw on it
    redis.delete("cache:shop:1")
    for server, shop_id in ((other, 2), (worker(), 3)):
        shop = eventually(lambda s=server, i=shop_id: s.name_of(i) and java.read_logical(i))
        assert shop["name"] == "old"


@pytest.mark.parametrize("dialect", ["postgresql"])
def test_without_the_database_one_that_ran_out_is_served_but_not_a_stale_one(java, sql, worker):
    server = worker()
    sql.server.kill()
    try:
        java.cache_envelope(1, {"id": 1, "name": "ran out"}, seconds=-1)
        stale = {"data": {"id": 2, "name": "stale"}, "expireTime": STALE_MARK}
        java.redis.set("cache:shop:2", json.dumps(stale))
        reply = server.ask("{ shops(ids: [1, 2]) { name } }")
        assert reply["data"]["shops"] == [{"name": "ran out"}, None]
        assert codes(reply) == ["UNAVAILABLE"]
        assert server.metric('shopql_ids_total{answer="failed"}') == 1
        assert server.metric('shopql_ids_total{answer="hit"}') == 1
    finally:
        sql.server.start()
