import asyncio

import pytest
from sqlalchemy import text

from shopql.data.errors import Unavailable
from shopql.data.metrics import Metrics
from shopql.data.sql.connections.database import Database
from shopql.data.sql.connections.query_queue import QueryQueue
from shopql.data.sql.structure.locks import command_lock
from support.outages import hang


async def test_a_query_queue_runs_a_few_lets_some_wait_and_refuses_the_rest_at_once():
    queue, release, running = (
        QueryQueue("test", Metrics(), concurrency=2, length=3, seconds=9),
        asyncio.Event(),
        [],
    )

    async def job():
        running.append(1)
        await release.wait()

    jobs = [asyncio.create_task(queue.run(job)) for _ in range(5)]
    await asyncio.sleep(0.01)
    assert len(running) == 2
    with pytest.raises(Unavailable, match="Too many"):
        await queue.run(job)
    release.set()
    await asyncio.gather(*jobs)
    await queue.run(job)
    assert len(running) == 6


@pytest.mark.parametrize("dialect", ["postgresql", "mysql"])
async def test_slow_writes_leave_reads_their_connections_and_cancelling_leaks_none(database):
    sleep = text(
        "SELECT pg_sleep(0.3)" if database.dialect == "postgresql" else "SELECT sleep(0.3)"
    )
    slow = [asyncio.create_task(database.read(database.writes, sleep)) for _ in range(6)]
    await asyncio.sleep(0.05)
    assert await database.read(database.reads, text("SELECT 1")) == [(1,)]
    assert not slow[-1].done()
    for each in slow:
        each.cancel()
    await database.writes.close()
    assert database.read_engine.pool.checkedout() == 0


@pytest.mark.parametrize("dialect", ["postgresql", "mysql"])
async def test_a_frozen_transaction_loses_its_locks(sql):
    lock = "SELECT head FROM shopql_log FOR UPDATE"
    async with Database(sql.url, lock_wait=1) as database:
        frozen = await database.write_engine.connect()
        await frozen.execute(text(lock))
        assert await asyncio.wait_for(asyncio.to_thread(sql, lock), 20) == [(0,)]
        await frozen.invalidate()
        await frozen.close()


@pytest.mark.parametrize("dialect", ["postgresql"])
async def test_a_silent_server_keeps_no_connection_and_no_place_in_a_queue(sql, database):
    await asyncio.gather(*(database.read(database.reads, text("SELECT 1")) for _ in range(4)))
    pool = database.read_engine.pool
    mend = hang(sql.server)
    try:
        while not database.outage.active:
            await database.probe()
        assert pool.checkedin() == 0
        async with asyncio.timeout(4):  # psycopg by itself would wait for 10 s
            while pool.checkedout() > 0 or database._probes._queries:
                await asyncio.sleep(0.05)
    finally:
        mend()
    assert await database.probe()


@pytest.mark.parametrize("dialect", ["postgresql", "mysql"])
async def test_a_connection_that_died_in_the_pool_fails_no_write(sql, database):
    is_mysql = sql.dialect == "mysql"
    own_id = text("SELECT connection_id()" if is_mysql else "SELECT pg_backend_pid()")
    first = await database.write(database.writes, lambda connection: connection.scalar(own_id))
    sql(f"KILL {first}" if is_mysql else f"SELECT pg_terminate_backend({first}, 5000)")
    second = await database.write(database.writes, lambda connection: connection.scalar(own_id))
    assert second != first


@pytest.mark.parametrize("dialect", ["postgresql"])
async def test_a_connection_that_died_in_the_pool_fails_no_command(sql, database):
    async def kill_the_pooled_connection():
        async with database.reading() as connection:
            own_id = await connection.scalar(text("SELECT pg_backend_pid()"))
        sql(f"SELECT pg_terminate_backend({own_id}, 5000)")

    await kill_the_pooled_connection()
    await kill_the_pooled_connection()
    async with command_lock(database, "migrate"):
        assert sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND granted")
