"""Each limit, at it and one past it, without and with an extension's hooks."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import with_extension
from support.shopql_server import SHOPQL, TOKEN, ShopqlServer, codes

JSON = {"content-type": "application/json"}


@pytest.fixture(scope="module", params=["plans", "hooks"])
def program(request):
    return (SHOPQL,) if request.param == "plans" else with_extension.PROGRAM


@pytest.fixture(scope="module")
def demo(program, tmp_path_factory):
    with ShopqlServer(tmp_path_factory.mktemp("demo"), "--demo", program=program) as server:
        assert ("extensions" in server.ask("{ __typename }")) == (program != (SHOPQL,))
        yield server
        assert "never" not in server.log  # awaited, or retrieved


def send(server, *queries, **variables):
    body = [{"query": query, "variables": variables} for query in queries]
    headers = {"authorization": f"Bearer {TOKEN}"}
    return server.http.post("/graphql", json=body if len(body) > 1 else body[0], headers=headers)


def assert_limit(within, past, named):
    assert "errors" not in within.text
    assert codes(past.json()) == ["LIMIT_EXCEEDED"]
    assert named in past.json()["errors"][0]["message"]


def aliases(count, field):
    return " ".join(f"a{n}: {field}" for n in range(count))


@pytest.mark.parametrize("streamed", [False, True])
def test_request_body(demo, streamed):
    def post(size):
        body = json.dumps({"query": "{ __typename }"}).ljust(size).encode()
        parts = (body[start : start + 9999] for start in range(0, size, 9999))
        return demo.http.post("/graphql", content=parts if streamed else body, headers=JSON)

    past = post(2**20 + 1)
    assert_limit(post(2**20), past, "1 MiB")
    assert past.status_code == 413


def test_operations_in_a_batch(demo):
    assert_limit(
        *(send(demo, *["{ __typename }"] * count) for count in (100, 101)), "100 operations"
    )


def test_ids_in_one_field(demo):
    query = "query($ids: [ID!]!) { shops(ids: $ids) { id } }"
    assert_limit(*(send(demo, query, ids=[1] * count) for count in (1000, 1001)), "1,000 ids")


def test_shops_in_a_request(demo):
    queries = ["query($ids: [ID!]!) { shops(ids: $ids) { id } }"] * 10
    past = send(demo, *queries, "{ shop(id: 1) { id } }", ids=[1] * 1000)
    assert_limit(send(demo, *queries, ids=[1] * 1000), past, "10,000 shops")
    assert past.status_code == 400


def test_searches_in_a_request(demo):
    searches = 'shopql_searches_total{outcome="answered"}'
    within, past = (f"{{ {aliases(count, 'findShops { __typename }')} }}" for count in (100, 101))
    before = demo.metric(searches)
    assert_limit(send(demo, within), send(demo, past), "100 searches")
    assert demo.metric(searches) == before + 100


def test_four_requests_full_of_searches_are_answered_at_once(demo):
    queries = ['{ findShops(name: "a", first: 100) { edges { node { id } } } }'] * 100
    with ThreadPoolExecutor() as threads:
        responses = list(threads.map(lambda _: send(demo, *queries), range(4)))
    for response in responses:
        assert [codes(reply) for reply in response.json()] == [[]] * 100
        assert all(reply["data"]["findShops"]["edges"] for reply in response.json())


def test_mutations_in_a_request(serve, program):
    server = serve("--demo", program=program)
    create = 'createShop(input: {name: "new"}) { id }'
    past = send(server, f"mutation {{ {aliases(100, create)} }}", f"mutation {{ {create} }}")
    assert server.name_of(37) is None
    assert_limit(send(server, f"mutation {{ {aliases(100, create)} }}"), past, "100 mutations")


def test_a_limit_met_after_a_mutation_does_not_hide_its_result(serve, program):
    too_many = f"{{ {aliases(101, 'findShops { __typename }')} }}"
    deleted, refused = send(
        serve("--demo", program=program), "mutation { deleteShop(id: 1) }", too_many
    ).json()
    assert (deleted["data"], codes(refused)) == ({"deleteShop": True}, ["LIMIT_EXCEEDED"])


def of_tokens(count, shop_id=1):
    """A valid document of exactly so many tokens."""
    return f"{{ shop(id: {shop_id}) {{ {'id ' * (count - 10)} }} }}"


def test_tokens_in_one_document(demo):
    assert_limit(send(demo, of_tokens(20_000)), send(demo, of_tokens(20_001)), "20,000 tokens")


def test_comments_count_as_tokens(demo):
    within, past = ("#\n" * count + "{ __typename }" for count in (19_997, 25_000))
    assert_limit(send(demo, within), send(demo, past), "20,000 tokens")


def test_tokens_in_the_distinct_documents_of_a_request(demo):
    one, other, longer = of_tokens(10_000), of_tokens(10_000, 2), of_tokens(10_001, 2)
    assert_limit(send(demo, one, other, one), send(demo, one, longer), "20,000 tokens")


def test_depth(demo):
    def nested(depth):
        inner = "ofType { " * (depth - 2) + "name" + " }" * (depth - 2)
        return f'{{ __type(name: "Shop") {{ ...Deep }} }} fragment Deep on __Type {{ {inner} }}'

    assert_limit(send(demo, nested(15)), send(demo, nested(16)), "depth of at most 15")
    assert_limit(send(demo, nested(15)), send(demo, nested(3000)), "depth of at most 15")


def test_fields_in_a_reply(demo):
    query = f"query($ids: [ID!]!) {{ shops(ids: $ids) {{ {aliases(500, 'id')} }} }}"
    ids = list(range(1000))
    past = send(demo, query, "{ shop(id: 1) { id } }", ids=ids)
    assert_limit(send(demo, query, ids=ids), past, "500,000 fields")


def test_bytes_in_a_reply(demo):
    def query(length):
        return f"{{ shops(ids: {[1] * 1000}) {{ {'a' * length}: id }} }}"

    assert_limit(send(demo, query(67_000)), send(demo, query(67_200)), "64 MiB")


def test_first(demo):
    within, past = (f"{{ findShops(first: {first}) {{ __typename }} }}" for first in (100, 101))
    assert_limit(send(demo, within), send(demo, past), "at most 100")


def test_fragments_that_double_at_each_step_are_followed_once(demo):
    steps = " ".join(f"fragment F{n} on Shop {{ ...F{n + 1} ...F{n + 1} }}" for n in range(60))
    query = f"{{ shop(id: 1) {{ ...F0 }} }} {steps} fragment F60 on Shop {{ id }}"
    assert send(demo, query).json()["data"] == {"shop": {"id": "1"}}


def test_a_mutation_whose_reply_is_too_large_says_that_it_may_have_run(serve, program):
    query = f"mutation($s: ShopInput!) {{ createShop(input: $s) {{ {aliases(100, 'name')} }} }}"
    reply = serve("--demo", program=program).ask(query, s={"name": "a" * 900_000})
    assert (reply["data"], codes(reply)) == (None, ["LIMIT_EXCEEDED"])
    assert "may have been made" in reply["errors"][0]["message"]
