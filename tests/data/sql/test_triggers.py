"""The triggers do no harm to another service's writes."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import asyncmy
import pytest

from shopql.data.errors import ShopqlError, StatementRefused
from shopql.data.freshness import FRESH_SECONDS
from shopql.data.sql.log.changelog import ChangeLog
from shopql.data.sql.migrations import migrate
from support.migrating import load_0_1_0, logged_by, run_migrate
from support.processes import eventually

servers_only = pytest.mark.parametrize("dialect", ["postgresql", "mysql"])
mysql_only = pytest.mark.parametrize("dialect", ["mysql"])
postgresql_only = pytest.mark.parametrize("dialect", ["postgresql"])

EVERY_KIND_OF_WRITE = (
    "INSERT INTO tb_shop (id, name) VALUES (7, 'a')",
    "UPDATE tb_shop SET name = 'b' WHERE id = 7",
    "UPDATE tb_shop SET id = 8 WHERE id = 7",
    "DELETE FROM tb_shop WHERE id = 8",
    "INSERT INTO tb_shop_type (id) VALUES (7)",
    "UPDATE tb_shop_type SET name = 'b' WHERE id = 7",
    "DELETE FROM tb_shop_type WHERE id = 7",
)
ITS_NOTES = [7, 7, 8, 7, 8, None, None, None]


def test_each_write_is_logged_once_and_a_changed_id_under_both(sql):
    assert logged_by(sql, *EVERY_KIND_OF_WRITE) == ITS_NOTES


# The triggers of 0.1.0 deadlock only where an INSERT with a SELECT locks the table's ids.
@pytest.mark.parametrize(
    ("database_engine", "upgraded"), [("mariadb", False), ("mariadb", True), ("mysql", True)]
)
def test_two_ordinary_writers_do_not_deadlock(empty_sql, upgraded):
    sql = empty_sql
    load_0_1_0(sql)
    sql.add_shops([10])
    if upgraded:
        run_migrate(sql.url)
    with ThreadPoolExecutor() as pool, sql.session() as first:
        first("BEGIN")
        first("UPDATE tb_shop SET sold = 1 WHERE id = 2")
        second = pool.submit(sql, "UPDATE tb_shop SET sold = 2 WHERE id IN (1, 2)")
        eventually(lambda: sql("SHOW STATUS LIKE 'Innodb_row_lock_current_waits'")[0][1] == "1")
        # The deadlock is over the log's ids, and MariaDB may report it as a failure to get one.
        deadlock = pytest.raises(asyncmy.errors.OperationalError, match=r"Deadlock|auto-increment")
        with contextlib.nullcontext() if upgraded else deadlock:
            first("UPDATE tb_shop SET sold = 1 WHERE id = 10")
            first("COMMIT")
            second.result()


@servers_only
def test_writes_succeed_without_the_log(sql):
    sql("DROP TABLE shopql_change", *EVERY_KIND_OF_WRITE)
    sql.add_shops([1])
    with sql.session() as run:
        run("BEGIN")
        run("UPDATE tb_shop SET name = 'new'")
        run("COMMIT")
    assert sql("SELECT name FROM tb_shop") == [("new",)]
    sql("TRUNCATE tb_shop", "TRUNCATE tb_shop_type")


@postgresql_only
def test_a_write_that_queued_behind_the_dropping_of_the_log_succeeds(sql):
    with ThreadPoolExecutor() as pool, sql.session() as restore:
        restore("BEGIN")
        restore("DROP TABLE shopql_change")
        write = pool.submit(sql.add_shops, [1])
        eventually(lambda: sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        restore("COMMIT")
        write.result()


@postgresql_only
def test_logging_takes_no_transaction_ids_of_its_own(sql):
    sql.add_shops(range(100))
    assert sql("SELECT DISTINCT xmin::text FROM shopql_change") == sql(
        "SELECT DISTINCT xmin::text FROM tb_shop"
    )


def test_a_missing_log_counts_as_missing_triggers_until_migrate_mends_it(sql, worker):
    sql.add_shops([1])
    server = worker()
    losses = ["DROP TABLE shopql_change", "DROP TABLE shopql_log", "DELETE FROM shopql_log"]
    for number, loss in enumerate(losses):
        server.name_of(1)  # so that it is cached
        sql(loss)
        eventually(lambda: server.health()["relay"] == "no triggers")
        if sql.dialect != "sqlite":
            sql(f"UPDATE tb_shop SET name = 'unlogged {number}'")
        changed = time.monotonic()
        [(name,)] = sql("SELECT name FROM tb_shop")
        assert server.name_of(1) == name

        assert run_migrate(sql.url)
        eventually(lambda: server.health()["status"] == "ok")
        time.sleep(max(0, changed + FRESH_SECONDS - time.monotonic()))
        assert server.name_of(1) == name
        server.rename(1, "logged")
        assert server.name_of(1) == "logged"


@servers_only
async def test_a_log_that_was_seen_missing_counts_even_if_it_is_back(sql, database):
    log = ChangeLog(database)
    sql("ALTER TABLE shopql_change RENAME TO away")
    with pytest.raises(StatementRefused):
        await log.state()
    sql("ALTER TABLE away RENAME TO shopql_change")
    assert [await log.has_triggers(), await log.has_triggers()] == [False, True]


@pytest.mark.parametrize("table", ["shopql_log", "shopql_version"])
async def test_a_restarted_log_goes_on_after_the_changes_that_are_left(sql, database, table):
    log = ChangeLog(database)
    sql.add_shops([1, 2, 3])
    before = await log.state()
    sql(f"DROP TABLE {table}")
    assert f"Added table {table}" in await migrate(database)
    assert await migrate(database) == []
    sql.add_shops([4])
    after = await log.state()
    assert after.epoch != before.epoch
    assert (await log.read(before.head, after.head)).shop_ids == [4]


@servers_only
def test_the_last_epoch_begins_after_unlogged_writes_have_committed(sql):
    sql.add_shops([1])
    sql("DROP TABLE shopql_change")
    lines = []
    with ThreadPoolExecutor() as pool, sql.session() as service:
        service("BEGIN")
        service("UPDATE tb_shop SET name = 'unlogged'")
        migration = pool.submit(run_migrate, sql.url, report=lines.append)
        eventually(lambda: any(line.startswith("Waiting") for line in lines))
        epoch = sql("SELECT epoch FROM shopql_log")
        service("COMMIT")
        migration.result()
    assert sql("SELECT epoch FROM shopql_log") != epoch


@postgresql_only
@pytest.mark.parametrize("may_create_in_public", [True, False])
def test_a_schema_named_after_the_user_does_no_harm(sql, may_create_in_public):
    user = f"shop_{sql.name}"
    sql(
        "DROP TABLE shopql_change, shopql_log, shopql_version, shopql_field, shopql_hiding",
        "DO $$ DECLARE f text; BEGIN FOR f IN SELECT proname FROM pg_proc WHERE proname ~ '^shopql'"
        " LOOP EXECUTE 'DROP FUNCTION ' || f || ' CASCADE'; END LOOP; END $$",
        f"CREATE USER {user}",
        f"CREATE SCHEMA AUTHORIZATION {user}",
        f"ALTER TABLE tb_shop OWNER TO {user}",
        f"ALTER TABLE tb_shop_type OWNER TO {user}",
        f"GRANT {'CREATE' if may_create_in_public else 'USAGE'} ON SCHEMA public TO {user}",
    )
    run_migrate(sql.url_as(user))
    sql.add_shops([1])
    schema = "public" if may_create_in_public else user
    log = f"SELECT shop_id FROM {schema}.shopql_change ORDER BY id"
    notes = sql(*EVERY_KIND_OF_WRITE, "TRUNCATE tb_shop", log)
    assert [shop_id for (shop_id,) in notes] == [1, *ITS_NOTES, 1]
    assert run_migrate(sql.url_as(user)) == []


@postgresql_only
def test_triggers_that_0_1_0_pinned_to_the_users_schema_are_mended(empty_sql):
    sql = empty_sql
    load_0_1_0(sql)
    sql("CREATE SCHEMA postgres", "ALTER FUNCTION shopql_tb_shop_insert SET search_path = postgres")
    run_migrate(sql.url)
    assert logged_by(sql, *EVERY_KIND_OF_WRITE) == ITS_NOTES
    assert not sql("SELECT 1 FROM pg_tables WHERE schemaname = 'postgres'")


@postgresql_only
async def test_triggers_that_write_to_another_log_count_as_missing(sql, database):
    sql('ALTER SCHEMA public RENAME TO "it\'s new"')
    sql(f'ALTER DATABASE {sql.name} SET search_path = "it\'s new"')
    sql(*EVERY_KIND_OF_WRITE)
    assert not await ChangeLog(database).has_triggers()
    await migrate(database)
    assert await ChangeLog(database).has_triggers()
    sql.add_shops([1])
    assert logged_by(sql, *EVERY_KIND_OF_WRITE, "TRUNCATE tb_shop") == [*ITS_NOTES, 1]


@postgresql_only
def test_all_tables_can_be_replicated_to_a_database_that_shopql_serves(sql, worker):
    publisher = sql.server.new_database()
    publisher("CREATE PUBLICATION everything FOR ALL TABLES")
    assert any("publication everything" in line for line in run_migrate(publisher.url))
    publisher.add_shops([1, 2])
    # Within one server, a subscription cannot create its own slot.
    publisher(f"SELECT pg_create_logical_replication_slot('{sql.name}', 'pgoutput')")
    server = worker()
    sql(
        f"CREATE SUBSCRIPTION {sql.name} CONNECTION '{publisher.url}' "
        "PUBLICATION everything WITH (create_slot = false)"
    )
    try:
        copying = "SELECT 1 FROM pg_subscription_rel WHERE srsubstate NOT IN ('r', 's')"
        eventually(lambda: not sql(copying), seconds=30)
        eventually(lambda: server.names_of([1, 2]) == ["old", "old"])
        publisher(
            "UPDATE shopql_log SET epoch = 'of the publisher', head = 1000",
            "DELETE FROM shopql_change",
            "UPDATE tb_shop SET name = 'new' WHERE id = 1",
        )
        eventually(lambda: server.names_of([1, 2]) == ["new", "old"])
        publisher("TRUNCATE tb_shop")
        eventually(lambda: server.names_of([1, 2]) == [None, None])
        notes = sql("SELECT shop_id FROM shopql_change ORDER BY shop_id")
        assert notes == [(1,), (1,), (1,), (2,), (2,)]
        assert sql("SELECT head < 1000 FROM shopql_log") == [(True,)]
    finally:
        sql(f"DROP SUBSCRIPTION {sql.name}")


@postgresql_only
def test_a_subscriber_that_only_copied_the_schema_keeps_no_notes(sql):
    sql("DELETE FROM shopql_log")
    assert logged_by(sql, "SET session_replication_role = replica", *EVERY_KIND_OF_WRITE) == []


@mysql_only
@pytest.mark.parametrize("dropped_first", [False, True])
def test_another_account_takes_the_triggers_over(empty_sql, dropped_first):
    sql = empty_sql
    first, second = f"first_{sql.name}", f"second_{sql.name}"
    rights = "SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, INDEX, TRIGGER"
    for user in (first, second):
        sql(f"CREATE USER {user}@localhost", f"GRANT {rights} ON {sql.name}.* TO {user}@localhost")
        sql(f"GRANT SELECT ON performance_schema.* TO {user}@localhost")
    assert f"run as the account {first}@localhost" in "".join(run_migrate(sql.url_as(first)))
    if dropped_first:
        sql(f"DROP USER {first}@localhost")
        with pytest.raises(asyncmy.errors.Error, match="definer"):
            sql.add_shops([1])
    assert f"run as the account {second}@localhost" in "".join(run_migrate(sql.url_as(second)))
    sql(f"DROP USER IF EXISTS {first}@localhost")
    assert logged_by(sql, *EVERY_KIND_OF_WRITE) == ITS_NOTES
    assert run_migrate(sql.url_as(second)) == []


@mysql_only
def test_an_account_that_cannot_write_the_log_takes_nothing_over(sql):
    user = f"weak_{sql.name}"
    sql(f"CREATE USER {user}@localhost")
    sql(f"GRANT SELECT, UPDATE, TRIGGER ON {sql.name}.* TO {user}@localhost")
    with pytest.raises(ShopqlError, match="INSERT command denied"):
        run_migrate(sql.url_as(user))
    assert logged_by(sql, *EVERY_KIND_OF_WRITE) == ITS_NOTES
