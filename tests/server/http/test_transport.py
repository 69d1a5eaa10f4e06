import hashlib
import json

import pytest

from support.shopql_server import TOKEN, codes

QUERY = "{ shop(id: 1) { id } }"
ANSWER = {"data": {"shop": {"id": "1"}}}
GRAPHQL_JSON = {"accept": "application/graphql-response+json, application/json;q=0.9"}
JSON = {"content-type": "application/json"}
NOT_FOUND = {
    "errors": [
        {"message": "PersistedQueryNotFound", "extensions": {"code": "PERSISTED_QUERY_NOT_FOUND"}}
    ]
}


def persisted(text):
    digest = hashlib.sha256(text.encode()).hexdigest()
    return {"persistedQuery": {"version": 1, "sha256Hash": digest}}


@pytest.mark.parametrize("length", [0, 1, 2])
def test_an_array_gets_an_array_of_its_length(demo, length):
    response = demo.http.post("/graphql", json=[{"query": QUERY}] * length)
    assert (response.status_code, response.json()) == (200, [ANSWER] * length)


def test_a_bad_entry_gets_its_own_error_and_the_rest_are_answered(demo):
    bad = [
        1,
        None,
        [],
        {},
        {"query": 5},
        {"query": "{"},
        {"query": "{ nothing }"},
        {"query": "{ shop(id: 1) { id } shop(id: 2) { id } }"},
        {"query": "{ shop(id: 1) { id ...F } } fragment F on Shop { id: name }"},
        {"query": QUERY, "operationName": "Unknown"},
        {"query": QUERY, "variables": "text"},
        {"query": "query($id: ID!) { shop(id: $id) { id } }", "variables": {"id": []}},
        {"query": "query A { __typename } query B { __typename }"},
        {"query": "subscription { shop }"},
        {"query": QUERY, "extensions": {"persistedQuery": 1}},
    ]
    good = {"query": QUERY, "id": 7, "extensions": {"clientLibrary": {"name": "any"}}}
    response = demo.http.post("/graphql", json=[good, *bad, good], headers=GRAPHQL_JSON)
    first, *errors, last = response.json()
    assert (response.status_code, first, last) == (200, ANSWER, ANSWER)
    assert [set(codes(reply)) for reply in errors] == [{"BAD_USER_INPUT"}] * len(bad)


@pytest.mark.parametrize("body", [json.dumps([{"query": QUERY}] * 101), '[{"query": '])
def test_a_refused_batch_is_a_400_in_plain_json(demo, body):
    response = demo.http.post("/graphql", content=body, headers=JSON | GRAPHQL_JSON)
    assert response.status_code == 400
    assert response.headers["content-type"].startswith("application/json")


def test_a_persisted_query_is_missed_registered_and_then_found_every_way(demo):
    text = QUERY + " # by POST"
    by_hash = {"extensions": persisted(text)}
    missed = demo.http.post("/graphql", json=by_hash, headers=GRAPHQL_JSON)
    assert (missed.status_code, missed.json()) == (200, NOT_FOUND)
    batch = [by_hash, by_hash | {"query": text}, by_hash]
    assert demo.http.post("/graphql", json=batch).json() == [NOT_FOUND, ANSWER, ANSWER]
    params = {"extensions": json.dumps(persisted(text))}
    found = demo.http.get("/graphql", params=params, headers={"accept": "text/html"})
    assert (found.json(), found.headers["cache-control"]) == (ANSWER, "no-cache")


def test_a_hash_that_is_not_of_its_text_is_refused_and_not_stored(demo):
    extensions = persisted("something else")
    response = demo.http.post("/graphql", json={"query": QUERY, "extensions": extensions})
    assert (response.status_code, codes(response.json())) == (400, ["BAD_USER_INPUT"])
    assert demo.http.post("/graphql", json={"extensions": extensions}).json() == NOT_FOUND


def test_the_store_of_persisted_queries_is_bounded(demo):
    texts = [f"{QUERY} #{n}" + "x" * 900_000 for n in range(7)]
    for text in texts:
        demo.http.post("/graphql", json={"query": text, "extensions": persisted(text)})
    first, last = ({"extensions": persisted(text)} for text in (texts[0], texts[-1]))
    assert demo.http.post("/graphql", json=[first, last]).json() == [NOT_FOUND, ANSWER]


def test_a_get_never_runs_a_mutation(demo):
    text = "mutation { deleteShop(id: 1) }"
    extensions, headers = json.dumps(persisted(text)), {"authorization": f"Bearer {TOKEN}"}
    for params in ({"query": text, "extensions": extensions}, {"extensions": extensions}):
        response = demo.http.get("/graphql", params=params, headers=headers)
        assert (response.status_code, response.headers["allow"]) == (405, "POST")
    assert demo.name_of(1)


