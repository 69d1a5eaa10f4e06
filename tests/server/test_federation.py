"""shopql as a subgraph, without and with an extension. test_clients.py has the gateway."""

from itertools import count, islice

import pytest
from graphql import NoSchemaIntrospectionCustomRule, build_schema, parse
from starlette.testclient import TestClient
from strawberry.extensions import AddValidationRules, DisableIntrospection

from shopql.data.batcher import Batcher
from shopql.data.errors import Unavailable
from shopql.data.sync.shop_types import ShopTypes
from shopql.schema import ShopSchema
from shopql.server import Settings, create_app
from shopql.server.plans.document import _may_conflict
from support.added_fields import Stars
from support.embedded import ask
from support.own_fields import add_fields
from support.processes import eventually
from support.shopql_server import codes
from support.with_extension import Marker

pytestmark = pytest.mark.usefixtures("in_empty_directory")
on_sqlite = pytest.mark.parametrize("dialect", ["sqlite"])

ENTITIES = """query($keys: [_Any!]!) { _entities(representations: $keys) {
  __typename ... on Shop { name stars } ... on ShopType { title: name } } }"""
NAMES = "query($keys: [_Any!]!) { _entities(representations: $keys) { ... on Shop { name } } }"
SDL = "{ _service { sdl } }"
ONE = {"__typename": "Shop", "name": "Shop 1", "stars": 4.5}
TEA = {"__typename": "ShopType", "title": "Tea"}


def key(id_, type_name="Shop"):
    return {"__typename": type_name, "id": id_}


@pytest.fixture
def settings(sql, redis_server):
    rows = ", ".join(f"({n}, 'Shop {n}', 45)" for n in range(1, 51))
    sql(f"INSERT INTO tb_shop (id, name, score) VALUES {rows}")
    sql("INSERT INTO tb_shop_type (id, name) VALUES (1, 'Tea')")
    return Settings(database_url=sql.url, redis_url=redis_server.url)


@pytest.fixture(params=[[], [Marker]], ids=["plans", "hooks"])
def client(request, settings):
    with TestClient(create_app(settings, shop_fields=[Stars], extensions=request.param)) as c:
        eventually(lambda: c.get("/healthz").json()["status"] == "ok")
        yield c


@on_sqlite
def test_entities_come_in_order_and_a_bad_one_fails_alone(client, monkeypatch):
    good = [key("1"), key(1, "ShopType"), key(1), key("001") | {"more": [1]}]
    absent = [key("404"), key("text"), key("9" * 30), key("404", "ShopType")]
    bad = [key("1", "Query"), key(None), key(True), key(1.5), key([]), {"id": "1"}, "1", 1, []]
    reply = ask(client, ENTITIES, keys=good + absent + bad)
    assert reply["data"]["_entities"] == [ONE, TEA, ONE, ONE] + [None] * 13
    assert codes(reply) == ["BAD_USER_INPUT"] * len(bad)
    assert sorted(error["path"][1] for error in reply["errors"]) == list(range(8, 17))
    assert ask(client, ENTITIES, keys=[])["data"] == {"_entities": []}
    assert codes(ask(client, ENTITIES, keys=[None])) == ["BAD_USER_INPUT"]

    inline = """query($id: ID) {
      _entities(representations: [{__typename: "Shop", id: $id}]) { ... on Shop { id } } }"""
    for id_ in ("2", "3"):
        assert ask(client, inline, id=id_)["data"] == {"_entities": [{"id": id_}]}

    async def fail(_):
        raise Unavailable("The database is down.")

    monkeypatch.setattr(ShopTypes, "current", lambda _: None)
    monkeypatch.setattr(ShopTypes, "get", fail)
    reply = ask(client, ENTITIES, keys=good[:2])
    assert (reply["data"]["_entities"], codes(reply)) == ([ONE, None], ["UNAVAILABLE"])


