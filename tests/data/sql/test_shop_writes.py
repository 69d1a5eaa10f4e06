import asyncio

import pytest

from shopql.data.columns import MAX_INT, Kind
from shopql.data.errors import BadInput, Conflict
from shopql.data.ids import MAX_ID
from shopql.data.sql.connections.database import Database
from shopql.data.sql.structure.own_fields import add_field
from shopql.data.sql.writes import shop_writes
from shopql.data.sql.writes.changes import Create, Delete, Update
from shopql.data.sql.writes.write_rules import Rules
from support.clock import ManualClock
from support.writing import WritingStore

on_servers = pytest.mark.parametrize("dialect", ["postgresql", "mysql"])


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(shop_writes, "time", clock := ManualClock())
    return clock


@pytest.fixture
def store(database, clock):
    return WritingStore(database)


async def refusal(write, kind=BadInput):
    with pytest.raises(kind) as caught:
        await write
    return caught.value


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
    with pytest.raises(BadInput, match=r"^changes\[0\]: id "):
        await store.change(Create({"name": "one more"}), Create({"name": "another"}))


async def test_patches_to_different_fields_both_survive(store):
    shop = await store.create({"name": "a", "area": "old", "sold": 3})
    patches = [{"address": "here"}, {"score": 45}, {"area": None}, {"sold": None}]
    await asyncio.gather(*(store.update(shop.id, patch) for patch in patches))
    shop = (await store.read([shop.id]))[shop.id]
    assert (shop.name, shop.address, shop.score, shop.area, shop.sold) == ("a", "here", 45, None, 0)


async def test_a_missing_shop_is_neither_updated_nor_deleted(store):
    assert await store.update(404, {"name": "x"}) is None
    assert await store.delete(404) is False


async def test_an_increment_stays_within_the_column(store, sql):
    await store.create({"id": 1, "name": "a", "sold": 10})
    shop = await store.update(1, {"name": "b"}, increment={"sold": -10, "comments": MAX_INT})
    assert (shop.name, shop.sold, shop.comments) == ("b", 0, MAX_INT)

    error = await refusal(store.update(1, {"name": "c"}, increment={"sold": -1, "comments": 1}))
    assert list(error.reasons) == ["sold", "comments"]
    assert error.reason == f"must be from 0 to {MAX_INT}, but is -1 after adding -1 to 0"
    error = await refusal(store.update(1, {"sold": 5}, increment={"sold": 1}))
    assert str(error) == "sold must not be both in patch and in increment"
    assert (await refusal(store.update(404, {"sold": 5}, increment={"sold": 1}))).field == "sold"
    assert await store.update(1, increment={"sold": None, "comments": 0}) == shop
    assert await store.update(404, increment={"sold": 1}) is None
    assert sql("SELECT name, sold FROM tb_shop") == [("b", 0)]


async def test_expect_compares_what_the_api_shows(store, sql):
    if sql.dialect != "sqlite":
        nullable = {"postgresql": "ALTER sold DROP NOT NULL", "mysql": "MODIFY sold int"}
        sql(f"ALTER TABLE tb_shop {nullable[sql.dialect]}")
    sql(
        "INSERT INTO tb_shop (id, name, type_id, images, area, x, y, sold) VALUES "
        f"(1, 'Café', 7, 'a,,b,', '', {0.1 + 0.2}, 0, {0 if sql.dialect == 'sqlite' else 'NULL'}), "
        "(2, 'bare', NULL, NULL, NULL, NULL, NULL, 0)"
    )
    seen = {"name": "Café", "typeId": "007", "images": ["a", "b"], "area": "", "address": None}
    seen |= {"x": 0.1 + 0.2, "y": 0, "sold": 0, "comments": None, "avgPrice": None}
    others = [
        *[("name", each) for each in ("café", "Cafe", "Café ", None)],
        *[("images", each) for each in (["b", "a"], ["a,b"], [], None)],
        *[("typeId", "8"), ("typeId", None), ("area", None), ("area", " "), ("address", "")],
        *[("x", 0.3), ("y", None), ("sold", 1), ("avgPrice", 0), ("score", 99)],
    ]
    for field, other in others:
        error = await refusal(store.update(1, {"score": 1}, expect=seen | {field: other}), Conflict)
        assert error.fields == [field]
    assert sql("SELECT score FROM tb_shop WHERE id = 1") == [(0,)]

    shop = await store.update(1, {"score": 1}, increment={"sold": 2}, expect=seen)
    assert (shop.score, shop.sold) == (1, 2)
    for no_images in ([], None):
        assert await store.update(2, expect={"images": no_images, "typeId": None})
    await refusal(store.update(404, {"score": 1}, expect={"name": "a"}), Conflict)
    assert (await refusal(store.update(1, expect={"typeId": "tea"}))).field == "expect.typeId"


