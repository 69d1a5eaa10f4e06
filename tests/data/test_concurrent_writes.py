"""Many clients that write at once, through two workers."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Barrier

import httpx
import pytest

from support import faults
from support.processes import eventually
from support.shopql_server import codes

ADD = "mutation { updateShop(id: 1, increment: {sold: 20}) { sold } }"
EDIT = """mutation($seen: String, $name: String) {
  updateShop(id: 1, patch: {name: $name}, expect: {name: $seen}) { name }
}"""
CHANGE = "mutation($changes: [ShopChange!]!) { changeShops(changes: $changes) { id } }"
CLIENTS = 8


def at_once(workers, client, count=CLIENTS):
    """What each call of `client(worker, number)` returns. The clients share the workers evenly."""
    start = Barrier(count)

    def run(number):
        start.wait()
        return client(workers[number % len(workers)], number)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


def add_at_once(workers):
    """Every total that an increment has answered with."""
    totals = at_once(workers, lambda w, _: [w.data(ADD)["updateShop"]["sold"] for _ in range(6)])
    return sorted(total for each in totals for total in each)


def edit_at_once(workers, round_):
    """The names of the edits that have won. Each loser must at once see a name that is new."""
    seen = workers[0].name_of(1)

    def edit(worker, number):
        reply = worker.ask(EDIT, seen=seen, name=f"{round_}.{number}")
        assert codes(reply) == ([] if reply["data"]["updateShop"] else ["CONFLICT"])
        assert worker.name_of(1) != seen
        return reply["data"]["updateShop"]

    return [shop["name"] for shop in at_once(workers, edit) if shop]


def test_two_workers_lose_no_increment_and_let_one_edit_win(sql, worker):
    sql.add_shops(range(1, 301))
    workers = [worker(), worker()]
    assert add_at_once(workers) == list(range(20, 961, 20))
    assert [each.data("{ shop(id: 1) { sold } }")["shop"]["sold"] for each in workers] == [960] * 2

    for round_ in range(5):
        [winner] = edit_at_once(workers, round_)
        assert [each.name_of(1) for each in workers] == [winner] * 2

    def add_to_all(server, number):
        ids = range(1, 301)[:: 1 if number % 2 else -1]
        server.data(
            CHANGE, changes=[{"update": {"id": i, "increment": {"comments": 1}}} for i in ids]
        )

    # In a longer queue of lists, the last could wait too long for its locks on a busy machine.
    for _ in range(2):
        at_once(workers, add_to_all, 2)
    assert sql("SELECT DISTINCT comments FROM tb_shop") == [(4,)]


@pytest.mark.parametrize("dialect", ["postgresql"])
def test_without_the_locks_increments_are_lost_and_several_edits_win(sql, worker):
    sql.add_shops([1])
    workers = [worker(faults.no_locks_on_rows) for _ in range(2)]
    assert max(add_at_once(workers)) < 960
    assert any(len(edit_at_once(workers, round_)) > 1 for round_ in range(100))


@pytest.mark.parametrize("database_engine", ["sqlite", "postgresql", "mysql"])
def test_a_killed_worker_loses_no_acknowledged_increment_and_makes_none_twice(sql, worker):
    """Most clients have a shop of their own, and the rest share one. Each has one request open."""
    shop_ids, rng = [*range(1, 9), 9, 9, 9, 9], random.Random(25)
    sql.add_shops(set(shop_ids))
    query = "mutation($id: ID!) { updateShop(id: $id, increment: {sold: 1}) { sold } }"

    def add_until_killed(server, shop_id, totals):
        with suppress(httpx.TransportError):
            while True:
                totals.append(server.data(query, id=shop_id)["updateShop"]["sold"])

    before = dict.fromkeys(shop_ids, 0)
    for _ in range(3):
        server, totals = worker(), {shop_id: [] for shop_id in shop_ids}
        with ThreadPoolExecutor(len(shop_ids)) as pool:
            clients = [pool.submit(add_until_killed, server, i, totals[i]) for i in shop_ids]
            try:
                eventually(lambda totals=totals: all(totals.values()))
                time.sleep(rng.uniform(0, 0.2))
            finally:
                server.kill()
        assert [client.result() for client in clients] == [None] * len(clients)
        # The lock outlasts a commit that was on its way.
        locking = "" if sql.dialect == "sqlite" else "FOR UPDATE"
        after = dict(sql(f"SELECT id, sold FROM tb_shop {locking}"))
        for shop_id, shown in totals.items():
            assert len(set(shown)) == len(shown)
            assert before[shop_id] < min(shown) <= max(shown) <= after[shop_id]
            assert after[shop_id] - before[shop_id] - len(shown) <= shop_ids.count(shop_id)
        before = after


@pytest.mark.parametrize("dialect", ["sqlite"])
@pytest.mark.parametrize("fault", [None, faults.no_wait_for_other_workers_types])
def test_a_change_to_a_type_is_seen_by_every_worker_at_once(sql, worker, fault):
    sql("INSERT INTO tb_shop_type (id, name) VALUES (1, 'old')")
    sql("INSERT INTO tb_shop (id, name, type_id) VALUES (1, 'a', 1)")
    writer, reader = worker(fault), worker(faults.slow_reload_of_types)
    read = "{ shopTypes { name } shop(id: 1) { type { name } } }"
    for _ in range(3):  # after which the reader answers from its copy
        reader.data(read)
    writer.data('mutation { updateShopType(id: 1, patch: {name: "new"}) { id } }')
    seen = {"name": "old" if fault else "new"}
    assert reader.data(read) == {"shopTypes": [seen], "shop": {"type": seen}}
