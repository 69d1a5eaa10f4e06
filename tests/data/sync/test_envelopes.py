"""Beside a service that keeps {"data": ..., "expireTime": ...} under its keys."""

import json
import threading
import time
from datetime import UTC
from functools import partial

import pytest

from shopql.data.cache.link import RedisLink
from shopql.data.cache.shop_cache import CacheSettings, ShopCache
from shopql.data.sync.synced_cache import SyncedCache
from support import faults
from support.java_service import STALE_MARK, JavaService
from support.processes import eventually
from support.shopql_server import codes, run_shopql

sqlite_only = pytest.mark.parametrize("dialect", ["sqlite"])
NOT_YET = (TypeError, ValueError, AssertionError)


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
    server = worker(service="envelope")
    server.rename(1, "new")
    assert is_fresh_envelope(redis, 1, "new")

    sql(
        f"UPDATE tb_shop SET name = 'new' WHERE id IN (2, {big})",
        "DELETE FROM tb_shop WHERE id = 3",
    )
    for shop_id in (2, big):
        eventually(partial(is_fresh_envelope, redis, shop_id, "new"), ignoring=NOT_YET)
    assert cached(redis, big)["data"]["id"] == big
    eventually(lambda: not redis.exists("cache:shop:3"))

    assert server.name_of(3) is None
    sql.add_shops([3], "reloaded")
    eventually(lambda: is_fresh_envelope(redis, 3, "reloaded"), ignoring=NOT_YET)


@sqlite_only
def test_an_envelope_comes_back_whoever_deleted_it_and_however_soon(java, redis, worker):
    java.warm_up(range(1, 11))
    servers = [worker(service="envelope"), worker(service="envelope")]
    for shop_id in range(1, 11):
        servers[0].delete(shop_id)
        servers[shop_id % 2].name_of(shop_id)
        servers[1].create(shop_id, "again")
    for shop_id in range(1, 11):
        came_back = partial(is_fresh_envelope, redis, shop_id, "again")
        eventually(came_back, ignoring=NOT_YET)


@sqlite_only
async def test_a_command_copes_with_an_envelope_that_is_refreshed_just_before_its_lease(
    java, sql, database, redis_server, monkeypatch
):
    java.warm_up([1])
    sql("UPDATE tb_shop SET area = 'new' WHERE id = 1")
    lease = ShopCache.lease

    def after_the_service(cache, ids):
        java.warm_up([1])
        return lease(cache, ids)

    monkeypatch.setattr(ShopCache, "lease", after_the_service)
    async with RedisLink(redis_server.url) as link:
        # To translate the envelope's times, the command must know the database's zone.
        command = await SyncedCache.connect(database, link, CacheSettings(service_zone=UTC))
        await command.catch_up()
    assert is_fresh_envelope(java.redis, 1, "old")
    assert cached(java.redis, 1)["data"]["area"] == "new"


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
def test_on_an_empty_redis_every_cached_shop_and_each_new_one_is_a_lasting_envelope(
    java, sql, redis, worker
):
    sql("DELETE FROM shopql_change")  # so that no replay of the log fills the keys
    server = worker(service="envelope")
    assert server.names_of([2, 404, 405]) == ["old", None, None]
    assert is_fresh_envelope(redis, 2, "old")
    assert redis.get("cache:shop:404") == b""

    server.create(404, "made here")
    assert is_fresh_envelope(redis, 404, "made here")
    sql.add_shops([405, 406], "made elsewhere")
    for shop_id in (405, 406):
        eventually(partial(is_fresh_envelope, redis, shop_id, "made elsewhere"), ignoring=NOT_YET)

    java.cache_plain(3, java.select(3))
    assert server.name_of(3) == "old"
    assert is_fresh_envelope(redis, 3, "old")


@sqlite_only
def test_a_new_shop_that_the_log_missed_gets_an_envelope_from_the_sweep(java, sql, redis, worker):
    worker(service="envelope").stop()
    sql.add_shops([11], "unlogged")
    sql("DELETE FROM shopql_change", "UPDATE shopql_log SET epoch = 'another'")
    worker(service="envelope")
    eventually(lambda: is_fresh_envelope(redis, 11, "unlogged"), ignoring=NOT_YET)


@sqlite_only
def test_with_plain_an_envelope_stays_one_and_other_shops_are_plain(java, redis, worker):
    java.warm_up([1])
    server = worker(service="plain")
    server.rename(1, "new")
    eventually(lambda: is_fresh_envelope(redis, 1, "new"))
    assert server.name_of(2) == "old"
    assert "expireTime" not in cached(redis, 2)
    assert redis.ttl("cache:shop:2") > 0

    server.stop()
    worker(service="envelope")
    eventually(lambda: is_fresh_envelope(redis, 2, "old"), ignoring=NOT_YET)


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
