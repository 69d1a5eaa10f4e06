import asyncio
from dataclasses import replace

import pytest
from sqlalchemy import insert

from shopql.data.columns import Kind
from shopql.data.errors import BadInput, ShopqlError
from shopql.data.own_fields import OwnField
from shopql.data.sql.connections.database import Database
from shopql.data.sql.migrations import migrate
from shopql.data.sql.reads.store import Store
from shopql.data.sql.structure.own_fields import (
    Proposal,
    add_field,
    list_fields,
    remove_field,
    shops_with,
)
from support.migrating import load_0_1_0, logged_by
from support.writing import WritingStore


async def test_fields_of_each_kind_are_written_read_logged_and_hidden(database, sql):
    kinds = {
        "Order": Kind.TEXT,
        "Seat Count": Kind.INTEGER,
        "from": Kind.FLOAT,
        "ids": Kind.BOOLEAN,
    }
    for heading, kind in kinds.items():
        assert (await add_field(database, heading, kind)).needs_column
    values = {"order": "云 🍵", "seat_count": -(2**31), "from": 0.1, "ids": False}
    async with database.transaction() as connection:
        fields = tuple(await connection.run_sync(list_fields))
        await connection.execute(insert(shops_with(fields)).values(id=1, name="a", **values))
    sql.add_shops([2])
    assert fields[1] == OwnField("seatCount", "seat_count", Kind.INTEGER)

    store, told = Store(database), []
    store.listeners.append(lambda fields, _rule: told.append(fields))
    shops = await store.read([1, 2])
    assert repr(list(shops[1].own_values.values())) == repr(list(values.values()))
    assert shops[2].own_values == dict.fromkeys(["order", "seatCount", "from", "ids"])
    assert logged_by(sql, "UPDATE tb_shop SET seat_count = 7 WHERE id = 2") == [2]

    async with database.transaction() as connection:
        await connection.run_sync(remove_field, "seat_count")
    await store.read_layout()
    assert told == [fields, (fields[0], *fields[2:])]
    assert "seatCount" not in (await store.read([2]))[2].own_values
    assert not (await add_field(database, "seatCount")).needs_column
    await store.read_layout()
    assert (await store.read([2]))[2].own_values["seatCount"] == 7


async def test_an_existing_column_decides_the_type_or_is_refused(database, sql):
    columns = {
        "phone_number varchar(20)": Kind.TEXT,
        "ownerid bigint": Kind.INTEGER,
        "fee decimal(8, 2)": Kind.FLOAT,
        "mass real": Kind.FLOAT,
        "closed boolean": Kind.BOOLEAN,
    }
    for column in (*columns, "opened date"):
        sql(f"ALTER TABLE tb_shop ADD COLUMN {column}")
    for heading, kind, message in [
        ("phoneNumber", Kind.INTEGER, "can be text or list, but not int"),
        ("ownerid", Kind.FLOAT, "can be int.*, but not float"),
        ("opened", None, "is not text, JSON, a number or a boolean"),
        ("phonenumber", None, "only in case from the column phone_number.* name it phoneNumber"),
        ("owner_id", None, "only in case from the column ownerid"),
    ]:
        with pytest.raises(ShopqlError, match=message):
            await add_field(database, heading, kind)
    assert sql("SELECT name FROM shopql_field") == []

    for column, kind in columns.items():
        added = await add_field(database, column.split()[0].upper())
        assert (added.field.kind, added.needs_column) == (kind, False)
    with pytest.raises(ShopqlError, match="only in case from the field phoneNumber"):
        await add_field(database, "PHONENUMBER")


@pytest.mark.parametrize("dialect", ["sqlite"])
async def test_taken_names_and_ambiguous_columns_are_refused(database, sql):
    for name in ("Name", "avg_price", "AVGPRICE", "type", "typeIds", "data", "expire_time"):
        with pytest.raises(ShopqlError, match=r"The name \w+ is taken"):
            await add_field(database, name)
    sql("ALTER TABLE tb_shop ADD COLUMN shopNo TEXT", "ALTER TABLE tb_shop ADD COLUMN shop_no TEXT")
    with pytest.raises(ShopqlError, match="could mean any of the columns shopNo, shop_no"):
        await add_field(database, "shop_no")
    with pytest.raises(ShopqlError, match="at most 2000 characters"):
        await add_field(database, "note", description="a" * 2001)


@pytest.mark.parametrize("dialect", ["sqlite"])
@pytest.mark.parametrize("column", ["_notes", "notes_", "notes$"])
async def test_a_column_marked_as_private_is_published_only_by_its_exact_name(
    database, sql, column
):
    sql(f"ALTER TABLE tb_shop ADD COLUMN {column} TEXT")
    with pytest.raises(ShopqlError, match="differs only in punctuation"):
        await add_field(database, "notes")
    assert (await add_field(database, column)).field == OwnField("notes", column, Kind.TEXT)
    # A field keeps its column, whatever columns appear beside it.
    sql("ALTER TABLE tb_shop ADD COLUMN notes TEXT")
    assert (await add_field(database, "notes", description="Public.")).field.column == column


