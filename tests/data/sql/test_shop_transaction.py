import asyncio
import random
import time

import pytest
from sqlalchemy import event

from shopql.data.errors import BadInput, Conflict, RefusedWrite
from shopql.data.records import LargeShop
from shopql.data.sql.structure.own_fields import add_field
from shopql.data.sql.writes import row_locks, shop_transaction, steps
from shopql.data.sql.writes.changes import Create, Delete, Update
from support.writing import WritingStore, until_waiting_for_locks

on_servers = pytest.mark.parametrize("dialect", ["postgresql", "mysql"])


@pytest.fixture
def store(database):
    return WritingStore(database)


def random_change(rng):
    shop_id = rng.randrange(1, 6)
    expect = {"name": rng.choice("ab")} if rng.random() < 0.1 else {}
    return rng.choices(
        [
            Update(shop_id, {}, {"sold": rng.randrange(-1, 9)}, expect),
            Update(shop_id, {"name": rng.choice("ab")}, {}, expect),
            Create({"id": str(shop_id), "name": "a"}),
            Delete(shop_id),
        ],
        [8, 4, 1, 1],
    )[0]


def apply(change, shops):
    """What the change does to a dict of (name, sold). Raises LookupError if it must be refused."""
    if isinstance(change, Delete):
        return shops.pop(change.shop_id, None) is not None
    if isinstance(change, Create):
        if (shop_id := int(change.values["id"])) in shops:
            raise LookupError
        return shops.setdefault(shop_id, ("a", 0))
    name, sold = shops[change.shop_id]
    sold += change.increment.get("sold", 0)
    if change.expect.get("name", name) != name or sold < 0:
        raise LookupError
    shops[change.shop_id] = change.values.get("name", name), sold
    return shops[change.shop_id]


async def test_a_list_acts_as_its_changes_would_one_by_one_or_not_at_all(store, sql, monkeypatch):
    monkeypatch.setattr(steps, "CHANGES_PER_STEP", 3)
    rng, shops, refusals = random.Random(15), {}, 0
    for _ in range(30):
        changes, wanted, after, at_fault = [], [], shops.copy(), None
        while len(changes) < 14:
            change = random_change(rng)
            try:
                wanted.append(apply(change, after))
            except LookupError:
                if at_fault is None and rng.random() > 0.1:
                    continue
                at_fault = len(changes) if at_fault is None else at_fault
            changes.append(change)
        if at_fault is None:
            outcomes, shops = await store.change(*changes), after
            assert [o if type(o) is bool else (o.name, o.sold) for o in outcomes] == wanted
        else:
            with pytest.raises(RefusedWrite, match=rf"^changes\[{at_fault}\]: "):
                await store.change(*changes)
            refusals += 1
        assert {row[0]: row[1:] for row in sql("SELECT id, name, sold FROM tb_shop")} == shops
    assert 5 < refusals < 25


async def test_a_thousand_changes_take_few_statements_and_each_gets_its_own_shop(
    store, sql, database
):
    sql.add_shops(range(1, 501))
    changes = []
    for n in range(1, 251):
        picked = Create({"name": f"picked {n}"} | ({"area": "a"} if n % 3 else {}))
        given = Create({"id": 751 - n, "name": f"given {n}"})
        changes += [picked, given, Update(n, {"name": f"changed {n}"}), Delete(250 + n)]
    statements = []
    engine = database.write_engine.sync_engine
    event.listen(engine, "before_cursor_execute", lambda *_: statements.append(1))
    outcomes = await store.change(*changes)
    # MySQL has no RETURNING, so each shop whose id it picks takes a statement of its own.
    assert len(statements) < 100 + 250 * (sql.engine == "mysql")
    kept = [(c, o) for c, o in zip(changes, outcomes, strict=True) if not isinstance(c, Delete)]
    assert [shop.name for _, shop in kept] == [change.values["name"] for change, _ in kept]
    assert dict(sql("SELECT id, name FROM tb_shop")) == {shop.id: shop.name for _, shop in kept}
    assert min(shop.id for shop in outcomes[::4]) > 750


