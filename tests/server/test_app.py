"""shopql as a library: docs/embedding.md, but for the extensions."""

import asyncio
import gc
import logging
import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack

import httpx
import psutil
import pytest
import strawberry
from fastapi import FastAPI
from starlette.applications import Starlette
from starlette.testclient import TestClient

from shopql.data.errors import ShopqlError
from shopql.server import Settings, create_app
from support.embedded import EXAMPLES, ask, create, example, metric, run_example
from support.processes import Process, eventually, free_port, until
from support.shopql_server import codes, environment, run_shopql

pytestmark = pytest.mark.usefixtures("in_empty_directory")

SQL_READS = 'shopql_sql_queries_total{lane="reads"}'


@pytest.fixture(autouse=True)
def nothing_is_left_running(caplog):
    def running():
        # Starlette reads static files in AnyIO's threads, which linger for a while.
        threads = (each for each in threading.enumerate() if "AnyIO" not in each.name)
        return {*psutil.Process().children(), *threads}

    before = running()
    yield
    eventually(lambda: running() <= before)
    assert [r.message for r in caplog.get_records("call") if r.levelno >= logging.ERROR] == []


def wait_for_trust(client, prefix=""):
    """A start and a write each wait only a second for it, and until then reads go to SQL."""
    eventually(lambda: client.get(f"{prefix}/healthz").json()["status"] == "ok")


def assert_serves_from_the_cache(client, prefix=""):
    shop_id = create(client, prefix, name="Tea Room")
    wait_for_trust(client, prefix)
    for _ in range(3):
        reply = ask(client, "query($id: ID!) { shop(id: $id) { name } }", prefix, id=shop_id)
        assert reply == {"data": {"shop": {"name": "Tea Room"}}}
    assert metric(client, SQL_READS, prefix) == 1
    assert client.get(f"{prefix}/healthz").json()["status"] == "ok"


def test_each_example_is_run_by_a_test():
    markers = ['".shopql"', "FastAPI", "ShopFields", "add_review", "ShopTypeRow"]
    markers += ["OpenTelemetry", "sentry_sdk", "TestClient"]
    assert list(map(example, markers)) == EXAMPLES


def test_default_settings_just_work_and_the_commands_find_the_cache(tmp_path):
    with TestClient(run_example('".shopql"')) as client:
        assert_serves_from_the_cache(client)
        assert "1 checked, 0 differ" in run_shopql(tmp_path, "check").stdout


def test_the_example_of_a_test():
    run_example("TestClient")


# A loop that ends cancels every task, and so may cut off a background query with its connection.
@pytest.mark.filterwarnings("ignore::sqlalchemy.exc.SAWarning")
def test_a_client_that_has_a_new_event_loop_for_each_request():
    client = TestClient(create_app())
    create(client, name="Tea Room")
    assert ask(client, "{ shop(id: 1) { name } }") == {"data": {"shop": {"name": "Tea Room"}}}
    gc.collect()


def mounted_in(host):
    host.mount("/shops", create_app())
    return host


@pytest.mark.parametrize(
    "new_host",
    [
        lambda: run_example("FastAPI"),
        lambda: mounted_in(FastAPI()),
        lambda: mounted_in(Starlette()),
    ],
    ids=["with its lifespan", "FastAPI", "Starlette"],
)
def test_mounted_under_a_prefix(new_host):
    with TestClient(new_host()) as client:
        assert_serves_from_the_cache(client, "/shops")
        by_get = client.get("/shops/graphql", params={"query": "{ __typename }"})
        assert by_get.json() == {"data": {"__typename": "Query"}}
        assert client.post("/graphql", json={"query": "{ __typename }"}).status_code == 404
        for path in ("/shops", "/shops/", "/shops/graphql/"):
            page = client.get(path)
            assert (page.url.path, page.status_code) == ("/shops/graphql", 200)
        assert 'src="graphiql/start.js?' in page.text
        assert client.get(str(page.url.join("graphiql/start.js"))).status_code == 200


def test_the_gauges_of_a_process_that_has_ended_are_forgotten(tmp_path, monkeypatch):
    monkeypatch.setenv("PROMETHEUS_MULTIPROC_DIR", str(tmp_path))
    gauge = "prometheus_client.Gauge('shopql_database_down', '', multiprocess_mode='livemax')"
    subprocess.run([sys.executable, "-c", f"import prometheus_client; {gauge}.set(1)"], check=True)
    with TestClient(create_app()) as client:
        assert "shopql_database_down 1.0" not in client.get("/metrics").text


async def test_first_requests_that_come_together_start_one_worker():
    app = create_app()
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://t") as client:
        body = {"query": "{ shop(id: 1) { id } }"}
        replies = await asyncio.gather(*(client.post("/graphql", json=body) for _ in range(5)))
        assert [reply.json() for reply in replies] == [{"data": {"shop": None}}] * 5
        assert "shopql_batch_size_count 1.0" in (await client.get("/metrics")).text
    async with app.lifespan():
        pass


# It starts only once the host has made the file `go`, and says so if that never comes.
SLOW_REDIS = """#!/bin/sh
touch asked
for _ in $(seq 100); do [ -e go ] && exec {program} "$@"; sleep 0.03; done
touch gave-up
exec {program} "$@"
"""


async def test_the_host_goes_on_while_the_private_redis_starts(tmp_path, monkeypatch, caplog):
    slow = tmp_path / "redis-server"
    slow.write_text(SLOW_REDIS.format(program=shutil.which("redis-server")))
    slow.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    async def hosts_own_work():
        await until((tmp_path / "asked").exists)
        await asyncio.sleep(0.3)  # in which a worker that did not wait would find Redis down
        (tmp_path / "go").touch()

    work = asyncio.create_task(hosts_own_work())
    async with create_app().lifespan():
        await work
    assert not (tmp_path / "gave-up").exists()
    assert "Redis" not in caplog.text


