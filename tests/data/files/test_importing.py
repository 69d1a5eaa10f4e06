import asyncio
import json
import signal
import subprocess

import pytest

from shopql.data.errors import ShopqlError
from shopql.data.files.exporting import export_file
from shopql.data.files.importing import import_file
from shopql.data.files.options import Options
from shopql.data.records import Shop
from shopql.data.sql.connections.database import Database
from shopql.data.sql.reads.store import Store
from support.java_service import create_zoneless_table, in_china
from support.migrating import run_migrate
from support.processes import eventually
from support.shopql_server import SHOPQL, environment, run_shopql
from support.writing import WritingStore

sqlite_only = pytest.mark.parametrize("dialect", ["sqlite"])

BIG = 2**53 + 1
TIME = 1640167839000  # 2021-12-22 10:10:39 UTC
EXPECTED = Shop(
    BIG, "null", None, "a,b", "NA", "1; 2", -12.5, 55.25, None, 4215, 0, 0, None, TIME, TIME
)
HEADER = "id,name,images,area,address,x,y,avg_price,sold,create_time,update_time"
ROW = f'{BIG},null,"a,b",NA,"1; 2",-12.5,55.25,,4215,2021-12-22 10:10:39,2021-12-22T10:10:39Z'
CLEAN = f"{HEADER}\n{ROW}\n"
AS_JSON = {
    "id": BIG,
    "name": "null",
    "images": ["a", "b"],
    "area": "NA",
    "address": "1; 2",
    "avgPrice": None,
    "sold": 4215.0,
    "createTime": TIME,
    "updateTime": "2021-12-22T18:10:39+08:00",
}
PLACED = json.dumps(AS_JSON | {"lng": -12.5, "lat": "55.25"})
POINT = {"type": "Point", "coordinates": [-12.5, 55.25, 9]}
FEATURE = {"type": "Feature", "id": 0, "properties": AS_JSON | {"lon": 1}, "geometry": POINT}


def with_time(spelling):
    return CLEAN.replace("2021-12-22 10:10:39", f'"{spelling}"')


