import asyncio
from functools import partial
from operator import methodcaller
from types import SimpleNamespace

import pytest

from shopql.data.errors import BadInput, Conflict
from shopql.data.records import ShopType
from shopql.data.sql.writes.changes import Create, Update
from shopql.data.sql.writes.type_writes import TypeWrites
from support.writing import WritingStore, until_waiting_for_locks

on_servers = pytest.mark.parametrize("dialect", ["postgresql", "mysql"])


@pytest.fixture
def store(database):
    return WritingStore(database)


@pytest.fixture
def types(database, store):
    """Its `create`, `update` and `delete` each make a transaction of their own."""
    writes = TypeWrites(database, store)

    def call(name, *arguments):
        return writes.write(methodcaller(name, *arguments))

    return SimpleNamespace(**{name: partial(call, name) for name in ("create", "update", "delete")})


async def test_a_type_is_created_changed_and_deleted(types, store):
    assert await types.create({"id": "7", "name": "茶", "sort": -1}) == ShopType(7, "茶", None, -1)
    with pytest.raises(Conflict, match="id 7 is taken"):
        await types.create({"id": "7", "name": "again"})
    with pytest.raises(BadInput, match=r"^name must not be empty; id must be .*; icon must not"):
        await types.create({"id": "x", "name": " ", "icon": "\x00"})
    with pytest.raises(BadInput, match=r"^name must not be empty$"):
        await types.update("7", {"name": None})
    assert await types.update("7", {"icon": "i", "sort": None}) == ShopType(7, "茶", "i", None)
    assert await types.update("7", {}) == ShopType(7, "茶", "i", None)

    shop = await store.create({"name": "a", "typeId": "7"})
    with pytest.raises(Conflict, match="in use"):
        await types.delete("7")
    await store.delete(shop.id)
    assert (await types.delete("7"), await types.delete("7")) == (True, False)
    assert await types.update("7", {"name": "gone"}) is None
    assert (await types.create({"name": "next"})).id > 7


async def test_a_new_type_adopts_no_shop_whose_type_is_missing(types, sql):
    sql("INSERT INTO tb_shop (id, name, type_id) VALUES (1, 'a', 1), (2, 'b', 5)")
    assert [(await types.create({"name": name})).id for name in "ab"] == [6, 7]
    assert sql("SELECT id FROM tb_shop_type ORDER BY id") == [(6,), (7,)]


async def test_a_write_is_refused_if_its_type_has_gone_since_it_was_asked_for(store, sql):
    change = Create({"name": "a", "typeId": "1"})
    with pytest.raises(Conflict, match="type 1 has just been deleted"):
        await store.make(change, known_types={1})
    assert sql("SELECT id FROM tb_shop") == []
    assert (await store.make(change, known_types={2})).type_id == 1


@on_servers
async def test_a_delete_waits_for_a_write_that_has_begun_to_use_the_type(types, store, sql):
    await types.create({"id": 1, "name": "tea"})
    sql.add_shops([1])
    with sql.session() as service:
        service("BEGIN")
        service("UPDATE tb_shop SET sold = 1 WHERE id = 1")  # which keeps the write from ending
        using = asyncio.create_task(store.change(Update(1, {"typeId": "1"})))
        await until_waiting_for_locks(sql, 1)
        deleting = asyncio.create_task(types.delete("1"))
        await until_waiting_for_locks(sql, 2)
        service("COMMIT")
    assert (await using)[0].type_id == 1
    with pytest.raises(Conflict, match="in use"):
        await deleting


@on_servers
async def test_a_write_waits_for_a_delete_of_its_type_that_has_begun(types, store, sql):
    await types.create({"id": 1, "name": "tea"})
    with sql.session() as deleter:
        deleter("BEGIN")
        deleter("DELETE FROM tb_shop_type WHERE id = 1")
        using = asyncio.create_task(store.make(Create({"name": "a", "typeId": "1"}), {1}))
        await until_waiting_for_locks(sql, 1)
        deleter("COMMIT")
    with pytest.raises(Conflict, match="has just been deleted"):
        await using
