import contextlib
import functools
import gc
import os
import signal

import pytest

from shopql.data.sql.connections.database import Database
from shopql.data.sql.structure import mysql_readers
from support import forking
from support.databases import DIALECT_OF, SERVERS, sqlite_database
from support.faults import with_faults
from support.migrating import run_migrate
from support.processes import eventually, find_program
from support.redis_server import RedisServer
from support.shopql_server import ShopqlServer

# A job started with `&` ignores Ctrl-C, and one under nohup ignores a hangup. The programs under
# test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

# Many container images set this. Each of the hundreds of programs that the tests start would then
# compile all of shopql anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

forking.is_on = True

# Most tests in these install or start a shopql by other means than the fixtures `serve` and `demo`.
_NOT_QUICK = (
    "tests/data/sync/",
    "tests/server/cli/",
    "tests/server/test_app.py",
    "tests/server/test_extensions.py",
    "tests/test_packaging.py",
)


def pytest_addoption(parser):
    parser.addoption(
        "--engine",
        action="append",
        choices=DIALECT_OF,
        help="run only the tests that are given a database of this engine; may be repeated",
    )
    parser.addoption(
        "--quick",
        action="store_true",
        help="run only quick tests, which need no other server than Redis",
    )


def pytest_collection_modifyitems(config, items):
    items[:] = [item for item in items if _is_worth_running(item) and _is_chosen(item, config)]
    # These are the longest, and at the end they would leave the other processes with nothing to do.
    items.sort(key=lambda item: item.path.name != "test_packaging.py")


def _parameters(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def _is_worth_running(item):
    """pytest combines all of a test's parameters with each other, and most pairs show nothing."""
    parameters = _parameters(item)
    if not (engine := parameters.get("database_engine")):
        return True
    if parameters.get("cache_server") == "valkey" and engine != "sqlite":
        return False
    return parameters.get("dialect", DIALECT_OF[engine]) == DIALECT_OF[engine]


def _is_chosen(item, config):
    engines = config.getoption("engine")
    if engines and _parameters(item).get("database_engine") not in engines:
        return False
    return not config.getoption("quick") or (
        _parameters(item).get("database_engine", "sqlite") == "sqlite"
        and not {"serve", "demo"}.intersection(item.fixturenames)
        and not item.nodeid.startswith(_NOT_QUICK)
    )


@pytest.fixture(scope="module", autouse=True)
def short_collections():
    """Spares the garbage collector all that pytest and earlier tests have left.

    Walking through that can hold up a worker in this process until it stops trusting Redis.
    """
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def need(pytestconfig):
    """`need(program)` gives its path. Without it the test is skipped, or in CI, fails."""

    def find(program):
        if pytestconfig.getoption("quick"):
            pytest.skip(f"--quick does without {program}")
        if path := find_program(program):
            return path
        return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")

    return find


@pytest.fixture(scope="session")
def database_server(need):
    """`database_server(engine)` starts that server once for the whole run."""
    started = {}
    with contextlib.ExitStack() as stack:

        def get(engine):
            if engine not in started:
                need(SERVERS[engine].program)
                started[engine] = stack.enter_context(SERVERS[engine]())
            return started[engine]

        yield get


@pytest.fixture(params=DIALECT_OF)
def database_engine(request):
    """Narrow it with `@pytest.mark.parametrize("database_engine", [...])`, or by `dialect`."""
    return request.param


@pytest.fixture
def dialect(database_engine):
    """`@pytest.mark.parametrize("dialect", ["mysql"])` runs a test on both MySQL and MariaDB."""
    return DIALECT_OF[database_engine]


@pytest.fixture
def empty_sql(database_engine, dialect, database_server, tmp_path, monkeypatch):
    # Or on MySQL, each change of schema that follows a test's write would wait for a second or two.
    monkeypatch.setattr(mysql_readers, "QUIET_SECONDS", -1)
    if dialect == "sqlite":
        return sqlite_database(tmp_path)
    return database_server(database_engine).new_database()


@pytest.fixture(scope="session")
def migrate():
    """`migrate(sql)` does what `shopql migrate` does, without starting a process."""
    return lambda sql: run_migrate(sql.url)


@pytest.fixture(scope="session")
def migrated_backup(tmp_path_factory, database_server, migrate):
    """`migrated_backup(engine)` migrates once, as restoring takes a fraction of that time."""

    @functools.cache
    def back_up(engine):
        if engine == "sqlite":
            sql = sqlite_database(tmp_path_factory.mktemp("migrated"))
        else:
            sql = database_server(engine).new_database()
        migrate(sql)
        return sql.back_up()

    return back_up


@pytest.fixture
def sql(empty_sql, migrated_backup):
    """A migrated database with no shops."""
    empty_sql.restore(migrated_backup(empty_sql.engine))
    return empty_sql


@pytest.fixture
async def database(sql):
    async with Database(sql.url) as database:
        yield database


@pytest.fixture
def redis_server(tmp_path):
    with RedisServer(tmp_path / "redis") as server:
        yield server


@pytest.fixture
def unforked(monkeypatch):
    """For tests of the start itself: shopql begins as a new Python, which imports all it needs."""
    monkeypatch.setattr(forking, "is_on", False)


@pytest.fixture
def serve(tmp_path):
    """`serve(*flags, **settings)` starts a shopql that lasts until the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda *flags, **settings: stack.enter_context(
            ShopqlServer(tmp_path, *flags, **settings)
        )


@pytest.fixture
def worker(serve, sql, redis_server):
    """`worker(*faults)` starts one more worker process on the test's database and Redis."""

    def start(*faults, flags=(), **settings):
        settings = {"database_url": sql.url, "redis_url": redis_server.url} | settings
        server = serve(*flags, program=with_faults(faults), **settings)
        # It first relays every shop that the test has added, and some add 100,000.
        eventually(lambda: server.health()["status"] == "ok", seconds=60)
        return server

    return start


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """A server of the demo shops, for tests that change nothing."""
    directory = tmp_path_factory.mktemp("demo")
    with ShopqlServer(directory, "--demo") as server:
        yield server
