"""`migrate` beside a service that has transactions open.

Where a service's statement must get through, the transaction in `migrate`'s way stays open until
it has. A `migrate` that waited for that transaction would make the statement time out.
"""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from shopql.data.errors import ShopqlError
from shopql.data.sql.structure import locks
from support.migrating import load_0_1_0, run_migrate
from support.own_fields import add_fields
from support.processes import eventually

mysql_only = pytest.mark.parametrize("dialect", ["mysql"])

# The server itself fails a statement that has waited for a lock for a second.
IMPATIENT = {
    "postgresql": "SET lock_timeout = '1s'",
    "mysql": "SET lock_wait_timeout = 1",
    "sqlite": "PRAGMA busy_timeout = 1000",
}
WAITERS = {
    "postgresql": "SELECT 1 FROM pg_locks WHERE NOT granted",
    "mysql": "SELECT 1 FROM information_schema.processlist WHERE state LIKE '%metadata lock'",
}
WORK = (
    "SELECT * FROM tb_shop",
    "UPDATE tb_shop SET sold = sold + 1 WHERE id = 2",
    "UPDATE tb_shop_type SET sort = sort + 1 WHERE id = 2",
)


@contextlib.contextmanager
def migrating_behind(sql, *statements, **options):
    """Keeps a transaction open in `migrate`'s way, and afterwards lets `migrate` finish."""
    lines = []
    with ThreadPoolExecutor() as pool, sql.session() as blocker:
        for statement in ("BEGIN", *statements):
            blocker(statement)
        migration = pool.submit(run_migrate, sql.url, report=lines.append, **options)
        yield lines, blocker
        assert not migration.done()
        blocker("COMMIT")
        migration.result()
    assert run_migrate(sql.url) == []


def work_until_migrate_says_it_waits(sql, lines, work=WORK):
    with sql.session() as service:
        service(IMPATIENT[sql.dialect])

        def work_and_look():
            for statement in work:
                service(statement)
            return [line for line in lines if line.startswith("Waiting up to 60 s for another")]

        return eventually(work_and_look, seconds=30)[0]


def drop_trigger(sql, table):
    on_table = f" ON {table}" if sql.dialect == "postgresql" else ""
    sql(f"DROP TRIGGER shopql_{table}_insert{on_table}")


@pytest.fixture
def sql(empty_sql):
    load_0_1_0(empty_sql)
    run_migrate(empty_sql.url)
    return empty_sql


@pytest.fixture
def queue_at_once(monkeypatch):
    """If rollbacks are allowed, a step then queues for its lock from its first attempt."""
    monkeypatch.setattr(locks, "CAREFUL_SECONDS", 0)


@pytest.mark.parametrize("dialect", ["postgresql", "mysql"])
@pytest.mark.parametrize("lacking", ["triggers", "upgrade"])
def test_others_read_and_write_while_migrate_waits(empty_sql, queue_at_once, lacking):
    sql = empty_sql
    load_0_1_0(sql)
    if lacking != "upgrade":
        run_migrate(sql.url)
    table = "tb_shop"
    if lacking == "triggers":
        # It gets the lock on the first table, and must not keep it while it waits for the second.
        drop_trigger(sql, "tb_shop")
        drop_trigger(sql, table := "tb_shop_type")
    write = f"UPDATE {table} SET name = 'open' WHERE id = 1"
    with migrating_behind(sql, write, allow_rollbacks=True) as (lines, _):
        eventually(lambda: sql(WAITERS[sql.dialect]))
        message = work_until_migrate_says_it_waits(sql, lines)
        logs_first = (sql.dialect, lacking) == ("postgresql", "upgrade")
        assert message.endswith(("shopql_change",) if logs_first else (table, "must outlast"))


@pytest.mark.parametrize("dialect", ["sqlite"])
def test_others_read_while_migrate_waits_to_turn_on_wal(sql):
    sql("PRAGMA journal_mode = DELETE")
    with migrating_behind(sql, "SELECT * FROM tb_shop") as (lines, _):
        message = work_until_migrate_says_it_waits(sql, lines, work=WORK[:1])
        assert message.endswith("the database file")


@mysql_only
def test_a_transaction_that_has_read_can_go_on_to_write(sql, queue_at_once):
    drop_trigger(sql, "tb_shop")
    with migrating_behind(sql, "SELECT * FROM tb_shop") as (lines, transaction):
        eventually(lambda: lines or sql(WAITERS["mysql"]))
        assert not sql(WAITERS["mysql"])
        transaction("UPDATE tb_shop SET name = 'not a deadlock' WHERE id = 1")
        eventually(lambda: "--allow-rollbacks" in lines[-1])


@mysql_only
def test_no_short_transaction_that_reads_and_then_writes_is_rolled_back(sql, monkeypatch):
    monkeypatch.undo()  # the other tests do not wait for a quiet table
    drop_trigger(sql, "tb_shop")
    lines = []
    with ThreadPoolExecutor() as pool, sql.session() as service:

        def transact():
            for statement in ("BEGIN", *WORK, "COMMIT"):
                service(statement)

        transact()
        migration = pool.submit(run_migrate, sql.url, report=lines.append)
        eventually(lambda: transact() or lines)
        # Only MariaDB can take the lock between two transactions with no risk to the second.
        assert sql.engine == "mariadb" or lines[0].startswith("Waiting")
        assert "Added trigger shopql_tb_shop_insert" in migration.result()


@pytest.mark.parametrize("database_engine", ["mysql"])
def test_an_account_that_cannot_see_readers_changes_only_new_tables_unless_allowed(empty_sql):
    sql, url = empty_sql, empty_sql.url_as("blind")
    sql("CREATE USER blind@localhost", f"GRANT ALL ON {sql.name}.* TO blind@localhost")
    assert "Added trigger shopql_tb_shop_insert" in run_migrate(url)

    drop_trigger(sql, "tb_shop")
    with pytest.raises(ShopqlError, match=r"SELECT on performance_schema.* --allow-rollbacks"):
        run_migrate(url)
    assert "Added trigger shopql_tb_shop_insert" in run_migrate(url, allow_rollbacks=True)

    drop_trigger(sql, "tb_shop")
    sql("GRANT SELECT ON performance_schema.metadata_locks TO blind@localhost")
    assert "Added trigger shopql_tb_shop_insert" in run_migrate(url)


def test_migrate_gives_up_with_a_reason_and_can_be_run_again(sql, monkeypatch):
    monkeypatch.setattr(locks, "monotonic", lambda: 50 * time.monotonic())
    drop_trigger(sql, "tb_shop")
    with sql.session() as blocker:
        blocker("BEGIN")
        blocker("UPDATE tb_shop SET name = 'open' WHERE id = 1")
        with pytest.raises(ShopqlError, match="Gave up after waiting 60 s for another session"):
            run_migrate(sql.url)
    assert run_migrate(sql.url)[-1].startswith("Added trigger")


@pytest.mark.parametrize("dialect", ["postgresql", "mysql"])
def test_others_go_on_while_a_field_waits_for_its_column(sql):
    lines = []
    with ThreadPoolExecutor() as pool, sql.session() as transaction:
        transaction("BEGIN")
        transaction("SELECT * FROM tb_shop")
        adding = pool.submit(add_fields, sql, "award", report=lines.append)
        assert work_until_migrate_says_it_waits(sql, lines).endswith("tb_shop")
        transaction("UPDATE tb_shop SET name = 'not a deadlock' WHERE id = 1")
        assert not adding.done()
        transaction("COMMIT")
        adding.result()
    assert sql("SELECT name, award FROM tb_shop WHERE id = 1") == [("not a deadlock", None)]
