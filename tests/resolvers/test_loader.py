import asyncio
from types import SimpleNamespace

import pytest
from strawberry.dataloader import DataLoader

from shopql.data.batcher import LONG_READS_AT_ONCE
from shopql.data.cache.link import RedisLink
from shopql.data.cache.shop_cache import CacheSettings
from shopql.data.catalog import Catalog
from shopql.data.metrics import Metrics
from shopql.data.sql.reads.store import Store
from shopql.data.sql.structure.hiding import store_rule
from shopql.data.sql.writes.changes import Update
from shopql.data.sql.writes.hooks import Terms
from shopql.resolvers import reads
from shopql.resolvers.context import Context
from support.processes import until

pytestmark = pytest.mark.parametrize("dialect", ["sqlite"])


@pytest.fixture
async def new_request(sql, database, redis_server):
    """`new_request()` gives the context of one more HTTP request to the same worker."""
    sql.add_shops([1, 2, 3], "old")
    sql("INSERT INTO tb_shop (id, name, x) VALUES (13, 'malformed', 'east')")
    async with RedisLink(redis_server.url) as link:
        catalog = Catalog(database, link, CacheSettings(), Metrics())
        async with catalog.running():
            yield lambda **options: Context(catalog, **options)


async def test_each_request_has_a_dataloader_whose_load_fn_runs(new_request):
    context, calls = new_request(), []
    loader, load_fn = context.loader, context.loader.load_fn
    assert type(loader) is DataLoader
    assert context.loader is loader is not new_request().loader

    loader.load_fn = lambda keys: calls.append(keys) or load_fn(keys)
    one, two, absent = await asyncio.gather(loader.load(1), loader.load("2"), loader.load(404))
    assert (one.id, two.id, absent) == (1, 2, None)
    assert calls == [[1, "2", 404]]


async def test_a_request_knows_the_size_of_the_large_shops_it_has_just_read(new_request, sql):
    sql.add_shops(range(100, 200), "n" * 10_000)
    context = new_request()
    assert context.large_shops.bytes_in_last_load == 0
    await context.loader.load_many(range(100, 200))
    assert 1_000_000 < context.large_shops.bytes_in_last_load < 1_100_000


async def test_a_failed_load_raises_and_spoils_no_other(new_request):
    loader = new_request().loader
    good, bad = loader.load(1), loader.load(13)
    with pytest.raises(ValueError, match="malformed"):
        await bad
    assert (await good).id == 1
    answers = await reads.shops(new_request(), ["13", "1"])
    assert [type(each) is ValueError for each in answers] == [True, False]


async def test_requests_share_one_mget_and_no_key_of_one_harms_another(new_request, redis_server):
    odd_keys = ["tea", None, 2**63, 1.5, (1,)]
    odd, usual = await asyncio.gather(
        new_request().loader.load_many([*odd_keys, 3]), new_request().loader.load_many([1, 2])
    )
    assert [shop and shop.id for shop in odd + usual] == [None] * 5 + [3, 1, 2]
    assert redis_server.calls("mget") == 1


async def test_staff_get_hidden_shops_of_any_size_and_a_shared_batch_does_not(
    new_request, sql, database
):
    sql.add_shops([4], "n" * 100_000)
    sql("UPDATE tb_shop SET area = 'draft' WHERE id IN (2, 4)")
    await store_rule(database, "when", "area")
    catalog = new_request().catalog
    await catalog.store.read_layout()
    await catalog.relay.publish()
    ids, batches = [1, 2, 4, 404], []
    read = new_request().catalog.batcher.read

    async def read_and_note(ids):
        batches.append(await read(ids))
        return batches[-1]

    new_request().catalog.batcher.read = read_and_note
    staffs, others = await asyncio.gather(
        *(new_request(is_staff=each).loader.load_many(ids) for each in (True, False))
    )
    assert [shop and shop.id for shop in staffs] == [1, 2, 4, None]
    assert [shop and shop.id for shop in others] == [1, None, None, None]
    assert batches[0] is batches[1]
    assert (batches[0][2], batches[0][4]) == (None, None)


async def test_a_load_after_the_requests_own_write_sees_it(new_request):
    context = new_request()
    assert (await context.loader.load(1)).name == "old"
    await context.catalog.writer.make(Update(1, {"name": "new"}), Terms())
    assert (await context.loader.load(1)).name == "new"


@pytest.fixture
def hold_sql(monkeypatch):
    """After `hold_sql()`, each read from SQL joins `waiting`, and goes on when `release` is set."""
    read, gate = Store.read, SimpleNamespace(waiting=[], release=asyncio.Event())

    async def held(store, ids, queue=None, **options):
        if queue is None:
            gate.waiting.append(ids)
            await gate.release.wait()
        return await read(store, ids, queue, **options)

    return lambda: monkeypatch.setattr(Store, "read", held) or gate


async def test_a_cached_shop_waits_for_no_other_requests_sql(new_request, hold_sql):
    await new_request().loader.load(1)
    gate = hold_sql()
    cached, uncached, given_up = (new_request().loader.load(i) for i in (1, 2, 2))
    assert (await asyncio.wait_for(cached, 10)).id == 1
    assert not uncached.done()
    given_up.cancel()
    gate.release.set()
    assert (await uncached).id == 2


async def test_only_a_few_long_reads_go_on_and_a_cached_list_waits_for_none(new_request, hold_sql):
    batcher = new_request().catalog.batcher
    cached = range(-300, 2)
    uncached = [range(1000 * n, 1000 * n + 300) for n in range(1, LONG_READS_AT_ONCE + 2)]
    await batcher.read(cached)
    gate = hold_sql()
    given_up, *others = (asyncio.create_task(batcher.read(ids)) for ids in uncached)
    await until(lambda: len(gate.waiting) == LONG_READS_AT_ONCE)
    given_up.cancel()  # its read goes on, and so keeps its turn

    for _ in range(3):
        assert (await asyncio.wait_for(batcher.read(cached), 10))[1].name == "old"
    assert len(gate.waiting) == LONG_READS_AT_ONCE
    gate.release.set()
    assert await asyncio.gather(*others) == [dict.fromkeys(ids) for ids in uncached[1:]]


async def test_a_long_list_that_is_partly_cached_counts_each_id_once(new_request, hold_sql):
    context = new_request()
    batcher, catalog = context.catalog.batcher, context.catalog

    async def counts():
        await catalog.update_gauges()
        sample = catalog.metrics.registry.get_sample_value
        answers = ("hit", "sentinel", "sql_found", "sql_absent")
        return [sample("shopql_ids_total", {"answer": each}) for each in answers]

    await batcher.read(range(-300, 2))
    gate = hold_sql()
    uncached = [range(1000 * n, 1000 * n + 300) for n in range(1, LONG_READS_AT_ONCE + 1)]
    others = [asyncio.create_task(batcher.read(ids)) for ids in uncached]
    await until(lambda: len(gate.waiting) == LONG_READS_AT_ONCE)
    await batcher.read(range(-300, 2))
    assert await counts() == [1, 301, 1, 301]

    partly_cached = asyncio.create_task(batcher.read(range(-300, 3)))
    await asyncio.sleep(0)  # in which it finds that every turn is taken
    gate.release.set()
    await asyncio.gather(partly_cached, *others)
    assert await counts() == [2, 602, 2, 301 + 300 * LONG_READS_AT_ONCE]
