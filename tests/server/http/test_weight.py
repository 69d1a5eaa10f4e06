"""What requests hold while they wait counts towards the limit on all connections."""

import asyncio
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from shopql.server.http.transport import PERMITS_FOR_MANY_VALUES, GraphQLTransport
from shopql.server.http.weight import MANY_VALUES, decoded_bytes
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
        for count in range(1, 301):
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port))).sendall(
                request
            )
            if count == 50:
                assert server.metric(DROPPED) == 0
        eventually(lambda: server.metric(DROPPED) > 0)
    (tmp_path / "hold").unlink()
    eventually(lambda: server.ask("{ shop(id: 1) { name } }")["data"]["shop"] == {"name": "old"})


@pytest.mark.parametrize("dialect", ["sqlite"])
def test_crowds_of_large_requests_wait_their_turn_and_none_is_dropped(sql, worker):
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


async def test_only_a_few_bodies_of_many_values_are_answered_at_once_and_others_pass_them():
    begun, go_on = [], asyncio.Event()

    async def answer(params, *_, **__):
        begun.append(params.query)
        await go_on.wait()
        return {"data": None}

    def new_context(authorization, _):
        return SimpleNamespace(is_writer=bool(authorization))

    transport = GraphQLTransport(SimpleNamespace(answer=answer), new_context, float, None, ())

    def send(name, values, authorization=b""):
        body = json.dumps({"query": name, "variables": {"ids": [1] * values}}).encode()
        headers = {b"content-type": b"application/json", b"authorization": authorization}
        return asyncio.create_task(transport.respond({"method": "POST"}, headers, body))

    sent = [send("many", MANY_VALUES) for _ in range(PERMITS_FOR_MANY_VALUES + 2)]
    sent += [send("most ids", 10_000), send("writer", MANY_VALUES, b"token")]
    await until(lambda: {"most ids", "writer"} <= set(begun))
    await until(lambda: begun.count("many") >= PERMITS_FOR_MANY_VALUES)
    assert begun.count("many") == PERMITS_FOR_MANY_VALUES
    go_on.set()
    assert {status for status, *_ in await asyncio.gather(*sent)} == {200}


def test_variables_in_a_url_weigh_as_those_in_a_body_do():
    variables = json.dumps({"unused": [[]] * 5000})
    url = f"/graphql?variables={quote(variables)}".encode()
    assert (
        decoded_bytes({}, url, b"") > decoded_bytes({}, b"/graphql", variables.encode()) > 500_000
    )


async def test_a_long_body_is_searched_for_values_only_once():
    searched = []

    class Body(bytes):
        def count(self, mark):
            searched.append(mark)
            return super().count(mark)

    body, scope = Body(json.dumps([1] * 9000).encode()), {"method": "POST"}
    transport = GraphQLTransport(None, lambda *_: None, float, None, ())
    await transport.respond(scope, {}, body)
    assert decoded_bytes(scope, b"/graphql", body) > 700_000
    assert searched.count(b",") == 1
