import json
import socket

from support.processes import eventually
from support.shopql_server import TOKEN, run_shopql


def test_the_access_log_in_json_holds_no_token_and_no_raw_text(serve):
    server = serve("--demo", "--access-log", "--log-format", "json")
    server.rename(1, "private")
    server.http.get("/graphql", params={"query": "{ __typename }", "access_token": "private"})
    for target in (
        f"/{TOKEN}",
        f"/{'x' * 195}{TOKEN.replace('-', '%2d')}",
        "http://me:private@127.0.0.1/absolute",
        '/a%0d%0aforged%20%1b[2J"%s',
        "/" + "y" * 60_000,
        "/\x1b[2J",
    ):
        with socket.create_connection(("127.0.0.1", server.port)) as client:
            client.sendall(f"GET {target} HTTP/1.1\r\nhost: a\r\n\r\n".encode())
            assert client.recv(12).startswith(b"HTTP/1.1 4")
    eventually(lambda: '"status": 400' in server.log)

    entries = [json.loads(line) for line in server.log.splitlines()]
    assert "shopql is at" in entries[1]["message"]
    requests = [each for each in entries if each.get("path") not in (None, "/healthz")]
    assert [(each["path"], each["status"]) for each in requests[:-1]] == [
        ("/graphql", 200),
        ("/graphql", 200),
        ("(hidden)", 404),
        ("(hidden)", 404),
        ("/absolute", 404),
        ("/a%0D%0Aforged%20%1B%5B2J%22%25s", 404),
        ("/" + "y" * 199, 404),
    ]
    assert requests[0]["message"].startswith("127.0.0.1 POST /graphql 200 ")
    # The message is what the text format prints.
    assert all(each["message"].isprintable() for each in requests)
    assert TOKEN not in server.log and "private" not in server.log


def test_a_failure_to_start_is_json_too(tmp_path):
    result = run_shopql(tmp_path, "serve", "--log-format", "json", shop_ttl="soon")
    entry = json.loads(result.stderr)
    assert (result.returncode, entry["level"]) == (1, "CRITICAL")
    assert "SHOPQL_SHOP_TTL" in entry["message"]


def test_requests_are_not_logged_by_default(demo):
    assert demo.name_of(1)
    assert "POST" not in demo.log
