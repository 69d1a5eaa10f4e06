import json
from datetime import UTC

import pytest

from shopql.data.cache.link import RedisLink
from shopql.data.cache.shop_cache import CacheSettings, ShopCache
from shopql.data.cache.values import STALE_MARK, as_envelope
from shopql.data.records import Shop
from shopql.data.sync.tracking import Tracker

OLD = {1: Shop(1, "old")}


@pytest.fixture
async def cache(redis_server):
    async with RedisLink(redis_server.url) as link:
        await link.identify()
        yield ShopCache(link, CacheSettings(), lambda: UTC)


@pytest.mark.parametrize("everything", [False, True])
@pytest.mark.parametrize("calls_before_the_fill", range(1, 6))
async def test_a_fill_at_any_point_of_an_invalidation_leaves_nothing(
    cache, monkeypatch, everything, calls_before_the_fill
):
    lease = await cache.lease([1])
    call, calls = cache.link._call, 0

    async def call_and_fill(send):
        nonlocal calls
        reply = await call(send)
        calls += 1
        if calls == calls_before_the_fill:
            await cache.fill(lease, OLD)
        return reply

    monkeypatch.setattr(cache.link, "_call", call_and_fill)
    await (cache.invalidate_all() if everything else cache.invalidate([1]))
    await cache.fill(lease, OLD)
    assert await cache.values([1]) == {}


@pytest.mark.parametrize(
    "value",
    [
        '{"data":{"id":9007199254740993,"x":1.0E-10,"expireTime":5},"expireTime":%d}',
        '{"expireTime":%d,"data":{"name":"\\"expireTime\\":1798686160416 😀 \\u0000"}}',
        '{ "data": {"id": 1},\n "expireTime" : %d , "more": [] }',
        '{"expireTime":%d}',
    ],
)
async def test_marking_an_envelope_changes_only_its_expire_time(cache, redis_server, value):
    redis = redis_server.client
    redis.set("cache:shop:1", value % 1798686160416)
    redis.set("cache:shop:2", value % 1798686160416, ex=500)
    await cache.invalidate([1, 2])
    marked = (value % STALE_MARK).encode()
    assert redis.mget("cache:shop:1", "cache:shop:2") == [marked, marked]
    assert as_envelope(marked).expire_time == STALE_MARK
    assert (redis.ttl("cache:shop:1"), redis.ttl("cache:shop:2") > 400) == (-1, True)
    assert cache.marked_stale.get_nowait() == [1, 2]


@pytest.mark.parametrize(
    "value",
    [
        '{"id":1,"name":"with a column called expire_time","expireTime":5}',
        '{"id":1,"name":"\\"expireTime\\""}',
        '{"data":{"id":1},"expireTime":',
        '["expireTime"]',
    ],
)
async def test_what_only_resembles_an_envelope_is_deleted(cache, redis_server, value):
    redis_server.client.set("cache:shop:1", value)
    await cache.invalidate([1])
    assert as_envelope(value.encode()) is None
    assert await cache.values([1]) == {}
    assert cache.marked_stale.empty()


async def test_a_fill_spares_an_envelope_that_arrived_after_its_lease(cache, redis_server):
    lease = await cache.lease([1])
    envelope = json.dumps({"data": {"id": 1, "name": "old"}, "expireTime": 2 * 10**12}).encode()
    redis_server.client.set("cache:shop:1", envelope)
    await cache.fill(lease, OLD)
    assert await cache.values([1]) == {1: envelope}


async def test_the_keys_of_copies_in_use_are_touched_and_no_others(redis_server, monkeypatch):
    monkeypatch.setattr("shopql.data.sync.tracking.TOUCH_SECONDS", 1)
    redis = redis_server.client
    async with RedisLink(redis_server.url) as link:
        await link.identify()
        cache = ShopCache(link, CacheSettings(), lambda: UTC)
        cache.copies.is_tracked = True
        redis.mset({"cache:shop:1": "", "cache:shop:2": ""})
        await cache.get([1, 2])
        for key in ("cache:shop:1", "cache:shop:2"):
            redis.restore(key, 0, redis.dump(key), replace=True, idletime=500)
        cache.copies.get(1)
        await Tracker(cache, relay=None).touch_keys()
    assert [redis.object("idletime", f"cache:shop:{i}") < 400 for i in (1, 2)] == [True, False]
