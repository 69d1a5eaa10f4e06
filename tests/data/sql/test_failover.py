"""A primary is demoted while its connections stay open, and the URL comes to lead to another."""

import asyncio

import pytest
from sqlalchemy import text

from shopql.data.errors import Unavailable
from shopql.data.sql.connections import failover, mysql_driver, postgresql_driver
from shopql.data.sql.connections.database import Database
from shopql.data.sql.log.changelog import ChangeLog
from shopql.data.sql.migrations import migrate
from shopql.data.sql.reads.store import Store
from shopql.data.sync.follower import Follower
from shopql.data.sync.id_set import IdSet
from shopql.data.sync.shop_types import ShopTypes
from support.databases import SERVERS

pytestmark = pytest.mark.parametrize("database_engine", SERVERS, scope="module")


@pytest.fixture(scope="module")
def spare_server(need, database_engine):
    need(SERVERS[database_engine].program)
    with SERVERS[database_engine]() as server:
        yield server


class Pair:
    """Two servers behind one address, as a provider's host name or a proxy is."""

    def __init__(self, old, new, monkeypatch):
        self.old, self.new, self.address = old, new, old
        self.connections_made = 0
        self.options = {}
        for sql, name in ((old, "old"), (new, "new")):
            sql("CREATE TABLE place (name text, n int)", f"INSERT INTO place VALUES ('{name}', 0)")
            if sql.dialect == "mysql":  # root could write in spite of read_only
                sql(
                    "CREATE USER IF NOT EXISTS failover@localhost",
                    f"GRANT ALL ON {sql.name}.* TO failover@localhost",
                )
        for driver in (mysql_driver, postgresql_driver):
            monkeypatch.setattr(driver, "connect", self.routing(driver.connect))
        self.database = Database(old.url_as("failover") if old.dialect == "mysql" else old.url)

    def routing(self, connect):
        def connect_to_the_address(*args, **options):
            self.connections_made += 1
            name = "db" if self.old.dialect == "mysql" else "dbname"
            place = {"port": self.address.server.port, name: self.address.name}
            return connect(*args, **options | self.options | place)

        return connect_to_the_address

    def set_read_only(self, value):
        if self.old.dialect == "mysql":
            self.old(f"SET GLOBAL read_only = {value}")
        else:
            self.old(
                f"ALTER SYSTEM SET default_transaction_read_only = {value}",
                "SELECT pg_reload_conf()",
                "SELECT pg_sleep(0.1)",
            )

    async def write(self):
        update = text("UPDATE place SET n = n + 1")
        await self.database.write(self.database.writes, lambda each: each.execute(update))

    async def servers_read(self):
        query = text("SELECT name FROM place")
        reads = [self.database.read(self.database.reads, query) for _ in range(3)]
        return {rows[0].name for rows in await asyncio.gather(*reads)}


@pytest.fixture
async def pair(spare_server, database_server, database_engine, monkeypatch):
    new = database_server(database_engine).new_database()
    pair = Pair(spare_server.new_database(), new, monkeypatch)
    async with pair.database:
        yield pair
    pair.set_read_only("OFF")


async def test_the_write_that_meets_the_demoted_primary_goes_to_the_new_one(pair):
    await pair.write()
    assert await pair.servers_read() == {"old"}
    pair.set_read_only("ON")
    pair.address = pair.new
    await pair.write()
    assert pair.old("SELECT n FROM place") == pair.new("SELECT n FROM place") == [(1,)]
    assert await pair.servers_read() == {"new"}


async def test_reads_follow_the_writes_if_the_address_moves_late(pair):
    pair.set_read_only("ON")
    assert await pair.servers_read() == {"old"}
    pair.address = pair.new
    await pair.write()  # on a new connection, so that nothing is ever refused
    assert await pair.servers_read() == {"new"}


async def test_a_server_that_stays_read_only_is_read_and_left_only_now_and_then(
    pair, monkeypatch, caplog
):
    monkeypatch.setattr(failover, "RETIRE_EVERY_SECONDS", 60)
    pair.set_read_only("ON")
    for _ in range(5):
        with pytest.raises(Unavailable, match="takes no writes"):
            await pair.write()
        assert await pair.servers_read() == {"old"}
    assert pair.connections_made <= 5
    assert caplog.text.count("The database refused") == 1
    assert not pair.database.outage.active

    monkeypatch.setattr(failover, "RETIRE_EVERY_SECONDS", 0)
    pair.address = pair.new
    await pair.write()
    assert await pair.servers_read() == {"new"}


async def test_a_worker_that_writes_nothing_follows_the_address_too(pair, caplog):
    for sql in (pair.new, pair.old):
        pair.address = sql
        async with Database(sql.url) as database:
            await migrate(database)
            if sql is pair.new:
                new_epoch = (await ChangeLog(database).state()).epoch
    database = pair.database
    store = Store(database)
    types = ShopTypes(database, store, lambda: None)
    follower = Follower(database, ChangeLog(database), store, types, IdSet(store))
    following = asyncio.create_task(follower.run())
    try:
        assert await follower.polled.wait_until(lambda: follower.latest is not None, 5)
        assert await pair.servers_read() == {"old"}
        pair.set_read_only("ON")
        pair.address = pair.new
        assert await follower.polled.wait_until(lambda: follower.has_reached(new_epoch, 0), 5)
    finally:
        following.cancel()
    assert await pair.servers_read() == {"new"}
    assert caplog.text.count("The database is read-only") == 1


async def test_a_read_that_lands_on_the_old_primary_after_the_move_is_moved_too(pair):
    pair.set_read_only("ON")
    pair.address = pair.new
    await pair.database.probe()
    pair.address = pair.old  # as a name server that lags would have it
    assert await pair.servers_read() == {"old", "new"}
    pair.address = pair.new
    await pair.database.check_primary()
    assert await pair.servers_read() == {"new"}


async def test_an_address_that_wavers_does_not_cost_a_connection_for_each_read(pair, monkeypatch):
    monkeypatch.setattr(failover, "RETIRE_EVERY_SECONDS", 60)
    pair.set_read_only("ON")
    for sql in [pair.old, pair.new] * 5:
        pair.address = sql
        await pair.servers_read()
        async with pair.database.write_engine.connect() as connection:
            await connection.invalidate()  # so that each round makes one
    assert pair.connections_made <= 10 + 2 * 3


async def test_reads_keep_their_connections_until_there_is_a_primary_to_go_to(pair):
    assert await pair.servers_read() == {"old"}
    pair.set_read_only("ON")
    if pair.old.dialect == "postgresql":  # so that no new connection can be made
        pair.options = {"target_session_attrs": "read-write"}
    await pair.database.check_primary()
    made = pair.connections_made
    assert await pair.servers_read() == {"old"}
    assert pair.connections_made == made
