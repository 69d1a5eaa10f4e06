"""What RFC 9110 and RFC 9112 ask, of `shopql serve` and of `create_app` on another server."""

import json
import socket
import sys
from http.client import parse_headers
from urllib.parse import quote

import pytest

from support.processes import Process, free_port
from support.shopql_server import TOKEN, environment

TYPENAME = "/graphql?query={__typename}"
SCHEMA = "/graphql?query={__schema{types{name,description}}}"


class Embedded(Process):
    def __init__(self, directory):
        self.port = free_port()
        command = [sys.executable, "-m", "uvicorn", "--factory", "shopql.server:create_app"]
        command += ["--http", "httptools", "--port", self.port]  # h11 would check Host by itself
        env = environment(write_token=TOKEN)
        super().__init__(command, directory / "uvicorn.log", cwd=directory, env=env)

    def is_ready(self):
        return "Uvicorn running" in self.log


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    with Embedded(tmp_path_factory.mktemp("embedded")) as server:
        yield server


@pytest.fixture(params=["serve", "create_app"])
def send(request, demo, embedded):
    """Sends a request and gives the status, headers and body, all on one connection."""
    port = (demo if request.param == "serve" else embedded).port

    def send(method, url, *lines, host=("host: a",), version="1.1"):
        body = '{"query": "{__typename}"}' if method == "POST" else ""
        lines += ("content-type: application/json", f"content-length: {len(body)}")
        start = f"{method} {url} HTTP/{version}"
        connection.sendall("\r\n".join([start, *host, *lines, "", body]).encode())
        protocol, status, _ = replies.readline().split(b" ", 2)
        assert protocol == b"HTTP/1.1"
        headers = dict(parse_headers(replies))
        del headers["date"]
        length = 0 if method == "HEAD" else int(headers.get("content-length", 0))
        return int(status), headers, replies.read(length)

    with (
        socket.create_connection(("127.0.0.1", port), timeout=20) as connection,
        connection.makefile("rb") as replies,
    ):
        yield send


def test_head_gets_the_headers_of_get_and_no_body(send):
    pages = ["/", "/graphql", "/graphql/", "/graphiql/start.js", "/nothing"]
    for url in [TYPENAME, SCHEMA, "/graphql?query={", "/graphql?extensions=1", *pages]:
        for header in ("accept: text/html", "accept-encoding: gzip", "if-none-match: *"):
            assert send("HEAD", url, header)[:2] == send("GET", url, header)[:2], (url, header)
    for url in (TYPENAME, "/healthz", "/metrics"):
        assert send("HEAD", url)[0] == 200
    assert send("PUT", TYPENAME)[1]["allow"] == "GET, HEAD, POST"


def test_head_never_runs_a_mutation(send):
    url = "/graphql?query=" + quote('mutation { createShop(input: {id: 777, name: "a"}) { id } }')
    status, headers, _ = send("HEAD", url, f"authorization: Bearer {TOKEN}")
    assert (status, headers["allow"]) == (405, "POST")
    assert json.loads(send("GET", "/graphql?query={shop(id:777){id}}")[2])["data"]["shop"] is None


def test_a_request_needs_one_host(send):
    for request in [("POST", "/graphql"), ("GET", TYPENAME), ("HEAD", "/"), ("GET", "/healthz")]:
        for host in ([], ["host: a", "Host: a"], ["host: a, b"]):
            assert send(*request, host=host)[0] == 400, (request, host)
    assert send("POST", "/graphql", host=["host: [::1]:80"])[0] == 200
    assert send("POST", "/graphql", host=[], version="1.0")[0] == 200


@pytest.mark.parametrize("order", [1, -1])
def test_several_lines_of_a_header_are_one_list(send, order):
    def with_lines(method, url, name, *values):
        return send(method, url, *(f"{name}: {value}" for value in values[::order]))

    newer = "application/graphql-response+json"
    for request in [("POST", "/graphql"), ("GET", TYPENAME)]:
        _, headers, _ = with_lines(*request, "accept", newer, "text/html")
        assert headers["content-type"].startswith(newer)
    _, headers, _ = with_lines("GET", SCHEMA, "accept-encoding", "gzip", "br")
    assert headers["content-encoding"] == "gzip"
    etag = send("GET", TYPENAME)[1]["etag"]
    assert with_lines("GET", TYPENAME, "if-none-match", etag, '"other"')[0] == 304
