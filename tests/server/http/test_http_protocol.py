"""HTTP as `shopql serve` speaks it, over plain sockets."""

import json
import re
import resource
import socket
import sqlite3
import time
from contextlib import ExitStack, closing

import psutil
import pytest

from shopql.server.http.connections import SHORT_STALL_SECONDS
from support.processes import eventually
from support.shopql_server import SHOPQL, TOKEN


def post(shop_id, *headers):
    return post_query(f"{{ shop(id: {shop_id}) {{ id }} }}", *headers)


def post_query(query, *headers):
    body = json.dumps({"query": query})
    lines = ["POST /graphql HTTP/1.1", "host: a", "content-type: application/json", *headers]
    return "\r\n".join([*lines, f"content-length: {len(body)}", "", body]).encode()


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=20)


def read_until_closed(connection):
    with connection, connection.makefile("rb") as file:
        return file.read()


def test_pipelined_and_split_requests_are_answered_in_order(demo):
    connection = connect(demo)
    health = b"GET /healthz HTTP/1.1\r\nhost: a\r\n\r\n"
    requests = post(1) + health + post(2) + post(3, "connection: close")
    for part in (requests[:-9], requests[-9:]):
        connection.sendall(part)
    replies = read_until_closed(connection).split(b"HTTP/1.1 200 OK")[1:]
    for reply, part in zip(replies, [b'"1"', b'"status"', b'"2"', b'"3"'], strict=True):
        assert part in reply


def test_a_connection_is_closed_when_asked_to(demo):
    connection = connect(demo)
    connection.sendall(post(1, "connection: close"))
    assert read_until_closed(connection).endswith(b'{"data":{"shop":{"id":"1"}}}')


def test_an_offer_of_http_2_is_declined_and_the_request_answered(demo):
    connection = connect(demo)
    offer = ["connection: Upgrade, HTTP2-Settings", "upgrade: h2c", "http2-settings: AAEAAEAA"]
    connection.sendall(post(1, *offer) + post(2, *offer) + post(3, "connection: close"))
    assert re.findall(rb'"id":"(.)"', read_until_closed(connection)) == [b"1", b"2", b"3"]


def test_endless_headers_are_refused(demo):
    connection = connect(demo)
    connection.sendall(b"POST /graphql HTTP/1.1\r\nlong: ".ljust(2**17 + 1, b"a"))
    assert read_until_closed(connection).endswith(b"at most 128 KiB.")


def dropped(server, reason):
    return server.metric(f'shopql_connections_dropped_total{{reason="{reason}"}}')


def test_a_long_header_in_one_write_is_refused(demo):
    connection = connect(demo)
    connection.sendall(post(1, "long: " + "a" * 200_000))
    assert read_until_closed(connection).endswith(b"at most 128 KiB.")


def test_50_mib_of_trailers_are_refused(demo):
    connection = connect(demo)
    connection.sendall(b"POST /graphql HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n0\r\n")
    connection.sendall(b"a: bcd\r\n" * (50 * 2**17) + b"\r\n")
    assert read_until_closed(connection).startswith(b"HTTP/1.1 400 ")


def test_keep_alive_is_a_setting(serve):
    connection = connect(serve("--demo", keep_alive=1))
    connection.sendall(post(1))
    assert read_until_closed(connection).endswith(b'{"data":{"shop":{"id":"1"}}}')


def test_1050_stalled_connections_lock_nobody_out_of_1024_files(serve):
    server = serve("--demo", program=("sh", "-c", 'ulimit -n 1024; exec "$0" "$@"', SHOPQL))
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, 2048), most))
    with ExitStack() as stack:
        for number in range(1050):
            stack.enter_context(connect(server)).sendall(post(1)[: -5 if number % 2 else 30])
        newcomer = connect(server)
        newcomer.sendall(post(2, "connection: close"))
        assert read_until_closed(newcomer).endswith(b'{"data":{"shop":{"id":"2"}}}')
    assert 1050 - 768 <= dropped(server, "connections") < 350
    assert server.log.count("Dropped a connection, because a worker keeps at most 768 open") == 1


@pytest.mark.parametrize("dialect", ["sqlite"])
def test_a_large_reply_waits_until_unread_ones_are_dropped_to_make_space(sql, worker):
    # The shop is short enough to be cached. A longer one would be read from SQL for each repeat,
    # which takes nearly all the processor time that a request may have.
    sql(f"INSERT INTO tb_shop (id, name) VALUES (1, '{'x' * 10_000}')")
    for_50_mb = post_query(f"{{ shops(ids: {[1] * 1000}) {{ a:name b:name c:name d:name name }} }}")
    server, begun = worker(), time.monotonic()
    with ExitStack() as stack:
        for _ in range(3):
            connection = stack.enter_context(connect(server))
            connection.sendall(for_50_mb)
            assert connection.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 200"
        assert time.monotonic() - begun > SHORT_STALL_SECONDS
        eventually(lambda: dropped(server, "memory") == 2)
        assert server.name_of(1)


@pytest.mark.parametrize("dialect", ["sqlite"])
def test_a_mutation_whose_client_has_left_is_still_committed_and_published(sql, worker):
    sql("INSERT INTO tb_shop (id, name) VALUES (1, 'old')")
    server = worker()
    server.rename(1, "older")
    assert server.name_of(1) == "older"

    def writes():
        return server.metric('shopql_sql_queries_total{lane="writes"}')

    before = writes()
    mutation = 'mutation { updateShop(id: 1, patch: {name: "new"}) { id } }'
    with closing(sqlite3.connect(sql.url.removeprefix("sqlite:///"))) as holder:
        holder.execute("BEGIN IMMEDIATE")
        with connect(server) as connection:
            connection.sendall(post_query(mutation, f"authorization: Bearer {TOKEN}"))
            eventually(lambda: writes() > before)
            port = connection.getsockname()[1]
        sockets = psutil.Process(server.pid).net_connections
        eventually(lambda: all(each.raddr[1:] != (port,) for each in sockets("tcp")))
    eventually(lambda: server.name_of(1) == "new")
    assert "Traceback" not in server.log