async def test_increments_to_one_shop_are_written_as_one_and_answered_each(store, sql):
    sql.add_shops([1])
    logged = sql("SELECT count(*) FROM shopql_change")[0][0]
    outcomes = await store.change(
        *(Update(1, {}, {"comments" if n % 2 else "sold": 1}) for n in range(1000))
    )
    counts = [(shop.sold, shop.comments) for shop in outcomes]
    assert counts == [(n // 2 + 1, (n + 1) // 2) for n in range(1000)]
    assert sql("SELECT count(*) FROM shopql_change") == [(logged + 1,)]
    with pytest.raises(BadInput, match=r"^changes\[1\]: sold must be"):
        await store.change(*(Update(1, {}, {"sold": amount}) for amount in (-500, -1, 9)))
    assert sql("SELECT sold, comments FROM tb_shop") == [(500, 500)]


async def test_patches_to_one_shop_are_written_as_one_and_answered_as_if_alone(
    store, sql, database
):
    await add_field(database, "Call Me")
    sql.add_shops([1, 2])
    steps = [
        ({"name": "a ", "images": ["b", "c"], "callMe": "1"}, {}, {"name": "old"}),
        ({"x": 0.1, "y": 2.0, "typeId": "007"}, {"sold": 3}, {"images": ["b", "c"]}),
        ({"x": 1.5, "sold": None, "callMe": None}, {}, {"callMe": "1", "typeId": "7"}),
        ({"images": None}, {"sold": 1}, {"sold": 0, "callMe": None}),
        ({"name": "last"}, {}, {}),
    ]
    alone = [(await store.change(Update(1, *step)))[0] for step in steps]
    [(logged,)] = sql("SELECT count(*) FROM shopql_change")
    together = await store.change(*(Update(2, *step) for step in steps))
    assert sql("SELECT count(*) FROM shopql_change") == [(logged + 1,)]

    def shown(shop):
        fields = (shop.name, shop.image_list, shop.x, shop.y, shop.type_id, shop.sold)
        return fields, shop.own_values

    assert list(map(shown, together)) == list(map(shown, alone))
    assert {shop.update_time for shop in together} == {together[-1].update_time}
    with pytest.raises(Conflict, match=r"^changes\[1\]: The type 9 has just"):
        await store.change(*(Update(2, {"typeId": each}) for each in "898"), known_types={9})


@pytest.mark.parametrize(
    ("dialect", "column", "kept", "altered"),
    [
        ("postgresql", "decimal(5, 2)", [0.07, -999.99, 3.0], {1.239: 1.24}),
        ("postgresql", "decimal", [1e-7, 1e300], {0.1 + 0.2: 0.3}),
        ("postgresql", "char(3)", ["abc", "茶  "], {"a": "a  "}),
        ("mysql", "decimal(5, 2)", [0.07, -999.99, 3.0], {1.239: 1.24}),
        ("mysql", "decimal(5)", [3.0], {1.75: 2}),
        ("mysql", "char(3)", ["abc", " a", ""], {"a ": "a"}),
        ("mysql", "enum('Tea', 'Bar')", ["Tea", "Bar"], {"tea": "Tea", "2": "Bar"}),
        ("mysql", "float", [], {16777217.0: 16777200}),
    ],
)
async def test_only_a_value_that_the_table_alters_is_read_back_before_the_next_patch(
    store, sql, database, column, kept, altered
):
    sql.add_shops([1])
    sql(f"ALTER TABLE tb_shop ADD own {column}")
    await add_field(database, "own")
    for value in kept:
        assert (await store.update(1, {"own": value})).own_values["own"] == value

    [(logged,)] = sql("SELECT count(*) FROM shopql_change")
    shops = await store.change(*(Update(1, {"own": each}) for each in [*altered, *kept, None] * 2))
    assert [shop.own_values["own"] for shop in shops] == [*altered.values(), *kept, None] * 2
    [(after,)] = sql("SELECT count(*) FROM shopql_change")
    assert after - logged <= 2 * len(altered) + 1


async def test_the_search_for_a_fault_gives_no_new_shop_an_id_that_the_list_names(store):
    picked, bad = Create({"name": "a"}), Create({"name": ""})
    given = [Create({"id": each, "name": "b"}) for each in (1, 2)]
    with pytest.raises(BadInput, match=r"^changes\[3\]: name"):
        await store.change(picked, *given, bad)
    with pytest.raises(BadInput, match=r"^changes\[1\]: name"):
        await store.change(picked, bad, given[0], given[0])
    with pytest.raises(Conflict, match=r"^changes\[2\]: id 1 is taken"):
        await store.change(picked, given[0], given[0], bad)


@on_servers
async def test_a_write_finds_a_shop_that_was_deleted_and_made_anew_while_it_waited(store, sql):
    sql.add_shops([1])
    with sql.session() as other:
        other("BEGIN")
        other("DELETE FROM tb_shop WHERE id = 1")
        other("INSERT INTO tb_shop (id, name, sold) VALUES (1, 'new', 5)")
        adding = asyncio.create_task(store.update(1, increment={"sold": 1}))
        await until_waiting_for_locks(sql, 1)
        other("COMMIT")
    await adding
    assert sql("SELECT name, sold FROM tb_shop") == [("new", 6)]


@pytest.mark.parametrize("dialect", ["sqlite"])
@pytest.mark.parametrize("shops", [1, 10, 1000])
async def test_a_long_list_gives_way_to_other_work(store, sql, monkeypatch, shops):
    checked, check = [0], shop_transaction.row_to_update

    def counted(*arguments):
        checked[-1] += 1
        return check(*arguments)

    monkeypatch.setattr(shop_transaction, "row_to_update", counted)
    sql.add_shops(range(shops))
    changes = [Update(n % shops, {}, {"sold": 1}) for n in range(1000)]
    writing = asyncio.create_task(store.change(*changes))
    while not writing.done():
        checked.append(0)  # for each turn of the event loop
        time.sleep(0.0001)
        await asyncio.sleep(0)
    assert sum(checked) == 1000
    assert max(checked) <= 2 * steps.CHANGES_PER_STEP


async def test_the_tables_own_constraint_is_met_in_the_lists_order_and_named_by_index(store, sql):
    sql("INSERT INTO tb_shop (id, name, avg_price) VALUES (1, 'a', 1), (2, 'b', 2), (3, 'c', 3)")
    sql("CREATE UNIQUE INDEX one_price ON tb_shop (avg_price)")
    await store.change(*(Update(i, {"avgPrice": price}) for i, price in [(2, 9), (1, 2), (2, 1)]))
    with pytest.raises(Conflict, match=r"^changes\[2\]: Another row"):
        await store.change(*(Create({"name": "d", "avgPrice": price}) for price in (4, 5, 3, 6)))
    assert sql("SELECT avg_price FROM tb_shop ORDER BY id") == [(2,), (1,), (3,)]


@on_servers
async def test_a_shop_that_another_table_refers_to_is_a_conflict(store, sql):
    sql.add_shops([1, 2])
    sql("CREATE TABLE voucher (shop bigint, FOREIGN KEY (shop) REFERENCES tb_shop (id))")
    sql("INSERT INTO voucher VALUES (2)")
    with pytest.raises(Conflict, match=r"^changes\[1\]: A row of another table"):
        await store.change(Delete(1), Delete(2))


@pytest.mark.parametrize("dialect", ["sqlite"])
async def test_a_list_checks_large_shops_but_does_not_hold_them(store):
    text = "long " * 5000
    await store.create({"id": 1, "name": "a", "address": text})
    outcomes = await store.change(Update(1, {}, {"sold": 1}, {"address": text}), Update(1))
    assert [type(each) for each in outcomes] == [LargeShop] * 2
    assert (await outcomes[0]).sold == 1
    with pytest.raises(BadInput):
        await store.change(Update(1, {}, {"sold": -2}))


@on_servers
async def test_a_write_waits_for_another_services_and_then_sees_it(store, sql):
    sql.add_shops([1, 2])
    with sql.session() as service:
        service("BEGIN")
        service("UPDATE tb_shop SET name = 'theirs', sold = sold + 20 WHERE id = 1")
        assert await store.delete(2)  # which has no need to wait
        adding = asyncio.create_task(store.update(1, increment={"sold": 20}))
        editing = asyncio.create_task(store.update(1, {"name": "ours"}, expect={"name": "old"}))
        await until_waiting_for_locks(sql, 1)
        service("COMMIT")
    with pytest.raises(Conflict):
        await editing
    await adding
    assert sql("SELECT name, sold FROM tb_shop") == [("theirs", 40)]


@on_servers
async def test_shops_are_locked_in_the_order_of_their_ids(store, sql, monkeypatch):
    """While the list waits for shop 2, it holds no later shop, so the service can take those."""
    monkeypatch.setattr(row_locks, "IDS_PER_LOCK", 3)
    sql.add_shops(range(9, 0, -1))
    with sql.session() as service:
        service("BEGIN")
        service("UPDATE tb_shop SET sold = 1 WHERE id = 2")
        changes = [Update(i, {}, {"sold": 1}) for i in range(9, 0, -1)]
        writing = asyncio.create_task(store.change(*changes))
        await until_waiting_for_locks(sql, 1)
        for shop_id in range(3, 10):
            service(f"SELECT id FROM tb_shop WHERE id = {shop_id} FOR UPDATE NOWAIT")
        service("COMMIT")
    assert [shop.sold for shop in await writing] == [1] * 7 + [2, 1]


@pytest.mark.parametrize("dialect", ["mysql"])
async def test_a_list_that_loses_a_deadlock_with_another_service_is_made_again(store, sql):
    sql.add_shops(range(1, 100))
    with sql.session() as service:
        service("BEGIN")
        service("UPDATE tb_shop SET sold = 1 WHERE id > 1")  # the larger transaction wins
        writing = asyncio.create_task(store.change(*(Update(i, {}, {"sold": 1}) for i in (1, 2))))
        await until_waiting_for_locks(sql, 1)
        service("UPDATE tb_shop SET sold = 1 WHERE id = 1")
        service("COMMIT")
    assert [shop.sold for shop in await writing] == [2, 2]
