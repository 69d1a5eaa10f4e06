"""An application's own Session, on databases whose default zone is +08:00."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta, timezone

import pytest
import sqlmodel
from sqlalchemy import text
from sqlalchemy.exc import OperationalError, StatementError
from sqlalchemy.orm import registry
from sqlmodel import Field, Session, SQLModel, select
from sqlmodel.ext.asyncio.session import AsyncSession

from shopql.data.engines import create_engine
from shopql.data.models import ShopRow, ShopTypeRow
from shopql.data.records import TIME_COLUMNS, to_epoch_millis
from shopql.data.sql.connections.database import Database
from shopql.data.sql.reads.store import Store
from support.embedded import example
from support.java_service import create_zoneless_table, in_china
from support.processes import eventually

NOON = datetime(2024, 7, 1, 12, tzinfo=UTC)


@pytest.fixture(params=["shopql's", "a service's"])
def tables(request):
    return request.param


@pytest.fixture
def sql(empty_sql, migrate, tables):
    with in_china(empty_sql):
        if tables == "a service's":
            create_zoneless_table(empty_sql)
        migrate(empty_sql)
        yield empty_sql


@contextmanager
def session_on(sql, options=""):
    engine = (sqlmodel.create_engine if sql.dialect == "sqlite" else create_engine)(
        sql.url + options
    )
    try:
        with Session(engine) as session:
            yield session
    finally:
        engine.dispose()


def is_now(time):
    return abs(time - datetime.now(UTC)) < timedelta(minutes=1)


async def test_a_session_and_shopql_agree_on_every_value(sql, database):
    in_tokyo = NOON.astimezone(timezone(timedelta(hours=9)))
    with session_on(sql) as session:
        tea = ShopTypeRow(name="茶", create_time=in_tokyo)
        given = ShopRow(name="Café", images="a,b", x=120.123456789, y=30.5, create_time=in_tokyo)
        bare = ShopRow(name="bare")
        session.add_all([tea, given, bare])
        session.commit()
        given.type_id, given.update_time = tea.id, NOON + timedelta(days=1)
        session.commit()

        assert (given.create_time, tea.create_time) == (NOON, NOON)
        assert all(map(is_now, [bare.create_time, tea.update_time]))
        around_noon = ShopRow.create_time.between(NOON, NOON + timedelta(seconds=1))
        assert session.exec(select(ShopRow.name).where(around_noon)).all() == [given.name]
        # A column's default may spell a time in another way than a session does.
        as_new = select(ShopRow.name).where(ShopRow.create_time == bare.create_time)
        assert session.exec(as_new).all() == [bare.name]
        store = Store(database)
        for row in (given, bare):
            shop = (await store.read([row.id]))[row.id]
            stored = row.model_dump()
            stored |= {name: to_epoch_millis(stored[name]) for name in TIME_COLUMNS}
            assert {name: getattr(shop, name) for name in stored} == stored
        assert [each.name for each in await store.read_types()] == ["茶"]


@pytest.mark.parametrize("tables", ["a service's"])
@pytest.mark.parametrize("dialect", ["postgresql", "mysql"])
def test_a_service_sees_its_own_wall_clock_times_in_any_year(sql):
    times = [NOON.replace(year=year) for year in (1960, 2024, 2200)]
    with session_on(sql) as session:
        session.add_all(ShopRow(name="new", create_time=time) for time in times)
        session.commit()
        assert session.exec(select(ShopRow.create_time).order_by(ShopRow.id)).all() == times
    stored = sql("SELECT create_time FROM tb_shop ORDER BY id")
    assert stored == [(datetime(time.year, 7, 1, 20),) for time in times]


async def test_an_async_session_works_in_a_transaction_of_shopqls(sql):
    async with Database(sql.url) as database:
        store = Store(database)
        layout = await store.read_layout()
        async with (
            database.transaction() as connection,
            layout.writing(connection),
            AsyncSession(connection) as session,
        ):
            session.add(row := ShopRow(id=1, name="new", create_time=NOON))
            await session.flush()
            assert is_now(row.update_time)
        assert (await store.read([1]))[1].created_at == NOON


@pytest.mark.parametrize("tables", ["shopql's"])
class TestOnOwnTables:
    def test_a_time_with_no_zone_is_refused(self, sql):
        with session_on(sql) as session, pytest.raises(StatementError, match="timezone"):
            session.add(ShopRow(name="new", create_time=datetime(2024, 7, 1)))
            session.commit()

    @pytest.mark.parametrize("dialect", ["sqlite"])
    def test_the_manuals_example_reaches_a_server_that_has_cached_the_shop_as_absent(
        self, sql, worker, monkeypatch, capsys
    ):
        server = worker()
        assert server.name_of(1) is None
        monkeypatch.setenv("SHOPQL_DATABASE_URL", sql.url)
        exec(example("ShopTypeRow"), names := {})
        names["engine"].dispose()
        assert capsys.readouterr().out.startswith("1 Tea Room 20")
        eventually(lambda: server.name_of(1) == "Tea Room")

    @pytest.mark.parametrize("dialect", ["sqlite"])
    def test_an_applications_model_of_the_same_table_shares_a_session(self, sql):
        class Base(SQLModel, registry=registry()):  # which keeps other tests' metadata clean
            pass

        class Mine(Base, table=True):
            __tablename__ = "tb_shop"
            id: int = Field(primary_key=True)
            name: str

        assert "tb_shop" not in SQLModel.metadata.tables
        with session_on(sql) as session:
            session.add(Mine(id=1, name="mine"))
            assert session.exec(select(ShopRow.name)).all() == ["mine"]

    @pytest.mark.parametrize("dialect", ["mysql"])
    def test_mysql_sessions_are_in_utc_and_honour_the_urls_tls_mode(self, sql):
        with session_on(sql, "?ssl-mode=DISABLED") as session:
            assert session.scalar(text("SELECT @@session.time_zone")) == "+00:00"
        with (
            session_on(sql, "?ssl-mode=VERIFY_IDENTITY") as session,
            pytest.raises(OperationalError, match="SSL"),
        ):
            session.get(ShopRow, 1)
