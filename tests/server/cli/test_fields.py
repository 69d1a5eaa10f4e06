import re
from pathlib import Path

import pytest

from support.migrating import load_0_1_0, load_0_2_0
from support.processes import eventually
from support.shopql_server import codes, run_shopql

SQLITE = pytest.mark.parametrize("dialect", ["sqlite"])


def fields_of(server, type_name):
    query = """query($name: String!) { __type(name: $name) {
        fields { name description type { name } }
        inputFields { name description type { name } } } }"""
    found = server.data(query, name=type_name)["__type"]
    listed = found["fields"] or found["inputFields"]
    return {each["name"]: (each["type"]["name"], each["description"]) for each in listed}


def test_a_running_server_follows_the_list(sql, worker, tmp_path):
    def shopql(*arguments):
        done = run_shopql(tmp_path, *arguments, database_url=sql.url)
        assert done.returncode == 0, done.stderr
        return done.stdout

    sql("ALTER TABLE tb_shop ADD COLUMN secret TEXT")
    sql.add_shops([1, 2])
    server, query = worker(), "{ shops(ids: [1, 2]) { name seatCount } }"
    # On a busy machine, a new connection can take so long that the database counts as down.
    assert eventually(lambda: server.names_of([1, 2]), ignoring=AssertionError) == ["old", "old"]
    assert "Cannot query field 'seatCount'" in server.ask(query)["errors"][0]["message"]

    added = shopql("field", "add", "Seat Count", "--type", "int", "--description", "Indoors.")
    # Before this line, it may have said that it is waiting for the server to release tb_shop.
    assert added.endswith("Added the field seatCount (int), in the new column seat_count.\n")
    sql("UPDATE tb_shop SET seat_count = 40 WHERE id = 1")
    shops = [{"name": "old", "seatCount": 40}, {"name": "old", "seatCount": None}]
    eventually(lambda: server.ask(query) == {"data": {"shops": shops}}, seconds=30)
    for type_name in ("Shop", "ShopInput", "ShopPatch"):
        fields = fields_of(server, type_name)
        assert fields["seatCount"] == ("Int", "Indoors.")
        assert "secret" not in fields
    assert fields_of(server, "ShopFilter")["seatCount"] == ("IntRange", "Indoors.")

    assert "keeps its values" in shopql("field", "remove", "seatCount")
    eventually(lambda: "data" not in server.ask(query), seconds=30)
    assert codes(server.ask(query)) == ["BAD_USER_INPUT"]
    assert sql("SELECT seat_count FROM tb_shop ORDER BY id") == [(40,), (None,)]


def test_text_looks_in_a_field_only_while_it_is_searchable(sql, worker, tmp_path):
    def add(*arguments):
        return run_shopql(tmp_path, "field", "add", *arguments, database_url=sql.url)

    def count():
        return server.data('{ findShops(text: "terace") { totalCount } }')["findShops"][
            "totalCount"
        ]

    # An own field may have the name of the argument.
    sql("ALTER TABLE tb_shop ADD COLUMN text TEXT")
    sql.add_shops([1, 2])
    sql("UPDATE tb_shop SET text = 'Roof terrace' WHERE id = 1")
    server = worker()
    assert "Added the field text (text, searchable)." in add("text", "--searchable").stdout
    eventually(lambda: count() == 1, seconds=30)
    assert "(text, searchable) is there already" in add("text").stdout
    assert "Changed the field text (text)." in add("text", "--no-searchable").stdout
    eventually(lambda: count() == 0, seconds=30)

    refused = add("seats", "--type", "int", "--searchable")
    assert "Only a text or a list can be searchable" in refused.stderr
    assert sql("SELECT name FROM shopql_field") == [("text",)]


@SQLITE
def test_the_fields_of_0_2_0_are_listed_before_it_is_migrated(empty_sql, tmp_path):
    load_0_2_0(empty_sql)
    assert "phone  text" in run_shopql(tmp_path, "field", "list", database_url=empty_sql.url).stdout


@SQLITE
def test_list_and_schema_show_the_fields_and_leave_out_one_that_cannot_be_served(sql, tmp_path):
    sql(
        "ALTER TABLE tb_shop ADD COLUMN Award TEXT",
        "INSERT INTO shopql_field VALUES "
        "('award', 'Award', 'text', 'Its stars.', 1, TRUE, FALSE, NULL, NULL), "
        "('wheelchair', '-', 'text', '', 2, FALSE, TRUE, 'wheelchair', 'bool')",
    )
    assert run_shopql(tmp_path, "field", "list", database_url=sql.url).stdout.splitlines() == [
        "FIELD       TYPE              COLUMN      DESCRIPTION",
        "award       text, searchable  Award       Its stars.",
        "wheelchair  bool, private     wheelchair",
        "wheelchair is not served, because tb_shop has no column wheelchair.",
    ]
    schema = run_shopql(tmp_path, "schema", database_url=sql.url).stdout
    assert schema.count('  """Its stars."""\n  award: String\n') == 3
    assert "wheelchair" not in schema


@SQLITE
def test_looking_neither_creates_nor_migrates_a_database(empty_sql, tmp_path):
    assert "no own fields" in run_shopql(tmp_path, "field", "list").stdout
    assert not list(tmp_path.iterdir())
    load_0_1_0(empty_sql)
    assert "type Shop {" in run_shopql(tmp_path, "schema", database_url=empty_sql.url).stdout
    assert empty_sql("SELECT version_num FROM shopql_version") == [("0001",)]


def test_no_schema_is_printed_if_the_database_cannot_be_read(tmp_path):
    (tmp_path / "shops.db").write_text("This is no database. " * 100)
    done = run_shopql(tmp_path, "schema", database_url=f"sqlite:///{tmp_path}/shops.db")
    assert (done.returncode, done.stdout) == (1, "")
    assert "run this where no database is set" in done.stderr


def test_the_commands_in_the_docs_serve_a_file_filtered_by_its_awards(tmp_path, serve):
    page = (Path(__file__).parents[3] / "docs/own-fields.md").read_text()
    commands, query, *_ = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    (tmp_path / "michelin.csv").write_text(
        "Name,Location,Price,Award\nPlain,Here,$,Bib Gourmand\nGrand,There,$$$$,3 MICHELIN Stars\n"
    )
    importing, serving = (line.split()[1:] for line in commands.splitlines())
    assert run_shopql(tmp_path, *importing).returncode == 0
    assert serving == ["serve"]
    node = {"name": "Grand", "area": "There", "award": "3 MICHELIN Stars"}
    assert serve().data(query) == {"findShops": {"totalCount": 1, "edges": [{"node": node}]}}
