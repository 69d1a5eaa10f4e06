"""Importing into a table that already has shops."""

import asyncio
from contextlib import nullcontext

import pytest

from shopql.data.errors import ShopqlError
from shopql.data.files import importing
from shopql.data.files.changes.writer import Writer
from shopql.data.files.options import Options
from shopql.data.sql.connections.database import Database
from support.java_service import create_zoneless_table

sqlite_only = pytest.mark.parametrize("dialect", ["sqlite"])

LONG_AGO = "UPDATE tb_shop SET update_time = '2020-06-01 00:00:00'"
RECENT = "SELECT id FROM tb_shop WHERE update_time > '2021-01-01' ORDER BY id"


def counts(summary):
    return summary.added, summary.updated, summary.unchanged, summary.deleted


def numbered(names):
    return "id,name\n" + "".join(f"{n},{name}\n" for n, name in enumerate(names, 1))


async def test_a_weekly_file_without_ids_changes_only_what_differs(load, sql):
    header = "name,address,x,y,sold,type\n"
    week = "twin,1 Elm,1.5,2.5,1,Tea\n" * 2 + "Café,,,,3,\nmoved,2 Elm,1.1,2.2,4,Tea\nsame,,,,5,\n"
    assert counts(await load(header + week)) == (5, 0, 0, 0)
    sql(LONG_AGO)
    logged = sql("SELECT count(*) FROM shopql_change")
    assert counts(await load(header + week)) == (0, 0, 5, 0)
    assert sql("SELECT count(*) FROM shopql_change") == logged

    # The third twin is new. So is CAFE, although MySQL's collation takes it for Café.
    week = week.replace("Café", "CAFE").replace("1.1", "1.2").replace(",5,", ",6,")
    summary = await load(header + week + "twin,1 Elm,1.5,2.5,1,Tea", delete_missing=True)
    assert counts(summary) == (3, 1, 2, 2)
    assert sql("SELECT id, sold FROM tb_shop WHERE id <= 5 ORDER BY id") == [(1, 1), (2, 1), (5, 6)]
    assert [i for (i,) in sql(RECENT) if i <= 5] == [5]


async def test_a_change_gets_a_new_time_unless_the_file_gives_one(load, sql):
    await load(numbered("abcd"))
    sql(LONG_AGO)
    rows = "1,a,\n2,B,\n3,C,2020-02-02 00:00:00.123456\n4,d,2020-03-03"
    assert counts(await load(f"id,name,updateTime\n{rows}")) == (0, 3, 1, 0)
    assert sql(RECENT) == [(2,)]
    assert counts(await load(f"id,name,updateTime\n{rows}")) == (0, 0, 4, 0)


@sqlite_only
async def test_rows_are_matched_across_pages_and_never_to_a_shop_that_an_id_claims(load, sql):
    await load(numbered(["same"] * 5500))
    summary = await load("id,name,sold\n" + ",same,1\n" * 5500 + "1,same,2")
    assert counts(summary) == (1, 5500, 0, 0)
    assert sql("SELECT id FROM tb_shop WHERE sold <> 1") == [(1,)]


@sqlite_only
async def test_a_shop_that_was_stored_with_null_words_or_at_zero_zero_is_found(load, sql):
    sql("INSERT INTO tb_shop (name, address, x, y) VALUES ('a', 'null', 0, 0)")
    assert counts(await load("name,address,x,y\na,null,0,0")) == (0, 1, 0, 0)
    assert sql("SELECT address, x FROM tb_shop") == [(None, None)]


@sqlite_only
async def test_a_difference_that_cannot_be_seen_does_not_make_another_shop(load):
    await load("name,address\nCafé Otter,1 Elm")
    assert counts(await load("name,address\nCafe\u0301\xa0Otter,1 Elm ")) == (0, 1, 0, 0)


@sqlite_only
async def test_a_file_of_changes_needs_no_names_even_below_a_title(load):
    await load(numbered("ab"))
    assert counts(await load("This week,,\nid,sold,note\n1,5,x\n2,0,name")) == (0, 1, 1, 0)


@sqlite_only
async def test_one_coordinate_may_change_but_not_be_left_alone(load, sql):
    await load("id,name,x,y\n1,a,1,2\n2,b,,\n3,c,1,2")
    assert (await load("id,x\n1,5\n2,5\n3,", skip_bad=True)).skipped == 2
    assert sql("SELECT x, y FROM tb_shop ORDER BY id") == [(5, 2), (None, None), (1, 2)]