@on_sqlite
def test_entities_share_one_batch_and_keep_the_limits(client, monkeypatch):
    batches, read = [], Batcher.read
    monkeypatch.setattr(Batcher, "read", lambda self, ids: batches.append(ids) or read(self, ids))
    query = """query($a: [_Any!]!, $b: [_Any!]!) {
      a: _entities(representations: $a) { ... on Shop { id } }
      b: _entities(representations: $b) { ... on Shop { id } } }"""
    unread = count(1)

    def reads_both_lists_at_once():  # on a busy machine, a request may give way between them
        ids = list(islice(unread, 40))
        keys = [key(str(n)) for n in ids]
        batches.clear()
        data = ask(client, query, a=keys[:20], b=[key(1, "ShopType"), *keys[20:]])["data"]
        assert data["a"] + data["b"][1:] == [{"id": str(n)} if n <= 50 else None for n in ids]
        return batches == [set(ids)]

    eventually(reads_both_lists_at_once)

    assert len(ask(client, NAMES, keys=[key("1")] * 1000)["data"]["_entities"]) == 1000
    assert codes(ask(client, NAMES, keys=[key("1")] * 1001)) == ["LIMIT_EXCEEDED"]
    aliases = " ".join(f"a{n}: _entities(representations: $k) {{ __typename }}" for n in range(11))
    for each in (key("404"), key("404", "ShopType")):
        reply = ask(client, f"query($k: [_Any!]!) {{ {aliases} }}", k=[each] * 1000)
        assert "at most 10,000 shops" in reply["errors"][0]["message"]
    wide = NAMES.replace("name", " ".join(f"a{n}: id" for n in range(501)))
    if "extensions" not in ask(client, "{ __typename }"):  # hooks take seconds to get there
        assert codes(ask(client, wide, keys=[key("1")] * 1000)) == ["LIMIT_EXCEEDED"]


@on_sqlite
def test_entities_and_the_sdl_follow_writes_and_own_fields(client, sql):
    def sdl():
        return ask(client, SDL)["data"]["_service"]["sdl"]

    for name in ("Before", "After"):
        ask(client, f'mutation {{ updateShop(id: 1, patch: {{name: "{name}"}}) {{ id }} }}')
        for _ in range(3):  # from SQL, from memory, and from the JSON that is kept there
            reply = ask(client, NAMES, keys=[key("1"), key("404")])
            assert reply["data"]["_entities"] == [{"name": name}, None]

    assert 'type Shop @key(fields: "id")' in sdl()
    assert 'type ShopType @key(fields: "id")' in sdl()
    assert "stars: Float!" in sdl()
    assert "award" not in sdl()
    assert "_entities" not in sdl()
    add_fields(sql, "award")
    sql("UPDATE tb_shop SET award = 'Bib'")
    query, expected = NAMES.replace("name", "award"), {"_entities": [{"award": "Bib"}]}
    eventually(lambda: ask(client, query, keys=[key("1")]).get("data") == expected)
    assert "award: String" in sdl()


@on_sqlite
@pytest.mark.parametrize(
    "extension",
    [DisableIntrospection, lambda: AddValidationRules([NoSchemaIntrospectionCustomRule])],
)
def test_the_sdl_is_hidden_with_introspection(settings, extension):
    app = create_app(settings, extensions=[extension])
    with TestClient(app) as client:
        reply = ask(client, SDL)
        assert (reply.get("data"), len(reply["errors"])) == (None, 1)
        assert ask(client, NAMES, keys=[key("1")])["data"] == {"_entities": [{"name": "Shop 1"}]}
    assert "@key" in app.schema.subgraph_sdl


def test_the_printed_schema_needs_no_knowledge_of_federation():
    assert "_entities" in build_schema(str(ShopSchema())).query_type.fields


def test_only_a_document_that_reaches_the_union_needs_the_slowest_rule(demo):
    usual = "{ shop(id: 1) { name ...F type { name } } } fragment F on Shop { name }"
    assert not _may_conflict(ShopSchema()._schema, parse(usual))
    # A shop's name cannot be null and a type's can, so the two may not share a key.
    both = "... on Shop { name } ... on ShopType { name }"
    for query in (
        f"{{ _entities(representations: []) {{ {both} }} }}",
        f"{{ shop(id: 1) {{ ... on _Entity {{ {both} }} }} }}",
        f"{{ shop(id: 1) {{ ...F }} }} fragment F on _Entity {{ {both} }}",
    ):
        assert "conflicting types" in demo.ask(query)["errors"][0]["message"]
