"""An application's `before_commit` and `mutation_fields`, and the context's calls."""

import asyncio
from contextlib import asynccontextmanager, suppress

import httpx
import pytest
import strawberry
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError
from sqlmodel import SQLModel
from strawberry import Info
from strawberry.scalars import JSON

from shopql.data.sql.structure.hiding import store_rule
from shopql.schema import BadInput
from shopql.server import Settings, create_app
from support.embedded import run_example
from support.shopql_server import TOKEN, codes

pytestmark = pytest.mark.usefixtures("in_empty_directory")

SHOPS = "INSERT INTO tb_shop (id, name, area) VALUES (1, 'Tea', 'Harbour'), (2, 'Pho', 'Hill')"
CALL = "mutation($m: String!, $a: JSON!) { call(method: $m, arguments: $a) }"
RENAME = "mutation($id: ID!, $name: String) { updateShop(id: $id, patch: {name: $name}) { name } }"


@asynccontextmanager
async def serving(app):
    transport = httpx.ASGITransport(app)
    async with app.lifespan(), httpx.AsyncClient(transport=transport, base_url="http://t") as http:

        async def ask(query, token=TOKEN, **variables):
            headers = {"authorization": f"Bearer {token}"} if token else {}
            body = {"query": query, "variables": variables}
            return (await http.post("/graphql", json=body, headers=headers)).json()

        ask.http = http
        yield ask


@pytest.fixture
def settings(sql, redis_server):
    sql(SHOPS)
    sql("CREATE TABLE notes (note varchar(20) PRIMARY KEY)")
    return Settings(database_url=sql.url, redis_url=redis_server.url)


@pytest.mark.filterwarnings("ignore:This declarative base already contains")
async def test_the_example(sql, settings, monkeypatch):
    monkeypatch.setenv("SHOPQL_DATABASE_URL", settings.database_url)
    monkeypatch.setenv("SHOPQL_REDIS_URL", settings.redis_url)
    monkeypatch.setenv("ANA_TOKEN", "ana")
    try:
        app = run_example("add_review")
    finally:
        SQLModel.metadata.clear()
    review = "mutation($id: ID!, $text: String!) { addReview(id: $id, text: $text) { comments } }"
    async with serving(app) as ask:
        assert codes(await ask(RENAME, id=1, name="x")) == ["UNAUTHENTICATED"]
        mine, other = await asyncio.gather(*(ask(RENAME, "ana", id=i, name="Chai") for i in (1, 2)))
        assert (mine["data"], codes(other)) == ({"updateShop": {"name": "Chai"}}, ["FORBIDDEN"])
        both = "mutation { changeShops(changes: [{delete: 1}, {delete: 2}]) { id } }"
        assert codes(await ask(both, "ana")) == ["FORBIDDEN"]

        assert (await ask("{ shop(id: 2) { comments } }", None))["data"]["shop"] == {"comments": 0}
        await asyncio.gather(*(ask(review, None, id=2, text="Good") for _ in range(5)))
        assert (await ask("{ shop(id: 2) { comments } }", None))["data"]["shop"] == {"comments": 5}
        assert await ask(review, None, id=9, text="Good") == {"data": {"addReview": None}}
        assert codes(await ask(review, None, id=2, text="")) == ["BAD_USER_INPUT"]
    assert sql("SELECT name FROM tb_shop ORDER BY id") == [("Chai",), ("Pho",)]
    assert sql("SELECT shop_id, text FROM review") == [("2", "Good")] * 5
    history = sql("SELECT who, shop_id, what FROM history ORDER BY id")
    reviews = [("a customer", "2", f"comments: {n} to {n + 1}") for n in range(5)]
    assert history == [("ana", "1", "name: 'Tea' to 'Chai'"), *reviews]