@sqlite_only
async def test_a_key_matches_by_other_fields(load, sql):
    await load("name,area,address\na,north,1\na,south,2")
    summary = await load("name,area,address\na,south,3\na,west,4", key=["name", "Area"])
    assert counts(summary) == (1, 1, 0, 0)
    assert sql("SELECT address FROM tb_shop ORDER BY id") == [("1",), ("3",), ("4",)]
    assert (await load("address,sold\n4,9", key=["address"])).updated == 1

    for content, key, message in [
        ("name,area\nb,c\nb,d", "name", "lines 2 and 3 both have 'b'"),
        ("name,area\na,c", "name", "the ids 1 and 2 both have 'a'"),
        ("name,area\na,", "area", "line 2: the row has no value for --key area"),
        ("name\na", "name,area", "--key area: no column"),
        ("name\na", "phone", "--key phone: it must name fields"),
        ("id,name,area\n1,a,south", "area", "do not name the same stored row"),
    ]:
        with pytest.raises(ShopqlError, match=message):
            await load(content, key=key.split(","))


@sqlite_only
async def test_ids_that_would_rename_most_shops_stop_the_import(load, sql):
    await load(numbered("abcdefghij"))
    with pytest.raises(ShopqlError, match=r"5 of the 9 .*'a' to 'A'.*--overwrite.*--map id="):
        await load(numbered("ABCDEfghi"), skip_bad=True)
    assert (await load(numbered("ABCD"), dry_run=True)).updated == 4
    assert (await load(numbered("ABCDEfghij"), dry_run=True)).updated == 5
    with pytest.raises(ShopqlError, match="5 of the 5"):
        await load(numbered("ABCDE"), key=["id"])
    assert sql("SELECT name FROM tb_shop WHERE id = 1") == [("a",)]
    assert (await load(numbered("ABCDE"), overwrite=True)).updated == 5


def five(header, row):
    return "\n".join([header, *(row.replace("#", str(n)) for n in range(1, 6))])


@sqlite_only
@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("name,sold", "shop #,1"),
        ("name,address", "SHOP #,# Elm"),
        ("name,x,y", "shop #,#.1234,50"),
        ("name,y,x,address", "shop #,#.12341,50,# Elm Street"),
    ],
)
async def test_a_file_that_would_double_its_shops_is_stopped(load, header, row):
    await load(five("name,address,x,y", "shop #,# Elm,#.12341,50"))
    with pytest.raises(ShopqlError, match=r"on line 2.*--key name.*--overwrite"):
        await load(five(header, row))
    assert (await load(five(header, row), overwrite=True)).added == 5


@sqlite_only
async def test_more_branches_of_a_chain_are_no_doubles(load):
    await load(five("name,address,x,y", "chain,# Elm,#,50") + "\nchain,,,")
    assert (await load(five("name,address,x,y", "chain,# Oak,#,51"))).added == 5
    assert (await load(five("name,x,y", "chain,#,52"))).added == 5


async def test_twins_keep_their_own_values_whatever_the_files_order(load, sql):
    header, listed = "name,area,type,sold\n", "SELECT id, area, sold FROM tb_shop ORDER BY id"
    rows = ["a,north,Tea,1", "a,south,Tea,2", "a,south,Tea,3", "a,south,Bar,3", "b,east,,4"]
    await load(header + "\n".join(rows))
    assert counts(await load(header + "\n".join(reversed(rows)))) == (0, 0, 5, 0)

    rows = "b,west,,5\nb,east,,4\na,south,Bar,9\na,south,Tea,3\na,north,Tea,7"
    assert counts(await load(header + rows, delete_missing=True)) == (1, 2, 2, 1)
    assert sql(listed)[:4] == [(1, "north", 7), (3, "south", 3), (4, "south", 9), (5, "east", 4)]


@sqlite_only
async def test_deleting_is_held_back_when_the_file_may_be_incomplete(load, sql):
    await load(numbered("abcd"))
    with pytest.raises(ShopqlError, match=r"3 of the 4 .*--overwrite"):
        await load(numbered("A"), delete_missing=True)
    sql("CREATE UNIQUE INDEX own_rule ON tb_shop (name)")
    for last in ("", "a"):  # the first is bad by shopql's rules, and the second by the table's
        summary = await load(numbered(["a", "b", last]), delete_missing=True, skip_bad=True)
        assert (summary.skipped, summary.deleted, summary.deletions) == (1, 0, [])
    assert sql("SELECT name FROM tb_shop ORDER BY id") == [(name,) for name in "abcd"]
    assert (await load(numbered("ab"), delete_missing=True)).deleted == 2
    assert (await load("id,name\n9,a", delete_missing=True, overwrite=True)).deleted == 2