async def test_a_generated_column_is_read_but_not_written(database, sql):
    how = "STORED" if sql.dialect == "postgresql" else "VIRTUAL"
    sql(f"ALTER TABLE tb_shop ADD COLUMN twice integer GENERATED ALWAYS AS (2 * sold) {how}")
    await add_field(database, "twice")
    store = WritingStore(database)
    shop = await store.create({"name": "a", "sold": 2, "twice": None})
    assert (await store.update(shop.id, {"sold": 3}, expect={"twice": 4})).own_values["twice"] == 6
    with pytest.raises(BadInput, match="twice is computed by the database"):
        await store.update(shop.id, {"twice": 1})


@pytest.mark.parametrize("dialect", ["postgresql"])
async def test_an_identity_column_is_written_only_if_the_table_allows_it(database, sql):
    sql(
        "ALTER TABLE tb_shop ADD COLUMN serial integer GENERATED ALWAYS AS IDENTITY",
        "ALTER TABLE tb_shop ADD COLUMN ticket integer GENERATED BY DEFAULT AS IDENTITY",
        "DROP SEQUENCE tb_shop_id_seq CASCADE",
        "ALTER TABLE tb_shop ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY",
    )
    await add_field(database, "serial")
    await add_field(database, "ticket")
    store = WritingStore(database)
    shop = await store.create({"name": "a", "serial": None, "ticket": 7})
    assert shop.own_values == {"serial": 1, "ticket": 7}
    with pytest.raises(BadInput, match="serial is computed by the database"):
        await store.update(shop.id, {"serial": 2})
    with pytest.raises(BadInput, match=r"id is computed by .*; serial is computed by"):
        await store.create({"id": 5, "name": "b", "serial": 2})


async def test_adding_again_changes_only_what_is_given(database):
    description = 'It\'s "🍵" %s :name \\'
    first = await add_field(database, "seats", Kind.INTEGER, description)
    again = await add_field(database, "Seats")
    assert again == Proposal(first.field, needs_column=False, listed=first.field)
    await add_field(database, "seats", description="Indoors.")
    async with database.transaction() as connection:
        assert await connection.run_sync(list_fields) == {
            replace(first.field, description="Indoors."): None
        }


async def test_commands_that_race_add_one_column(database, sql):
    added = await asyncio.gather(*(add_field(database, "award") for _ in range(2)))
    assert sorted(each.needs_column for each in added) == [False, True]


@pytest.mark.parametrize("dialect", ["mysql"])
async def test_a_bit_is_false_when_it_is_zero(database, sql):
    sql("ALTER TABLE tb_shop ADD COLUMN open bit(1)")
    table = shops_with(((await add_field(database, "open")).field,))
    async with database.transaction() as connection:
        await connection.execute(insert(table).values(id=1, name="a", open=False))
    assert (await Store(database).read([1]))[1].own_values == {"open": False}


async def test_shops_are_served_without_a_lost_list_which_migrate_makes_anew(database, sql):
    await add_field(database, "award")
    sql.add_shops([1])
    store = Store(database)
    await store.read_layout()
    sql("DROP TABLE shopql_field")
    await store.read_layout()
    assert (await store.read([1]))[1].own_values == {}
    with pytest.raises(ShopqlError, match=r"shopql_field is missing\. Run: shopql migrate"):
        await add_field(database, "award")
    assert (await migrate(database))[0] == "Added table shopql_field"
    assert not (await add_field(database, "award")).needs_column


@pytest.mark.parametrize("dialect", ["postgresql"])
async def test_a_user_of_0_1_0_needs_no_new_grant(empty_sql):
    load_0_1_0(empty_sql)
    user = f"server_of_{empty_sql.name}"
    empty_sql(f"CREATE USER {user}", f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {user}")
    async with Database(empty_sql.url) as database:
        await migrate(database)
        await add_field(database, "award")
    async with Database(empty_sql.url_as(user)) as database:
        assert [field.name for field in (await Store(database).read_layout()).own_fields] == [
            "award"
        ]
        with pytest.raises(ShopqlError, match=r"must be owner.*must be allowed .* alter tb_shop"):
            await add_field(database, "seats")


@pytest.mark.parametrize("dialect", ["mysql"])
async def test_a_column_that_would_stop_writers_is_left_to_the_user(database, sql):
    sql("ALTER TABLE tb_shop ENGINE = MyISAM")
    with pytest.raises(ShopqlError, match="add the column seat_count yourself"):
        await add_field(database, "seatCount")


@pytest.mark.parametrize("dialect", ["mysql"])
async def test_a_user_who_may_not_alter_the_table_can_publish_a_column(sql):
    user = f"writer_of_{sql.name}"
    sql(
        "ALTER TABLE tb_shop ADD COLUMN award TEXT",
        f"CREATE USER {user}@localhost",
        f"GRANT SELECT, INSERT, UPDATE, DELETE ON {sql.name}.* TO {user}@localhost",
        f"GRANT SELECT ON performance_schema.* TO {user}@localhost",
    )
    async with Database(sql.url_as(user)) as database:
        await add_field(database, "award")
        with pytest.raises(ShopqlError, match=r"must be allowed .* alter tb_shop"):
            await add_field(database, "seats")
        sql(f"GRANT ALTER ON {sql.name}.tb_shop TO {user}@localhost")
        assert (await add_field(database, "seats")).needs_column
