"""Workers in this process, whose searches a test makes directly."""

import asyncio
import contextlib
import itertools
import random
import time
from pathlib import Path

import psutil
import pytest

from shopql.data.cache.link import RedisLink
from shopql.data.cache.shop_cache import CacheSettings
from shopql.data.catalog import Catalog
from shopql.data.errors import StatementRefused, Unavailable
from shopql.data.metrics import Metrics
from shopql.data.search import finder, freshness, indexer, process, table
from shopql.data.search.criteria import Criteria, Order, Question
from shopql.data.sql.connections.database import Database
from shopql.data.sql.writes.changes import Update
from shopql.data.sql.writes.hooks import Terms
from shopql.data.sync import audit
from support.processes import until
from support.shopql_server import run_shopql

sqlite_only = pytest.mark.parametrize("dialect", ["sqlite"])
beside = asyncio.to_thread
"""A write that blocked the loop could wait for a lock that a worker in this process holds."""


class Worker:
    def __init__(self, catalog):
        self.catalog = catalog

    async def find(self, name=None, **criteria):
        search = self.catalog.search
        found = await search.find(Question(Criteria(name, **criteria), 100), time.monotonic())
        return [hit.id for hit in found.hits]

    async def comes_to_find(self, name, ids):
        async with asyncio.timeout(60):
            while await self.find(name) != ids:
                await asyncio.sleep(0.02)

    async def rename(self, shop_id, name):
        await self.catalog.writer.make(Update(shop_id, {"name": name}), Terms())

    def sample(self, name, **labels):
        return self.catalog.metrics.registry.get_sample_value(f"shopql_{name}_total", labels)


@pytest.fixture
async def start(sql, redis_server):
    async with contextlib.AsyncExitStack() as stack:

        async def start_worker(url=sql.url, redis_url=redis_server.url, built=True):
            metrics = Metrics()
            database = await stack.enter_async_context(Database(url, metrics))
            link = await stack.enter_async_context(RedisLink(redis_url))
            catalog = Catalog(database, link, CacheSettings(), metrics)
            await stack.enter_async_context(catalog.running())
            if built:
                await asyncio.wait_for(catalog.search.has_built.wait(), 60)
            return Worker(catalog)

        sql.add_shops(range(1, 6))
        yield start_worker
    assert not engines()


@pytest.fixture
def gate(monkeypatch):
    """While it is clear, no index can read rows from the table."""
    is_open, read = asyncio.Event(), table.IndexedTable._read

    async def read_when_open(self, *arguments, **parameters):
        await is_open.wait()
        return await read(self, *arguments, **parameters)

    monkeypatch.setattr(table.IndexedTable, "_read", read_when_open)
    is_open.set()
    return is_open


def engines():
    children = psutil.Process().children()
    return [c for c in children if c.status() != "zombie" and process.ENGINE in c.cmdline()]


@sqlite_only
async def test_a_search_sees_another_workers_acknowledged_write(start, gate):
    writer, reader = await start(), await start()
    for n in range(5):
        gate.clear()
        await writer.rename(1, f"new{n}")
        search = asyncio.create_task(reader.find(f"new{n}"))
        await asyncio.sleep(0.05)  # time enough to be answered from the index that is behind
        gate.set()
        assert await search == [1]


@sqlite_only
async def test_a_worker_that_cannot_reach_redis_sees_them_too(start, tmp_path):
    writer, reader = await start(), await start(redis_url=f"unix://{tmp_path}/none.sock")
    for n in range(5):
        await writer.rename(1, f"new{n}")
        assert await reader.find(f"new{n}") == [1]


async def test_another_programs_changes_are_seen_within_a_second(sql, start):
    worker = await start()
    long_name = "x" * 3000 + " tail"
    await beside(
        sql,
        "UPDATE tb_shop SET name = 'new' WHERE id = 1",
        "DELETE FROM tb_shop WHERE id = 2",
        f"UPDATE tb_shop SET name = '{long_name}' WHERE id = 3",
        "UPDATE tb_shop SET id = 40 WHERE id = 4",
    )
    await asyncio.sleep(1)
    assert [await worker.find(name) for name in ("new", "tail", "old")] == [[1], [3], [5, 40]]
    assert await (await start()).find("tail") == [3]
    assert worker.sample("index_builds") == 1


