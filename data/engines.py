"""An engine for an application's own `Session`, with which to use the models in `models.py`."""

import ssl
from typing import Any

import sqlalchemy
from sqlalchemy import Engine, event

from shopql.data.sql.connections.urls import parse_database_url

_SYNCHRONOUS_DRIVERS = {"sqlite": "pysqlite", "postgresql": "psycopg", "mysql": "pymysql"}
_MYSQL_HAS_WALL_CLOCKS = (
    "SELECT 1 FROM information_schema.columns WHERE table_schema = DATABASE() "
    "AND table_name IN ('tb_shop', 'tb_shop_type') AND data_type = 'datetime'"
)


def create_engine(database_url: str, **options: Any) -> Engine:
    """Takes any URL that shopql does, and the options of SQLAlchemy's `create_engine`."""
    url = parse_database_url(database_url)
    dialect = url.get_backend_name()
    url = url.set(drivername=f"{dialect}+{_SYNCHRONOUS_DRIVERS[dialect]}")
    engine = sqlalchemy.create_engine(url, **options)
    if dialect == "postgresql":
        event.listen(engine, "do_connect", _prepare_for_psycopg)
    elif dialect == "mysql":
        event.listen(engine, "do_connect", _prepare_for_pymysql)
        event.listen(engine, "connect", _set_mysql_zone)
    return engine


def _prepare_for_psycopg(_dialect: Any, _record: Any, _args: Any, keywords: Any) -> None:
    from shopql.data.sql.connections import postgresql_driver  # psycopg is an extra

    keywords.update(postgresql_driver.with_our_settings(keywords))


def _prepare_for_pymysql(_dialect: Any, _record: Any, _args: Any, keywords: Any) -> None:
    """Turns the URL's `ssl_mode` into PyMySQL's options. With none, it uses TLS if it can."""
    from shopql.data.sql.connections import mysql_driver  # asyncmy is an extra

    mode = keywords.pop("ssl_mode", "PREFERRED")
    if mode == "DISABLED":
        keywords["ssl_disabled"] = True
    elif mode != "PREFERRED":
        tls = keywords["ssl"] = keywords.get("ssl", {}) | mysql_driver.tls_checks(mode)
        if not tls.keys() & {"ca", "capath"}:  # without which PyMySQL would check no host name
            system = ssl.get_default_verify_paths()
            tls.update(ca=system.cafile, capath=system.capath or system.openssl_capath)


def _set_mysql_zone(connection: Any, _record: Any) -> None:
    """A DATETIME column needs the database's default zone, which its service writes in. With only
    TIMESTAMP columns UTC is better, as no hour occurs twice in it.
    """
    with connection.cursor() as cursor:
        if not cursor.execute(_MYSQL_HAS_WALL_CLOCKS):
            cursor.execute("SET time_zone = '+00:00'")
    connection.rollback()