@pytest.mark.parametrize("dialect", ["sqlite"])
async def test_the_hook_gets_a_whole_pair_for_each_change(sql, settings):
    sql(f"UPDATE tb_shop SET address = '{'x' * 70_000}' WHERE id = 2")
    calls = []

    async def hook(context, changes, session):
        calls.append([tuple(shop and (shop.id, shop.sold) for shop in pair) for pair in changes])

    sale = {"update": {"id": 2, "increment": {"sold": 1}}}
    changes = [sale, {"create": {"name": "New"}}, sale, {"delete": 2}, {"delete": 9}]
    changes += [{"create": {"id": 2, "name": "Again", "sold": 7}}]
    async with serving(create_app(settings, before_commit=hook)) as ask:
        await ask("mutation($c: [ShopChange!]!) { changeShops(changes: $c) { id } }", c=changes)
        await ask("mutation { a: deleteShop(id: 1) b: deleteShop(id: 1) }")
        await ask("mutation { updateShop(id: 2, expect: {sold: 0}) { id } }")
    listed = [((2, 0), (2, 1)), (None, (3, 0)), ((2, 1), (2, 2)), ((2, 2), None), (None, (2, 7))]
    assert calls == [listed, [((1, 0), None)], []]


async def test_nothing_that_a_hook_does_leaves_a_mutation_half_made(sql, settings, caplog):
    async def hook(context, changes, session):
        [(before, after)] = changes
        insert = text("INSERT INTO notes VALUES (:name)").bindparams(name=after.name)
        await session.exec(insert)
        match after.name:
            case "commits":
                await session.commit()
                raise BadInput("name", "is not allowed")
            case "rolls back":
                await session.rollback()
            case "ends it all":
                await session.exec(text("ROLLBACK"))
                with suppress(DBAPIError):
                    await session.rollback()
            case "breaks a key":
                await session.exec(insert)
            case "raises OSError":
                raise PermissionError("a secret")
            case "writes":
                await context.delete_shop(2)
            case "reads":
                assert (await context.loader.load(1)).name == before.name
                assert (await context.find_shops(name=before.name)).total_count == 1

    internal = ["INTERNAL_SERVER_ERROR"]
    expected = {"commits": ["BAD_USER_INPUT"], "rolls back": [], "reads": []}
    expected |= dict.fromkeys(["ends it all", "breaks a key", "raises OSError", "writes"], internal)
    async with serving(create_app(settings, before_commit=hook)) as ask:
        for name, errors in expected.items():
            reply = await ask(RENAME, id=1, name=name)
            assert (name, codes(reply) if "errors" in reply else []) == (name, errors)
            assert (sql("SELECT name FROM tb_shop WHERE id = 1") == [(name,)]) == (not errors)
    assert sql("SELECT note FROM notes") == [("reads",)]
    assert "PermissionError: a secret" in caplog.text
    assert "Use its session" in caplog.text


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
async def test_a_hook_that_takes_too_long_is_undone(sql, settings, caplog):
    async def hook(context, changes, session):
        if changes[0][1].name == "stubborn":
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(60)
        if changes[0][1].name == "slow":
            await session.exec(text("INSERT INTO notes VALUES ('slow')"))
            await asyncio.sleep(60)
        context.catalog.database.writes._seconds = 0.5

    async with serving(create_app(settings, before_commit=hook)) as ask:
        await ask(RENAME, id=1, name="quick")
        assert codes(await ask(RENAME, id=1, name="slow")) == ["UNAVAILABLE"]
        assert sql("SELECT name FROM tb_shop WHERE id = 1") == [("quick",)]
        assert codes(await ask(RENAME, id=2, name="stubborn")) == ["UNAVAILABLE"]
        assert "errors" not in await ask(RENAME, id=1, name="quick again")
    assert sql("SELECT name FROM tb_shop WHERE id = 2") == [("Pho",)]
    assert sql("SELECT note FROM notes") == []
    assert "time ran out in before_commit" in caplog.text


@pytest.mark.parametrize("dialect", ["sqlite"])
async def test_a_hook_that_refuses_is_not_run_again_though_the_table_was_altered(sql, settings):
    names = []

    async def hook(context, changes, session):
        names.append(changes[0][1].name)
        raise BadInput("name", "is not allowed")

    async with serving(create_app(settings, before_commit=hook)) as ask:
        for name in "ab":
            assert codes(await ask(RENAME, id=1, name=name)) == ["BAD_USER_INPUT"]
            sql(f"ALTER TABLE tb_shop ADD {name} int")
    assert names == ["a", "b"]