@sqlite_only
async def test_searches_wait_for_the_first_build_and_then_give_up(start, gate, monkeypatch):
    gate.clear()
    worker = await start(built=False)
    with monkeypatch.context() as patch, pytest.raises(Unavailable, match="being built"):
        patch.setattr(freshness, "WAIT_SECONDS", 0.2)
        await worker.find()

    monkeypatch.setattr(finder, "MAX_WAITING", 1)
    waiting = asyncio.create_task(worker.find())
    await asyncio.sleep(0)
    with pytest.raises(Unavailable, match="Too many"):
        await worker.find()
    await worker.rename(1, "new")  # writes do not wait for the index
    assert not (waiting.done() or worker.catalog.search.has_built.is_set())
    gate.set()
    assert await waiting == [1, 2, 3, 4, 5]
    assert await worker.find("new") == [1]


@sqlite_only
async def test_shops_that_change_during_a_build_are_not_missed(sql, start, monkeypatch):
    monkeypatch.setattr(table, "VALUES_PER_PAGE", 2 * (2 + len(table.FIXED_COLUMNS)))
    monkeypatch.setattr(indexer, "PAGES_AT_ONCE", 1)
    sql.add_shops(range(6, 101))
    worker, rng, renamed = await start(built=False), random.Random(1), set()
    while len(renamed) < 20 or not worker.catalog.search.has_built.is_set():
        renamed.add(shop_id := rng.randint(1, 100))
        await worker.rename(shop_id, "new")
    assert await worker.find("new") == sorted(renamed)


@sqlite_only
async def test_a_bulk_change_has_the_index_built_again(sql, start, monkeypatch):
    monkeypatch.setattr(indexer, "MAX_CHANGED", 1500)
    worker = await start()
    await beside(sql.add_shops, range(10, 5000), "bulk")
    await worker.rename(4999, "last")
    assert await worker.find("last") == [4999]
    assert await worker.find("bulk") == list(range(10, 110))
    assert worker.sample("index_builds") == 2


@sqlite_only
async def test_without_triggers_a_search_says_so_until_they_are_back(sql, start, migrate):
    worker = await start()
    await beside(
        sql, "DROP TRIGGER shopql_tb_shop_update", "UPDATE tb_shop SET name = 'new' WHERE id = 1"
    )
    await asyncio.sleep(1)
    with pytest.raises(Unavailable, match=r"triggers are missing.*shopql migrate"):
        await asyncio.wait_for(worker.find(), 5)
    await beside(migrate, sql)
    await until(lambda: not worker.catalog.follower.no_triggers.active)
    assert await worker.find("new") == [1]


@sqlite_only
@pytest.mark.parametrize("harm", ["kill", "suspend"])
async def test_an_index_whose_process_dies_or_hangs_is_built_again(start, monkeypatch, harm):
    worker = await start()
    [engine] = engines()
    getattr(engine, harm)()
    with monkeypatch.context() as patch:
        patch.setattr(process, "REPLY_SECONDS", 0.3)
        search = asyncio.create_task(worker.find())
        await until(lambda: not engine.is_running())
    assert await search == [1, 2, 3, 4, 5]


@sqlite_only
async def test_a_search_that_is_cancelled_leaves_the_others_their_own_answers(sql, start):
    worker = await start()
    await worker.rename(1, "new")
    [engine] = engines()
    engine.suspend()
    abandoned = asyncio.create_task(worker.find("old"))
    await asyncio.sleep(0.3)
    abandoned.cancel()
    search = asyncio.create_task(worker.find("new"))
    engine.resume()
    assert await search == [1]