async def test_a_dry_run_gives_the_same_summary_while_another_holds_the_lock(load, sql):
    await load("name,sold\na,1\nb,2\nc,3")
    content = "name,sold,type,Award\na,1,,\nb,5,Tea,gold\nd,4,Cake,"
    options = {"delete_missing": True, "keep": ["Award"]}
    before = sql("SELECT * FROM tb_shop ORDER BY id")
    with sql.session() as other:
        other("BEGIN")
        other("UPDATE tb_shop SET sold = 0")
        planned = await load(content, dry_run=True, **options)
        other("ROLLBACK")
    assert sql("SELECT * FROM tb_shop ORDER BY id") == before
    assert sql("SELECT name FROM tb_shop_type") == sql("SELECT name FROM shopql_field") == []
    assert counts(planned) == (1, 1, 1, 1)
    assert planned.updates == [
        (3, "id 2, 'b': type none -> 'Tea', sold 2 -> 5, award none -> 'gold'")
    ]
    assert await load(content, **options) == planned


async def test_a_shop_that_is_added_meanwhile_is_not_missing(sql, database, tmp_path):
    sql.add_shops([1, 2, 3])
    (tmp_path / "shops.csv").write_text(numbered(["old", "old"]) + "\n,new" * 999)

    def add_one(stage, _):
        if stage == "read":
            sql.add_shops([4], "meanwhile")

    options = Options(delete_missing=True)
    await importing.import_file(database, tmp_path / "shops.csv", options, on_progress=add_one)
    assert sql("SELECT id FROM tb_shop WHERE name <> 'new' ORDER BY id") == [(1,), (2,), (4,)]


async def test_no_shop_gets_a_type_that_is_deleted_meanwhile(sql, database, tmp_path):
    sql("INSERT INTO tb_shop_type (id, name) VALUES (1, 'Tea')")
    (tmp_path / "shops.csv").write_text("name,type" + "\nnew,Tea" * 1000)

    def delete(stage, _):
        if stage == "read":
            sql("DELETE FROM tb_shop_type")

    with pytest.raises(ShopqlError, match="'Tea' was deleted"):
        await importing.import_file(database, tmp_path / "shops.csv", Options(), on_progress=delete)
    assert sql("SELECT count(*) FROM tb_shop") == [(0,)]


@pytest.fixture
def before_writing(sql, monkeypatch):
    """`before_writing(statement)` has someone else run it once an import has made its plan."""
    carry_out = importing._carry_out

    def arrange(statement):
        async def late(*arguments):
            sql(statement)
            await carry_out(*arguments)

        monkeypatch.setattr(importing, "_carry_out", late)

    return arrange


async def test_a_type_that_is_created_meanwhile_is_not_doubled(load, sql, before_writing):
    before_writing("INSERT INTO tb_shop_type (id, name) VALUES (7, 'tea')")
    await load("name,type\na,Tea")
    assert sql("SELECT id FROM tb_shop_type") == sql("SELECT type_id FROM tb_shop") == [(7,)]


async def test_a_type_that_a_shop_gets_meanwhile_is_not_deleted(load, sql, before_writing):
    await load(numbered("ab"), types=True)
    before_writing("INSERT INTO tb_shop (name, type_id) VALUES ('new', 2)")
    with pytest.raises(ShopqlError, match="the type 'b', which shops have"):
        await load(numbered("a"), types=True, delete_missing=True)
    assert sql("SELECT count(*) FROM tb_shop_type") == [(2,)]


async def test_a_shop_that_takes_a_rows_id_meanwhile_is_not_replaced(load, sql, before_writing):
    before_writing("INSERT INTO tb_shop (id, name) VALUES (2, 'meanwhile')")
    with pytest.raises(ShopqlError, match="line 3: Another row already has that id"):
        await load(numbered("ab"))
    assert sql("SELECT name FROM tb_shop") == [("meanwhile",)]


@pytest.mark.parametrize("takes_turns", [True, False])
async def test_two_imports_at_once_add_each_shop_once(load, sql, monkeypatch, takes_turns):
    """Each waits before it writes, for long enough that the other would plan if it could."""
    planned, carry_out = [], importing._carry_out

    async def late(*arguments):
        planned.append(True)
        for _ in range(30 if takes_turns else 3000):
            await asyncio.sleep(0.01 * (len(planned) < 2))
        await carry_out(*arguments)

    monkeypatch.setattr(importing, "_carry_out", late)
    if not takes_turns:
        monkeypatch.setattr(importing, "import_lock", lambda _: nullcontext())
    await asyncio.gather(load("name\na", "one.csv"), load("name\na", "other.csv"))
    assert sql("SELECT count(*) FROM tb_shop") == [(1 if takes_turns else 2,)]


