"""The specification's audit, and the very set-ups in docs/clients.md, against a running server."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from support.shopql_server import TOKEN

CLIENTS = Path(__file__).parents[1] / "clients"
NAMES = "The Imaginary Teahouse null\n"
NO_REPORTS = {"APOLLO_TELEMETRY_DISABLED": "true", "APOLLO_KEY": "", "APOLLO_GRAPH_REF": ""}


@pytest.fixture
def node(need, demo, tmp_path):
    def run(*arguments):
        # It is a file because Node, as it exits, drops what does not fit into a pipe.
        with (tmp_path / "stderr").open("w") as stderr:
            result = subprocess.run(
                [need("node"), "--no-warnings", *arguments],
                cwd=CLIENTS,
                env=os.environ | {"SHOPQL_URL": f"{demo.url}/graphql"} | NO_REPORTS,
                stdout=subprocess.PIPE,
                stderr=stderr,
                text=True,
                timeout=120,
            )
        result.stderr = (tmp_path / "stderr").read_text()
        assert result.returncode == 0, result.stderr
        return result

    return run


@pytest.fixture
def documented(node, demo):
    """Runs the code under a heading. Returns what it printed, and the requests that it sent."""

    def run(heading, then=""):
        page = (CLIENTS.parents[1] / "docs" / "clients.md").read_text()
        code = re.search(rf"## {heading}\n.*?```js\n(.*?)```", page, re.S)[1]
        code = code.replace("http://127.0.0.1:8000", demo.url) + then
        result = node("--import", "./record.js", "--input-type=module", "--eval", code)
        return result.stdout, json.loads(result.stderr)

    return run


def test_all_61_audits_pass(node):
    results = json.loads(node("audit.js").stdout)
    assert [result for result in results if result["status"] != "ok"] == []
    assert len(results) == 61


def test_apollo_client_batches_persisted_queries(documented):
    printed, requests = documented("Apollo Client")
    assert printed == NAMES
    assert [len(json.loads(request["body"])) for request in requests] == [2, 2]
    assert "PersistedQueryNotFound" in requests[0]["reply"]

    printed, [request] = documented("Apollo Client")
    assert printed == NAMES
    assert '"query"' not in request["body"]


def test_apollo_clients_largest_batch_may_be_all_searches_or_all_mutations(documented):
    printed, requests = documented(
        "Apollo Client",
        then=f"""
        const ids = [...Array(100).keys()].map((n) => `${{1000 + n}}`);
        const search = gql`query($id: String) {{ findShops(name: $id) {{ edges {{ cursor }} }} }}`;
        const found = await Promise.all(
          ids.map((id) => client.query({{ query: search, variables: {{ id }} }})));
        const mutation = gql`mutation($id: ID!) {{ deleteShop(id: $id) }}`;
        const context = {{ headers: {{ authorization: "Bearer {TOKEN}" }} }};
        const deleted = await Promise.all(
          ids.map((id) => client.mutate({{ mutation, variables: {{ id }}, context }})));
        console.log(found.filter((each) => each.data.findShops).length,
          deleted.filter((each) => each.data.deleteShop === false).length);""",
    )
    assert printed == NAMES + "100 100\n"
    assert [len(json.loads(request["body"])) for request in requests[-4:]] == [100] * 4


def test_urql_registers_a_hash_by_get(documented):
    printed, requests = documented("urql")
    assert printed == NAMES
    assert {request["method"] for request in requests} == {"GET"}
    assert ["query=" in request["url"] for request in requests] == [False, True, False]


def test_graphql_request_sends_a_batch(documented):
    printed, [request] = documented("graphql-request")
    assert (printed, len(json.loads(request["body"]))) == (NAMES, 2)


def test_relays_network_layer(documented):
    assert documented("Relay")[0] == "The Imaginary Teahouse\n"


def test_a_gateway_composes_shopql_with_another_subgraph_and_queries_both(node):
    mutation = "mutation { changeShops(changes: [{delete: 404}]) { id } }"
    operations = [
        {"query": "{ reviews { text shop { name type { name } } about { name } } }"},
        {"query": "{ findShops(first: 1) { edges { node { name reviews { text } } } } }"},
        {"query": mutation},
        {"query": mutation, "headers": {"authorization": f"Bearer {TOKEN}"}},
    ]
    replies = json.loads(node("gateway.js", json.dumps(operations)).stdout)
    from_reviews, from_shops, refused, written = replies

    assert from_reviews["data"]["reviews"] == [
        *(
            {
                "text": text,
                "shop": {"name": f"The Imaginary {kind}", "type": {"name": kind}},
                "about": {"name": kind},
            }
            for text, kind in (("Fine tea", "Teahouse"), ("Good bread", "Bakery"))
        ),
        {"text": "Closed down", "shop": None, "about": None},
    ]
    shop = {"name": "The Imaginary Teahouse", "reviews": [{"text": "Fine tea"}]}
    assert from_shops == {"data": {"findShops": {"edges": [{"node": shop}]}}}
    assert refused["errors"][0]["extensions"]["code"] == "UNAUTHENTICATED"
    assert written == {"data": {"changeShops": [None]}}
