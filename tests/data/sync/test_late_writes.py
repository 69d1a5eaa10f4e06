"""The other service reads a row before a change, and caches it after."""

import time

import pytest

from shopql.data.sync.late_writes import PAUSE_SECONDS
from support import faults
from support.java_service import JavaService
from support.processes import eventually

sqlite_only = pytest.mark.parametrize("dialect", ["sqlite"])

MENDED = 'shopql_mended_total{found_by="late_write_watch"}'


@pytest.fixture
def java(sql, redis_server):
    sql.add_shops(range(1, 11))
    return JavaService(sql, redis_server.client)


def test_an_old_row_or_sentinel_that_lands_after_a_change_is_removed(java, worker):
    server = worker(faults.no_audit)
    old = {i: java.select(i) for i in (1, 2, 3, 404)}
    server.rename(1, "new")
    server.delete(2)
    server.create(404, "new")
    for _ in range(2):  # it may do so more than once
        for shop_id in (1, 2, 404):
            java.cache_plain(shop_id, old[shop_id])
        eventually(lambda: server.names_of([1, 2, 404]) == ["new", None, "new"], seconds=3)
    assert server.metric(MENDED) == 6

    server.rename(3, "new")
    java.cache_envelope(3, old[3])
    eventually(lambda: java.read_logical(3, rebuild=False)["name"] == "new", seconds=3)


@sqlite_only
def test_another_worker_goes_on_watching_when_the_first_is_killed(java, worker, redis_server):
    first = worker(faults.no_audit)
    eventually(lambda: redis_server.client.hget("relay:{cache:shop:}", "watched"))
    old = java.select(1)
    first.rename(1, "new")
    first.kill()
    second = worker(faults.no_audit)
    java.cache_plain(1, old)
    eventually(lambda: second.name_of(1) == "new", seconds=3)


@sqlite_only
def test_nothing_is_watched_if_no_other_program_uses_the_keys(java, worker):
    server = worker(faults.no_audit, service="none")
    server.rename(1, "new")
    assert server.name_of(1) == "new"
    time.sleep(3 * PAUSE_SECONDS)
    assert server.metric('shopql_sql_queries_total{lane="mending"}') == 0


@sqlite_only
async def test_a_right_value_costs_one_query_and_an_unchanged_shop_none(java, sql, upkeep):
    await upkeep.change("UPDATE tb_shop SET area = 'new' WHERE id = 1")
    # The service does not know the column `area`, and its JVM is in another zone.
    shop = java.select(1)
    del shop["area"]
    shop["createTime"] += 8 * 3_600_000
    shop["updateTime"] += 8 * 3_600_000
    values = [java.cache_plain(1, shop), java.cache_plain(2, {"id": 2, "name": "not watched"})]
    for _ in range(5):
        await upkeep.late_writes.watch()
    assert java.redis.mget("cache:shop:1", "cache:shop:2") == values
    assert upkeep.sample("shopql_sql_queries_total", lane="mending") == 1


@sqlite_only
async def test_the_watch_lasts_30_seconds(java, upkeep):
    old = java.select(1)
    await upkeep.change("UPDATE tb_shop SET name = 'new' WHERE id = 1")
    for seconds, is_removed in ((30, True), (1, False)):
        await upkeep.let_pass(seconds)
        java.cache_plain(1, old)
        await upkeep.late_writes.watch()
        assert java.redis.exists("cache:shop:1") != is_removed


@sqlite_only
async def test_a_column_that_was_null_before_the_change_is_mended_too(java, upkeep):
    old = {i: java.select(i) for i in (1, 2)}
    await upkeep.change(
        "UPDATE tb_shop SET area = 'new' WHERE id IN (1, 2)",
        "UPDATE tb_shop SET update_time = datetime(update_time, '+7 seconds') WHERE id = 1",
    )
    for shop_id, shop in old.items():
        java.cache_plain(shop_id, shop)
    await upkeep.late_writes.watch()
    assert java.redis.keys("cache:shop:*") == [b"cache:shop:2"]  # nothing shows that it is old
    await upkeep.let_pass(31)
    await upkeep.late_writes.check_once_more()
    assert java.redis.keys("cache:shop:*") == []


@sqlite_only
async def test_many_changes_to_few_shops_are_no_bulk_change(java, upkeep):
    old = java.select(1)
    many = ["UPDATE tb_shop SET sold = sold + 1"] * 150
    await upkeep.change("BEGIN", *many, "COMMIT")
    java.cache_plain(1, old)
    await upkeep.late_writes.watch()
    assert not java.redis.exists("cache:shop:1")


@sqlite_only
async def test_a_bulk_change_is_not_watched_but_looked_at_when_the_time_is_up(java, sql, upkeep):
    await upkeep.late_writes.watch()
    values = ", ".join(f"({i}, 'old')" for i in range(11, 3000))
    await upkeep.change(f"INSERT INTO tb_shop (id, name) VALUES {values}")
    old = java.select(2500)
    await upkeep.change("UPDATE tb_shop SET name = 'new'")
    java.cache_plain(2500, old)
    right = java.cache_plain(7, java.select(7))
    await upkeep.late_writes.watch()
    await upkeep.late_writes.check_once_more()
    assert upkeep.sample("shopql_sql_queries_total", lane="mending") == 0

    await upkeep.let_pass(31)
    await upkeep.late_writes.check_once_more()
    assert java.redis.mget("cache:shop:7", "cache:shop:2500") == [right, None]