SAME_SHOP = {
    "clean.csv": CLEAN,
    "windows.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old-mac.csv": CLEAN.replace("\n", "\r"),
    "titled.csv": f'Our shops, by name\n"exported today"\n\n{HEADER}\n\n,,,\n{ROW}\n{HEADER}\n \n',
    "trailing-commas.csv": f"{HEADER},,\n{ROW},,",
    "padded.csv": CLEAN.replace(",", ", ").replace("a, b", "a,b"),
    "semicolons.csv": "sep=;\n"
    + HEADER.replace(",", ";")
    + f'\n{BIG};null;a,b;NA;"1; 2";-12,5;55,25;NULL;4.215;22.12.2021 10:10:39;22.12.21 10:10:39',
    "tabs.txt": CLEAN.replace(",", "\t").replace("a\tb", "a,b"),
    "other-names.csv": "Shop ID,NAME,Images,Area,Address,Longitude,LAT,Avg Price,Sold,created_at,"
    + f"updateTime\n{ROW}",
    "numbers.csv": CLEAN.replace(",,4215", ',N/A,"4,215"').replace("-12.5", "\u22121.25e1"),
    "floats.csv": CLEAN.replace("4215", "4215.0").replace(str(BIG), f"{BIG}.0"),
    "json-images.csv": CLEAN.replace('"a,b"', '"[""a"", ""b""]"'),
    "us-time.csv": with_time("12/22/2021 10:10:39 AM"),
    "worded-time.csv": with_time("Wed, 22 Dec 2021 18:10:39 GMT+0800"),
    "chinese-time.csv": with_time("2021年12月22日 10:10:39"),
    "slashed-time.csv": with_time("2021/12/22 10:10:39"),
    "spaced-time.csv": with_time("22. 12. 2021 10.10.39"),
    "wrapped-header.csv": CLEAN.replace("id,", '"Shop\nID",', 1),
    "spaced-images.csv": CLEAN.replace("a,b", "a, b"),
    "epoch-time.csv": with_time(TIME // 1000),
    "array.json": f"[{PLACED}]",
    "wrapped.json": f'{{"errors": [], "count": 1, "shops": [\n{PLACED}]}}',
    "one.json": PLACED,
    "lines.jsonl": f"\n{PLACED}\r\n\n",
    "points.geojson": json.dumps({"type": "FeatureCollection", "features": [FEATURE]}, indent=1),
}


@sqlite_only
@pytest.mark.parametrize("name", SAME_SHOP)
async def test_a_file_as_people_save_it_loads_like_a_clean_one(load, database, name):
    assert (await load(SAME_SHOP[name], name)).added == 1
    assert await Store(database).read([BIG]) == {BIG: EXPECTED}


async def test_every_database_holds_the_same_values(load, database):
    await load(CLEAN.replace("10:10:39,", "18:10:39,"), timezone="Asia/Shanghai")
    assert await Store(database).read([BIG]) == {BIG: EXPECTED}


@sqlite_only
@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("name,sold\na,1\n\nb,many", {}, "line 4, column 'sold', value 'many': it must be a whole"),
        ('name,sold\n"a\nb",1\n,2', {}, "line 4, column 'name', value '': it must be given"),
        ("id,name\n7,a\n007,b", {}, "line 3: an earlier row has the same id, 7"),
        ("id,sold\n7,1", {}, "line 2: name must be given"),
        ("name,sold\na,1.5", {}, "value '1.5': it must be a whole number"),
        ("id,name\n1.2E+17,a", {}, "value '1.2E+17': it must be a whole number"),
        (f"id,name\n{2**63},a", {}, "it must be from"),
        ("name,score\na,51", {}, "it must be from 0 to 50"),
        ("name,x,y\na,-8520000.5,4760000.5", {}, "it looks projected"),
        ("name,x,y\na,30.3,120.1", {}, "if x and y are swapped"),
        ("name,x\na,inf", {}, "it must be a number"),
        ("name,sold\na,1.000", {}, "--decimal"),
        ("name,sold\na,1.234", {"decimal": "."}, "it must be a whole number"),
        ("name,createTime\na,01/02/2024", {}, "--date-order"),
        ("name,createTime\na,13/02/2024", {"date_order": "mdy"}, "--date-order mdy"),
        ("name,createTime\na,March 2024", {}, "a year, a month and a day"),
        ("name,createTime\na,44552.75", {}, "must be a date and time"),
        ("name,createTime\na,2024-01-31 10:00 CST", {}, "ambiguous zone CST"),
        ("name,createTime\na,2024-10-27 02:30", {"timezone": "Europe/Berlin"}, "needs an offset"),
        ("name,area\na,b,c", {}, "line 2: the row has 3 cells, but the header has 2"),
        ("name,area\na", {}, "line 2: the row has 1 cell, but"),
        ('name,area\na,b\nc,"d\ne,f', {"skip_bad": True}, "line 3: the CSV is malformed"),
        ("name\n茶".encode("gb18030"), {}, "--encoding"),
        ("name\na".encode("utf-16"), {}, "--encoding"),
        ("title,area\na,b", {}, "--map name=COLUMN"),
        ("name,lon,lng\na,1,2", {}, "could both be x"),
        ("name\na", {"mapping": ["area=Place"]}, "no such column, only 'name'"),
        ("name\na", {"mapping": ["colour=name"]}, "FIELD=COLUMN"),
        ("name\na", {"timezone": "Mars"}, "--timezone Mars is unknown"),
        ("name\na", {"encoding": "base64"}, "--encoding base64 is unknown"),
        ("", {}, "empty"),
        ("id,name,icon,sort\n1,Tea,a.png,1", {}, "add --types"),
        ("name,address,,\na,1 Main St,Springfield,", {}, "the row has 4 cells"),
        ("name,createTime\na,202401311830", {}, "a date or a count"),
        ("name,createTime\na,24-01-31", {}, "may begin with its year"),
        ('{"name": "a", "reviews": [{"name": "b"}]}', {}, "at 'reviews', '.'. Give their path"),
        ('[{"name": "a", "sold": 1e9999999}]', {}, "must be a whole number"),
        ('[{"name": "a"},\n {"name": "a"},\n {"name": true}]', {}, "line 3, column 'name'"),
        ('[{"name": "a"},\n{"x": Infinity}]', {}, "on line 2 at 'Infinity}]'"),
        ("name,x,y\na,1,", {}, "line 2: y must be given together with x"),
        ("name,lat\na,1", {}, "line 2: x must be given together with y"),
        ('{"name": "a"}\n{"name": ', {}, "line 2"),
        (json.dumps(FEATURE | {"geometry": {"type": "Polygon"}}), {}, "not a point"),
    ],
)
async def test_a_fault_stops_the_import_and_names_its_cause(load, sql, content, options, message):
    with pytest.raises(ShopqlError) as error:
        await load(content, "shops", **options)
    assert message in str(error.value)
    assert sql("SELECT count(*) FROM tb_shop") == [(0,)]


