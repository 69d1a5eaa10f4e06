"""Which rows a rule hides, and which rule another service's table gets."""

import pytest

from shopql.data.errors import Unavailable
from shopql.data.records import CACHED_SHOP_BYTES
from shopql.data.sql.connections.database import Database
from shopql.data.sql.migrations import migrate
from shopql.data.sql.reads.store import Store
from shopql.data.sql.structure.hiding import store_rule
from support.java_service import create_zoneless_table

TEXTS = (
    ["''", "' '", "'0'", "'n'", "'N'", "'No'", "'FALSE'"],
    ["'1'", "'y'", "'ñ'", "'00'", "'-'", "'none'", "'null'"],
)
# By type, the values that are unset besides null, and some that are set.
COMMON = {
    "varchar(9)": TEXTS,
    "char(5)": TEXTS,
    "boolean": (["FALSE"], ["TRUE"]),
    "bigint": (["0"], ["1", "-1", "10", "1700000000000"]),
    "decimal(6, 2)": (["0.00"], ["0.01", "100"]),
    "double precision": (["0", "-0.0"], ["1e-30"]),
    "date": ([], ["'2024-01-01'"]),
}
TYPES = {
    "sqlite": {
        "": (["0", "0.0", "'0'", "x''", "'0000-00-00 00:00:00'"], ["0.5", "'x'", "x'01'"]),
        "datetime": (["0", "''", "'0000-00-00'"], ["'2024-01-01 10:00:00'", "1700000000"]),
    },
    "postgresql": {
        "timestamptz": ([], ["now()", "'infinity'", "'epoch'"]),
        "bit(1)": (["B'0'"], ["B'1'"]),
        "jsonb": (["'null'", "'false'", "'0'", "'[]'", "'{}'", "'\"\"'"], ["'true'", "'[0]'"]),
        "integer[]": (["'{}'"], ["'{0}'"]),
        "bytea": (["''"], ["'x'"]),
        "uuid": ([], ["gen_random_uuid()"]),
        "real": (["0"], ["'NaN'"]),
    },
    "mysql": {
        "datetime(3)": (["'0000-00-00 00:00:00'"], ["'2024-01-01 10:00:00'"]),
        "timestamp NULL": (["0"], ["now()"]),
        "bit(1)": (["0"], ["1"]),
        "tinyint(1)": (["0"], ["1", "2"]),
        "int(4) unsigned zerofill": (["0"], ["1"]),
        "enum('Y', 'N')": (["'N'"], ["'Y'"]),
        "json": (["'false'", "'0'"], ["'true'"]),
        "blob": (["''"], ["x'01'", "x'ff'"]),
    },
}


async def shown(store, ids):
    await store.read_layout()
    return [i for i, shop in (await store.read(ids)).items() if shop]


async def test_what_is_unset_in_each_type_of_column(database, sql):
    ids, store = range(1, 16), Store(database)
    sql.add_shops(ids)
    for number, (type_, (unset, set_)) in enumerate((COMMON | TYPES[sql.dialect]).items()):
        column, values = f"c{number}", ["NULL", *unset, *set_]
        sql(
            *(["SET sql_mode = ''"] if sql.dialect == "mysql" else []),  # to allow zero dates
            f"ALTER TABLE tb_shop ADD COLUMN {column} {type_}",
            *(f"UPDATE tb_shop SET {column} = {v} WHERE id = {i}" for i, v in enumerate(values, 1)),
        )
        for word, wanted in (("when", ["NULL", *unset]), ("unless", set_)):
            await store_rule(database, word, column)
            assert [values[i - 1] for i in await shown(store, ids[: len(values)])] == wanted, type_


