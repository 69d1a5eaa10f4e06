"""Only staff read a private field, whatever was asked and kept before."""

import json

import pytest
from starlette.testclient import TestClient
from strawberry.extensions import SchemaExtension

from shopql.server import Settings, create_app
from support.embedded import ask
from support.own_fields import add_fields
from support.processes import eventually
from support.shopql_server import TOKEN, codes

pytestmark = pytest.mark.usefixtures("in_empty_directory")

QUERIES = [
    "{ shop(id: 1) { name email } }",
    "{ shop(id: 1) { name: email } }",
    "{ shops(ids: [1, 1]) { name ...F } } fragment F on Shop { notes }",
    "{ findShops { edges { node { name email } } } }",
    '{ _entities(representations: [{__typename: "Shop", id: "1"}]) { ... on Shop { email } } }',
]


@pytest.mark.parametrize("dialect", ["sqlite"])
@pytest.mark.parametrize("extensions", [[], [SchemaExtension]], ids=["plans", "strawberry"])
def test_a_field_that_was_public_is_made_private(sql, redis_server, extensions):
    add_fields(sql, "email", "notes:list")
    sql("INSERT INTO tb_shop (id, name, email, notes) VALUES (1, 'a', 'secret', 'secret')")
    settings = Settings(database_url=sql.url, redis_url=redis_server.url, write_token=TOKEN)
    with TestClient(create_app(settings, extensions=extensions)) as client:

        def anonymously(query):
            return client.post("/graphql", json={"query": query}).json()

        for query in QUERIES * 4:  # so that their JSON is kept
            assert "secret" in json.dumps(anonymously(query))
        add_fields(sql, "email", "notes", private=True)
        eventually(lambda: "errors" in anonymously(QUERIES[2]))

        for query in QUERIES * 3:
            assert "secret" in json.dumps(ask(client, query)["data"])
            reply = anonymously(query)
            assert "secret" not in json.dumps(reply)
            assert set(codes(reply)) == {"UNAUTHENTICATED"}
        batch = client.post("/graphql", json=[{"query": query} for query in QUERIES])
        assert (batch.status_code, "secret" in batch.text) == (200, False)
        assert anonymously(QUERIES[0])["data"] == {"shop": {"name": "a", "email": None}}

        add_fields(sql, "email", description="Where to write.")  # which leaves it private
        assert all(private for (private,) in sql("SELECT private FROM shopql_field"))
        add_fields(sql, "email", private=False)
        eventually(lambda: "errors" not in anonymously(QUERIES[0]))


@pytest.mark.parametrize("dialect", ["sqlite"])
def test_a_worker_of_0_2_0_finds_no_column_for_a_private_field_or_a_list(sql):
    add_fields(sql, "email", "award", "tags:list")
    add_fields(sql, "email", private=True)
    served = sql(
        "SELECT f.name FROM shopql_field AS f "
        "JOIN pragma_table_info('tb_shop') AS c ON c.name = f.column_name"
    )
    assert served == [("award",)]
    assert sql("SELECT DISTINCT kind FROM shopql_field") == [("text",)]
