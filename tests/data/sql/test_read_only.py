"""A server that takes no writes cannot number the change log, so it is refused at start."""

import pytest

from shopql.data.errors import ShopqlError
from support.databases import PostgresServer
from support.migrating import run_migrate
from support.shopql_server import run_shopql


def test_a_standby_is_not_served_but_can_be_exported(need, redis_server, tmp_path):
    need("initdb")
    with PostgresServer() as server:
        sql = server.new_database()
        run_migrate(sql.url)
        sql.add_shops([1])
        server.stop()
        (server.directory / "data" / "standby.signal").touch()
        server.start()

        settings = {"database_url": sql.url, "redis_url": redis_server.url}
        refused = run_shopql(tmp_path, "serve", "--port", 0, **settings)
        assert refused.returncode != 0
        [line] = refused.stderr.splitlines()
        assert "is read-only: it is a standby" in line
        assert run_shopql(tmp_path, "export", "out.csv", **settings).returncode == 0
        assert "old" in (tmp_path / "out.csv").read_text()


@pytest.mark.parametrize("dialect", ["postgresql"])
def test_a_database_that_is_set_to_read_only_is_refused(sql):
    sql(f"ALTER DATABASE {sql.name} SET default_transaction_read_only = on")
    with pytest.raises(ShopqlError, match="read-only: default_transaction_read_only is on"):
        run_migrate(sql.url)


@pytest.mark.parametrize("dialect", ["mysql"])
def test_a_read_only_mysql_is_refused_even_to_an_account_that_could_write(sql):
    sql("SET GLOBAL read_only = ON")
    try:
        with pytest.raises(ShopqlError, match="read-only: read_only is on"):
            run_migrate(sql.url)
    finally:
        sql("SET GLOBAL read_only = OFF")
