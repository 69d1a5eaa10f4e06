"""Promise 5."""

import asyncio
import itertools
import time

import pytest

from shopql.data.sql.reads.store import Store
from shopql.data.sync.id_set import IdSet
from support import faults
from support.processes import eventually, until
from support.shopql_server import codes

RULED_OUT = 'shopql_ids_total{answer="id_set"}'

absent_ids = itertools.count(10**12, 7)


def flood(server, thousands):
    for _ in range(thousands):
        assert set(server.names_of(itertools.islice(absent_ids, 1000))) == {None}


def flood_until_guarded(server):
    flood(server, 10)
    eventually(lambda: flood(server, 1) or server.metric(RULED_OUT))


def test_past_its_allowance_a_flood_costs_no_sql_and_no_keys(sql, worker, redis_server):
    sql.add_shops([1, 10**12 + 1, 2**63 - 1])
    server = worker()
    flood(server, 10)
    assert redis_server.client.dbsize() == 10_000 + 1  # and the bookmark
    eventually(lambda: flood(server, 1) or server.metric(RULED_OUT))

    keys, selects, begun = redis_server.client.dbsize(), server.sql_reads(), time.monotonic()
    flood(server, 50)
    seconds = int(time.monotonic() - begun) + 2
    assert redis_server.client.dbsize() - keys <= 20 * seconds
    assert server.sql_reads() - selects <= seconds
    assert server.names_of([*range(2, 102), 1, 10**12 + 1, 2**63 - 1])[100:] == ["old"] * 3

    sql(
        "INSERT INTO tb_shop (id, name) VALUES (500, 'new')",
        "UPDATE tb_shop SET id = 501 WHERE id = 1",
    )
    time.sleep(1)
    assert server.names_of([*range(200, 300), 500, 501])[100:] == ["new", "old"]


@pytest.mark.parametrize("dialect", ["sqlite"])
@pytest.mark.parametrize("sabotage", [None, faults.no_wait_for_the_id_set])
def test_a_shop_created_on_another_worker_is_never_ruled_out(worker, sabotage):
    flooded, writer = worker(sabotage), worker()
    flood_until_guarded(flooded)
    seen = set()
    for shop_id in range(1, 21):
        writer.create(shop_id, "new")
        flood_ids = list(itertools.islice(absent_ids, 200))
        seen.add(flooded.names_of([*flood_ids, shop_id])[-1])
    assert None in seen if sabotage else seen == {"new"}


@pytest.mark.parametrize("dialect", ["sqlite"])
async def test_the_id_set_keeps_what_is_logged_during_its_scan(sql, database):
    sql.add_shops(range(-6000, 6000, 2))
    ids = IdSet(Store(database))
    ids.learn()
    ids.add([-5999, 7001])
    while not ids.ready:
        await asyncio.sleep(0.01)
    assert {i for i in range(-7000, 8000) if i in ids} == {-5999, 7001, *range(-6000, 6000, 2)}


@pytest.mark.parametrize("dialect", ["sqlite"])
async def test_a_scan_that_fails_oddly_is_logged_and_made_again(sql, database, monkeypatch, caplog):
    monkeypatch.setattr("shopql.data.sync.id_set.RETRY_SECONDS", 0.05)
    store = Store(database)
    ids = IdSet(store)
    await until(lambda: ids.learn() or ids.ready)
    ids.forget()
    with monkeypatch.context() as patch:
        patch.setattr(store, "scan_ids", lambda: 1 / 0)
        ids.learn()
        await asyncio.sleep(0)
    await until(lambda: ids.learn() or ids.ready)
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.parametrize("dialect", ["sqlite"])
def test_a_flood_of_deleted_ids_is_ruled_out_too(sql, worker):
    sql.add_shops(range(1, 9001))
    server = worker()
    flood_until_guarded(server)
    sql("DELETE FROM tb_shop")
    time.sleep(1)
    server.names_of(range(1, 1001))
    server.names_of(range(1001, 2001))
    before = server.metric(RULED_OUT)
    eventually(lambda: flood(server, 1) or server.metric(RULED_OUT) > before)
    before = server.metric(RULED_OUT)
    assert set(server.names_of(range(8001, 9001))) == {None}
    assert server.metric(RULED_OUT) - before >= 980


@pytest.mark.parametrize("dialect", ["postgresql"])
def test_without_the_database_nothing_is_ruled_out(sql, worker):
    server = worker()
    flood_until_guarded(server)
    sql.server.kill()
    try:
        eventually(lambda: server.health()["database"] == "down")
        assert (
            codes(server.ask(f"{{ shops(ids: {list(range(100))}) {{ id }} }}"))
            == ["UNAVAILABLE"] * 100
        )
    finally:
        sql.server.start()
