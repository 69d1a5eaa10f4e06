import threading

import pytest

from support.shopql_server import run_shopql

pytestmark = pytest.mark.parametrize("dialect", ["sqlite"])


@pytest.fixture
def check(sql, redis_server, tmp_path):
    settings = {"database_url": sql.url, "redis_url": redis_server.url}
    return lambda *arguments: run_shopql(tmp_path, "check", *arguments, **settings)


def test_each_kind_of_difference_is_shown_and_repaired(sql, worker, redis_server, check):
    sql.add_shops(range(1, 3001))
    server, redis = worker(), redis_server.client
    for start in range(1, 3002, 1000):
        server.names_of(range(start, start + 1000))
    assert check().stdout == "Entries: 4000 checked, 0 differ.\n"
    server.stop()  # or its audit would mend them first

    redis.set("cache:shop:1", redis.get("cache:shop:1").replace(b"old", b"wrong"))
    redis.set("cache:shop:2", "")
    redis.set("cache:shop:3", "{")
    redis.set("cache:shop:9000", '{"id":9000,"name":"ghost"}')
    redis.hset("cache:shop:9001", "a", "hash")
    redis.set("cache:shop:types", "another service's key")
    result = check()
    assert result.returncode == 1
    assert result.stdout.splitlines()[:5] == [
        "cache:shop:1 differs: name is 'wrong' in the cache and 'old' in the database",
        "cache:shop:2 differs: cached as absent, but the row exists",
        "cache:shop:3 differs: the cached value is broken (Input data was truncated)",
        "cache:shop:9000 differs: cached, but there is no row, or it is hidden",
        "cache:shop:9001 differs: the cached value is broken (it is not a string)",
    ]
    assert "5 differ. They were removed" in check("--repair").stdout
    assert check().stdout == "Entries: 3997 checked, 0 differ.\n"
    assert redis.exists("cache:shop:types")
    assert redis_server.calls("keys") == 0


def test_given_ids_it_shows_each_state_and_ttl(sql, worker, check):
    sql.add_shops([1])
    worker(shop_ttl=9000, absent_ttl=9000).names_of([1, 2])
    result = check(1, 2, 3)
    shop, absent, cold, _ = result.stdout.splitlines()
    assert shop.startswith("cache:shop:1: a shop, TTL 8")
    assert absent.startswith("cache:shop:2: no such shop, TTL 8")
    assert (cold, result.returncode) == ("cache:shop:3: not cached", 0)


def test_writes_in_flight_are_no_difference(sql, worker, check):
    sql.add_shops(range(1, 51))
    server, done = worker(), threading.Event()

    def keep_changing():
        while not done.wait(0.01):
            sql("UPDATE tb_shop SET sold = sold + 1")
            server.names_of(range(1, 51))

    writer = threading.Thread(target=keep_changing)
    writer.start()
    results = [check(), check()]
    done.set()
    writer.join()
    assert [result.returncode for result in results] == [0, 0]
