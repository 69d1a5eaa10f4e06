"""What requests hold while they wait counts towards the limit on all connections."""

import json
import socket
from contextlib import ExitStack

import pytest

from support import faults
from support.processes import eventually
from support.protocol import post

DROPPED = 'shopql_connections_dropped_total{reason="memory"}'
ONE_LIST = "query($ids: [ID!]!) { shops(ids: $ids) { id } }"
TEN_LISTS = ONE_LIST.replace(
    "shops(ids: $ids) { id }", " ".join(f"a{n}: shops(ids: $ids) {{ id }}" for n in range(10))
)


@pytest.mark.parametrize("dialect", ["sqlite"])
@pytest.mark.parametrize(
    ("query", "variables"),
    [(TEN_LISTS, {"ids": [2] * 1000}), (ONE_LIST, {"ids": [2], "unused": [{}] * 10_000})],
    ids=["many shops", "many values"],
)
def test_short_bodies_that_grow_large_are_bounded_in_total(sql, worker, tmp_path, query, variables):
    sql.add_shops([1, 2])
    server = worker(faults.hold_after_select)
    server.name_of(1)
    (tmp_path / "hold").touch()
    body = json.dumps({"query": query, "variables": variables}).encode()
    request = post(b"/graphql", body, b"content-type: application/json")
    with ExitStack() as stack:
        for count in range(1, 201):
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port))).sendall(
                request
            )
            if count == 50:
                assert server.metric(DROPPED) == 0
        eventually(lambda: server.metric(DROPPED) > 0)
        assert server.name_of(1) == "old"
        (tmp_path / "hold").unlink()