@pytest.mark.parametrize("dialect", ["sqlite"])
async def test_no_write_leaves_half_a_place(store, sql):
    sql("INSERT INTO tb_shop (id, name, x, y) VALUES (1, 'both', 1, 2), (2, 'half', 1, NULL)")
    sql.add_shops([3])
    for write, message in [
        (store.create({"name": "a", "x": 0}), "x must be given together with y"),
        (store.create({"name": "a", "x": None, "y": 0}), "y must be given together with x"),
        (store.update(1, {"x": None}), "x must be cleared together with y"),
        (store.update(1, {"x": 5, "y": None}), "x must be given together with y"),
        (store.update(2, {"x": 5}), "x must be given together with y"),
        (store.update(3, {"y": 0}), "y must be given together with x"),
    ]:
        assert str(await refusal(write)) == message
    assert (await store.update(1, {"x": 5})).y == 2
    assert (await store.update(1, {"x": None, "y": None})).x is None
    assert (await store.update(2, {"name": "still half"})).x == 1
    assert (await store.update(2, {"y": 3})).y == 3
    assert (await store.update(3, {"x": None})).x is None


async def test_the_table_is_reflected_once_a_second(store, clock, monkeypatch):
    looks = []
    monkeypatch.setattr(shop_writes, "Rules", lambda *given: looks.append(1) or Rules(*given))
    for number in range(5):
        await store.create({"id": number, "name": "a"})
        await store.update(number, increment={"sold": 1})
        await refusal(store.update(number, expect={"sold": 0}), Conflict)
    assert len(looks) == 1
    clock.advance(1)
    await store.delete(1)
    assert len(looks) == 2


@on_servers
async def test_writes_are_right_at_once_after_the_table_is_altered(store, sql):
    def alter(column, kind):
        how = "ALTER {} TYPE {}" if sql.dialect == "postgresql" else "MODIFY {} {}"
        sql(f"ALTER TABLE tb_shop {how.format(column, kind)}")

    await store.create({"id": 1, "name": "a"})
    alter("area", "varchar(3)")
    error = await refusal(store.update(1, {"area": "four"}))
    assert str(error) == "area holds 3 characters in this table, but has 4"
    alter("area", "varchar(9)")
    assert (await store.update(1, {"area": "four"})).area == "four"
    alter("sold", "smallint")
    assert "0 to 32767" in str(await refusal(store.update(1, increment={"sold": 2**15})))

    required = {"postgresql": "ALTER area SET NOT NULL", "mysql": "MODIFY area text NOT NULL"}
    sql(f"ALTER TABLE tb_shop {required[sql.dialect]}")
    assert (await store.create({"name": "b"})).area == ""