@sqlite_only
async def test_searches_that_are_abandoned_do_not_pile_up_in_the_process(start, monkeypatch):
    worker, questions, send = await start(), [], process.IndexProcess.send

    def send_and_note(self, request):
        if isinstance(request, Question):
            questions.append(request)
        return send(self, request)

    monkeypatch.setattr(process.IndexProcess, "send", send_and_note)
    [engine] = engines()
    engine.suspend()
    for _ in range(10):
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(worker.find(), 0.02)
    assert len(questions) <= finder.IN_PROCESS_AT_ONCE
    engine.resume()
    assert await worker.find() == [1, 2, 3, 4, 5]

    # The wait for a turn in the process is part of a search's wait.
    monkeypatch.setattr(freshness, "WAIT_SECONDS", 0)
    with pytest.raises(Unavailable):
        await worker.find()


@sqlite_only
async def test_a_build_reads_several_pages_at_once(sql, start, monkeypatch):
    sizes, read = [], table.IndexedTable._read

    async def read_and_note(self, query, **parameters):
        rows = await read(self, query, **parameters)
        sizes.append(len(rows))
        return rows

    monkeypatch.setattr(table.IndexedTable, "_read", read_and_note)
    monkeypatch.setattr(table, "VALUES_PER_PAGE", 2 * (2 + len(table.FIXED_COLUMNS)))
    sql.add_shops(range(6, 26))
    assert await (await start()).find() == list(range(1, 26))
    assert sizes[:3] == [10, 10, 5]


ODD_TIMES = {
    "postgresql": ["'0044-03-15 BC'", "'20000-01-01'", "'infinity'"],
    "sqlite": ["'soon'", "x'00'", "'0000-00-00'"],
}


@pytest.mark.parametrize("dialect", ODD_TIMES)
async def test_a_time_that_python_cannot_hold_counts_as_none(sql, start):
    times = [*ODD_TIMES[sql.dialect], "'2024-01-01 10:00:00'", "'2024-01-01 10:00:00.5'"]
    sql(*(f"UPDATE tb_shop SET create_time = {t} WHERE id = {i}" for i, t in enumerate(times, 1)))
    assert await (await start()).find(order=Order.NEWEST) == [5, 4, 1, 2, 3]


@sqlite_only
async def test_another_database_in_the_files_place_gets_another_index(sql, start, tmp_path):
    worker = await start()
    other = type(sql)(f"sqlite:///{tmp_path}/other.db")
    sql(f"VACUUM INTO '{tmp_path}/other.db'")
    other("UPDATE tb_shop SET name = 'other' WHERE id = 2", "DELETE FROM shopql_change")
    Path(tmp_path / "other.db").rename(tmp_path / "shops.db")
    await worker.comes_to_find("other", [2])
    assert worker.sample("index_builds") >= 2


@sqlite_only
@pytest.mark.parametrize("has_last_write", [True, False])
async def test_without_the_database_it_answers_unless_it_lacks_an_acknowledged_write(
    sql, start, gate, tmp_path, has_last_write
):
    worker = await start()
    if not has_last_write:
        gate.clear()
    await worker.rename(1, "new")
    if has_last_write:
        assert await worker.find("new") == [1]
        gate.clear()
        # Another program's change may go unseen, although the bookmark has passed it.
        await beside(sql, "UPDATE tb_shop SET name = 'new' WHERE id = 2")
        await worker.catalog.relay.publish()
    (tmp_path / "shops.db").unlink()
    await until(lambda: worker.catalog.database.outage.active)
    await asyncio.sleep(1)
    if has_last_write:
        assert await worker.find("new") == [1]
    else:
        with pytest.raises(Unavailable, match="database is unavailable"):
            await asyncio.wait_for(worker.find("new"), 5)


@sqlite_only
async def test_an_index_in_use_never_rests(start, tmp_path, monkeypatch):
    monkeypatch.setattr(indexer, "REST_SECONDS_PER_SHOP", 60)
    monkeypatch.setattr(indexer, "LONGEST_REST_SECONDS", 60)
    worker = await start()
    assert await worker.find("new") == []
    for shop_id in (1, 2):
        await worker.rename(shop_id, "new")
        await asyncio.sleep(0.5)
    (tmp_path / "shops.db").unlink()
    await until(lambda: worker.catalog.database.outage.active)
    assert await worker.find("new") == [1, 2]


