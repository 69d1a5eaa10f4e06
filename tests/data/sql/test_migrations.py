import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.script import ScriptDirectory
from sqlalchemy import Column, Double, MetaData, Text, inspect

from shopql.data.errors import ShopqlError
from shopql.data.sql.connections.database import Database
from shopql.data.sql.migrations import migrate, revisions
from shopql.data.sql.structure import tables
from shopql.data.sql.structure.tables import changes, log
from support.shopql_server import codes, run_shopql

servers_only = pytest.mark.parametrize("dialect", ["postgresql", "mysql"])
mysql_only = pytest.mark.parametrize("dialect", ["mysql"])


def test_head_is_the_newest_revision():
    scripts = ScriptDirectory(str(revisions.FOLDER))
    assert scripts.get_current_head() == revisions.HEAD


def test_migrate_says_what_it_adds_and_can_be_run_twice(empty_sql, tmp_path):
    first, second = (run_shopql(tmp_path, "migrate", database_url=empty_sql.url) for _ in range(2))
    for thing in ("table tb_shop", "trigger shopql_tb_shop_type_delete"):
        assert f"Added {thing}\n" in first.stdout
    assert (second.returncode, second.stdout) == (0, "The database is up to date.\n")
    if empty_sql.dialect == "sqlite":
        assert empty_sql("PRAGMA journal_mode") == [("wal",)]


async def test_the_models_and_the_migrations_agree(database):
    def kind(column_type):
        column_type = getattr(column_type, "impl_instance", column_type)
        return float if isinstance(column_type, Double) else column_type.python_type

    def compare(connection):
        for table in (tables.shops, tables.shop_types, changes, log):
            columns = inspect(connection).get_columns(table.name)
            made = {column["name"]: kind(column["type"]) for column in columns}
            if table is changes and database.dialect == "mysql":
                made["shop_id"] = int  # a DECIMAL, to hold signed and unsigned ids alike
            if table is log and database.dialect == "mysql":
                made["made_shop_table"] = bool  # its BOOLEAN is a TINYINT
            assert made == {column.name: kind(column.type) for column in table.c}
            if table is changes or table is log:
                continue  # their queries know only the names and types
            key = inspect(connection).get_pk_constraint(table.name)["constrained_columns"]
            assert key == table.primary_key.columns.keys()
            # A model may leave a column to its default, but must not rely on one that can be null.
            nullable = {column["name"] for column in columns if column["nullable"]}
            assert nullable <= {column.name for column in table.c if column.nullable}

    async with database.read_engine.connect() as connection:
        await connection.run_sync(compare)


ADD_A_COLUMN = '''
"""A phone number."""
import sqlalchemy as sa
from alembic import op

revision, down_revision = "9999", "{head}"

def upgrade():
    op.add_column("tb_shop", sa.Column("phone", sa.Text))
'''


async def test_a_revision_can_add_a_column(sql, database, tmp_path, monkeypatch):
    folder = shutil.copytree(revisions.FOLDER, tmp_path / "migrations")
    (folder / "versions" / "9999_phone.py").write_text(ADD_A_COLUMN.format(head=revisions.HEAD))
    monkeypatch.setattr(revisions, "FOLDER", folder)
    monkeypatch.setattr(revisions, "HEAD", "9999")
    model = tables.shops.to_metadata(MetaData())
    model.append_column(Column("phone", Text))
    monkeypatch.setattr(tables, "shops", model)
    sql.add_shops([1])

    assert await migrate(database) == ["Applied revision 9999: A phone number."]
    assert sql("SELECT name, phone FROM tb_shop") == [("old", None)]
    assert await migrate(database) == []

    monkeypatch.undo()
    with pytest.raises(ShopqlError, match="migrated by a newer shopql"):
        await migrate(database)


async def test_another_services_table_that_lacks_a_column_is_refused(empty_sql):
    empty_sql("CREATE TABLE tb_shop (id bigint PRIMARY KEY, name text)")
    async with Database(empty_sql.url) as database:
        with pytest.raises(ShopqlError, match="existing tb_shop has no column type_id, images,"):
            await migrate(database)


def test_several_processes_can_migrate_at_once(empty_sql, tmp_path):
    def run(_):
        return run_shopql(tmp_path, "migrate", database_url=empty_sql.url)

    with ThreadPoolExecutor() as pool:
        assert [result.stderr for result in pool.map(run, range(3))] == [""] * 3
    assert empty_sql("SELECT version_num FROM shopql_version") == [(revisions.HEAD,)]