async def test_a_rule_holds_for_large_shops_and_fails_closed_without_its_column(database, sql):
    column = "`Is :off %`" if sql.dialect == "mysql" else '"Is :off %"'
    sql.add_shops([1, 2, 3])
    sql(
        f"ALTER TABLE tb_shop ADD COLUMN {column} integer",
        f"UPDATE tb_shop SET {column} = 1 WHERE id = 1",
        f"UPDATE tb_shop SET name = '{'x' * (CACHED_SHOP_BYTES + 1)}' WHERE id = 2",
    )
    await store_rule(database, "unless", column[1:-1])
    store = Store(database)
    assert await shown(store, [1, 2, 3]) == [1]
    assert await store.read_large(2) is None
    assert [ids async for ids in store.scan_ids()] == [[1]]
    assert (await (await store.read([2], with_hidden=True))[2]).id == 2

    sql(f"ALTER TABLE tb_shop RENAME COLUMN {column} TO renamed")
    with pytest.raises(Unavailable, match="the rule for hiding shops cannot be applied"):
        await store.read([3])
    assert (await store.read([3], with_hidden=True))[3].id == 3


@pytest.mark.parametrize("table", ["shopql_field", "shopql_log", "shopql_change", "shopql_version"])
async def test_the_rule_outlasts_the_loss_of_another_table(database, sql, table):
    sql.add_shops([1, 2])
    sql("UPDATE tb_shop SET open_hours = CASE id WHEN 1 THEN '24/7' END")
    await store_rule(database, "unless", "open_hours")
    sql(f"DROP TABLE {table}")
    await migrate(database)
    assert await shown(Store(database), [1, 2]) == [1]


@pytest.mark.parametrize(
    "losses",
    [
        ["DROP TABLE shopql_hiding"],
        ["DELETE FROM shopql_hiding"],
        [f"DROP TABLE shopql_{each}" for each in ("hiding", "version", "log", "change")],
        [f"DROP TABLE shopql_{each}" for each in ("hiding", "version", "log", "field")],
        [f"DROP TABLE shopql_{each}" for each in ("hiding", "version", "field", "change")],
        [f"DROP TABLE shopql_{each}" for each in ("hiding", "log", "field", "change")],
    ],
)
async def test_no_shop_is_served_from_when_the_rule_is_lost_until_one_is_set(database, sql, losses):
    sql.add_shops([1])
    await store_rule(database, "unless", "open_hours")
    running = Store(database)
    assert await shown(running, [1]) == []
    sql(*losses)
    with pytest.raises(Unavailable):
        await shown(running, [1])
    await migrate(database)
    assert await migrate(database) == []
    with pytest.raises(Unavailable):
        await shown(Store(database), [1])
    await store_rule(database, "off", "")
    assert await shown(running, [1]) == [1]


async def test_a_services_mark_of_deletion_hides_by_default(empty_sql):
    sql = empty_sql
    create_zoneless_table(sql)
    sql.add_shops([1, 2])
    async with Database(sql.url) as database:
        await migrate(database)
        store = Store(database)
        assert await shown(store, [1, 2]) == [1, 2]
        sql("ALTER TABLE tb_shop ADD DEL_FLAG char(1) DEFAULT '0'")
        sql("UPDATE tb_shop SET del_flag = '2' WHERE id = 2")
        assert await shown(store, [1, 2]) == [1]

        # The guess was stored. So it holds for the last shop too, and needs its column.
        sql("UPDATE tb_shop SET del_flag = '2'")
        assert await shown(Store(database), [1, 2]) == []
        sql("ALTER TABLE tb_shop RENAME COLUMN del_flag TO deleted")
        with pytest.raises(Unavailable):
            await shown(Store(database), [1, 2])

        await store_rule(database, "off", "")
        assert await shown(store, [1, 2]) == [1, 2]


@pytest.mark.parametrize("dialect", ["sqlite"])
async def test_shopqls_own_table_gets_no_rule_by_default(database, sql):
    sql.add_shops([1, 2])
    sql("ALTER TABLE tb_shop ADD deleted boolean", "UPDATE tb_shop SET deleted = (id = 2)")
    assert await shown(Store(database), [1, 2]) == [1, 2]
