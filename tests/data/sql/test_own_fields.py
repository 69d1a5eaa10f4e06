from sqlalchemy import insert

from shopql.data.columns import Kind
from shopql.data.own_fields import OwnField
from shopql.data.sql.own_fields import add_field, hide_field, read_own_fields, shops_with
from shopql.data.sql.store import Store
from support.migrating import logged_by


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
        fields = await read_own_fields(connection)
        await connection.execute(insert(shops_with(fields)).values(id=1, name="a", **values))
    sql.add_shops([2])
    assert fields[1] == OwnField("seatCount", "seat_count", Kind.INTEGER)

    store, told = Store(database), []
    store.own_fields.listeners.append(told.append)
    shops = await store.read([1, 2])
    assert repr(list(shops[1].own_values.values())) == repr(list(values.values()))
    assert shops[2].own_values == dict.fromkeys(["order", "seatCount", "from", "ids"])
    assert logged_by(sql, "UPDATE tb_shop SET seat_count = 7 WHERE id = 2") == [2]

    async with database.transaction() as connection:
        await hide_field(connection, "seat_count")
    await store.read_layout()
    assert told == [fields, (fields[0], *fields[2:])]
    assert "seatCount" not in (await store.read([2]))[2].own_values
    assert not (await add_field(database, "seatCount")).needs_column
    await store.read_layout()
    assert (await store.read([2]))[2].own_values["seatCount"] == 7
