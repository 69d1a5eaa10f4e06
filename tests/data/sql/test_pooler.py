"""shopql behind a real PgBouncer, whose sessions it shares with other programs."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text

from shopql.data.errors import Unavailable
from shopql.data.sql.connections.database import Database
from shopql.data.sql.connections.failures import InUse
from shopql.data.sql.reads.store import Store
from shopql.data.sql.structure.locks import command_lock, take_command_lock
from support.migrating import load_0_1_0, run_migrate
from support.pgbouncer import PLACES, PgBouncer
from support.processes import eventually
from support.shopql_server import run_shopql
from support.writing import WritingStore

pytestmark = pytest.mark.parametrize("dialect", ["postgresql"])

# PgBouncer itself sets the excepted ones for each client, whenever it lends out a session.
LEFT_BEHIND = (
    "SELECT name FROM pg_settings WHERE source = 'session' "
    "AND name NOT IN ('application_name', 'client_encoding') "
    "UNION ALL SELECT statement FROM pg_prepared_statements "
    "UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"
)


@pytest.fixture
def mode():
    return "transaction"


@pytest.fixture
def pooled(empty_sql, mode, need):
    need("pgbouncer")
    with PgBouncer(empty_sql.server, mode) as pooler:
        yield pooler.before(empty_sql)


def in_each_session(pooled, statement):
    """Runs it as a neighbour would, in every session that the pooler has. Returns all the rows."""
    with contextlib.ExitStack() as stack:
        sessions = [stack.enter_context(pooled.session()) for _ in range(PLACES)]
        for run in sessions:
            run("BEGIN")
        rows = [row for run in sessions for row in run(statement)]
        for run in sessions:
            run("COMMIT")
        return rows


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_every_command_works_and_leaves_nothing_behind(pooled, serve, redis_server, tmp_path):
    settings = {"database_url": pooled.url, "redis_url": redis_server.url}

    def shopql(*arguments):
        result = run_shopql(tmp_path, *arguments, seconds=120, **settings)
        assert result.returncode == 0, result.stderr

    assert in_each_session(pooled, LEFT_BEHIND) == []
    rows = "".join(f"{n},Shop {n},{n}\n" for n in range(1, 1201))
    (tmp_path / "in.csv").write_text(f"id,name,seats\n{rows}")
    assert "Added trigger shopql_tb_shop_insert" in run_migrate(pooled.url)
    shopql("field", "add", "seats", "--type", "int")
    shopql("import", "in.csv")

    server = serve(**settings)
    eventually(lambda: server.health()["status"] == "ok", seconds=30)

    def read_and_write(n):
        assert server.name_of(n) == f"Shop {n}"
        if n % 5 == 0:
            server.rename(n, f"New {n}")
            assert server.name_of(n) == f"New {n}"

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(read_and_write, range(1, 91)))
    assert server.data("{ shop(id: 700) { seats } }") == {"shop": {"seats": 700}}
    assert "refused" not in server.log
    server.stop()

    shopql("export", "out.csv")
    exported = (tmp_path / "out.csv").read_text()
    assert (exported.count("Shop "), exported.count("New ")) == (1182, 18)
    assert in_each_session(pooled, LEFT_BEHIND) == []


async def test_the_timeouts_hold_and_a_neighbours_settings_change_no_value(pooled, sql):
    sql("INSERT INTO tb_shop (id, name, x, create_time) VALUES (1, 'A', 0.1::float8 + 0.2, now())")
    async with Database(sql.url) as direct:
        expected = await Store(direct).read([1])
    for setting in ("extra_float_digits = -9", "DateStyle = German", "TimeZone = 'Asia/Tokyo'"):
        in_each_session(pooled, f"SET {setting}")

    async with Database(pooled.url, lock_wait=1) as database:
        store = WritingStore(database)
        assert await store.read([1]) == expected
        assert str(store.zone()) == "America/Denver"
        shown = text(
            "SELECT current_setting('lock_timeout'), "
            "current_setting('idle_in_transaction_session_timeout')"
        )
        for opened in (database.transaction, database.reading) * PLACES:
            async with opened() as connection:
                assert (await connection.execute(shown)).all() == [("1s", "5s")]
        assert set(in_each_session(pooled, shown.text)) == {("0", "0")}

        with sql.session() as run:
            run("BEGIN")
            run("LOCK TABLE tb_shop")
            reading, writing = await asyncio.gather(
                store.read([1]), store.update(1, {"name": "B"}), return_exceptions=True
            )
            assert isinstance(reading, Unavailable)
            assert isinstance(writing, Unavailable)
            # A read that has run out of time gives up its place in the pooler.
            await database.reads.close()
            eventually(lambda: not sql("SELECT 1 FROM pg_locks WHERE NOT granted"))


async def test_a_named_lock_has_one_holder_and_ends_with_it(pooled):
    held = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory'"
    async with Database(pooled.url) as database, database.reading() as second:
        async with command_lock(database, "migrate"):
            for _ in range(2 * PLACES):
                with pytest.raises(InUse):
                    await take_command_lock(second, "migrate")
        eventually(lambda: not pooled(held))
        await take_command_lock(second, "migrate")
        assert pooled(held)


def test_migrate_puts_the_log_beside_the_table_in_every_session(pooled, sql):
    sql(
        'CREATE SCHEMA "100%"',
        'ALTER TABLE tb_shop SET SCHEMA "100%"',
        'ALTER TABLE tb_shop_type SET SCHEMA "100%"',
        "DROP SCHEMA public CASCADE",
        "CREATE SCHEMA public",
        f'ALTER DATABASE {sql.name} SET search_path = public, "100%"',
    )
    in_each_session(pooled, "SELECT 1")
    run_migrate(pooled.url)
    schemas = sql("SELECT schemaname FROM pg_tables WHERE tablename LIKE 'shopql%'")
    assert schemas == [("100%",)] * 5
    assert in_each_session(pooled, LEFT_BEHIND) == []


def test_migrate_lets_others_through(pooled, empty_sql):
    load_0_1_0(empty_sql)
    lines, logged = [], len(empty_sql.server.log)
    with ThreadPoolExecutor() as pool, empty_sql.session() as blocker:
        blocker("BEGIN")
        blocker("UPDATE tb_shop SET sold = 1 WHERE id = 1")
        migration = pool.submit(run_migrate, pooled.url, report=lines.append)

        def work_and_look():
            empty_sql("SET lock_timeout = '1s'", "UPDATE tb_shop SET sold = 2 WHERE id = 2")
            return any(line.startswith("Waiting") for line in lines)

        eventually(work_and_look, seconds=30)
        blocker("COMMIT")
        migration.result()
    assert "due to user request" in empty_sql.server.log[logged:]  # and not by its own timeout
    assert run_migrate(pooled.url) == []
    assert in_each_session(pooled, LEFT_BEHIND) == []
