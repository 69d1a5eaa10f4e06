"""Promises 2 to 4, between real worker processes. Each race is also run without its guard."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx
import pytest

from support import disturbances, faults
from support.disturbances import disturbing
from support.history import run_history
from support.processes import eventually
from support.redis_server import RedisServer

DIALECTS = ["sqlite", "postgresql", "mysql"]


def with_and_without(guard, dialects=DIALECTS):
    cases = [*((dialect, None) for dialect in dialects), (dialects[0], guard)]
    return pytest.mark.parametrize(("dialect", "sabotage"), cases)


def wait_the_promised_second():
    time.sleep(1)


@pytest.fixture
def worker(worker):
    return partial(worker, faults.no_mending)


@pytest.fixture
def pool():
    with ThreadPoolExecutor(64) as pool:
        yield pool


@with_and_without(faults.no_check_of_the_lease)
def test_a_slow_reader_cannot_put_an_old_row_back(sql, worker, sabotage, pool, tmp_path):
    sql.add_shops([1, 2])
    slow, writer = worker(faults.hold_after_select, sabotage), worker()
    (tmp_path / "hold").touch()
    held_read = pool.submit(slow.names_of, [1, 2, 3])
    eventually((tmp_path / "held").exists)
    writer.rename(1, "new")
    writer.delete(2)
    writer.create(3, "new")
    (tmp_path / "hold").unlink()
    assert held_read.result() == ["old", "old", None]
    names = writer.names_of([1, 2, 3])
    assert names[0] == "old" if sabotage else names == ["new", None, "new"]


@with_and_without(faults.no_invalidation)
def test_a_worker_killed_after_its_commit_leaves_nothing_stale(sql, worker, sabotage):
    sql.add_shops([1])
    doomed, other = worker(faults.die_after_commit, sabotage), worker(sabotage)
    assert other.name_of(1) == "old"
    with pytest.raises(httpx.TransportError):
        doomed.rename(1, "new")
    wait_the_promised_second()
    assert other.name_of(1) == ("old" if sabotage else "new")


@with_and_without(faults.no_end_to_a_lease)
def test_a_killed_lease_holder_blocks_no_one(sql, worker, redis_server, sabotage, pool, tmp_path):
    sql.add_shops([1])
    doomed, other = worker(faults.hold_after_select, sabotage), worker(sabotage)
    (tmp_path / "hold").touch()
    pool.submit(doomed.name_of, 1)
    eventually((tmp_path / "held").exists)
    doomed.kill()
    read = pool.submit(other.name_of, 1)
    if sabotage:
        with pytest.raises(TimeoutError):
            read.result(2)
        other.kill()
    else:
        assert read.result(2) == "old"
        eventually(lambda: other.name_of(1) and redis_server.client.exists("cache:shop:1"))


@with_and_without(faults.no_invalidation)
def test_outside_sql_is_visible_within_a_second(sql, worker, sabotage):
    sql.add_shops([1, 2, 3])
    servers, ids = [worker(sabotage), worker(sabotage)], [1, 2, 3, 4, 5]
    before = servers[0].names_of(ids)
    sql(
        "UPDATE tb_shop SET name = 'new' WHERE id = 1",
        "DELETE FROM tb_shop WHERE id = 2",
        "UPDATE tb_shop SET id = 4 WHERE id = 3",
        "INSERT INTO tb_shop (id, name) VALUES (5, 'new')",
        "INSERT INTO tb_shop_type (id, name) VALUES (1, 'new')",
    )
    wait_the_promised_second()
    for server in servers:
        assert server.names_of(ids) == (before if sabotage else ["new", None, None, "old", "new"])
        assert server.data("{ shopTypes { name } }") == {"shopTypes": [{"name": "new"}]}


@with_and_without(faults.no_numbering, ["postgresql", "mysql"])
def test_a_long_transaction_that_commits_after_a_later_one_is_not_missed(sql, worker, sabotage):
    sql.add_shops([1, 2])
    one, other = worker(sabotage), worker(sabotage)
    assert one.names_of([1, 2]) == ["old", "old"]
    with sql.session() as long:
        long("BEGIN")
        long("UPDATE tb_shop SET name = 'new' WHERE id = 1")
        sql("UPDATE tb_shop SET name = 'new' WHERE id = 2")
        wait_the_promised_second()
        assert other.names_of([1, 2]) == ["old", "new"]
        assert other.health()["status"] == "ok"
        long("COMMIT")
    wait_the_promised_second()
    assert other.name_of(1) == ("old" if sabotage else "new")


@with_and_without(faults.no_bookmark_of_its_own)
def test_servers_with_different_redises_are_both_fresh(
    sql, worker, redis_server, sabotage, tmp_path
):
    sql.add_shops([1])
    (tmp_path / "bookmark").write_text(redis_server.url)
    with RedisServer(tmp_path / "second") as second_redis:
        one, other = worker(sabotage), worker(sabotage, redis_url=second_redis.url)
        assert one.name_of(1) == other.name_of(1) == "old"
        other.pause()  # so that the first is certain to follow the log first
        one.rename(1, "new")
        other.resume()
        wait_the_promised_second()
        assert (one.name_of(1), other.name_of(1)) == ("new", "old" if sabotage else "new")


@with_and_without(faults.no_exclusive_lease)
def test_64_requests_for_a_cold_id_cost_one_select(sql, worker, sabotage, pool):
    sql.add_shops([1])
    servers = [worker(faults.slow_select, sabotage) for _ in range(2)]
    assert list(pool.map(lambda n: servers[n % 2].name_of(1), range(64))) == ["old"] * 64
    selects = sum(server.sql_reads() for server in servers)
    assert selects > 1 if sabotage else selects == 1


@with_and_without(faults.no_wait_for_the_relay)
def test_no_read_is_older_than_the_last_write_acknowledged_before_it(worker, sabotage):
    servers = [worker(sabotage), worker(flags=["--workers", 2])]
    outcome = run_history(servers, operations=1200, seed=1)
    assert outcome.writes > 50
    assert outcome.stale > 0 if sabotage else outcome.stale == 0


@pytest.mark.parametrize("dialect", ["sqlite"])
def test_no_read_is_stale_whatever_happens_to_redis_and_the_workers(worker, redis_server):
    servers = [worker(), worker(), worker()]
    with disturbing(disturbances.ALL, servers, [redis_server], seed=1, pause=0.4) as done:
        outcome = run_history(servers, operations=4000, seed=2, write_share=0.04)
    assert outcome.stale == 0
    assert set(done) == set(disturbances.ALL)
    assert sum(server.metric("shopql_memory_hits_total") for server in servers) > 500


@with_and_without(faults.no_invalidation)
def test_a_starting_worker_serves_nothing_that_changed_while_none_ran(sql, worker, sabotage):
    sql.add_shops([1, 2])
    server = worker(sabotage)
    server.names_of([1, 2])
    server.stop()
    sql("UPDATE tb_shop SET name = 'new' WHERE id = 1")
    assert server.start().names_of([1, 2]) == ["old" if sabotage else "new", "old"]
    assert server.sql_reads() == (0 if sabotage else 1)


def test_an_acknowledged_write_survives_kill_9(sql, worker):
    server = worker()
    server.create(1, "kept")
    server.kill()
    assert sql("SELECT name FROM tb_shop") == [("kept",)]


def test_a_bulk_change_neither_stalls_reads_nor_leaves_them_stale(sql, worker):
    sql.add_shops(range(1, 100_001))
    server, sample = worker(), range(1, 100_001, 100)
    assert set(server.names_of(sample)) == {"old"}
    sql("UPDATE tb_shop SET name = 'new'")
    wait_the_promised_second()

    def has_caught_up():
        assert set(server.names_of(sample)) == {"new"}
        return server.health()["relay"] == "current"

    eventually(has_caught_up, seconds=90)
    assert set(server.names_of(sample)) == {"new"}


@pytest.mark.parametrize(
    ("dialect", "statement", "after"),
    [
        ("postgresql", "TRUNCATE tb_shop", None),
        ("sqlite", "DELETE FROM tb_shop", None),
        ("sqlite", "REPLACE INTO tb_shop (id, name) VALUES (1, 'new')", "new"),
        ("mysql", "REPLACE INTO tb_shop (id, name) VALUES (1, 'new')", "new"),
    ],
)
def test_statements_that_may_skip_row_triggers_are_seen(sql, worker, statement, after):
    sql.add_shops([1])
    server = worker()
    assert server.name_of(1) == "old"
    sql(statement)
    wait_the_promised_second()
    assert server.name_of(1) == after
