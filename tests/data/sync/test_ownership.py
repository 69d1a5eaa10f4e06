"""A slip in the settings must never change another database's keys."""

import asyncio
import shutil
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from shopql.data.cache.link import CacheUnavailable, RedisLink
from shopql.data.cache.shop_cache import CacheSettings
from shopql.data.catalog import repeat
from shopql.data.sql.connections.database import Database
from shopql.data.sync.ownership import HEARTBEAT_SECONDS, LIVE_MILLISECONDS, KeysRefused
from shopql.data.sync.synced_cache import SyncedCache
from support.databases import sqlite_database
from support.java_service import JavaService, create_zoneless_table
from support.processes import eventually
from support.shopql_server import run_shopql

pytestmark = pytest.mark.parametrize("dialect", ["sqlite"])

KEY_WRITERS = [("serve", "--port", 0), ("import", "shops.csv"), ("check", "--repair")]


@pytest.fixture
def run(tmp_path, redis_server):
    (tmp_path / "shops.csv").write_text("id,name\n1,imported\n")
    return lambda *arguments, **settings: run_shopql(
        tmp_path, *arguments, **{"redis_url": redis_server.url} | settings
    )


@pytest.fixture
async def beating(redis_server):
    """`await beating(sql)` gives a worker's Ownership, and the task that keeps its heartbeat."""
    async with AsyncExitStack() as stack:

        async def start(sql):
            database = await stack.enter_async_context(Database(sql.url))
            link = await stack.enter_async_context(RedisLink(redis_server.url))
            await link.identify()
            ownership = SyncedCache(database, link, CacheSettings()).ownership
            heartbeat = asyncio.create_task(repeat(ownership.beat, HEARTBEAT_SECONDS))
            stack.push_async_callback(asyncio.wait, [heartbeat])
            stack.callback(heartbeat.cancel)
            return ownership, heartbeat

        yield start


def shops_in(redis):
    return {key: redis.get(key) for key in redis.keys("cache:shop:*")}


def clone_of(sql, directory):
    (directory / "staging").mkdir()
    clone = sqlite_database(directory / "staging")
    sql(f"VACUUM INTO '{clone.url.removeprefix('sqlite:///')}'")
    return clone


def test_no_command_changes_a_services_keys_for_an_empty_database(sql, redis_server, run):
    sql.add_shops(range(1, 11))
    redis = redis_server.client
    JavaService(sql, redis).warm_up(range(1, 11))
    before = shops_in(redis)
    for command in KEY_WRITERS:
        result = run(*command, databse_url=sql.url)
        assert result.returncode == 1
        assert "Did you mean SHOPQL_DATABASE_URL?" in result.stderr
        assert "it has only 0 of 10 shops cached there" in result.stderr
        assert "shopql take-over" in result.stderr
        assert (shops_in(redis), redis.dbsize()) == (before, 10)
    assert run("check", "--repair", database_url=sql.url).returncode == 0


def test_a_clone_yields_to_production_unless_it_takes_over(
    sql, worker, redis_server, run, tmp_path
):
    sql.add_shops([1, 2])
    production = worker()
    assert production.names_of([1, 2]) == ["old", "old"]
    clone = clone_of(sql, tmp_path)
    before = shops_in(redis_server.client)
    result = run("import", "shops.csv", database_url=clone.url)
    assert f"a running shopql uses them for '{sql.url}'" in result.stderr
    assert clone("SELECT name FROM tb_shop WHERE id = 1") == [("old",)]
    assert shops_in(redis_server.client) == before
    assert production.health()["status"] == "ok"

    clone("UPDATE tb_shop SET name = 'staging'")
    assert run("take-over", database_url=clone.url).returncode == 0
    assert shops_in(redis_server.client) == {}
    staging = worker(database_url=clone.url)
    assert staging.names_of([1, 2]) == ["staging", "staging"]

    before = shops_in(redis_server.client)
    production.rename(1, "renamed")
    assert production.names_of([1, 2]) == ["renamed", "old"]
    assert production.health()["status"] == "degraded"
    assert production.log.count("Redis is left alone") == 1
    assert shops_in(redis_server.client) == before

    # The database's own workers claim the keys while the command is still at work.
    assert run("take-over", database_url=clone.url).stderr == ""


