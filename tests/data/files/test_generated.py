"""Tables with columns that the database fills."""

import pytest

from shopql.data.errors import ShopqlError
from shopql.data.files.exporting import export_file
from shopql.data.files.importing import import_file
from shopql.data.files.options import Options
from shopql.data.files.summary import lines_of
from shopql.data.sql.connections.database import Database
from shopql.data.sql.structure.own_fields import add_field
from shopql.data.sql.structure.tables import shops
from shopql.data.sql.writes.sequences import skip_past

on_postgresql = pytest.mark.parametrize("dialect", ["postgresql"])


@pytest.mark.parametrize(
    ("dialect", "how"),
    [("sqlite", "VIRTUAL"), ("postgresql", "STORED"), ("mysql", "STORED"), ("mysql", "VIRTUAL")],
)
async def test_a_formula_is_left_to_the_database(sql, database, load, tmp_path, how):
    sql(f"ALTER TABLE tb_shop ADD twice integer GENERATED ALWAYS AS (2 * sold) {how}")
    await add_field(database, "twice")
    sql("INSERT INTO tb_shop (id, name, sold) VALUES (5, 'a', 2)")
    await export_file(database, file := tmp_path / "export.csv")
    sql("DELETE FROM tb_shop")
    summary = await import_file(database, file, Options())
    assert "Ignored, as the database computes them: twice." in lines_of(summary, Options())
    assert sql("SELECT id, twice FROM tb_shop") == [(5, 4)]

    summary = await load("id,name,sold,twice\n5,a,2,99\n6,b,3,#REF!")
    assert (summary.unchanged, summary.added) == (1, 1)
    assert (await load("twice,sold\n4,7", key=["twice"])).updated == 1
    assert sql("SELECT id, twice FROM tb_shop ORDER BY id") == [(5, 14), (6, 6)]


@on_postgresql
async def test_a_column_of_the_catalogue_may_have_a_formula_too(sql, load):
    for column, formula in [
        ("name text", "area || '!'"),
        ("update_time timestamptz", "create_time"),
    ]:
        sql(f"ALTER TABLE tb_shop DROP {column.split()[0]} CASCADE")
        sql(f"ALTER TABLE tb_shop ADD {column} GENERATED ALWAYS AS ({formula}) STORED")
    await load("id,name,area\n1,a,north")
    await load("id,name,area\n1,a,south")
    assert sql("SELECT name FROM tb_shop") == [("south!",)]
    assert (await load("name,area\n" + "".join(f"b{n},east\n" for n in range(5)))).added == 5


@on_postgresql
@pytest.mark.parametrize("when", ["ALWAYS", "BY DEFAULT"])
async def test_identities_are_restored_and_never_picked_again(sql, database, load, tmp_path, when):
    identity = f"GENERATED {when} AS IDENTITY"
    for table in ("tb_shop", "tb_shop_type"):
        sql(f"DROP SEQUENCE {table}_id_seq CASCADE", f"ALTER TABLE {table} ALTER id ADD {identity}")
    sql(f'ALTER TABLE tb_shop ADD "Ticket" integer {identity}')
    await add_field(database, "Ticket")
    listed = 'SELECT id, type_id, "Ticket" FROM tb_shop ORDER BY id'

    await load("shopql_export,id,name,typeId,type,ticket\nv1,4,a,3,Tea,\nv1,5,b,3,Tea,70")
    await load("name,type\nc,Bar")
    assert sql(listed) == (rows := [(4, 3, 71), (5, 3, 70), (6, 4, 72)])
    await export_file(database, file := tmp_path / "export.jsonl")
    sql("DELETE FROM tb_shop", "DELETE FROM tb_shop_type")
    await import_file(database, file, Options())
    assert sql(listed) == rows

    assert (await load("id,sold,ticket\n4,1,71\n5,1,")).updated == 2
    assert sql(listed) == rows
    if when == "ALWAYS":
        with pytest.raises(ShopqlError, match=r"line 2: ticket .* cannot change from 71 to 9"):
            await load("id,ticket\n4,9")
    else:
        assert (await load("id,ticket\n4,9")).updated == 1


@on_postgresql
async def test_an_identity_is_moved_on_with_no_grant_on_other_sequences(sql):
    sql(
        "CREATE SEQUENCE of_another_service",
        "ALTER TABLE tb_shop ADD ticket integer GENERATED ALWAYS AS IDENTITY",
        f"CREATE ROLE {(user := f'importer_{sql.name}')} LOGIN",
        f"GRANT ALL ON SEQUENCE tb_shop_ticket_seq TO {user}",
        # The planner may test a query's conditions in any order. This has it take the worst.
        "ALTER FUNCTION pg_get_serial_sequence COST 1000",
        f"ALTER ROLE {user} SET enable_indexscan = off",
        f"ALTER ROLE {user} SET enable_bitmapscan = off",
    )
    async with Database(sql.url_as(user)) as database, database.transaction() as connection:
        await skip_past(connection, shops, "ticket", 70)
    assert sql("SELECT nextval('tb_shop_ticket_seq')") == [(71,)]
