import asyncio

import pytest

from shopql.data.errors import BadInput, Conflict
from shopql.data.ids import MAX_ID
from support.writing import WritingStore


@pytest.fixture
def store(database):
    return WritingStore(database)


async def test_a_created_shop_reads_back_whole(store):
    values = {"name": "Ø 茶 🍵 '; --", "x": -122.43586, "y": 37.79835, "address": "long " * 20_000}
    created = await store.create(values)
    assert {column: getattr(created, column) for column in values} == values
    assert (created.sold, created.comments, created.score) == (0, 0, 0)
    answers = await store.read([created.id, 404])
    assert (await answers[created.id], answers[404]) == (created, None)


@pytest.mark.parametrize("shop_id", [0, -5, 2**53 + 1])
async def test_a_given_id_is_kept_and_cannot_be_taken_twice(store, shop_id):
    assert (await store.create({"id": shop_id, "name": "first"})).id == shop_id
    with pytest.raises(Conflict, match=str(shop_id)):
        await store.create({"id": shop_id, "name": "second"})
    assert (await store.read([shop_id]))[shop_id].name == "first"


async def test_a_picked_id_was_never_used(store, sql):
    sql("INSERT INTO tb_shop (id, name) VALUES (1, 'a'), (50, 'b')")
    assert await store.delete(50)
    assert (await store.create({"name": "c"})).id > 50


async def test_running_out_of_ids_asks_for_one(store):
    await store.create({"id": MAX_ID, "name": "last"})
    with pytest.raises(BadInput, match=r"^id "):
        await store.create({"name": "one more"})


async def test_patches_to_different_fields_both_survive(store):
    shop = await store.create({"name": "a", "area": "old", "sold": 3})
    patches = [{"address": "here"}, {"score": 45}, {"area": None}, {"sold": None}]
    await asyncio.gather(*(store.update(shop.id, patch) for patch in patches))
    shop = (await store.read([shop.id]))[shop.id]
    assert (shop.name, shop.address, shop.score, shop.area, shop.sold) == ("a", "here", 45, None, 0)


async def test_a_missing_shop_is_neither_updated_nor_deleted(store):
    assert await store.update(404, {"name": "x"}) is None
    assert await store.delete(404) is False


@pytest.mark.parametrize("dialect", ["sqlite"])
async def test_a_malformed_row_fails_alone(store, sql):
    sql("INSERT INTO tb_shop (id, name, create_time) VALUES (1, 'a', 'soon'), (2, 'b', NULL)")
    sql("INSERT INTO tb_shop (id, name) VALUES (3, CAST(x'61ff' AS TEXT))")
    answers = await store.read([1, 2, 3])
    assert answers[3].name == "a\ufffd"
    assert isinstance(answers[1], ValueError)
    assert answers[2].name == "b"


async def test_a_scan_gives_every_id_in_order(store, sql, monkeypatch):
    monkeypatch.setattr("shopql.data.sql.store.IDS_PER_SCAN", 2)
    ids = [-7, 0, 3, MAX_ID]
    sql(*(f"INSERT INTO tb_shop (id, name) VALUES ({i}, 'a')" for i in ids if i), "SELECT 1")
    await store.create({"id": 0, "name": "a"})
    assert [i async for page in store.scan_ids() for i in page] == ids