async def test_own_fields_are_written_and_expected_like_any_column(store, sql, database):
    await store.create({"id": 1, "name": "a"})
    quoted = "`Call Me`" if sql.dialect == "mysql" else '"Call Me"'
    sql(f"ALTER TABLE tb_shop ADD {quoted} varchar(5) DEFAULT 'none'")
    kinds = {"call me": None, "order": Kind.INTEGER, "mass": Kind.FLOAT, "open": Kind.BOOLEAN}
    for name, kind in kinds.items():
        await add_field(database, name, kind)

    values = {"callMe": "12 ", "order": -MAX_INT, "mass": 1e300, "open": False}
    assert (await store.update(1, values)).own_values == values
    nulls = dict.fromkeys(values)
    made = await store.change(*(Create({"name": "b", **each}) for each in (values, nulls, {})))
    assert [each.own_values for each in made] == [values, nulls, nulls | {"callMe": "none"}]

    error = await refusal(store.update(1, nulls, expect=nulls | {"callMe": "12"}), Conflict)
    assert error.fields == list(values)
    assert (await store.update(1, nulls, expect=values)).own_values == nulls
    assert (await refusal(store.update(1, {"callMe": "\x00"}))).field == "callMe"
    if sql.dialect != "sqlite":
        assert "holds 5 characters" in str(await refusal(store.update(1, {"callMe": "123456"})))

    sql("ALTER TABLE tb_shop DROP COLUMN mass")
    assert (await store.update(1, {"open": True})).own_values["open"] is True
    assert str(await refusal(store.update(1, {"mass": 1}))) == "mass is no longer a field"


async def test_a_computed_field_is_read_after_each_change_and_never_written(store, sql, database):
    kept = "VIRTUAL" if sql.dialect == "sqlite" else "STORED"
    sql(f"ALTER TABLE tb_shop ADD twice bigint GENERATED ALWAYS AS (sold * 2) {kept}")
    await add_field(database, "twice")
    await store.create({"id": 1, "name": "a", "twice": None})
    for write in (store.create({"name": "a", "twice": 1}), store.update(1, {"twice": None})):
        assert str(await refusal(write)).startswith("twice is computed by the database")
    shops = await store.change(*[Update(1, {}, {"sold": 1})] * 2)
    assert [shop.own_values["twice"] for shop in shops] == [2, 4]


async def test_a_refusal_by_the_table_names_the_field_or_else_the_constraint(store, sql, database):
    quoted = "`Top (n)`" if sql.dialect == "mysql" else '"Top (n)"'
    sql(
        f"ALTER TABLE tb_shop ADD {quoted} int CHECK ({quoted} < 10)",
        "ALTER TABLE tb_shop ADD fee decimal(5, 2)",
    )
    for name in ("Top (n)", "fee"):
        await add_field(database, name)
    await store.create({"id": 1, "name": "a", "fee": -999.99})
    messages = [({"topN": 10}, "topN does not fit the table")]
    if sql.dialect != "sqlite":
        sql(
            "ALTER TABLE tb_shop ADD FOREIGN KEY (type_id) REFERENCES tb_shop_type (id)",
            "ALTER TABLE tb_shop ADD CONSTRAINT modest CHECK (sold <= comments)",
        )
        messages += [
            ({"typeId": "7"}, "typeId refers to no row"),
            ({"sold": 1}, "input does not fit the table, because of modest"),
            ({"fee": 1000}, "fee must be from -999.99 to 999.99, but is 1000"),
        ]
    if sql.dialect == "mysql":
        sql("ALTER TABLE tb_shop MODIFY area text CHARSET latin1")
        messages += [({"area": "茶 column 'name'"}, "area does not fit the table")]
    for patch, message in messages:
        assert str(await refusal(store.update(1, patch))) == message


@pytest.mark.parametrize("dialect", ["mysql"])
async def test_a_java_services_table_takes_every_kind_of_change(empty_sql, migrate):
    empty_sql.load("java_service.mysql.sql")
    await asyncio.to_thread(migrate, empty_sql)
    async with Database(empty_sql.url) as database:
        store = WritingStore(database)
        new = {"name": "new", "typeId": "2", "x": 1, "y": 2}
        seen = {"name": "纸鹤茶馆", "sold": 1200, "x": 120.25, "images": ["a.jpg", "b.jpg"]}
        first, second, edited, *_ = await store.change(
            Create(new), Create(new), Update(1, {}, {"sold": -1200}, seen), Delete(2), Delete(-1)
        )
        assert (first.id, second.id, first.address, edited.sold) == (4, 5, "", 0)
        assert (await refusal(store.update(1, increment={"sold": -1}))).field == "sold"
        error = await refusal(store.create({"name": "茶" * 129, "openHours": "9" * 33}))
        assert set(error.reasons) == {"name", "openHours", "typeId", "x", "y"}