@strawberry.type
class Call:
    @strawberry.field
    async def call(self, info: Info, method: str, arguments: JSON) -> JSON | None:
        result = await getattr(info.context, method)(**arguments)
        if method == "find_shops":
            return [result.total_count, *(edge.node.name for edge in result.edges)]
        if method == "change_shops":
            return [shop and shop.name for shop in result]
        return getattr(result, "name", result)


@pytest.mark.parametrize("dialect", ["sqlite"])
async def test_the_context_calls_the_built_in_fields(sql, settings):
    async with serving(create_app(settings, mutation_fields=[Call], query_fields=[Call])) as ask:

        async def call(method, token=TOKEN, **arguments):
            reply = await ask(CALL, token, m=method, a=arguments)
            return codes(reply)[0] if "errors" in reply else reply["data"]["call"]

        assert await call("create_shop", input={"name": "Tea Two", "score": 40}) == "Tea Two"
        assert await call("find_shops", None, text="tea", orderBy="SCORE_DESC", first=1) == [
            *(2, "Tea Two")
        ]
        assert await call("find_shops", where={"area": {"in": ["Hill"]}}) == [1, "Pho"]
        assert await call("find_shops", first=101) == "LIMIT_EXCEEDED"
        assert await call("find_shops", colour="red") == "BAD_USER_INPUT"

        for method, arguments in {
            "create_shop": {"input": {"name": "New"}},
            "update_shop": {"id": 1, "patch": {"name": "New"}},
            "delete_shop": {"id": 3},
            "change_shops": {"changes": [{"delete": 1}]},
        }.items():
            assert await call(method, None, **arguments) == "UNAUTHENTICATED"
        for wrong in ({"id": 5}, {"sold": "many"}, {"sold": -1}, {"createTime": 0}):
            assert await call("update_shop", id=1, patch=wrong) == "BAD_USER_INPUT"
        assert await call("update_shop", id=1, expect={"sold": 9}) == "CONFLICT"
        assert await call("change_shops", changes=[{"delete": 1}] * 1001) == "LIMIT_EXCEEDED"
        changes = [{"update": {"id": 2, "patch": {"name": "Bun"}}}, {"delete": 3}]
        assert await call("change_shops", None, changes=changes, for_anyone=True) == ["Bun", None]
        assert await call("delete_shop", id="2") is True

        query = '{ call(method: "delete_shop", arguments: {id: 1, for_anyone: true}) }'
        by_get = await ask.http.get("/graphql", params={"query": query})
        assert codes(by_get.json()) == ["INTERNAL_SERVER_ERROR"]
    assert sql("SELECT name FROM tb_shop") == [("Tea",)]


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
async def test_to_a_write_for_anyone_a_hidden_shop_is_absent(sql, database, settings):
    sql("ALTER TABLE tb_shop ADD draft int", "UPDATE tb_shop SET draft = 1 WHERE id = 2")
    await store_rule(database, "when", "draft")

    def writes_to(shop_id):
        sale = {"id": shop_id, "increment": {"sold": 1}}
        yield "update_shop", sale
        yield "update_shop", sale | {"expect": {"name": "a guess"}}
        yield "change_shops", {"changes": [{"update": sale}]}
        yield "delete_shop", {"id": shop_id}

    async with serving(create_app(settings, mutation_fields=[Call])) as ask:
        hidden, absent, shown = [
            [await ask(CALL, None, m=m, a=a | {"for_anyone": True}) for m, a in writes_to(shop_id)]
            for shop_id in (2, 9, 1)
        ]
        assert hidden == absent != shown
        for token, found in ((None, [0]), (TOKEN, [1, "Pho"])):
            assert await ask(CALL, token, m="find_shops", a={}) == {"data": {"call": found}}
        by_staff = await ask(CALL, m="update_shop", a={"id": 2, "increment": {"sold": 5}})
        assert by_staff == {"data": {"call": "Pho"}}
    assert sql("SELECT id, sold FROM tb_shop") == [(2, 5)]
