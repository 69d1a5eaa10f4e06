"""Promises 1, 6 and 7, with real processes stopped, killed and filled."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil
import pytest

from support import faults
from support.outages import fill, hang, kill, make_read_only
from support.processes import eventually, free_port
from support.redis_server import RedisServer, tls_options
from support.shopql_server import codes, run_shopql

sqlite_only = pytest.mark.parametrize("dialect", ["sqlite"])
servers_only = pytest.mark.parametrize("dialect", ["postgresql", "mysql"])


@pytest.fixture
def worker(worker):
    return partial(worker, faults.no_mending)


@pytest.fixture
def assert_recovers(sql, redis_server, tmp_path):
    """The server is healthy again, the cache is right, and no connection was left behind."""

    def check(server):
        eventually(lambda: server.health()["status"] == "ok", seconds=30)
        server.name_of(77)
        assert redis_server.client.exists("cache:shop:77")
        result = run_shopql(tmp_path, "check", database_url=sql.url, redis_url=redis_server.url)
        assert result.returncode == 0, result.stdout + result.stderr
        assert redis_server.client.info("clients")["connected_clients"] <= 16 + 2
        connections = psutil.Process(server.pid).net_connections()
        outgoing = [each for each in connections if each.laddr.port != server.port]
        assert all(each.status == "ESTABLISHED" for each in outgoing)
        assert len(outgoing) <= 16 + 16 + 5
        assert "Traceback" not in server.log

    return check


@sqlite_only
@pytest.mark.parametrize("fault", [kill, hang, fill, make_read_only])
def test_without_redis_reads_and_writes_stay_right(
    sql, worker, redis_server, assert_recovers, fault
):
    sql.add_shops([1, 2, 3])
    server, other = worker(), worker()
    assert server.names_of([1, 2, 4]) == ["old", "old", None]
    mend = fault(redis_server)
    with ThreadPoolExecutor(32) as pool:
        answers = pool.map(lambda _: server.names_of([1, 3, 5]), range(64))
        assert list(answers) == [["old", "old", None]] * 64
    server.rename(1, "new")
    server.create(4, "new")
    for each in (other, server):
        assert each.names_of([1, 2, 4]) == ["new", "old", "new"]
    health = server.http.get("/healthz")
    assert (health.status_code, health.json()["redis"]) == (200, "down")
    assert server.metric("shopql_breaker_open") == 1

    mend()
    assert_recovers(server)
    assert server.names_of([1, 2, 4]) == ["new", "old", "new"]
    assert server.log.count("Redis is unavailable") == server.log.count("Redis is back") == 1


@sqlite_only
def test_a_flushed_redis_is_filled_again_and_still_invalidated(
    sql, worker, redis_server, assert_recovers
):
    sql.add_shops([1])
    server = worker()
    for name in ("a", "b", "c"):
        server.name_of(1)
        redis_server.client.flushall()
        server.name_of(1)
        server.rename(1, name)
        assert server.name_of(1) == name
    assert_recovers(server)


@sqlite_only
@pytest.mark.parametrize("sabotage", [None, faults.no_rule_of_trust])
def test_an_old_snapshot_serves_nothing_stale(sql, worker, redis_server, assert_recovers, sabotage):
    sql.add_shops([1, 2])
    server = worker(sabotage)
    assert server.names_of([1, 2, 3]) == ["old", "old", None]
    redis_server.client.save()
    server.rename(1, "new")
    server.create(3, "new")
    redis_server.kill()
    eventually(lambda: server.health()["redis"] == "down")
    server.pause()
    redis_server.start()
    # Reads work, but nothing can be invalidated: only the rule of trust protects them.
    redis_server.client.execute_command("ACL", "SETUSER", "default", "-unlink")
    server.resume()
    seen = {tuple(server.names_of([1, 2, 3])) for _ in range(300)}
    if sabotage:
        assert ("old", "old", None) in seen
    else:
        assert seen == {("new", "old", "new")}
        redis_server.client.execute_command("ACL", "SETUSER", "default", "+unlink")
        assert_recovers(server)
        assert server.names_of([1, 2, 3]) == ["new", "old", "new"]


@sqlite_only
def test_a_restart_that_no_call_saw_fail_is_noticed(sql, worker, redis_server):
    sql.add_shops([1])
    server = worker()
    for round_ in range(3):
        before = server.name_of(1)
        redis_server.client.save()
        server.rename(1, f"not {before}")
        server.pause()
        redis_server.kill()
        redis_server.start()
        server.resume()
        assert server.name_of(1) == f"not {before}", round_
        eventually(lambda: server.health()["status"] == "ok")


@sqlite_only
def test_serve_starts_while_redis_is_down(sql, serve, redis_server, assert_recovers):
    sql.add_shops([1])
    redis_server.kill()
    server = serve(database_url=sql.url, redis_url=redis_server.url)
    assert server.name_of(1) == "old"
    redis_server.start()
    assert_recovers(server)


@servers_only
@pytest.mark.parametrize("fault", [kill, hang])
def test_without_the_database_the_cache_is_still_served(
    sql, worker, redis_server, assert_recovers, fault
):
    sql("INSERT INTO tb_shop_type (id, name) VALUES (1, 'tea')")
    sql("INSERT INTO tb_shop (id, name, type_id) VALUES (1, 'old', 1), (2, 'old', 1)")
    server = worker()
    server.names_of([1, 404])
    mend = fault(sql.server)
    try:
        for _ in range(30):
            assert server.names_of([1, 404]) == ["old", None]
            time.sleep(0.05)
        reply = server.ask("{ shops(ids: [1, 2, 404]) { type { name } } }")
        assert reply["data"]["shops"] == [{"type": {"name": "tea"}}, None, None]
        assert (codes(reply), reply["errors"][0]["path"]) == (["UNAVAILABLE"], ["shops", 1])
        assert not redis_server.client.exists("cache:shop:2")
        assert codes(server.ask("mutation { deleteShop(id: 1) }")) == ["UNAVAILABLE"]
        health = server.http.get("/healthz")
        assert (health.status_code, health.json()["database"]) == (200, "down")
    finally:
        mend()
    assert_recovers(server)
    assert server.name_of(2) == "old"
    assert server.log.count("database is down") == server.log.count("database is back") == 1
    assert server.log.count("\n") == 3  # the first gives the address


@pytest.mark.parametrize("dialect", ["mysql"])
@pytest.mark.parametrize("sabotage", [None, faults.no_invalidation])
def test_a_write_acknowledged_as_the_database_dies_is_not_hidden(sql, worker, sabotage, tmp_path):
    sql.add_shops([1])
    server = worker(faults.lose_the_database_after_commit, sabotage)
    assert server.name_of(1) == "old"
    (tmp_path / "database").write_text(str(sql.server.pid))
    try:
        server.rename(1, "new")
        assert codes(server.ask("{ shop(id: 1) { name } }")) == (
            [] if sabotage else ["UNAVAILABLE"]
        )
    finally:
        sql.server.process.wait()
        sql.server.start()


@servers_only
def test_a_worker_that_never_reached_the_database_is_unavailable(
    sql, serve, redis_server, assert_recovers
):
    redis_server.client.set("cache:shop:1", "")
    sql.server.kill()
    try:
        server = serve(database_url=sql.url, redis_url=redis_server.url)
        assert codes(server.ask("{ shop(id: 1) { id } }")) == ["UNAVAILABLE"]
        assert codes(server.ask("{ shopTypes { id } }")) == ["UNAVAILABLE"]
        assert server.http.get("/healthz").status_code == 503
    finally:
        sql.server.start()
    assert_recovers(server)


@sqlite_only
def test_clients_that_hang_up_harm_no_one_in_their_batch(sql, worker, assert_recovers, tmp_path):
    sql(*(f"INSERT INTO tb_shop (id, name) VALUES ({i}, 'shop {i}')" for i in range(1, 41)))
    server = worker(faults.hold_after_select)
    query = "query($id: ID!) { shop(id: $id) { name } }"
    server.data(query, id="404")  # so that none of the clients waits for it to be compiled
    (tmp_path / "hold").touch()
    clients = {i: socket.create_connection(("127.0.0.1", server.port)) for i in range(1, 41)}
    with socket.create_connection(("127.0.0.1", server.port)) as last:
        last.sendall(b"GET /healthz HTTP/1.1\r\nhost: a\r\n\r\n")
        last.recv(1)  # so the others have been accepted
    server.pause()  # so that they all arrive at once
    for i, client in clients.items():
        body = json.dumps({"query": query, "variables": {"id": i}})
        head = f"content-type: application/json\r\ncontent-length: {len(body)}"
        client.sendall(f"POST /graphql HTTP/1.1\r\nhost: a\r\n{head}\r\n\r\n{body}".encode())
    server.resume()
    eventually((tmp_path / "held").exists)
    for i in range(1, 41, 2):
        clients.pop(i).close()
    (tmp_path / "hold").unlink()
    for i, client in clients.items():
        with client:
            assert client.recv(4096).endswith(b'{"data":{"shop":{"name":"shop %d"}}}' % i)
    assert server.metric("shopql_batch_size_count") < 20
    assert_recovers(server)


@sqlite_only
def test_a_worker_that_was_held_up_still_uses_redis(sql, worker):
    sql.add_shops([1])
    server = worker()
    server.name_of(1)
    with ThreadPoolExecutor(8) as pool:
        reads = [pool.submit(server.name_of, 1) for _ in range(800)]
        for _ in range(3):
            server.pause()
            time.sleep(0.4)
            server.resume()
            time.sleep(0.05)
        assert {read.result() for read in reads} == {"old"}
    assert "unavailable" not in server.log


@sqlite_only
def test_redis_with_a_password_and_tls(sql, serve, need, tmp_path):
    port = free_port()
    certificate, tls = tls_options(need("openssl"), tmp_path)
    tls += ["--tls-port", port, "--requirepass", "hush@"]
    sql.add_shops([1])
    with RedisServer(tmp_path / "tls", *tls, password="hush@") as redis:
        address = f"127.0.0.1:{port}?ssl_ca_certs={certificate}"
        server = serve(database_url=sql.url, redis_url=f"rediss://:hush%40@{address}")
        assert server.name_of(1) == "old"
        assert redis.client.exists("cache:shop:1")

        wrong = {"database_url": sql.url, "redis_url": f"rediss://:hushed@{address}"}
        refusal = run_shopql(tmp_path, "serve", "--port", 0, **wrong).stderr
        assert "password" in refusal
        assert "hush" not in refusal