def test_a_failure_to_start_is_raised_and_the_next_request_tries_again(tmp_path):
    (tmp_path / "shops.db").write_text("plain text " * 100)
    settings = Settings(database_url="sqlite:///shops.db")
    with pytest.raises(ShopqlError, match="not a database"), TestClient(create_app(settings)):
        pass
    host = Starlette()
    host.mount("/shops", create_app(settings))
    with TestClient(host) as client:
        with pytest.raises(ShopqlError, match="not a database"):
            client.get("/shops/healthz")
        (tmp_path / "shops.db").unlink()
        assert_serves_from_the_cache(client, "/shops")


def test_applications_on_one_data_directory_share_a_redis_which_outlives_the_first():
    name = "{ shop(id: 1) { name } }"
    with ExitStack() as first, ExitStack() as later:
        # Two running workers may each invalidate the new shop, and one could do so after the read
        # that cached it. So the second starts only now.
        assert_serves_from_the_cache(first.enter_context(TestClient(create_app())))
        second = later.enter_context(TestClient(create_app()))
        wait_for_trust(second)
        assert ask(second, name)["data"]["shop"] == {"name": "Tea Room"}
        assert metric(second, SQL_READS) == 0
        first.close()

        def reads_the_cache():
            hits = metric(second, 'shopql_ids_total{answer="sentinel"}')
            ask(second, "{ shop(id: 404) { id } }")
            return metric(second, 'shopql_ids_total{answer="sentinel"}') > hits

        eventually(reads_the_cache)


class Uvicorn(Process):
    def __init__(self, directory):
        self.port = free_port()
        command = [sys.executable, "-m", "uvicorn", "main:app", "--port", self.port]
        super().__init__(command, directory / "uvicorn.log", cwd=directory, env=environment())

    def is_ready(self):
        try:
            return httpx.get(f"http://127.0.0.1:{self.port}/shops/healthz", trust_env=False)
        except httpx.TransportError:
            return False


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_real_host_with_no_lifespan_for_it_ends_cleanly(tmp_path, number):
    (tmp_path / "main.py").write_text(example("FastAPI").replace("lifespan=shops.lifespan", ""))
    with Uvicorn(tmp_path) as host:
        assert host.is_ready().json()["status"] == "ok"
        [link] = (tmp_path / ".shopql").glob("*.sock")
        host.process.send_signal(number)
        host.process.wait(20)
        eventually(lambda: not link.is_symlink())
        assert "Traceback" not in host.log
        assert "Warning" not in host.log


def test_own_fields_with_the_loader():
    app = run_example("ShopFields")
    with TestClient(app) as client:
        create(client, name="worse", score=20)
        create(client, name="better", score=45)
        reply = ask(client, "{ betterShop(a: 1, b: 2) { name stars } shop(id: 1) { stars } }")
        better = {"name": "better", "stars": 4.5}
        assert reply == {"data": {"betterShop": better, "shop": {"stars": 2.0}}}
        assert metric(client, "shopql_batch_size_count") == 1
        assert codes(ask(client, "{ betterShop(a: 1, b: 1) { id } }")) == ["BAD_USER_INPUT"]
    assert "stars: Float!" in str(app.schema)
    assert "stars:" not in str(create_app().schema)


def test_a_field_that_cannot_be_added_is_refused_with_the_reason():
    @strawberry.type
    class Taken:
        open_hours: str = strawberry.field(resolver=lambda: "always")

    @strawberry.type
    class Bare:
        phone: str

    with pytest.raises(ValueError, match="Shop already has a field named openHours"):
        create_app(shop_fields=[Taken])
    with pytest.raises(ValueError, match=r"Query\.phone needs a resolver"):
        create_app(query_fields=[Bare])
    with pytest.raises(TypeError, match=r"@strawberry\.type"):
        create_app(query_fields=[object])


def test_origins_are_read_as_the_command_reads_them():
    with TestClient(create_app(cors_origins=["https://Shop.example:443/"])) as client:
        response = client.get("/healthz", headers={"origin": "https://shop.example"})
    assert response.headers["access-control-allow-origin"] == "https://shop.example"
    for wrong in (
        "shop.example",
        "https://*.example",
        "https://a.example?b",
        "https://a@b.example",
    ):
        with pytest.raises(ValueError, match="must be like https://"):
            create_app(cors_origins=[wrong])
    with pytest.raises(TypeError, match="must be a list"):
        create_app(cors_origins="https://shop.example")


def test_a_wrong_setting_does_not_quote_its_password():
    with pytest.raises(ValueError, match="database_url") as wrong:
        Settings(database_url="oracle://a:hush@127.0.0.1/b")
    assert "hush" not in str(wrong.value)


def test_the_commands_do_not_import_the_server():
    code = "import sys; from shopql.server.cli import commands, files, main; print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert {b"strawberry", b"starlette", b"uvicorn"}.isdisjoint(printed.split())


HOST_WITH_A_TABLE = """
from sqlmodel import Field, SQLModel

class Shop(SQLModel, table=True):
    __tablename__ = "tb_shop"
    id: int = Field(primary_key=True)
"""


def test_a_hosts_own_table_may_have_the_same_name():
    check = "assert list(SQLModel.metadata.tables) == ['tb_shop']"
    code = HOST_WITH_A_TABLE + example("TestClient") + check
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
