"""Changes that fire no trigger."""

import time

import pytest

from shopql.data.cache.copies import Fetch
from support import faults
from support.java_service import JavaService
from support.processes import eventually

sqlite_only = pytest.mark.parametrize("dialect", ["sqlite"])

MENDED = 'shopql_mended_total{found_by="audit"}'

PARTITIONED = [
    "ALTER TABLE tb_shop RENAME TO plain",
    "CREATE TABLE tb_shop (LIKE plain INCLUDING ALL) PARTITION BY RANGE (id)",
    "DROP TABLE plain CASCADE",
    "CREATE TABLE low PARTITION OF tb_shop FOR VALUES FROM (0) TO (2)",
    "CREATE TABLE high PARTITION OF tb_shop DEFAULT",
]


@pytest.mark.parametrize(
    ("dialect", "before", "change", "after"),
    [
        ("mysql", [], "TRUNCATE tb_shop", [None, None]),
        ("postgresql", PARTITIONED, "ALTER TABLE tb_shop DETACH PARTITION low", [None, "b"]),
        (
            "sqlite",
            ["CREATE UNIQUE INDEX one_of_each ON tb_shop (name)"],
            "REPLACE INTO tb_shop (id, name) VALUES (3, 'a')",
            [None, "b"],
        ),
    ],
)
def test_a_change_that_fires_no_trigger_is_mended_and_counted(
    sql, worker, migrate, before, change, after
):
    sql("SELECT 1", *before)
    migrate(sql)
    sql("INSERT INTO tb_shop (id, name) VALUES (1, 'a'), (2, 'b')")
    server = worker()
    assert server.names_of([1, 2]) == ["a", "b"]
    sql(change)
    eventually(lambda: server.names_of([1, 2]) == after)
    assert server.metric(MENDED) == after.count(None)


@pytest.mark.parametrize("dialect", ["mysql"])
def test_types_that_changed_with_no_trigger_are_reloaded(sql, worker):
    sql("INSERT INTO tb_shop_type (id, name) VALUES (1, 'tea')")
    server = worker()
    assert server.data("{ shopTypes { id } }")["shopTypes"]
    sql("TRUNCATE tb_shop_type")
    eventually(lambda: server.data("{ shopTypes { id } }")["shopTypes"] == [])


@sqlite_only
def test_all_workers_together_ask_at_most_twice_a_second(sql, worker):
    sql.add_shops(range(1, 3001))
    servers = [worker(), worker(), worker()]
    servers[0].names_of(range(1, 1001))

    def queries():
        return sum(s.metric('shopql_sql_queries_total{lane="mending"}') for s in servers)

    begun, before = time.monotonic(), queries()
    eventually(lambda: queries() >= before + 5, seconds=20)
    assert queries() - before <= 1 + 2 * (time.monotonic() - begun)


@sqlite_only
def test_nothing_is_audited_while_redis_is_not_trusted(sql, worker, redis_server):
    sql.add_shops([1])
    server = worker(faults.no_audit_pause)
    server.name_of(1)
    sql("DROP TRIGGER shopql_tb_shop_update")
    eventually(lambda: server.health()["relay"] == "no triggers")
    sql("UPDATE tb_shop SET name = 'new'")
    time.sleep(1.5)
    assert redis_server.client.exists("cache:shop:1")
    assert server.metric(MENDED) == 0


@sqlite_only
async def test_a_difference_counts_only_if_it_outlasts_a_second(sql, upkeep, redis_server):
    sql.add_shops([1, 2])
    await upkeep.settle()
    java = JavaService(sql, redis_server.client)
    for shop_id in (1, 2):
        java.cache_plain(shop_id, {"id": shop_id, "name": "wrong"})
    for _ in range(3):
        await upkeep.audit.step()
    assert java.redis.exists("cache:shop:1", "cache:shop:2") == 2

    java.cache_plain(2, {"id": 2, "name": "wrong in another way"})
    await upkeep.let_pass(1)
    await upkeep.audit.step()
    assert java.redis.keys("cache:shop:*") == [b"cache:shop:2"]
    assert upkeep.sample("shopql_mended_total", found_by="audit") == 1


@pytest.fixture
def with_phone(sql):
    sql("ALTER TABLE tb_shop ADD phone text")


@sqlite_only
async def test_the_walk_reaches_every_entry_and_spares_the_services_own_ways(
    sql, with_phone, upkeep, redis_server
):
    sql.add_shops(range(1, 1501))
    sql("UPDATE tb_shop SET phone = '123', area = 'here'")
    await upkeep.let_pass(1)
    redis = redis_server.client
    spared = {i: f'{{"id":{i},"name":"old","createTime":1000}}' for i in range(1, 1501, 2)}
    wrong = {i: f'{{"id":{i},"name":"wrong"}}' for i in range(2, 1501, 2)}
    redis.mset({f"cache:shop:{i}": value for i, value in (spared | wrong).items()})
    for _ in range(12):
        await upkeep.audit.step()
        await upkeep.let_pass(1)
    assert set(redis.keys("cache:shop:*")) == {b"cache:shop:%d" % i for i in spared}


@sqlite_only
async def test_cold_keys_are_not_made_to_look_used_when_redis_is_short_of_memory(
    sql, upkeep, redis_server
):
    redis = redis_server.client
    redis.set("cache:shop:1", "")
    blank = redis.dump("cache:shop:1")
    upkeep.copies.keep(Fetch(is_void=False), {2: None}, {})
    upkeep.copies.get(2)  # so it is in use, although Redis cannot know
    for key in ("cache:shop:1", "cache:shop:2"):
        redis.restore(key, 0, blank, replace=True, idletime=500)
    redis.config_set("maxmemory-policy", "volatile-lru")
    for share, is_touched in ((0.9, False), (0.1, True)):
        redis.config_set("maxmemory", int(redis.info("memory")["used_memory"] / share))
        await upkeep.audit.step()
        assert (redis.object("idletime", "cache:shop:1") < 400) == is_touched
        assert redis.object("idletime", "cache:shop:2") < 400