@sqlite_only
@pytest.mark.parametrize(
    ("content", "options", "column", "value"),
    [
        ("name,sold\na,1.000", {"decimal": ","}, "sold", 1000),
        ("name,sold\na,1.000", {"decimal": "."}, "sold", 1),
        ("name,createTime\na,01/02/2024", {"date_order": "mdy"}, "date(create_time)", "2024-01-02"),
        ("name,createTime\na,01/02/2024\nb,13/02/2024", {}, "date(create_time)", "2024-02-01"),
        ("name\n茶".encode("gb18030"), {"encoding": "gb18030"}, "name", "茶"),
        ("name,createTime\na,3. 2. 2024", {}, "date(create_time)", "2024-02-03"),
        ("name,createTime\na,02.03.2024\nb,01.31.2024", {}, "date(create_time)", "2024-02-03"),
        ("name,createTime\na,2024-02-03 10.30", {}, "time(create_time)", "10:30:00"),
        ("id,name\nnode/7,a", {"mapping": ["id="]}, "name", "a"),
        ("name,title\na,b", {"mapping": ["name=Title"]}, "name", "b"),
        ("name,area\n 007 ,b", {}, "name", " 007 "),
    ],
)
async def test_a_flag_or_another_row_settles_what_is_ambiguous(
    load, sql, content, options, column, value
):
    await load(content, **options)
    assert sql(f"SELECT {column} FROM tb_shop WHERE id = 1") == [(value,)]


async def test_a_row_with_an_id_updates_just_the_files_columns(load, sql):
    await load("id,name,area,sold\n1,a,here,5\n2,b,there,6")
    summary = await load("id,area,colour\n1,moved,red\n2,,blue")
    assert (summary.added, summary.updated, summary.ignored_columns) == (0, 2, ["colour"])
    rows = sql("SELECT name, area, sold FROM tb_shop ORDER BY id")
    assert rows == [("a", "moved", 5), ("b", None, 6)]


@sqlite_only
async def test_an_object_is_not_called_ignored_if_a_member_of_it_is_used(load):
    row = {"name": "a", "place": {"at": {"street": "1 Elm"}, "zip": 1}, "owner": {}}
    summary = await load(json.dumps([row]), "a.json", mapping=["address=place.at.street"])
    assert summary.ignored_columns == ["owner", "place.zip"]


async def test_a_row_without_an_id_never_takes_that_of_a_later_row(load, sql, database):
    filler = "".join(f"{i},filler\n" for i in range(2, 1500))
    summary = await load(f"id,name\n,without\n{filler}1,one\n1500,last")
    assert (summary.added, summary.updated) == (1501, 0)
    assert sql("SELECT id FROM tb_shop WHERE name = 'without'")[0][0] > 1500
    assert (await WritingStore(database).create({"name": "next"})).id > 1501


async def test_type_names_are_looked_up_and_new_ones_created(load, sql):
    await load("id,name,sort\n7,Tea,1", types=True)
    summary = await load("name,type\na,Tea\nb,Cake\nc,Cake\nd,\n,Unused", skip_bad=True)
    assert (summary.added, summary.skipped, summary.new_types) == (4, 1, ["Cake"])
    assert sql("SELECT id, name FROM tb_shop_type ORDER BY id") == [(7, "Tea"), (8, "Cake")]
    assert sql("SELECT type_id FROM tb_shop ORDER BY name") == [(7,), (8,), (8,), (None,)]


async def test_a_new_type_takes_no_id_that_a_shop_points_at(load, sql):
    await load("name,typeId\na,1")
    await load("name,type\nb,Tea\nc,Cake")
    assert sql("SELECT id, name FROM tb_shop_type ORDER BY id") == [(2, "Tea"), (3, "Cake")]


