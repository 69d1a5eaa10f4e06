"""URLs as providers print them, against servers with real certificates."""

import os
import shutil
import socket
import subprocess
import time

import pytest
from sqlalchemy import text

from shopql.data.errors import ShopqlError, Unavailable
from shopql.data.sql.database import Database
from shopql.data.sql.migrations import prepare
from shopql.data.sql.urls import parse_database_url
from support.databases import MariaDbServer, PostgresServer
from support.migrating import run_migrate

ENCRYPTED = {
    "postgresql": "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()",
    "mysql": (
        "SELECT variable_value <> '' FROM information_schema.session_status "
        "WHERE variable_name = 'SSL_CIPHER'"
    ),
}


@pytest.fixture(scope="module")
def files(need, tmp_path_factory):
    """Certificates that each sign themselves. The server's is for 127.0.0.1, not for localhost."""
    directory = tmp_path_factory.mktemp("certificates")
    for name in ("server", "stranger", "client"):
        request = (
            f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN={name} "
            f"-addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.crt"
        )
        command = [need("openssl"), *request.split()]
        subprocess.run(command, check=True, capture_output=True, cwd=directory)
    return directory


def migrated(server):
    sql = server.new_database()
    run_migrate(sql.url)
    return sql


@pytest.fixture(scope="module")
def postgresql(need, files):
    need("initdb")
    server = PostgresServer()
    data = server.directory / "data"
    for name in ("server.crt", "server.key", "client.crt"):
        shutil.copy(files / name, data)
        os.chown(data / name, data.stat().st_uid, -1)
    (data / "pg_hba.conf").write_text(
        "host all postgres all trust\nhostssl all client all cert\nhost all all all scram-sha-256\n"
    )
    server.command += ["-c", "ssl=on", "-c", "ssl_ca_file=client.crt"]
    with server:
        sql = migrated(server)
        sql("CREATE USER app SUPERUSER PASSWORD 'hunter2'", "CREATE USER client SUPERUSER")
        yield sql


@pytest.fixture(scope="module")
def mysql(need, files):
    need("mariadbd")
    server = MariaDbServer()
    server.command += [f"--ssl-cert={files}/server.crt", f"--ssl-key={files}/server.key"]
    server.command += [f"--ssl-ca={files}/client.crt"]
    with server:
        sql = migrated(server)
        sql(
            "GRANT ALL ON *.* TO app@localhost IDENTIFIED BY 'hunter2'",
            "CREATE USER client@localhost REQUIRE X509",
            "GRANT ALL ON *.* TO client@localhost",
        )
        yield sql


@pytest.fixture
def connect(files, monkeypatch):
    """Starts as `serve` does, and then answers a query: by default, whether TLS is in use."""
    monkeypatch.chdir(files)

    async def run(sql, options, *, user="app:hunter2", host="127.0.0.1", query=None):
        url = sql.url_as(user).replace("127.0.0.1", host)
        async with Database(f"{url}?{options}") as database:
            await prepare(database)
            [(answer,)] = await database.read(
                database.upkeep, text(query or ENCRYPTED[sql.dialect])
            )
            return answer

    return run


async def refusal(attempt):
    with pytest.raises(ShopqlError) as caught:
        await attempt
    assert not isinstance(caught.value, Unavailable), "a server would wait for ever"
    assert "hunter2" not in str(caught.value)
    return str(caught.value)


async def test_postgresql_checks_what_the_url_asks_for(postgresql, connect, monkeypatch):
    sql = postgresql
    for options in (
        "sslmode=require&channel_binding=require",
        "sslmode=verify-full&sslrootcert=server.crt",
        "sslrootcert=server.crt",
        "ssl=true",
        "ssl=require&prepared_statement_cache_size=0&command_timeout=9",
        "sslmode=require&pgbouncer=true&target_session_attrs=read-write",
    ):
        assert await connect(sql, options), options
    assert not await connect(sql, "sslmode=disable")
    assert await connect(sql, "sslmode=verify-ca&sslrootcert=server.crt", host="localhost")
    assert await connect(sql, "sslcert=client.crt&sslkey=client.key", user="client")

    for options, changes, why in (
        ("sslrootcert=stranger.crt", {}, "certificate verify failed"),
        ("sslmode=require&sslrootcert=stranger.crt", {}, "certificate verify failed"),
        ("sslrootcert=system", {}, "certificate"),
        ("sslrootcert=server.crt", {"host": "localhost"}, "does not match host name"),
        ("channel_binding=require", {"user": "postgres"}, "channel binding"),
        ("channel_binding=require&sslmode=disable", {}, "channel binding"),
        ("channel_binding=always", {}, "channel_binding"),
        ("sslmode=require", {"user": "client"}, "certificate"),
        ("", {"user": "app:wrong", "host": "localhost"}, "password authentication failed"),
        ("sslfactory=none", {}, "unknown option: sslfactory"),
        ("autocommit=1", {}, "unknown option: autocommit"),
    ):
        assert why in await refusal(connect(sql, options, **changes)), options
    monkeypatch.setenv("SSL_CERT_FILE", "server.crt")
    assert await connect(sql, "sslrootcert=system")


