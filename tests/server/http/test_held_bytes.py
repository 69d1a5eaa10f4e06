"""What requests hold while they wait counts towards the limit on all connections."""

import asyncio
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from shopql.resolvers.context import Context
from shopql.resolvers.staff import Staff
from shopql.server.http.transport import MAX_LONG_WRITES, GraphQLTransport
from shopql.server.scheduling.scheduler import Scheduler
from support import faults
from support.processes import eventually, until
from support.protocol import post

DROPPED = 'shopql_connections_dropped_total{reason="memory"}'
ONE_LIST = "query($ids: [ID!]!) { shops(ids: $ids) { id } }"
TEN_LISTS = ONE_LIST.replace(
    "shops(ids: $ids) { id }", " ".join(f"a{n}: shops(ids: $ids) {{ id }}" for n in range(10))
)


@pytest.mark.parametrize("dialect", ["sqlite"])
@pytest.mark.parametrize(
    ("query", "variables"),
    [(TEN_LISTS, {"ids": [2] * 1000}), (ONE_LIST, {"ids": [2], "unused": [[]] * 5500})],
    ids=["many shops", "many values"],
)
def test_short_bodies_that_grow_large_are_bounded_in_total(sql, worker, tmp_path, query, variables):
    sql.add_shops([1, 2])
    server = worker(faults.hold_after_select)
    (tmp_path / "hold").touch()
    body = json.dumps({"query": query, "variables": variables}).encode()
    request = post(b"/graphql", body, b"content-type: application/json")
    with ExitStack() as stack:
        for count in range(1, 401):
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port))).sendall(
                request
            )
            if count == 50:
                assert server.metric(DROPPED) == 0
        eventually(lambda: server.metric(DROPPED) > 0)
    (tmp_path / "hold").unlink()
    eventually(lambda: server.ask("{ shop(id: 1) { name } }")["data"]["shop"] == {"name": "old"})


@pytest.mark.parametrize("dialect", ["sqlite"])
def test_crowds_of_large_requests_wait_for_the_lock_and_none_is_dropped(sql, worker):
    ids = list(range(1, 1001))
    sql.add_shops([*ids, *range(2001, 2031)])
    sql("UPDATE tb_shop SET address = hex(zeroblob(CASE WHEN id > 2000 THEN 7500 ELSE 100 END))")
    server = worker()
    aliases = " ".join(f"a{n}: address" for n in range(15))
    large_reply = {
        "query": ONE_LIST.replace("{ id }", f"{{ {aliases} }}"),
        "variables": {"ids": ids},
    }

    def ask(body):
        with server.http.stream("POST", "/graphql", json=body) as reply:
            return next(reply.iter_bytes()).startswith(b'{"data":{"shops":[{')

    assert all(map(ask, [large_reply] * 2))
    server.names_of(range(2001, 2031))  # after which large shops are expected
    with ThreadPoolExecutor(80) as pool:
        assert all(pool.map(ask, [large_reply] * 80))
    assert server.metric(DROPPED) == 0


def new_transport(answer):
    def new_context(scope):
        return Context(None, Staff(b"token"), scope)

    operations = SimpleNamespace(answer=answer)
    return GraphQLTransport(operations, new_context, Scheduler(), float, None, (), b"")


async def test_only_a_few_long_writes_are_answered_at_once_and_others_pass_them():
    begun, go_on = [], asyncio.Event()

    async def answer(params, *_, **__):
        begun.append(params.query)
        await go_on.wait()
        return {"data": None}

    transport = new_transport(answer)

    def send(name, values, authorization):
        body = json.dumps({"query": name, "variables": {"ids": [1] * values}}).encode()
        headers = {b"content-type": b"application/json", b"authorization": authorization}
        state = transport.new_state({"method": "POST"}, headers)
        return asyncio.create_task(transport.respond(state, body))

    sent = [send("long write", 12_000, b"Bearer token") for _ in range(MAX_LONG_WRITES + 2)]
    sent += [send("short write", 1000, b"Bearer token"), send("read", 12_000, b"")]
    await until(lambda: {"short write", "read"} <= set(begun))
    await until(lambda: begun.count("long write") >= MAX_LONG_WRITES)
    assert begun.count("long write") == MAX_LONG_WRITES
    go_on.set()
    assert {status for status, *_ in await asyncio.gather(*sent)} == {200}


async def test_variables_in_a_url_are_counted():
    async def answer(*_, **__):
        return {"data": None}

    transport = new_transport(answer)
    query = f"variables={quote(json.dumps({'unused': [[]] * 3000}))}".encode()
    state = transport.new_state({"method": "GET", "query_string": query}, {})
    await transport.respond(state, b"")
    assert state.held_bytes() > 400_000
