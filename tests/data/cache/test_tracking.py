"""Copies in memory are never stale. Each race is also run with its guard taken out."""

import asyncio
import contextlib
import inspect
import json
import time

import pytest

from shopql.data import writer as writer_module
from shopql.data.cache.copies import Copies
from shopql.data.cache.link import RedisLink
from shopql.data.cache.shop_cache import CacheSettings, ShopCache
from shopql.data.cache.tracking_connection import TrackingConnection
from shopql.data.catalog import Catalog
from shopql.data.metrics import Metrics
from shopql.data.sql.writes.changes import Update
from shopql.data.sql.writes.hooks import Terms
from shopql.data.sync import synced_cache, tracking
from shopql.resolvers import reads
from shopql.resolvers.context import Context
from support import faults
from support.outages import make_read_only
from support.processes import eventually, until

pytestmark = pytest.mark.parametrize("dialect", ["sqlite"])
guarded_or_not = pytest.mark.parametrize("guarded", [True, False])

KEY = "cache:shop:1"
THEIRS = '{"id":1,"name":"new"}'


class Worker:
    def __init__(self, catalog):
        self.catalog = catalog
        self.copies, self.tracker = catalog.memory.copies, catalog.memory.tracker

    async def name(self):
        """Shop 1's name, which `shop` and `shops` must agree on."""
        context = Context(self.catalog)
        answers = [reads.shop(context, "1"), reads.shops(context, ["1", "404"])]
        one, (other, _) = [await a if inspect.isawaitable(a) else a for a in answers]
        assert one.name == other.name
        return one.name

    async def hold_a_copy(self):
        await until(lambda: self.copies.is_tracked)
        async with asyncio.timeout(10):
            while len(self.copies.held_among([1, 404])) < 2:
                await self.name()
                await asyncio.sleep(0.02)
        return await self.name()

    def stop_listening(self):
        """As if Redis's messages were held up on their way."""
        [connection] = self.tracker._connections
        connection._transport.pause_reading()


async def do_nothing(*_):
    pass


@pytest.fixture
def redis(redis_server):
    return redis_server.client


@pytest.fixture
async def start(sql, database, redis_server):
    sql.add_shops([1])
    async with contextlib.AsyncExitStack() as stack:

        async def start():
            link = await stack.enter_async_context(RedisLink(redis_server.url))
            catalog = Catalog(database, link, CacheSettings(), Metrics())
            # The change log drops copies too, a little later, which would hide a missing guard.
            catalog.follower.listeners.remove(catalog.memory.copies.drop)
            return Worker(await stack.enter_async_context(catalog.running()))

        yield start


@pytest.mark.parametrize("missing", [None, "the writer's wait", "the reader's ping"])
async def test_an_acknowledged_write_is_seen_although_its_message_is_late(
    start, monkeypatch, missing
):
    monkeypatch.setattr(tracking, "LEEWAY", 0.6)  # so that the race is easy to win
    reader, writer = await start(), await start()
    assert await reader.hold_a_copy() == "old"
    reader.stop_listening()
    if missing == "the writer's wait":
        monkeypatch.setattr(writer_module, "wait_out_leeway", do_nothing)
    if missing == "the reader's ping":
        monkeypatch.setattr(reader.tracker, "allows", lambda _: True)
    await writer.catalog.writer.make(Update(1, {"name": "new"}), Terms())
    assert await reader.name() == ("old" if missing else "new")


async def test_a_copy_is_looked_up_again_after_waiting_for_the_ping(start, redis):
    worker = await start()
    await worker.hold_a_copy()
    redis.set(KEY, THEIRS)
    time.sleep(2 * tracking.LEEWAY)  # the worker is frozen, and has not read the message
    assert await worker.name() == "new"


async def test_a_sentinel_that_goes_while_the_ping_is_awaited_is_not_counted(start, redis):
    worker = await start()
    await worker.hold_a_copy()
    memory = worker.catalog.memory
    memory.update_metrics()
    redis.delete("cache:shop:404")
    time.sleep(2 * tracking.LEEWAY)
    assert await reads.shops(Context(worker.catalog), ["404"]) == [None]
    assert (memory._hits, memory._sentinels) == (0, 0)


@guarded_or_not
async def test_a_reply_that_an_invalidation_has_overtaken_is_not_kept(
    start, redis, monkeypatch, guarded
):
    worker = await start()
    await worker.hold_a_copy()
    worker.copies.drop([1])
    values = ShopCache.values

    async def overtaken(cache, ids):
        reply = await values(cache, ids)
        redis.set(KEY, THEIRS)
        [unchanged] = worker.copies._fetches.values()
        await until(lambda: 1 not in unchanged)
        if not guarded:
            unchanged.add(1)
        return reply

    with monkeypatch.context() as patch:
        patch.setattr(ShopCache, "values", overtaken)
        assert await worker.name() == "old"
    assert await worker.name() == ("new" if guarded else "old")


@guarded_or_not
@pytest.mark.parametrize("event", ["a cut connection", "a flush"])
async def test_everything_is_dropped_when_messages_may_be_missing(
    start, redis, monkeypatch, event, guarded
):
    worker = await start()
    await worker.hold_a_copy()
    if not guarded:
        monkeypatch.setattr(Copies, "drop_all", lambda _: None)
    if event == "a flush":
        redis.flushall()
        redis.delete(KEY)  # which sends no message, as there is no such key
        await asyncio.sleep(2 * tracking.LEEWAY)
        await worker.catalog.writer.make(Update(1, {"name": "new"}), Terms())
    else:
        [tracked] = (each["id"] for each in redis.client_list() if "t" in each["flags"])
        redis.client_kill_filter(_id=tracked)
        redis.set(KEY, THEIRS)
        await until(lambda: not worker.copies.is_tracked)
        await until(lambda: worker.copies.is_tracked)
    assert await worker.name() == ("new" if guarded else "old")