@servers_only
def test_serve_and_import_change_no_schema_but_name_migrate(empty_sql, tmp_path):
    (tmp_path / "shops.csv").write_text("name\na\n")
    for command in (["serve", "--port", 0], ["import", "shops.csv"]):
        result = run_shopql(tmp_path, *command, database_url=empty_sql.url)
        assert result.returncode == 1
        assert result.stderr.endswith("Run: shopql migrate\n")
    assert not empty_sql(
        "SELECT 1 FROM information_schema.tables WHERE table_name = 'tb_shop' "
        f"AND '{empty_sql.name}' IN (table_schema, table_catalog)"
    )


@servers_only
def test_migrate_names_a_missing_privilege(empty_sql, tmp_path):
    user = f"limited_{empty_sql.name}"
    if empty_sql.dialect == "mysql":
        rights = "SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, INDEX"
        empty_sql(
            f"CREATE USER {user}@localhost IDENTIFIED BY 'hush'",
            f"GRANT {rights} ON {empty_sql.name}.* TO {user}@localhost",
        )
    else:
        empty_sql(f"CREATE USER {user} PASSWORD 'hush'")
    url = empty_sql.url_as(f"{user}:hush")
    result = run_shopql(tmp_path, "migrate", database_url=url)
    assert result.returncode == 1
    assert ("TRIGGER command denied" if "mysql" in url else "CREATE on the schema") in result.stderr
    assert "hush" not in result.stderr
    assert result.stderr.count("\n") == 1
    assert run_shopql(tmp_path, "migrate", database_url=empty_sql.url).returncode == 0


@pytest.mark.parametrize("dialect", ["postgresql"])
def test_another_role_needs_no_grant_on_the_log(sql):
    role = f"java_{sql.name}"
    sql(f"CREATE ROLE {role}", f"GRANT ALL ON tb_shop TO {role}")
    sql(f"SET ROLE {role}", "INSERT INTO tb_shop (id, name) VALUES (7, 'a')")
    assert sql("SELECT shop_id FROM shopql_change") == [(7,)]


@pytest.fixture
def java_sql(empty_sql):
    empty_sql.load("java_service.mysql.sql")
    return empty_sql


@pytest.fixture
def beside_java(java_sql, serve, tmp_path):
    assert run_shopql(tmp_path, "migrate", database_url=java_sql.url).returncode == 0
    return serve(database_url=java_sql.url)


@mysql_only
def test_migrate_leaves_a_java_services_rows_and_columns_as_they_are(java_sql, tmp_path):
    def everything():
        queries = ("SELECT * FROM", "SHOW FULL COLUMNS FROM")
        tables = [
            java_sql(f"{q} {table}") for q in queries for table in ("tb_shop", "tb_shop_type")
        ]
        return [*tables[:2], [column[:4] + column[5:] for column in tables[2]], tables[3]]  # no Key

    before = everything()
    added = run_shopql(tmp_path, "migrate", database_url=java_sql.url).stdout
    assert "table tb_shop" not in added
    assert "index" not in added
    assert everything() == before


@mysql_only
def test_a_java_services_instants_are_right_and_its_writes_are_seen(java_sql, beside_java):
    shop = beside_java.data("{ shop(id: 1) { name sold createTime type { name } } }")["shop"]
    assert shop == {
        "name": "纸鹤茶馆",
        "sold": 1200,
        "createTime": "2024-03-01T08:30:05+00:00",
        "type": {"name": "茶馆"},
    }
    java_sql(
        "UPDATE tb_shop SET name = 'new' WHERE id = 1",
        f"UPDATE tb_shop SET id = {2**64 - 1} WHERE id = 2",
    )
    time.sleep(1)
    assert beside_java.names_of([1, 2, -1]) == ["new", None, None]
    assert len(beside_java.data("{ findShops { edges { cursor } } }")["findShops"]["edges"]) == 2
    assert beside_java.health()["status"] == "ok"


@mysql_only
def test_what_a_java_services_table_cannot_hold_is_refused_by_name(java_sql, beside_java):
    create = "mutation($s: ShopInput!) { createShop(input: $s) { images address sold score } }"
    least = {"name": "a", "typeId": "1", "x": 1, "y": 2}
    created = beside_java.data(create, s=least)["createShop"]
    assert created == {"images": [], "address": "", "sold": 0, "score": 0}

    unfit = [
        ("typeId", None),
        ("x", None),
        ("y", -1),
        ("id", "-1"),
        ("name", "茶" * 129),
        ("openHours", "9" * 32 + " "),
        ("images", ["a" * 600, "b" * 600]),
    ]
    for field, value in unfit:
        reply = beside_java.ask(create, s=least | {field: value})
        assert codes(reply) == ["BAD_USER_INPUT"]
        assert reply["errors"][0]["message"].startswith(f"{field} ")
    assert java_sql("SELECT count(*) FROM tb_shop") == [(4,)]
