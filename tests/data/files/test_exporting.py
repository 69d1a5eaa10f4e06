import asyncio
import csv
import re
import sys
from datetime import UTC, datetime
from random import Random

import pytest
from sqlalchemy import insert, select

from shopql.data.columns import MAX_INT, Kind
from shopql.data.errors import ShopqlError
from shopql.data.files import literal
from shopql.data.files.exporting import export_file
from shopql.data.files.importing import import_file
from shopql.data.files.options import Options
from shopql.data.ids import MAX_ID, MIN_ID
from shopql.data.records import from_epoch_millis
from shopql.data.sql.connections.database import Database
from shopql.data.sql.structure.own_fields import add_field, shops_with
from shopql.data.sql.structure.tables import shop_types
from support.databases import sqlite_database

sqlite_only = pytest.mark.parametrize("dialect", ["sqlite"])

OWN = {"group": Kind.TEXT, "seats": Kind.INTEGER, "rating": Kind.FLOAT, "wifi": Kind.BOOLEAN}
OWN["tags"] = Kind.LIST
PIECES = [*"=+-@'\";,|\\ \t\r\n＝\ufeff\u2028\x85", "null", "NULL", "\\N", "NaN", "[", "name", "0"]
TYPES = {MIN_ID: "Cafe", 0: "CAFE", 7: " =null", 2**53 + 1: ""}


def random_text(random):
    def letter():
        return chr(random.randint(*random.choice([(1, 255), (256, 0xD7FF), (0xE000, 0x10FFFF)])))

    count = random.randint(0, 5)
    return "".join(
        random.choice(PIECES) if random.random() < 0.7 else letter() for _ in range(count)
    )


def random_shop(random, shop_id):
    """Another program may have stored what the API would refuse, such as an empty name."""

    def one_of(*values):
        return random.choice(values)

    def whole(low, high):
        return one_of(low, high, random.randint(low, high))

    def real(largest):
        return one_of(None, 0.0, 5e-324, largest, random.uniform(-1, 1) * largest, random.random())

    texts = ["images", "area", "address", "open_hours", "group"]
    return {
        "id": shop_id,
        "name": random_text(random),
        "type_id": one_of(*TYPES, 8, None),
        **{column: one_of(None, random_text(random), random_text(random)) for column in texts},
        "x": real(999.0),
        "y": real(90.0),
        "avg_price": one_of(None, whole(0, MAX_INT)),
        **{column: whole(-9, MAX_INT) for column in ("sold", "comments")},
        "score": one_of(whole(0, 5), 99),
        **{  # MySQL's TIMESTAMP holds these years.
            column: one_of(None, from_epoch_millis(whole(1000, MAX_INT * 1000)))
            for column in ("create_time", "update_time")
        },
        "seats": one_of(None, whole(-MAX_INT, MAX_INT)),
        "rating": real(sys.float_info.max),
        "wifi": one_of(None, True, False),
    }


@pytest.fixture(scope="module")
def random_shops():
    """They go through in one file, as a new database for each is slow."""
    random = Random(16)
    ids = [MIN_ID, MAX_ID, 0, *(random.randint(MIN_ID, MAX_ID) for _ in range(400))]
    return [random_shop(random, shop_id) for shop_id in ids]


