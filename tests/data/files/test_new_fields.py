"""Own fields in an import."""

import pytest

from shopql.data.columns import Kind
from shopql.data.errors import ShopqlError
from shopql.data.files.exporting import export_file
from shopql.data.sql.structure.own_fields import add_field

sqlite_only = pytest.mark.parametrize("dialect", ["sqlite"])

FIELDS = "SELECT name, kind FROM shopql_field ORDER BY position"


async def test_keep_adds_a_field_that_later_imports_fill_and_match_by(load, sql):
    await load("name\na\nb")
    content = "name,Order,addr:phone,note\na,1st,007,x\nb,NULL,008,y"
    summary = await load(content, keep=["Order", "addr:phone"], key=["addr:phone"])
    assert (summary.added, summary.updated, summary.ignored_columns) == (0, 2, ["note"])
    assert sql(FIELDS) == [("order", "text"), ("addrPhone", "text")]

    summary = await load("name,ORDER,addr:phone\nrenamed,2nd,008", key=["addrPhone"])
    assert (summary.updated, summary.new_fields) == (1, [])
    order = "`order`" if sql.dialect == "mysql" else '"order"'
    rows = sql(f"SELECT name, {order}, addr_phone FROM tb_shop ORDER BY id")
    assert rows == [("a", "1st", "007"), ("renamed", "2nd", "008")]


async def test_a_failed_import_adds_no_field(load, sql):
    sql("CREATE UNIQUE INDEX own_rule ON tb_shop (sold)")
    with pytest.raises(ShopqlError, match="line 3"):
        await load("name,sold,Award\na,1,x\nb,many,y", keep=["Award"])
    with pytest.raises(Exception, match="award"):
        sql("SELECT award FROM tb_shop")
    with pytest.raises(ShopqlError, match="line 3"):  # which only the database finds
        await load("name,sold,Award\na,1,x\nb,1,y", keep=["Award"])
    assert sql(FIELDS) == []
    assert (await load("name,sold,Award\na,1,x", keep=["Award"])).added == 1


async def test_cells_are_read_by_their_fields_types(load, sql, database):
    for name, kind in [("seats", Kind.INTEGER), ("rating", Kind.FLOAT), ("wifi", Kind.BOOLEAN)]:
        await add_field(database, name, kind)
    content = 'name,seats,rating,wifi\na,1 200,"1,234.5",Yes\nb,NA,8.125,0\nc,1,1,maybe\nd,1,1e999,'
    assert (await load(content, skip_bad=True)).skipped == 2
    rows = sql("SELECT seats, rating, wifi, score FROM tb_shop ORDER BY id")
    assert rows == [(1200, 1234.5, True, 0), (None, 8.125, False, 0)]
    assert (await load(content, skip_bad=True)).unchanged == 2


@sqlite_only
async def test_a_column_is_filled_only_once_it_is_published(load, sql):
    sql("ALTER TABLE tb_shop ADD COLUMN seats INTEGER")
    assert (await load("name,seats\na,4")).ignored_columns == ["seats"]
    await load("name,seats,Cuisine\na,4,Thai", keep=["seats", "Cuisine"], mapping=["type=Cuisine"])
    assert sql(FIELDS) == [("seats", "int"), ("cuisine", "text")]
    assert sql("SELECT seats, cuisine, type_id FROM tb_shop") == [(4, "Thai", 1)]


@sqlite_only
async def test_keeping_a_column_takes_it_from_no_other_field_unasked(load, sql):
    sql("ALTER TABLE tb_shop ADD COLUMN _note TEXT")
    content, keep = "name,Rating,Hours,_note\na,4.5,9-17,n", ["Rating", "Hours", "_note"]
    with pytest.raises(ShopqlError, match="--map score=Rating to fill both"):
        await load(content, keep=keep)
    with pytest.raises(ShopqlError, match="--map openHours= to only keep it"):
        await load(content, keep=keep, mapping=["score=Rating"])
    await load(content, keep=keep, mapping=["score=Rating", "openHours="])
    stored = sql("SELECT rating, score, hours, open_hours, _note FROM tb_shop")
    assert stored == [("4.5", 45, "9-17", None, "n")]