async def test_workers_that_find_no_claim_share_one(sql, beating):
    workers = [(await beating(sql))[0] for _ in range(3)]
    assert len({await each.acquire_for_worker() for each in workers}) == 1


async def test_a_refused_clone_does_not_slip_in_when_production_or_redis_restarts(
    sql, beating, redis_server, tmp_path
):
    clone = clone_of(sql, tmp_path)
    (production, heartbeat), (staging, _) = await beating(sql), await beating(clone)
    await production.acquire_for_worker()
    await asyncio.sleep(0.5)
    with pytest.raises(CacheUnavailable):
        await staging.acquire_for_worker()

    heartbeat.cancel()
    await asyncio.sleep(LIVE_MILLISECONDS / 1000 + 0.1)
    with pytest.raises(KeysRefused):
        await staging.acquire()
    redis_server.client.flushall()
    with pytest.raises(KeysRefused):
        await staging.acquire()

    await (await beating(clone))[0].take_over()
    await staging.acquire()


def test_a_worker_that_reaches_redis_late_leaves_anothers_keys_alone(
    sql, serve, redis_server, tmp_path
):
    sql.add_shops([1])
    redis = redis_server.client
    JavaService(sql, redis).warm_up([1])
    before = shops_in(redis)
    redis_server.pause()
    server = serve(redis_url=redis_server.url)
    redis_server.resume()
    eventually(lambda: "Redis is left alone" in server.log)
    server.create(1, "in the wrong database")
    assert server.name_of(1) == "in the wrong database"
    assert (shops_in(redis), redis.dbsize()) == (before, 1)


def test_the_catalogue_at_a_new_address_and_a_new_file_at_the_old_need_nothing(
    sql, worker, migrate, tmp_path
):
    sql.add_shops([1])
    moved = clone_of(sql, tmp_path)
    moved("UPDATE tb_shop SET name = 'moved'")
    for database, name in ((sql, "old"), (moved, "moved")):
        server = worker(database_url=database.url)
        assert server.name_of(1) == name
        server.stop()

    directory = Path(moved.url.removeprefix("sqlite:///")).parent
    shutil.rmtree(directory)
    migrate(moved)
    moved.add_shops([1], "anew")
    assert worker(database_url=moved.url).name_of(1) == "anew"


def test_a_worker_keeps_its_keys_if_its_shops_change_while_the_bookmark_is_lost(
    sql, worker, redis_server
):
    sql.add_shops([1, 2])
    server = worker()
    server.names_of([1, 2])
    server.pause()
    redis_server.client.delete("relay:{cache:shop:}")
    sql("UPDATE tb_shop SET name = 'new' WHERE id = 1", "DELETE FROM tb_shop WHERE id = 2")
    server.resume()
    eventually(lambda: redis_server.client.hexists("relay:{cache:shop:}", "position"))
    eventually(lambda: server.names_of([1, 2]) == ["new", None])
    assert "left alone" not in server.log


def test_beside_another_services_table_the_two_settings_are_asked_for(empty_sql, run):
    create_zoneless_table(empty_sql)
    for command in KEY_WRITERS:
        result = run(*command, database_url=empty_sql.url)
        assert result.returncode == 1
        assert "Set SHOPQL_SERVICE to" in result.stderr
        assert "user.timezone" in result.stderr
    assert empty_sql("SELECT count(*) FROM tb_shop") == [(0,)]

    def load(**settings):
        return run("import", "shops.csv", database_url=empty_sql.url, **settings)

    refusal = load(service="plain").stderr
    assert "SHOPQL_SERVICE_TIMEZONE" in refusal
    assert "Set SHOPQL_SERVICE to" not in refusal
    assert load(service="plain", service_timezone="Asia/Shanghai").returncode == 0
    assert load(service="none").returncode == 0
    assert load(redis_url=None).returncode == 0
    assert run("check", database_url=empty_sql.url).returncode == 0