def test_guarding_text_can_be_undone():
    random = Random(16)
    for text in (random_text(random) for _ in range(5000)):
        assert literal.unguard(literal.guard(text)) == text


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".geojson"])
async def test_an_export_gives_the_same_shops_in_an_empty_database(
    sql, database, migrate, random_shops, tmp_path, suffix
):
    table = shops_with(tuple([(await add_field(database, *each)).field for each in OWN.items()]))
    async with database.transaction() as connection:
        types = [{"id": i, "name": name, "icon": name, "sort": -1} for i, name in TYPES.items()]
        await connection.execute(insert(shop_types), types)
        await connection.execute(insert(table), random_shops)

    async def contents(of):
        queries = [select(table), select(shop_types.c.id, shop_types.c.name)]
        return [await of.read(of.upkeep, query.order_by("id")) for query in queries]

    shops_file, types_file = tmp_path / f"shops{suffix}", tmp_path / f"types{suffix}"
    assert await export_file(database, shops_file) == len(random_shops) > 300
    assert await export_file(database, types_file, types=True) == len(TYPES)
    for file, options in [(shops_file, Options()), (types_file, Options(types=True))]:
        summary = await import_file(database, file, options)
        assert (summary.added, summary.updated, summary.ignored_columns) == (0, 0, [])

    (tmp_path / "empty").mkdir()
    is_sqlite = sql.dialect == "sqlite"
    empty = sqlite_database(tmp_path / "empty") if is_sqlite else sql.server.new_database()
    await asyncio.to_thread(migrate, empty)
    async with Database(empty.url) as other:
        await import_file(other, shops_file, Options())
        assert await contents(other) == await contents(database)
        await import_file(other, types_file, Options(types=True))
    for query in ("SELECT id, name, icon, sort FROM tb_shop_type", "SELECT * FROM shopql_field"):
        assert sorted(empty(query)) == sorted(sql(query))


@sqlite_only
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,a,1,Tea,4.5,1,2", "'4.5': it must be a whole number"),
        ("1,a,1,Tea,98,1,2", "score must be from 0 to 50"),
        (",b,1,Tea,98,1,2", "score must be from 0 to 50"),
        ("1,',1,Tea,99,1,2", "name must not be empty"),
        ("1,a\0,1,Tea,99,1,2", r"name must not hold the character U\+0000"),
        ("1,a,1,Tea,99,1,", "y must be given together with x"),
        ("1,a,1,Cake,99,1,2", "that id belongs to 'Tea'.*--map typeId=.*--map type="),
    ],
)
async def test_what_was_typed_into_an_export_follows_the_rules(load, row, message):
    header = "shopql_export,id,name,typeId,type,score,x,y\nv1,"
    assert (await load(header + "1,a,1,Tea,99,1,2")).added == 1
    assert (await load(header + "1,renamed,1,Tea,99,1,2", dry_run=True)).updated == 1
    with pytest.raises(ShopqlError, match=message):
        await load(header + row)


@pytest.mark.parametrize("dialect", ["sqlite", "mysql"])
@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
async def test_a_stored_nul_character_is_restored(sql, database, tmp_path, suffix):
    async with database.transaction() as connection:
        await connection.execute(insert(shops_with(())), {"id": 1, "name": "a\0b"})
    await export_file(database, file := tmp_path / f"shops{suffix}")
    assert (await import_file(database, file, Options())).unchanged == 1
    sql("DELETE FROM tb_shop")
    await import_file(database, file, Options())
    assert sql("SELECT name FROM tb_shop") == [("a\0b",)]


@pytest.mark.parametrize("dialect", ["postgresql"])
async def test_a_nul_character_is_named_where_the_table_cannot_hold_it(load):
    with pytest.raises(ShopqlError, match=r"line 2, column 'name'.*U\+0000"):
        await load("id,name,shopql_export\n1,a\0b,v1")