@pytest.mark.parametrize("change", ["generation", "masters"])
async def test_everything_is_dropped_when_reads_may_reach_another_server(
    start, monkeypatch, change
):
    worker = await start()
    await worker.hold_a_copy()
    if change == "generation":
        worker.catalog.link.generation += 1
    else:
        monkeypatch.setattr(worker.catalog.link, "master_addresses", lambda: {"a new one"})
    await until(lambda: worker.copies.used_bytes == 0)


@pytest.mark.parametrize("can_be_demoted", [True, False])
async def test_only_hello_shows_that_a_master_has_become_a_replica(
    redis_server, dialect, can_be_demoted
):
    async with RedisLink(redis_server.url) as link:
        [spare] = link.spare_connections()
        connection = TrackingConnection(spare, on_change=print, on_answer=lambda: None)
        await connection.open(b"cache:shop:", can_be_demoted=can_be_demoted)
        make_read_only(redis_server)
        connection.ping(7)
        await until(lambda: connection.is_lost or connection.heard_up_to == 7)
        assert connection.is_lost == can_be_demoted
        await connection.close()


async def test_only_what_redis_returned_is_kept(start):
    worker = await start()
    await until(lambda: worker.copies.is_tracked)
    assert await worker.name() == "old"  # from SQL, and its fill may have been refused
    assert worker.copies.used_bytes == 0


@guarded_or_not
async def test_a_copy_ends_when_its_envelope_runs_out(start, redis, monkeypatch, guarded):
    monkeypatch.setattr("shopql.data.cache.copies.LOOK_AHEAD_SECONDS", 0.1)
    worker = await start()
    if not guarded:
        monkeypatch.setattr(Copies, "drop_run_out", lambda *_, **__: None)
    ends = time.time() + 0.9
    redis.set(KEY, json.dumps({"data": {"id": 1, "name": "cached"}, "expireTime": ends * 1000}))
    assert await worker.hold_a_copy() == "cached"
    await asyncio.sleep(ends + 0.02 - time.time())  # as expireTime is compared in whole ms
    assert await worker.name() == ("old" if guarded else "cached")


@guarded_or_not
async def test_copies_are_not_used_while_redis_is_not_trusted(start, sql, monkeypatch, guarded):
    worker = await start()
    await worker.hold_a_copy()
    if not guarded:
        always = type("Always", (), {"servers": worker.catalog.relay.servers})()
        always.trusted_for = lambda _: True
        monkeypatch.setattr(worker.tracker, "_relay", always)
    sql("DROP TRIGGER shopql_tb_shop_update", "UPDATE tb_shop SET name = 'new'")
    await until(lambda: not worker.catalog.relay.trusted)
    await asyncio.sleep(tracking.LEEWAY)
    assert await worker.name() == ("new" if guarded else "old")


def test_a_change_is_seen_although_redis_tells_of_nothing(sql, worker, redis):
    sql.add_shops([1])
    server = worker(faults.no_mending)
    eventually(lambda: server.name_of(1) and server.metric("shopql_memory_hits_total"))
    redis.swapdb(0, 1)
    server.rename(1, "new")
    assert server.name_of(1) == "new"


async def test_a_command_waits_out_the_leeway_too(database, redis_server, monkeypatch):
    async with RedisLink(redis_server.url) as link:
        command = await synced_cache.SyncedCache.connect(database, link, CacheSettings())
        waits = []
        monkeypatch.setattr(tracking, "sleep_at_least", lambda s: do_nothing(waits.append(s)))
        await command.catch_up()
    assert waits == [tracking.LEEWAY]


def test_hot_shops_and_sentinels_come_from_memory_and_are_counted(sql, worker, redis_server):
    sql("INSERT INTO tb_shop_type (id, name) VALUES (1, 'old')")
    sql("INSERT INTO tb_shop (id, name, type_id) VALUES (1, 'a', 1)")
    server, hits = worker(), "shopql_memory_hits_total"
    query = "{ shop(id: 1) { type { name } } shops(ids: [1, 404]) { name } }"
    expected = {"shop": {"type": {"name": "old"}}, "shops": [{"name": "a"}, None]}
    eventually(lambda: server.data(query) and server.metric(hits) >= 3)

    mgets, before = redis_server.calls("mget"), server.metric(hits)
    sentinels = server.metric('shopql_ids_total{answer="sentinel"}')
    assert [server.data(query) for _ in range(10)] == [expected] * 10
    assert (redis_server.calls("mget"), server.metric(hits)) == (mgets, before + 30)
    assert server.metric('shopql_ids_total{answer="sentinel"}') == sentinels + 10
    assert server.metric("shopql_memory_bytes") > 1000

    sql("UPDATE tb_shop_type SET name = 'new'")  # which touches no shop's key
    eventually(lambda: server.data(query)["shop"] == {"type": {"name": "new"}}, seconds=3)


@pytest.mark.parametrize("why", ["refused", "turned off"])
def test_without_tracking_every_read_goes_to_redis(sql, worker, redis_server, why):
    sql.add_shops([1])
    if why == "refused":
        redis_server.client.execute_command("ACL", "SETUSER", "default", "-client")
    server = worker(memory_mb="0" if why == "turned off" else None)
    for number in range(20):
        redis_server.client.set(KEY, json.dumps({"id": 1, "name": str(number)}))
        assert server.name_of(1) == server.name_of(1) == str(number)
        time.sleep(0.02)
    assert redis_server.calls("mget") == 40
    assert server.log.count("Redis refuses client-side caching") == (why == "refused")
    assert server.health()["status"] == "ok"
