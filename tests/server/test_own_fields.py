"""A schema that changes while an embedding application is serving it."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import strawberry
from starlette.testclient import TestClient
from strawberry.extensions import DisableIntrospection, SchemaExtension

from shopql.schema import Shop, ShopRecord
from shopql.server import Settings, create_app
from support.added_fields import Stars
from support.embedded import ask
from support.own_fields import add_fields
from support.processes import eventually

pytestmark = [
    pytest.mark.usefixtures("in_empty_directory"),
    pytest.mark.parametrize("dialect", ["sqlite"]),
]


class Stamp(SchemaExtension):
    def get_results(self):
        return {"stamped": True}


@strawberry.type
class HasAward:
    @strawberry.field
    @staticmethod
    def has_award(shop: strawberry.Parent[ShopRecord]) -> bool:
        return bool(shop.own_values.get("award"))


@pytest.mark.parametrize("extension", [DisableIntrospection, Stamp])
def test_the_applications_fields_and_extensions_outlive_a_change(
    sql, redis_server, extension, caplog
):
    settings = Settings(database_url=sql.url, redis_url=redis_server.url)
    app = create_app(settings, shop_fields=iter([Stars, HasAward]), extensions=iter([extension]))
    sql("INSERT INTO tb_shop (id, name, score) VALUES (1, 'a', 45)")
    query = "{ shop(id: 1) { stars hasAward award } }"
    with TestClient(app) as client:
        assert "data" not in ask(client, query)
        add_fields(sql, "stars", "award")
        sql("UPDATE tb_shop SET stars = 'hidden', award = 'Bib'")
        shop = {"stars": 4.5, "hasAward": True, "award": "Bib"}
        eventually(lambda: ask(client, query).get("data") == {"shop": shop})
        assert ("extensions" in ask(client, query)) == (extension is Stamp)
        assert ("data" in ask(client, "{ __schema { description } }")) == (extension is Stamp)
        assert "award: String" in str(app.schema)
        assert "stars: String" not in str(app.schema)
    assert "own field stars is not served, as this application has that name" in caplog.text

    with TestClient(app) as client:  # a worker knows the list before its first request
        assert ask(client, query)["data"] == {"shop": shop}


@pytest.mark.parametrize("extensions", [[], [Stamp]], ids=["plans", "strawberry"])
def test_a_request_that_outlasts_its_field_fails_only_that_field(
    sql, redis_server, extensions, caplog
):
    has_begun, may_end = threading.Event(), threading.Event()

    @strawberry.type
    class QueryFields:
        @strawberry.field(graphql_type=Shop | None)
        async def late(self, info: strawberry.Info) -> ShopRecord | None:
            has_begun.set()
            await asyncio.to_thread(may_end.wait, 30)
            return await info.context.loader.load(1)

    add_fields(sql, "award")
    sql("INSERT INTO tb_shop (id, name, award) VALUES (1, 'a', 'Bib')")
    settings = Settings(database_url=sql.url, redis_url=redis_server.url)
    app = create_app(settings, query_fields=[QueryFields], extensions=extensions)
    with TestClient(app) as client, ThreadPoolExecutor() as pool:
        asking = pool.submit(ask, client, "{ late { name award } }")
        assert has_begun.wait(30)
        sql("DELETE FROM shopql_field")
        eventually(lambda: "data" not in ask(client, "{ shop(id: 1) { award } }"))
        may_end.set()
        reply = asking.result()
    assert reply["data"] == {"late": {"name": "a", "award": None}}
    [error] = reply["errors"]
    assert (error["path"], error["extensions"]) == (["late", "award"], {"code": "UNAVAILABLE"})
    assert error["message"] == "The field award has just been removed or changed."
    assert "Unexpected error" not in caplog.text