@sqlite_only
async def test_excel_reads_the_letters_and_finds_no_formula(sql, database, tmp_path):
    texts = ["=1+1", "+1", "-1+1", "@A1", "\t=1", "\r=1", " =1", "a;=1", "a\n=1", 'a;"=1', "茶"]
    async with database.transaction() as connection:
        await connection.execute(insert(shops_with(())), [{"name": text} for text in texts])
    await export_file(database, tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_bytes().startswith(b"\xef\xbb\xbfid,name,")
    for delimiter in ",;":  # Excel takes the one that the computer's region uses
        with (tmp_path / "a.csv").open(newline="") as file:
            cells = [cell for row in csv.reader(file, delimiter=delimiter) for cell in row]
        assert [cell for cell in cells if re.match(r"\s*[-=+@]", cell)] == []


async def test_an_export_is_one_snapshot_and_holds_no_writer_up(sql, database, tmp_path):
    sql.add_shops(range(1, 2501))

    def change_everything(count):
        if count == 1000:
            sql("UPDATE tb_shop SET name = 'new'", "DELETE FROM tb_shop WHERE id = 2500")

    await export_file(database, tmp_path / "a.jsonl", on_progress=change_everything)
    assert (tmp_path / "a.jsonl").read_text().count('"name":"old"') == 2500
    assert sql("SELECT count(*) FROM tb_shop WHERE name = 'new'") == [(2499,)]


@sqlite_only
async def test_a_failed_export_leaves_the_last_one_as_it_was(sql, database, tmp_path):
    sql.add_shops(range(1, 1501))
    (folder := tmp_path / "out").mkdir()
    (file := folder / "a.csv").write_text("the last one")
    file.chmod(0o600)
    sql("UPDATE tb_shop SET create_time = 'soon' WHERE id = 1500")
    with pytest.raises(ShopqlError, match="id 1500 has 'soon' as its createTime"):
        await export_file(database, file)
    assert [each.read_text() for each in folder.iterdir()] == ["the last one"]

    sql("DELETE FROM tb_shop WHERE id = 1500")
    await export_file(database, file)
    assert (list(folder.iterdir()), file.stat().st_mode & 0o777) == ([file], 0o600)
    with pytest.raises(ShopqlError, match=r"must end in one of \.csv"):
        await export_file(database, folder / "a.xlsx")


@sqlite_only
async def test_an_export_publishes_no_column_unasked(load, sql):
    sql("ALTER TABLE tb_shop ADD COLUMN phone TEXT")
    content = "id,name,phone,shopql_export\n1,a,007,v1 phone:text"
    with pytest.raises(ShopqlError, match=r"--keep phone.*--map phone="):
        await load(content)
    await load(content, mapping=["phone="])
    assert (sql("SELECT phone FROM tb_shop"), sql("SELECT * FROM shopql_field")) == ([(None,)], [])
    await load(content, keep=["phone"])
    assert sql("SELECT phone FROM tb_shop") == [("007",)]
    with pytest.raises(ShopqlError, match="this version of shopql does not write"):
        await load(content.replace("v1", "v2"))


@pytest.mark.parametrize("dialect", ["mysql"])
async def test_a_java_services_table_is_exported_with_its_true_times(empty_sql, migrate, tmp_path):
    empty_sql.load("java_service.mysql.sql")
    await asyncio.to_thread(migrate, empty_sql)
    async with Database(empty_sql.url) as database:
        await export_file(database, tmp_path / "a.csv")
        assert (await import_file(database, tmp_path / "a.csv", Options())).unchanged == 3
    with (tmp_path / "a.csv").open() as file:
        first = next(csv.DictReader(file))
    assert (first["sold"], first["type"]) == ("1200", "茶馆")
    assert datetime.fromisoformat(first["createTime"]) == datetime(2024, 3, 1, 8, 30, 5, tzinfo=UTC)


@pytest.mark.parametrize(
    ("dialect", "single", "long"), [("postgresql", "real", 1234567.9), ("mysql", "float", 1234570)]
)
async def test_a_single_float_has_the_digits_that_the_database_shows(
    sql, database, tmp_path, single, long
):
    sql(f"ALTER TABLE tb_shop ADD fee {single}")
    await add_field(database, "fee")
    rows = "(1, 'a', 4.1), (2, 'b', 1234567.9), (3, 'c', -1e-10), (4, 'd', 0), (5, 'e', NULL)"
    sql(f"INSERT INTO tb_shop (id, name, fee) VALUES {rows}")
    await export_file(database, file := tmp_path / "shops.csv")
    fees = [row["fee"] for row in csv.DictReader(file.read_text().splitlines())]
    assert [fee and float(fee) for fee in fees] == [4.1, long, -1e-10, 0, ""]
    assert (await import_file(database, file, Options())).unchanged == 5
