import asyncio
import time
from types import SimpleNamespace

import pytest

from shopql.data.sql.log import changelog
from shopql.data.sql.log.changelog import KEEP_PAST_TTL, ChangeLog
from support.processes import eventually
from support.shopql_server import run_shopql
from support.writing import until_waiting_for_locks


async def test_the_log_is_read_page_by_page_without_loss(sql, database):
    log = ChangeLog(database)
    sql.add_shops(range(1, 2501))
    head, position, seen = (await log.state()).head, 0, []
    while position < head:
        changes = await log.read(position, head)
        seen, position = seen + changes.shop_ids, changes.end.position
    assert sorted(seen) == list(range(1, 2501))


@pytest.mark.parametrize("dialect", ["postgresql", "mysql"])
async def test_two_workers_number_each_change_once_and_a_late_commit_last(sql, database):
    if sql.dialect == "postgresql":
        sql(f"ALTER DATABASE {sql.name} SET default_transaction_isolation = 'repeatable read'")
    logs = [ChangeLog(database), ChangeLog(database)]
    start = (await logs[0].state()).place
    with sql.session() as late, sql.session() as blocker:
        late("BEGIN")
        late("INSERT INTO shopql_change (shop_id) VALUES (1)")
        sql.add_shops([2, 3])
        blocker("BEGIN")
        blocker("SELECT head FROM shopql_log FOR UPDATE")
        both = asyncio.gather(*(log.state() for log in logs))
        await until_waiting_for_locks(sql, 2)
        blocker("COMMIT")
        first, second = await both
        late("COMMIT")
    assert first == second
    assert sorted((await logs[0].next_page(start, first.place)).shop_ids) == [2, 3]
    head = (await logs[1].state()).place
    for log in logs:
        assert (await log.next_page(first.place, head)).shop_ids == [1]


@pytest.fixture
def prune(database, monkeypatch):
    async def prune(keep_seconds, now):
        monkeypatch.setattr(changelog, "time", SimpleNamespace(time=lambda: now))
        await ChangeLog(database).prune_expired(keep_seconds - KEEP_PAST_TTL)

    return prune


async def test_changes_are_pruned_once_older_than_the_longest_keep_asked_for(sql, database, prune):
    log = ChangeLog(database)
    sql.add_shops(range(1, 2501))
    await prune(keep_seconds=100, now=1000)
    sql.add_shops([9999])
    head = (await log.state()).head

    await prune(keep_seconds=10, now=1100)
    assert sql("SELECT count(*) FROM shopql_change") == [(2501,)]
    await prune(keep_seconds=10, now=1101)
    assert sql("SELECT shop_id FROM shopql_change ORDER BY shop_id") == [(2500,), (9999,)]
    await prune(keep_seconds=10, now=1202)
    assert sql("SELECT shop_id FROM shopql_change") == [(9999,)]  # a reader's place
    state = await log.state()
    assert state.head == state.pruned == head
    await log.require(state.place)


@pytest.mark.parametrize("dialect", ["sqlite"])
async def test_pruning_goes_on_after_a_clock_was_a_year_ahead(sql, prune):
    await prune(keep_seconds=100, now=365 * 86_400)
    sql.add_shops(range(1, 11))
    for now in (1000, 1101):
        await prune(keep_seconds=100, now=now)
        assert sql("SELECT count(*) FROM shopql_change") == [(10,)]
    await prune(keep_seconds=100, now=1202)
    assert sql("SELECT count(*) FROM shopql_change") == [(1,)]


@pytest.mark.parametrize("dialect", ["postgresql", "mysql"])
def test_a_large_open_transaction_does_not_send_reads_to_sql(sql, worker):
    sql.add_shops(range(1, 552))
    sql("CREATE TABLE numbers AS SELECT id FROM tb_shop")
    server = worker()
    assert server.name_of(551) == "old"
    with sql.session() as other:
        other("BEGIN")
        # These are the notes that the triggers would make, in a tenth of the time.
        other("INSERT INTO shopql_change (shop_id) SELECT a.id FROM numbers a, numbers b")
        eventually(lambda: server.health()["status"] == "ok")
        before, end = server.sql_reads(), time.monotonic() + 3
        while time.monotonic() < end:
            sql("UPDATE tb_shop SET sold = sold + 1 WHERE id = 1")
            assert server.name_of(551) == "old"
            time.sleep(0.03)
        assert server.sql_reads() == before
        other("ROLLBACK")


def test_without_its_triggers_the_cache_is_not_trusted_until_it_is_swept(sql, worker, tmp_path):
    sql.add_shops([1])
    server = worker()
    assert server.name_of(1) == "old"
    on_table = " ON tb_shop" if sql.dialect == "postgresql" else ""
    sql(f"DROP TRIGGER shopql_tb_shop_update{on_table}", "UPDATE tb_shop SET name = 'new'")
    time.sleep(1)
    assert server.name_of(1) == "new"
    assert server.health()["relay"] == "no triggers"
    assert "shopql migrate" in server.log

    migrated = run_shopql(tmp_path, "migrate", database_url=sql.url)
    assert migrated.stdout.endswith("Added trigger shopql_tb_shop_update\n")
    assert migrated.stdout.count("Added") == 1
    eventually(lambda: server.health()["status"] == "ok")
    assert server.name_of(1) == "new"


@pytest.mark.parametrize("dialect", ["sqlite"])
@pytest.mark.parametrize(
    "loss",
    [
        ["UPDATE shopql_log SET epoch = 'of another database'"],
        ["UPDATE shopql_log SET pruned = (SELECT max(id) FROM shopql_change)"],
        [],  # the log is shorter than the cache remembers, as after restoring a backup
    ],
)
def test_a_cache_that_the_log_cannot_account_for_is_swept(sql, worker, redis_server, loss):
    sql.add_shops([1])
    server = worker()
    assert server.name_of(1) == "old"
    server.stop()
    redis_server.client.set("cache:shop:types", "another service's key")
    sql("UPDATE tb_shop SET name = 'new'", *loss)
    sql("DELETE FROM shopql_change" + (" WHERE id > 1" if "epoch" in str(loss) else ""))
    server.start()
    eventually(lambda: server.health()["status"] == "ok")
    assert server.name_of(1) == "new"
    assert redis_server.client.exists("cache:shop:types")


@pytest.mark.parametrize("dialect", ["postgresql"])
def test_a_locked_log_is_not_taken_for_a_dead_database(sql, worker):
    sql.add_shops([1])
    server = worker()
    assert server.name_of(1) == "old"
    with sql.session() as locker:
        locker("BEGIN")
        locker("SELECT * FROM shopql_log FOR UPDATE")
        sql("UPDATE tb_shop SET name = 'new'")
        time.sleep(1)
        assert server.name_of(1) == "new"
        # Nothing else tells why the reads have moved to SQL.
        eventually(lambda: "The change log cannot be read" in server.log, seconds=20)