async def test_postgresql_takes_a_name_and_settings(postgresql, connect):
    query = "SELECT current_setting('application_name') || ' ' || current_setting('work_mem')"
    assert await connect(postgresql, "", query=query) == "shopql 4MB"
    options = "application_name=till&options=-c%20work_mem%3D7MB"
    assert await connect(postgresql, options, query=query) == "till 7MB"


async def test_mysql_checks_what_the_url_asks_for(mysql, connect, monkeypatch):
    sql = mysql
    for options in (
        "ssl-mode=REQUIRED",
        "ssl-mode=PREFERRED",
        "sslmode=required&connect_timeout=9",
        "ssl-mode=VERIFY_IDENTITY&ssl-ca=server.crt",
        "ssl_ca=server.crt",
        "ssl=true&ssl_ca=server.crt",
        "ssl_ca=server.crt&ssl_verify_cert=true&ssl_verify_identity=true",
    ):
        assert await connect(sql, options), options
    for options in ("", "ssl=false", "ssl-mode=DISABLED"):
        assert not await connect(sql, options), options
    for options in ("ssl-mode=VERIFY_CA", "ssl_check_hostname=false"):
        assert await connect(sql, f"{options}&ssl_ca=server.crt", host="localhost")
    identity = "ssl_ca=server.crt&ssl_cert=client.crt&ssl_key=client.key"
    assert await connect(sql, identity, user="client")

    for options, changes, why in (
        ("ssl=true", {}, "certificate verify failed"),
        ("ssl-mode=VERIFY_CA&ssl-ca=stranger.crt", {}, "certificate verify failed"),
        ("ssl-mode=REQUIRED&ssl-ca=stranger.crt", {}, "certificate verify failed"),
        ("ssl_ca=server.crt", {"host": "localhost"}, "mismatch"),
        ("ssl_ca=server.key", {}, "bad value"),
        ("ssl-mode=REQUIRED", {"user": "client"}, "Access denied"),
        ("tls-version=TLSv1.3", {}, "unknown option"),
    ):
        assert why in await refusal(connect(sql, options, **changes)), options
    monkeypatch.setenv("SSL_CERT_FILE", "server.crt")
    assert await connect(sql, "ssl=true")


@pytest.mark.parametrize("dialect", ["postgresql", "mysql"])
async def test_a_server_without_tls_is_refused_if_the_url_requires_it(sql, connect):
    required, preferred = ("require", "prefer")
    if sql.dialect == "mysql":
        required, preferred = ("REQUIRED", "PREFERRED")
    assert not await connect(sql, f"sslmode={preferred}", user=sql.server.user)
    why = await refusal(connect(sql, f"sslmode={required}", user=sql.server.user))
    assert "does not support SSL" in why or "does not offer TLS" in why


async def test_connect_timeout_ends_the_wait_for_a_silent_server():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgresql://app@127.0.0.1:{silent.getsockname()[1]}/shops?connect_timeout=2"
        async with Database(url) as database:
            began = time.monotonic()
            with pytest.raises(Unavailable, match="connection timeout expired"):
                await prepare(database)
            assert 1.9 < time.monotonic() - began < 4.9


@pytest.mark.parametrize(
    ("url", "why"),
    [
        ("postgresql://h/d?sslmode=hunter2", "one of these as its sslmode"),
        ("postgresql://h/d?sslmode=require&sslrootcert=hunter2", "file that can be read"),
        ("postgresql://h/d?sslmode=prefer&sslrootcert=server.crt", "needs sslmode=require"),
        ("postgresql://h/d?sslmode=require&sslrootcert=system", "needs sslmode=verify-full"),
        ("postgresql://h/d?sslmode=require&sslcrl=server.crt", "needs sslrootcert"),
        ("postgresql://h/d?sslmode=require&sslmode=disable", "more than once"),
        ("postgresql://h/d?sslmode=disable&ssl=true", "more than once"),
        ("postgresql://h/d?connect_timeout=hunter2", "whole seconds"),
        ("mysql://h/d?ssl-mode=hunter2", "one of these as its ssl-mode"),
        ("mysql://h/d?ssl=hunter2", "true or false"),
        ("mysql://h/d?ssl=true&ssl-mode=PREFERRED", "contradict"),
        ("mysql://h/d?ssl=false&ssl_ca=server.crt", "contradict"),
        ("mysql://h/d?ssl-mode=REQUIRED&ssl_verify_identity=true", "contradict"),
        ("mysql://h/d?ssl_key=client.key", "needs ssl_cert"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(url, why, files, monkeypatch):
    monkeypatch.chdir(files)
    with pytest.raises(ValueError, match=why) as caught:
        parse_database_url(url)
    assert "hunter2" not in str(caught.value)