@pytest.mark.parametrize("dialect", ["postgresql", "mysql"])
async def test_only_the_rows_that_change_are_locked(load, sql, monkeypatch):
    await load(numbered("ab"))
    write = Writer.write

    async def write_and_let_another(*arguments, **options):
        await write(*arguments, **options)
        sql("SELECT id FROM tb_shop WHERE id = 1 FOR UPDATE NOWAIT")
        sql("INSERT INTO tb_shop (id, name) VALUES (9, 'another')")

    monkeypatch.setattr(Writer, "write", write_and_let_another)
    assert counts(await load("id,name,Award\n1,a,\n2,B,gold\n3,c,", keep=["Award"])) == (1, 1, 1, 0)


async def test_spellings_of_a_type_are_one_type_and_an_exact_match_wins(load, sql):
    sql("INSERT INTO tb_shop_type (id, name) VALUES (1, 'Bar'), (2, 'BAR')")
    names = ["Cafe", "CAFE", "Ｃａｆｅ ", "Café", "BAR", "bar"]
    summary = await load("name,type\n" + "".join(f"{n},{name}\n" for n, name in enumerate(names)))
    assert summary.new_types == ["Cafe", "Café"]
    assert [i for (i,) in sql("SELECT type_id FROM tb_shop ORDER BY name")] == [3, 3, 3, 4, 2, 1]


@sqlite_only
async def test_types_without_ids_are_matched_by_name(load, sql):
    sql(
        "INSERT INTO tb_shop_type (id, name) VALUES (1, 'Bar'), (2, 'BAR'), (3, 'Cafe'), (4, 'Inn')"
    )
    summary = await load("name,sort\nBAR,1\ncafe,2\nTea,3\nTEA,4", types=True, skip_bad=True)
    assert (*counts(summary), summary.skipped) == (1, 2, 0, 0, 1)
    assert sql("SELECT sort FROM tb_shop_type ORDER BY id") == [(None,), (1,), (2,), (None,), (3,)]

    await load("name,type\na,Inn")
    with pytest.raises(ShopqlError, match="the type 'Inn', which shops have"):
        await load("name\nBAR\ncafe\nTea", types=True, delete_missing=True)
    assert (await load("name\nBAR\nInn\nTea", types=True, delete_missing=True)).deleted == 2


async def load_twice(sql, migrate, path, content, **options):
    await asyncio.to_thread(migrate, sql)
    path.write_text(content)
    async with Database(sql.url) as database:
        return [await importing.import_file(database, path, Options(**options)) for _ in "12"]


@pytest.mark.parametrize("dialect", ["postgresql"])
async def test_a_new_shop_needs_a_name_even_if_the_table_has_a_default(load, sql):
    sql("ALTER TABLE tb_shop ALTER name SET DEFAULT ''")
    with pytest.raises(ShopqlError, match="name must be given"):
        await load("id,sold\n1,5")


@pytest.mark.parametrize("dialect", ["mysql"])
async def test_a_java_services_stand_ins_for_null_are_no_change(empty_sql, migrate, tmp_path):
    empty_sql.load("java_service.mysql.sql")
    rows = ["a,茶馆,,1.5,2.5", "A,新,,1.5,2.5", "b,,,1,2", "c,茶馆,,0,0", f"d,{'长' * 33},,1,2"]
    content = "name,type,address,x,y\n" + "\n".join(rows)
    first, second = await load_twice(empty_sql, migrate, tmp_path / "a.csv", content, skip_bad=True)
    assert (counts(first), first.skipped, counts(second)) == ((2, 0, 0, 0), 3, (0, 0, 2, 0))


@pytest.mark.parametrize("dialect", ["postgresql", "mysql"])
async def test_columns_that_round_or_have_no_zone_are_no_change(empty_sql, migrate, tmp_path):
    create_zoneless_table(empty_sql)
    if empty_sql.dialect == "mysql":
        empty_sql("ALTER TABLE tb_shop MODIFY x decimal(8, 5), MODIFY y float")
    else:
        empty_sql("ALTER TABLE tb_shop ALTER x TYPE numeric(8, 5), ALTER y TYPE real")
    rows = "a,120.1234567,30.1234567,2024-01-31 18:30Z\nb,120.123455,1.1,\nc,120.100005,1.1,"
    content = f"name,x,y,createTime\n{rows}"
    _, second = await load_twice(empty_sql, migrate, tmp_path / "a.csv", content)
    assert counts(second) == (0, 0, 3, 0)
    assert (
        str(empty_sql("SELECT create_time FROM tb_shop WHERE name = 'a'")[0][0])[11:] == "11:30:00"
    )


@pytest.mark.parametrize("dialect", ["mysql"])
async def test_a_time_with_no_wall_clock_time_is_a_bad_row(empty_sql, migrate, tmp_path):
    create_zoneless_table(empty_sql)
    content = "name,createTime\na,0001-01-01T00:00:00Z"
    with pytest.raises(ShopqlError, match=r"line 2, .* must be from 0001-01-02"):
        await load_twice(empty_sql, migrate, tmp_path / "a.csv", content)
