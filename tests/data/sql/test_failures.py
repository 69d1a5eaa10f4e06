"""Errors that waiting will not mend are told apart from outages, and their cause is logged."""

import contextlib

import asyncmy
import pytest
from sqlalchemy import text

from shopql.data.errors import StatementRefused, Unavailable
from shopql.data.sql.connections.database import Database
from shopql.data.sql.migrations import migrate
from support.databases import MariaDbServer
from support.processes import eventually
from support.shopql_server import codes, run_shopql
from support.writing import WritingStore

on_servers = pytest.mark.parametrize("dialect", ["postgresql", "mysql"])


def add_user(sql):
    """Makes an account that may do all but write shops. Returns its name and a URL for it."""
    user = f"user_{sql.name}"
    if sql.dialect == "postgresql":
        sql(
            f"CREATE USER {user} PASSWORD 'hunter2'",
            f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {user}",
            f"GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO {user}",
            f"GRANT ALL ON shopql_log, shopql_change TO {user}",
        )
    else:
        sql(
            f"CREATE USER {user}@localhost IDENTIFIED BY 'hunter2'",
            f"GRANT SELECT, TRIGGER ON {sql.name}.* TO {user}@localhost",
            f"GRANT ALL ON shopql_log TO {user}@localhost",
            f"GRANT ALL ON shopql_change TO {user}@localhost",
        )
    return user, sql.url.replace(f"//{sql.server.user}@", f"//{user}:hunter2@")


@on_servers
def test_a_missing_grant_is_an_internal_error_with_its_cause_logged_once(sql, worker):
    server = worker(database_url=add_user(sql)[1])
    for _ in range(10):
        reply = server.ask('mutation { createShop(input: {id: "7", name: "Private"}) { id } }')
        assert codes(reply) == ["INTERNAL_SERVER_ERROR"]
        assert "denied" not in str(reply)
    log = server.log
    assert len([line for line in log.splitlines() if "denied" in line and "tb_shop" in line]) == 1
    assert not any(word in log for word in ("Traceback", "Private", "hunter2", "is down"))
    assert server.health()["database"] == "up"


@on_servers
def test_a_refused_login_is_no_outage_so_stale_shops_are_not_served(sql, worker):
    sql.add_shops([1])
    user, url = add_user(sql)
    server = worker(database_url=url)
    assert server.name_of(1) == "old"
    if sql.dialect == "postgresql":
        end = f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{user}'"
        sql(f"ALTER USER {user} NOLOGIN", end)
    else:
        sessions = f"SELECT id FROM information_schema.processlist WHERE user = '{user}'"
        for (session,) in sql(f"ALTER USER {user}@localhost ACCOUNT LOCK", sessions):
            with contextlib.suppress(asyncmy.errors.OperationalError):  # it has ended by itself
                sql(f"KILL {session}")
    sql("UPDATE tb_shop SET name = 'new'")

    eventually(lambda: server.http.get("/healthz").status_code == 503)
    assert codes(server.ask("{ shop(id: 1) { name } }")) == ["INTERNAL_SERVER_ERROR"]
    assert "The database refused" in server.log
    assert "hunter2" not in server.log

    allow = "LOGIN" if sql.dialect == "postgresql" else "ACCOUNT UNLOCK"
    sql(f"ALTER USER {user}{'@localhost' * (sql.dialect == 'mysql')} {allow}")
    eventually(lambda: server.http.get("/healthz").json()["status"] == "ok")
    assert server.name_of(1) == "new"


async def test_a_missing_column_or_table_is_refused_by_name(sql, database, caplog):
    store = WritingStore(database)
    sql("ALTER TABLE tb_shop RENAME COLUMN area TO district")
    with pytest.raises(StatementRefused, match="area"):
        await store.read([1])
    with pytest.raises(StatementRefused, match="area"):
        await store.create({"name": "A"})
    assert "tb_shop has no column area" in caplog.text
    sql("DROP TABLE tb_shop")
    with pytest.raises(StatementRefused, match="tb_shop"):
        await store.create({"name": "A"})
    assert await database.probe()
    assert not database.outage.active


async def test_statement_binlogs_are_named_as_the_cause(need):
    need("mariadbd")
    server = MariaDbServer()
    server.command += ["--log-bin=binlog", "--binlog-format=MIXED"]
    with server:
        sql = server.new_database()
        async with Database(sql.url) as database:
            await migrate(database)
            await WritingStore(database).create({"name": "A"})
        sql("SET GLOBAL binlog_format = STATEMENT")
        async with Database(sql.url) as database:
            with pytest.raises(StatementRefused, match="BINLOG_FORMAT = STATEMENT"):
                await WritingStore(database).create({"name": "B"})


@on_servers
async def test_the_cause_leaves_out_the_values_that_were_sent(sql, database, caplog):
    secret = "Private " * 30  # long enough for a message to quote only a part of it
    bad_value = text("INSERT INTO tb_shop (name, sold) VALUES ('A', :value)")
    with pytest.raises(StatementRefused):
        await database.write(database.writes, lambda c: c.execute(bad_value, {"value": secret}))

    if sql.dialect == "postgresql":
        sql(
            "CREATE FUNCTION veto() RETURNS trigger LANGUAGE plpgsql "
            "AS $$ BEGIN RAISE 'vetoed %', NEW.name; END $$",
            "CREATE TRIGGER veto BEFORE INSERT ON tb_shop FOR EACH ROW EXECUTE FUNCTION veto()",
        )
    else:
        sql(
            "CREATE TRIGGER veto BEFORE INSERT ON tb_shop FOR EACH ROW BEGIN "
            "SET @why = concat('vetoed ', NEW.name); "
            "SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = @why; END"
        )
    with pytest.raises(StatementRefused, match="vetoed"):
        await WritingStore(database).create({"name": "Private"})
    assert caplog.text.count("The database refused") == 2
    assert "Private" not in caplog.text


async def test_a_lock_is_still_a_reason_to_try_later(sql):
    sql.add_shops([1])
    async with Database(sql.url, lock_wait=1) as database:
        with sql.session() as run:
            run("BEGIN")
            run("UPDATE tb_shop SET name = 'held'")
            with pytest.raises(Unavailable, match="locked"):
                await WritingStore(database).update(1, {"name": "new"})


@pytest.mark.parametrize("dialect", ["postgresql"])
async def test_reads_and_writes_outlive_an_altered_table(sql, database):
    sql.add_shops([1])
    store = WritingStore(database)
    for kind in ("varchar(200)", "text"):
        assert (await store.read([1]))[1].id == 1
        assert (await store.update(1, {"name": kind})).name == kind
        sql(f"ALTER TABLE tb_shop ALTER area TYPE {kind}")


@pytest.mark.parametrize("dialect", ["sqlite"])
def test_a_command_prints_the_cause(sql, redis_server, tmp_path):
    sql("ALTER TABLE tb_shop RENAME COLUMN area TO district")
    result = run_shopql(tmp_path, "check", 1, database_url=sql.url, redis_url=redis_server.url)
    assert result.returncode != 0
    assert "area" in result.stderr
    assert "Traceback" not in result.stderr