@sqlite_only
@pytest.mark.parametrize(
    ("keep", "message"),
    [
        ("Phone", "--keep Phone: the file has no such column"),
        ("area", "--keep area: The name area is taken"),
        ("电话 2", "cannot name a field.*--map NAME='电话 2'"),
    ],
)
async def test_a_column_that_cannot_be_kept_is_refused(load, sql, keep, message):
    with pytest.raises(ShopqlError, match=message):
        await load("name,area,电话 2\na,b,c", keep=[keep])
    assert sql(FIELDS) == []


@sqlite_only
async def test_a_list_is_read_from_an_array_or_split_from_text(load, sql):
    content = 'name|Tags\na|Thai, Lao; Street food\nb|["x, y"]\nc|\nd|[]'
    await load(content, keep_list=["Tags"])
    await load('[{"name": "e", "tags": ["z;", 1.50]}, {"name": "f", "tags": []}]', "more.json")
    lists = ['["Thai","Lao","Street food"]', '["x, y"]', None, "[]", '["z;","1.50"]', "[]"]
    assert [tags for (tags,) in sql("SELECT tags FROM tb_shop ORDER BY id")] == lists
    assert (await load(content)).unchanged == 4
    for cell, reason in [("['a', 'b']", "begins like a JSON array"), ("[[1]]", "not a list")]:
        with pytest.raises(ShopqlError, match=reason):
            await load(f"name|tags\ng|{cell}")


@sqlite_only
async def test_a_comma_within_an_images_url_is_not_taken_for_the_next_image(load, sql):
    await load("name|images\na|https://c.example/w_3,h_2/a.jpg,z.jpg,https://c.example/b, c,d")
    await load('[{"name": "b", "images": ["e,f.jpg"]}]', "more.json")
    assert sql("SELECT images FROM tb_shop ORDER BY id") == [
        ("https://c.example/w_3%2Ch_2/a.jpg,z.jpg,https://c.example/b,c,d",),
        ("e%2Cf.jpg",),
    ]


@sqlite_only
async def test_an_import_publishes_no_private_field_unasked(load, sql, database, tmp_path):
    await load("name,Email\na,secret", keep_private=["Email"])
    await export_file(database, tmp_path / "out.csv")
    export = (tmp_path / "out.csv").read_bytes()

    sql("DELETE FROM tb_shop", "DELETE FROM shopql_field", "ALTER TABLE tb_shop DROP COLUMN email")
    assert [field.private for field in (await load(export)).new_fields] == [True]
    await load("name,Email\na,secret", keep=["Email"])
    assert sql("SELECT private FROM shopql_field") == [(True,)]

    sql("DELETE FROM tb_shop")
    await add_field(database, "email", private=False)
    for options in ({}, {"keep": ["email"]}, {"keep_private": ["email"]}):
        with pytest.raises(ShopqlError, match="First run: shopql field add email --private"):
            await load(export, **options)
    await load(export, mapping=["email="])
    assert sql("SELECT email FROM tb_shop") == [(None,)]
    await load(export, mapping=["email=email"])
    assert sql("SELECT email FROM tb_shop") == [("secret",)]


@sqlite_only
async def test_a_name_that_the_api_took_later_is_refused_only_to_a_new_field(load, database):
    with pytest.raises(ShopqlError, match="opening is taken"):
        await add_field(database, "opening")
    with pytest.raises(ShopqlError, match="openAt is taken"):
        await load("name,open_at\na,b", keep=["open_at"])
    await load("name,opening,shopql_export\na,1999,v1 opening:text")
    assert (await add_field(database, "opening", description="The year.")).listed


@pytest.mark.parametrize("dialect", ["sqlite"])
@pytest.mark.parametrize(
    ("edited", "message"),
    [
        ("name,email,shopql_export\nnew,,\na,secret,#", "line 3: .* email is private.* the top"),
        ('{"name":"new"}\n{"name":"a","email":"secret","shopql_export":"#"}', "line 2: .* the top"),
        ("title,email,shopql_export\na,secret,#", "email is public here"),
    ],
)
async def test_an_edited_export_publishes_no_private_value(load, sql, database, edited, message):
    await add_field(database, "email")
    mapping = ["name=title"] if "title" in edited else []
    with pytest.raises(ShopqlError, match=message):
        await load(
            edited.replace("#", "v1 email:text:private"), "a", mapping=mapping, skip_bad=True
        )
    assert sql("SELECT email FROM tb_shop") == []