@pytest.mark.parametrize("kind", ["text/plain", "application/x-www-form-urlencoded", ""])
def test_a_post_that_is_not_json_is_refused(demo, kind):
    body = json.dumps({"query": QUERY})
    assert (
        demo.http.post("/graphql", content=body, headers={"content-type": kind}).status_code == 415
    )


def test_cors_is_off_unless_an_origin_is_named(demo, serve):
    def allowed(server, origin):
        asking = {
            "access-control-request-method": "POST",
            "access-control-request-headers": "authorization",
        }
        responses = [
            server.http.options("/graphql", headers={"origin": origin} | asking),
            server.http.post("/graphql", json={"query": QUERY}, headers={"origin": origin}),
        ]
        return {response.headers.get("access-control-allow-origin") for response in responses}

    assert allowed(demo, "https://shop.example") == {None}
    server = serve("--demo", "--cors-origin", "https://Shop.example/")
    assert allowed(server, "https://shop.example") == {"https://shop.example"}
    assert allowed(server, "https://other.example") == {None}


@pytest.mark.parametrize(
    ("shops", "accepted", "encoding"),
    [(1000, "gzip, br", "gzip"), (30, "gzip", "gzip"), (30, "gzip;q=0", None), (1, "gzip", None)],
)
def test_large_replies_are_gzipped_for_clients_that_ask(demo, shops, accepted, encoding):
    query = f"{{ shops(ids: {[1] * shops}) {{ name images address area createTime }} }}"
    response = demo.http.post(
        "/graphql", json={"query": query}, headers={"accept-encoding": accepted}
    )
    assert response.headers.get("content-encoding") == encoding
    assert len(response.json()["data"]["shops"]) == shops


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"null",
        b"\xff",
        b'{"query": "\xff"}',
        rb'{"query": "\ud800"}',
        b"[" * 200_000,
        b'{"query": "{a}", "variables": {"a": ' + b"[" * 100_000 + b"]" * 100_000 + b"}}",
        b'{"query": "{a}", "variables": {"a": 1e999}}',
        b'{"query": "{a}", "variables": {"a": ' + b"9" * 9000 + b"}}",
        b'{"query": "{ shop(id: ' + b"9" * 9000 + b') { id } }"}',
        b'{"query": "{ findShops(first: ' + b"9" * 9000 + b') { __typename } }"}',
        b'{"query": "{ findShops(near: {x: 1e999, y: 0}) { __typename } }"}',
        b'{"query": "{ shops(ids: ' + b"[" * 5000 + b"]" * 5000 + b') { id } }"}',
        b'{"query": "{ shops(ids: ' + b"[" * 200 + b"]" * 200 + b') { id } }"}',
        b'{"query": "{ ...A } fragment A on Query { ...B } fragment B on Query { ...A }"}',
        b'{"query": "query($a: Unknown, $b: Shop, $c: ID = [{}]) { __typename }"}',
        b'{"query": "type A { a: Int }"}',
        b'{"query": "fragment A on Shop { id }"}',
        b'{"query": "{ shop(id: 1) @defer { id } }"}',
        b'{"query": "{ shop(id: \\"\\\\ud800\\") { id } }"}',
    ],
    ids=lambda body: ascii(body[:40]),
)
def test_no_input_gives_a_500(demo, body):
    for content in (body, b"[" + body + b"]"):
        response = demo.http.post("/graphql", content=content, headers=JSON)
        assert response.status_code in (200, 400)
        assert "INTERNAL_SERVER_ERROR" not in response.text


@pytest.mark.parametrize("query", ["query=%ff", "query={a}&variables=[", "extensions=1", "query="])
def test_a_malformed_url_is_a_400(demo, query):
    assert demo.http.get(f"/graphql?{query}").status_code == 400


def test_an_unexpected_error_is_masked_but_an_unfit_number_is_explained(sql, worker):
    sql(f"INSERT INTO tb_shop (id, name, avg_price) VALUES (1, 'a', {2**40})")
    server = worker()
    reply = server.ask("{ shop(id: 1) { name price: avgPrice } }")
    assert reply["data"] == {"shop": {"name": "a", "price": None}}
    assert reply["errors"][0]["message"].startswith("The stored value of avgPrice is not a whole")
    assert "Traceback" not in server.log

    if sql.dialect == "sqlite":
        sql("INSERT INTO tb_shop (id, name, x) VALUES (2, 'b', 'east')")
        reply = server.ask("{ shop(id: 2) { x } }")
        assert codes(reply) == ["INTERNAL_SERVER_ERROR"]
        assert reply["errors"][0]["message"] == "Internal server error."
        assert "Traceback" in server.log