async def test_a_late_fault_undoes_everything_unless_it_is_skipped(load, sql):
    sql("CREATE UNIQUE INDEX own_rule ON tb_shop (sold)")
    content = "name,type,sold\n" + "".join(f"a,Tea,{n}\n" for n in range(1010)) + "b,Tea,7\n"
    with pytest.raises(ShopqlError, match="line 1012"):
        await load(content)
    assert sql("SELECT count(*) FROM tb_shop") == sql("SELECT count(*) FROM tb_shop_type") == [(0,)]
    skipped = []
    assert (await load(content, on_skip=skipped.append, skip_bad=True)).added == 1010
    assert [str(bad)[:10] for bad in skipped] == ["line 1012:"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_import_leaves_nothing_and_reads_go_on_meanwhile(
    sql, worker, tmp_path, number
):
    sql.add_shops([1])
    server = worker()
    # Only the database can refuse the row 1500, so by the time that it is skipped, others are in.
    sql("CREATE UNIQUE INDEX own_rule ON tb_shop (sold)")
    rows = "".join(f"{i},new,{1 if i == 1500 else i}\n" for i in range(1, 60_000))
    (tmp_path / "shops.csv").write_text(f"id,name,sold\n{rows}")
    command = [SHOPQL, "import", "shops.csv", "--skip-bad"]
    settings = environment(database_url=sql.url) | {"PYTHONUNBUFFERED": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, env=settings, text=True, **pipes) as importing:
        assert importing.stdout.readline().startswith("Skipped line 1501")
        importing.send_signal(signal.SIGSTOP)
        try:
            assert server.names_of([1, 2]) == ["old", None]
        finally:
            importing.send_signal(number)
            importing.send_signal(signal.SIGCONT)
        assert "Traceback" not in importing.communicate()[1]
    assert importing.returncode in (130, -9)
    eventually(lambda: sql("SELECT id, name FROM tb_shop") == [(1, "old")])


def test_what_an_import_changed_is_no_longer_served_from_the_cache(
    sql, worker, redis_server, tmp_path
):
    def run_import(text, **settings):
        (tmp_path / "shops.csv").write_text(text)
        done = run_shopql(tmp_path, "import", "shops.csv", database_url=sql.url, **settings)
        assert (done.returncode, done.stderr) == (0, "")

    sql.add_shops([1])
    server = worker()
    assert server.names_of([1, 2]) == ["old", None]
    run_import("id,name,type\n1,new,Tea\n2,new,Tea")
    shops = server.data("{ shops(ids: [1, 2]) { name type { name } } }")["shops"]
    assert shops == [{"name": "new", "type": {"name": "Tea"}}] * 2

    server.stop()
    run_import("id,name\n1,newer\n2,newer", redis_url=redis_server.url)
    assert redis_server.client.keys("cache:shop:*") == []


@pytest.mark.parametrize("dialect", ["postgresql", "mysql"])
@pytest.mark.parametrize("is_services_table", [True, False])
async def test_a_plain_dump_and_an_export_each_come_back_with_the_same_times(
    empty_sql, tmp_path, is_services_table
):
    sql, dump, export = empty_sql, tmp_path / "dump.csv", tmp_path / "export.csv"
    as_text = "char" if sql.dialect == "mysql" else "text"
    times = f"SELECT left(CAST(create_time AS {as_text}), 19) FROM tb_shop"
    dump.write_text("id,name,create_time\n1,a,2021-12-22 18:10:39\n")
    with in_china(sql):
        if is_services_table:
            create_zoneless_table(sql)
        await asyncio.to_thread(run_migrate, sql.url)
        sql("INSERT INTO tb_shop (id, name, create_time) VALUES (1, 'a', '2021-12-22 18:10:39')")
        async with Database(sql.url) as database:
            assert (await import_file(database, dump, Options())).unchanged == 1
            await export_file(database, export)
            assert "2021-12-22T10:10:39Z" in export.read_text()
            for file in (dump, export):
                sql("DELETE FROM tb_shop")
                await import_file(database, file, Options())
                assert sql(times) == [("2021-12-22 18:10:39",)]
            await import_file(database, dump, Options(timezone="+07:00"))
            assert sql(times) == [("2021-12-22 19:10:39",)]
