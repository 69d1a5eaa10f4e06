"""Several sources in one catalogue."""

import pytest

from shopql.data.errors import ShopqlError
from shopql.data.sql.structure.own_fields import add_field
from shopql.server.cli.main import main

sqlite_only = pytest.mark.parametrize("dialect", ["sqlite"])


@pytest.fixture(autouse=True)
async def source(database):
    await add_field(database, "source")


async def test_each_source_matches_and_deletes_only_its_own_shops(load, sql):
    await load("name,sold\na,0")
    await load("name,sold\na,1\nb,1\nc,1", only="source=osm")
    await load("name,sold\na,2\nc,2", only="source=OSM", delete_missing=True, key=["name"])
    summary = await load("name,sold\na,3\nb,1\nd,3", only="source=osm", delete_missing=True)
    assert (summary.added, summary.updated, summary.unchanged, summary.deleted) == (1, 1, 1, 1)
    assert sql("SELECT name, sold, source FROM tb_shop ORDER BY id") == [
        *[("a", 0, None), ("a", 3, "osm"), ("b", 1, "osm")],
        *[("a", 2, "OSM"), ("c", 2, "OSM"), ("d", 3, "osm")],
    ]


@sqlite_only
async def test_a_type_may_be_the_value(load, sql):
    await load("name,type\na,Bar")
    await load("name,type\na,\nb,TEA", only="type=Tea")
    rows = "name,type\na,\nc,Cake"
    assert (await load(rows, only="type=tea", skip_bad=True)).new_types == []
    assert (await load("name\na", only="typeId=2", delete_missing=True)).deleted == 1
    assert sql("SELECT name, type_id FROM tb_shop ORDER BY id") == [("a", 1), ("a", 2)]


@sqlite_only
async def test_what_would_reach_past_the_value_is_refused(load, sql):
    await load("name\n" + "\n".join("abcde"))
    await load("name\nx\ny\nz", only="source=osm")
    before = sql("SELECT * FROM tb_shop")
    for content, only, message in [
        ("id,name\n1,x", "source=osm", "id 1 belongs to a row outside --only.*--map id="),
        ("name,source\nx,yelp", "source=osm", "line 2: it has 'yelp', against --only"),
        ("name\nx", "source=osm", "2 of the 3"),
        ("name\nx\ny\nTotal", "source=osm", "row of totals"),
        ("name\n" + "\n".join("abcde"), "source=yelp", "look like stored shops.*lacks its value"),
        ("name\nx", "origin=osm", "shopql field add origin"),
        ("name\nx", "source", "must be FIELD=VALUE"),
        ("name\nx", "source=null", "must be a value"),
        ("name\nx", "id=1", "must be FIELD=VALUE"),
        ("name\nx", "sold=many", "whole number"),
    ]:
        with pytest.raises(ShopqlError, match=message):
            await load(content, only=only, delete_missing=True)
    assert sql("SELECT * FROM tb_shop") == before


@sqlite_only
async def test_two_sources_may_list_the_same_shops(load):
    for source in ("osm", "yelp"):
        assert (await load("name\n" + "\n".join("abcde"), only=f"source={source}")).added == 5


def test_a_second_value_does_not_quietly_replace_the_first(monkeypatch, capsys, dialect):
    monkeypatch.setattr("sys.argv", ["shopql", "import", "a", "--only", "a=1", "--only", "b=2"])
    with pytest.raises(SystemExit):
        main()
    assert "--only: may be given only once" in capsys.readouterr().err