@pytest.mark.parametrize("dialect", ["postgresql"])
async def test_a_table_that_may_not_be_read_fails_a_search_at_once(sql, start):
    user = f"blind_{sql.name}"
    sql(
        f"CREATE USER {user}",
        f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {user}",
        f"REVOKE SELECT ON tb_shop FROM {user}",
    )
    worker = await start(sql.url_as(user), built=False)
    with pytest.raises(StatementRefused):
        await asyncio.wait_for(worker.find(), 25)
    sql(f"GRANT SELECT ON tb_shop TO {user}")
    await asyncio.wait_for(worker.catalog.search.has_built.wait(), 60)
    assert await worker.find() == [1, 2, 3, 4, 5]


async def unlogged(sql, *statements):
    sql_of_log = "DELETE FROM shopql_change WHERE id > (SELECT id FROM newest)"
    newest = "CREATE TEMP TABLE newest AS SELECT max(id) AS id FROM shopql_change"
    await beside(sql, "BEGIN IMMEDIATE", newest, *statements, sql_of_log, "COMMIT")


@sqlite_only
async def test_the_audit_mends_what_the_log_does_not_tell(sql, start, monkeypatch):
    monkeypatch.setattr(table, "VALUES_PER_PAGE", 2 * (2 + len(table.FIXED_COLUMNS)))
    monkeypatch.setattr(audit, "PAUSE_SECONDS", 0.2)
    worker = await start()
    await unlogged(
        sql,
        "UPDATE tb_shop SET name = 'new' WHERE id = 3",
        "DELETE FROM tb_shop WHERE id = 1",
        "INSERT INTO tb_shop (id, name) VALUES (9, 'new')",
    )
    await worker.comes_to_find("new", [3, 9])
    await worker.comes_to_find("old", [2, 4, 5])
    await until(lambda: worker.sample("mended", found_by="index_audit") == 3)
    assert worker.sample("index_builds") == 1


@sqlite_only
async def test_logged_updates_cause_no_mending_and_no_rebuild(sql, start, monkeypatch):
    """Now and then an update lands just before a read of the table, so that every row which is
    read is newer than what the log has told of."""
    monkeypatch.setattr(audit, "PAUSE_SECONDS", 0.6)
    sql.add_shops(range(6, 3001))
    worker, read = await start(), table.IndexedTable._read
    every_other, updated = itertools.cycle([True, False]), [0]

    async def update_and_read(self, *arguments, **parameters):
        if time.monotonic() > updated[-1] + 0.4 and next(every_other):
            await beside(sql, "UPDATE tb_shop SET sold = sold + 1")
            updated.append(time.monotonic())
        return await read(self, *arguments, **parameters)

    with monkeypatch.context() as patch:
        patch.setattr(table.IndexedTable, "_read", update_and_read)
        await until(lambda: len(updated) > 4)
    await worker.rename(1, "new")
    assert await worker.find("new") == [1]
    assert worker.sample("mended", found_by="index_audit") == 0
    assert worker.sample("index_builds") == 1


@pytest.mark.parametrize("dialect", ["sqlite", "mysql"])
async def test_check_repair_has_every_index_built_again(
    sql, start, redis_server, tmp_path, monkeypatch
):
    monkeypatch.setattr(audit, "PAUSE_SECONDS", 10**6)
    workers = [await start(), await start(redis_url=f"unix://{tmp_path}/none.sock")]
    if sql.dialect == "sqlite":
        await unlogged(sql, "UPDATE tb_shop SET name = 'new' WHERE id = 3")
    settings = {"database_url": sql.url, "redis_url": redis_server.url}
    result = await beside(run_shopql, tmp_path, "check", "--repair", **settings)
    assert result.returncode == 0, result.stderr
    for worker in workers:
        assert await worker.find("new") == ([3] if sql.dialect == "sqlite" else [])
        assert worker.sample("index_builds") == 2
