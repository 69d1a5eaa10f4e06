"""Strawberry's schema extensions. test_limits.py also runs all its tests with one."""

import json
import subprocess
import sys
from functools import wraps

import pytest
import strawberry
from graphql import ExecutionResult, GraphQLError, parse
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from starlette.testclient import TestClient
from strawberry.extensions import (
    DisableIntrospection,
    MaskErrors,
    MaxTokensLimiter,
    ParserCache,
    QueryDepthLimiter,
    SchemaExtension,
    ValidationCache,
)
from strawberry.extensions.tracing import OpenTelemetryExtension
from strawberry.permission import BasePermission
from strawberry.types.graphql import OperationType
from strawberry.utils.await_maybe import await_maybe

from shopql.schema import BadInput
from shopql.server import Settings, create_app
from support.embedded import ask, create, example, metric, run_example
from support.shopql_server import codes, environment
from support.with_extension import Marker

pytestmark = pytest.mark.usefixtures("in_empty_directory")

INTROSPECTION = "{ __schema { queryType { name } } }"


class IsStaff(BasePermission):
    message = "Staff only."

    def has_permission(self, source, info, **_):
        return "x-staff" in info.context.request.headers


class TooSpicy(BadInput):
    pass


@strawberry.type
class Faulty:
    @strawberry.field
    def spicy(self) -> int | None:
        raise TooSpicy("heat", "is too high")

    @strawberry.field
    async def nested(self, info: strawberry.Info) -> str:
        return (await info.schema.execute("{ inner: __typename }")).data["inner"]

    @strawberry.field
    def crash(self) -> int | None:
        raise RuntimeError("the password is hush")

    @strawberry.field
    async def refuse(self) -> int | None:
        raise GraphQLError("Not today.", extensions={"code": "CLOSED"})

    @strawberry.field(permission_classes=[IsStaff])
    def margin(self) -> int | None:
        return 7


REQUESTS = [
    {"query": "{ shop(id: 1) { name type { name } } shops(ids: [1, 2, 404]) { id } }"},
    {"query": "{ findShops { edges { node { id sold avgPrice } } pageInfo { endCursor } } }"},
    {"query": "{ crash }"},
    {"query": "{ refuse }"},
    {"query": "{ margin }"},
    {"query": "{ findShops(first: -1) { __typename } }"},
    {"query": "{ findShops(first: 101) { __typename } }"},
    {"query": "mutation { deleteShop(id: 1) }"},
    {"query": "mutation { nothing }"},
    {"query": "\r\n\r{ shop(id: 1) {\n nam } }"},
    {"query": "{ shop("},
    {"query": "{ spicy nested }"},
    {"query": "{}"},
    {"query": ""},
    {"query": "subscription { a }"},
    {"query": "query A { __typename } query B { __typename }"},
    {"query": "query A { __typename }", "operationName": "C"},
    {"query": "query($id: ID!) { shop(id: $id) { id } }", "variables": {"id": []}},
    {"query": "query($b: Boolean = true) { __typename @skip(if: $b) }", "variables": {"b": None}},
]


def sort_errors(part):
    part.get("errors", []).sort(key=str)
    return part


@pytest.mark.parametrize("dialect", ["sqlite"])
def test_replies_statuses_and_error_codes_are_the_same_with_hooks(sql, caplog):
    sql.add_shops([1, 2, 3, 4])
    sql(
        "UPDATE tb_shop SET x = 'east' WHERE id = 2",
        f"UPDATE tb_shop SET sold = {2**40} WHERE id = 3",
        f"UPDATE tb_shop SET avg_price = {2**40} WHERE id = 4",
    )

    def replies(*extensions):
        app = create_app(
            Settings(database_url=sql.url), extensions=extensions, query_fields=[Faulty]
        )
        with TestClient(app, headers={"accept": "application/graphql-response+json"}) as client:
            responses = [client.post("/graphql", json=body) for body in [*REQUESTS, REQUESTS]]
            responses.append(client.get("/graphql", params=REQUESTS[7]))
            responses.append(client.post("/graphql", json=REQUESTS[4], headers={"x-staff": "1"}))
        return [(each.status_code, each.json(object_hook=sort_errors)) for each in responses]

    expected = replies()
    assert [codes(reply) for _, reply in expected[2:5]] == [
        ["INTERNAL_SERVER_ERROR"],
        ["CLOSED"],
        ["UNAUTHENTICATED"],
    ]
    _, own_fields = expected[REQUESTS.index({"query": "{ spicy nested }"})]
    assert own_fields["data"] == {"spicy": None, "nested": "Query"}
    assert own_fields["errors"][0]["extensions"] == {"code": "BAD_USER_INPUT", "field": "heat"}
    assert expected[-1] == (200, {"data": {"margin": 7}})
    assert "hush" not in str(expected)
    caplog.clear()
    assert replies(OpenTelemetryExtension, ParserCache, ValidationCache) == expected
    assert caplog.text.count("RuntimeError: the password is hush") == 2


def test_opentelemetry_gets_its_spans_and_a_batch_still_shares_one_read():
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    app = create_app(extensions=[lambda: OpenTelemetryExtension(tracer_provider=provider)])

    def spans():
        names = {span.name for span in exporter.get_finished_spans()}
        exporter.clear()
        return names

    with TestClient(app) as client:
        create(client, name="Tea Room")
        batch = [
            {"query": "query One { shop(id: 1) { name } }"},
            {"query": "{ a: shop(id: 2) { id } shops(ids: [3]) { id } }"},
        ]
        one, _ = client.post("/graphql", json=batch).json()
        assert one == {"data": {"shop": {"name": "Tea Room"}}}
        assert metric(client, "shopql_batch_size_count") == 1
        assert spans() >= {"GraphQL Query: One", "GraphQL Parsing", "GraphQL Resolving: shop"}

        ask(client, "query Invalid { nothing }")
        assert "GraphQL Query: Invalid" in spans()

        searches = " ".join(f"a{n}: findShops {{ __typename }}" for n in range(101))
        assert codes(ask(client, f"query TooMuch {{ {searches} }}")) == ["LIMIT_EXCEEDED"]
        assert "GraphQL Query: TooMuch" in spans()


@pytest.mark.parametrize("alone", [True, False])
def test_introspection_can_be_disabled_and_that_alone_needs_no_hooks(alone):
    app = create_app(extensions=[DisableIntrospection]) if alone else run_example("OpenTelemetry")
    assert app.schema.has_hooks != alone
    with TestClient(app) as client:
        for _ in range(2):
            reply = ask(client, INTROSPECTION)
            assert "data" not in reply
            assert "introspection has been disabled" in reply["errors"][0]["message"]
            assert set(codes(reply)) == {"BAD_USER_INPUT"}
        assert ask(client, "{ shop(id: 1) { id } }") == {"data": {"shop": None}}


def test_extensions_can_refuse_mask_and_add_to_the_reply():
    class Gate(SchemaExtension):
        def on_operation(self):
            if self.execution_context.operation_name == "Locked":
                raise GraphQLError("Log in first.", extensions={"code": "UNAUTHENTICATED"})
            if self.execution_context.operation_name == "Broken":
                raise RuntimeError("hush")

    def mask():
        return MaskErrors(lambda error: "Cannot query" in error.message)

    extensions = [Gate, Marker, mask, lambda: QueryDepthLimiter(max_depth=1)]
    with TestClient(create_app(extensions=extensions)) as client:

        def named(name):
            body = {"query": f"query {name} {{ __typename }}", "operationName": name}
            return client.post("/graphql", json=body).json()

        assert named("Open")["extensions"] == {"executor": "Strawberry"}
        assert codes(named("Locked")) == ["UNAUTHENTICATED"]
        assert codes(named("Broken")) == ["INTERNAL_SERVER_ERROR"]
        assert "hush" not in str(named("Broken"))
        assert ask(client, "{ shopp }")["errors"][0]["message"] == "Unexpected error."
        too_deep = ask(client, "{ shop(id: 1) { type { name } } }")
        assert "exceeds maximum operation depth" in too_deep["errors"][0]["message"]


def test_hooks_see_every_field_plain_values_and_the_cause_of_an_error():
    resolved, results = [], []

    class Watch(SchemaExtension):
        def on_execute(self):
            self.execution_context.root_value = "root"
            yield
            results.append(self.execution_context.result)

        async def resolve(self, next_, root, info, **arguments):
            resolved.append((info.field_name, info.root_value, info.operation_extensions))
            return await await_maybe(next_(root, info, **arguments))

    query = "{ shop(id: 1) { __typename name } none: shop(id: 1) { id @skip(if: true) } crash }"
    data = {"shop": {"__typename": "Shop", "name": "Tea Room"}, "none": {}, "crash": None}
    with TestClient(create_app(extensions=[Watch, MaskErrors], query_fields=[Faulty])) as client:
        create(client, name="Tea Room")
        for _ in range(3):  # by then, a plan without hooks would use kept JSON
            resolved.clear()
            reply = client.post("/graphql", json={"query": query, "extensions": {"a": 1}}).json()
            names = ["shop", "shop", "crash", "__typename", "name"]
            assert resolved == [(name, "root", {"a": 1}) for name in names]
            assert results[-1].data == reply["data"] == data
            [error] = reply["errors"]
            assert (error["path"], error["locations"]) == (["crash"], [{"line": 1, "column": 76}])

    with TestClient(create_app(extensions=[Watch], query_fields=[Faulty])) as client:
        ask(client, "{ crash }")
    assert str(results[-1].errors[0].original_error) == "the password is hush"


@strawberry.interface
class Drink:
    name: str


@strawberry.type
class Tea(Drink):
    @classmethod
    async def is_type_of(cls, drink, _info):
        return drink.name == "tea"


@strawberry.type
class Milk(Drink):
    pass


@strawberry.type
class Menu:
    @strawberry.field
    def tea(self, name: str) -> Tea | None:
        return Tea(name=name)

    @strawberry.field
    def milk(self) -> Milk:
        return Milk(name="milk")

    @strawberry.field
    async def drinks(self, fail: bool) -> list[Drink] | None:
        yield Tea(name="tea")
        yield Milk(name="milk")
        if fail:
            raise BadInput("fail", "was asked for")


@pytest.mark.parametrize("extensions", [[], [OpenTelemetryExtension]])
def test_a_list_may_be_an_async_iterator_and_a_types_check_async(extensions):
    with TestClient(create_app(extensions=extensions, query_fields=[Menu])) as client:
        reply = ask(client, '{ drinks(fail: false) { __typename } tea(name: "tea") { name } }')
        drinks = [{"__typename": "Tea"}, {"__typename": "Milk"}]
        assert reply == {"data": {"drinks": drinks, "tea": {"name": "tea"}}}
        reply = ask(client, '{ drinks(fail: true) { name } tea(name: "gin") { name } }')
        assert reply["data"] == {"drinks": None, "tea": None}
        assert sorted(codes(reply)) == ["BAD_USER_INPUT", "INTERNAL_SERVER_ERROR"]


@pytest.mark.parametrize("hook", ["on_operation", "on_execute"])
def test_a_result_that_an_extension_replaces_is_not_sent(hook):
    def withhold(self):
        yield
        self.execution_context.result = ExecutionResult(None, [GraphQLError("Withheld.")])

    extension = type("Withhold", (SchemaExtension,), {hook: withhold})
    with TestClient(create_app(extensions=[extension])) as client:
        reply = ask(client, "{ __typename }")
    assert (reply["data"], reply["errors"][0]["message"]) == (None, "Withheld.")


@pytest.mark.parametrize("extensions", [[], [Marker]])
def test_a_resolvers_decorator_finds_the_arguments_by_name(extensions):
    def at_most_nine(resolver):
        @wraps(resolver)
        def guarded(*positional, **named):
            if named.get("count", 0) > 9:
                raise BadInput("count", "is too high")
            return resolver(*positional, **named)

        return guarded

    @strawberry.type
    class Guarded:
        @strawberry.field
        @at_most_nine
        def echo(self, count: int) -> int | None:
            return count

    with TestClient(create_app(extensions=extensions, query_fields=[Guarded])) as client:
        assert ask(client, "{ a: echo(count: 9) b: echo(count: 10) }")["data"] == {
            "a": 9,
            "b": None,
        }


def test_an_extension_can_forbid_mutations():
    class ReadOnly(SchemaExtension):
        def on_operation(self):
            self.execution_context.allowed_operations = {OperationType.QUERY}

    with TestClient(create_app(extensions=[ReadOnly])) as client:
        assert "may not run" in ask(client, deletions(1))["errors"][0]["message"]
        assert ask(client, "{ __typename }") == {"data": {"__typename": "Query"}}


def test_an_extension_can_allow_fewer_tokens():
    with TestClient(create_app(extensions=[lambda: MaxTokensLimiter(4)])) as client:
        for short in ("{ __typename }", "{ __typename __typename }"):
            assert ask(client, short) == {"data": {"__typename": "Query"}}
        assert "more than 4 tokens" in ask(client, "{ a: __typename }")["errors"][0]["message"]


def deletions(count):
    return "mutation { " + " ".join(f"a{n}: deleteShop(id: 1)" for n in range(count)) + " }"


@pytest.mark.parametrize("hook", ["query", "tree", "late tree"])
def test_what_an_extension_puts_in_is_held_to_the_limits(hook):
    stored = None

    class Replace(SchemaExtension):
        def on_operation(self):
            self.execution_context.variables = {"id": 1}
            if stored and hook == "query":
                self.execution_context.query = stored
            if stored and hook == "tree":
                self.execution_context.graphql_document = parse(stored)
            yield

        def on_execute(self):
            if stored and hook == "late tree":
                self.execution_context.graphql_document = parse(stored)
            yield

    query = "{ __typename }" if hook == "late tree" else "name-of-a-stored-query"
    with TestClient(create_app(extensions=[Replace])) as client:
        ask(client, 'mutation { createShop(input: {id: 1, name: "kept"}) { id } }')
        stored = deletions(1)
        by_get = client.get("/graphql", params={"query": query}).json()
        for reply in (by_get, ask(client, query)):
            assert "only in the place of another mutation" in reply["errors"][0]["message"]
        for stored in (deletions(101), "{" + "a " * 20_000 + "}", "{a" * 16 + "}" * 16):
            assert codes(ask(client, deletions(1))) == ["LIMIT_EXCEEDED"], stored[:20]
        stored = "query($id: ID!) { shop(id: $id) { name } }"
        assert ask(client, query) == {"data": {"shop": {"name": "kept"}}}
        stored = deletions(100)
        assert len(ask(client, deletions(99))["data"]) == 100
        stored = None
        reply = ask(client, "mutation($id: ID!) { deleteShop(id: $id) }")
        assert reply == {"data": {"deleteShop": False}}


@pytest.mark.parametrize("extensions", [[], [Marker]])
async def test_the_schema_can_be_executed_without_a_request(extensions):
    schema = create_app(extensions=extensions).schema
    assert schema.introspect()["__schema"]["queryType"]["name"] == "Query"
    assert schema.execute_sync("{ __typename }").data == {"__typename": "Query"}
    assert (await schema.execute("{ __typename }")).data == {"__typename": "Query"}


@pytest.mark.parametrize("wrong", [object, "text", lambda: None, QueryDepthLimiter])
def test_what_is_no_extension_is_refused_at_once(wrong):
    with pytest.raises(TypeError, match="must be a SchemaExtension class"):
        create_app(extensions=[wrong])


# Sentry patches libraries for good, so it gets a process of its own. It has no DSN, and its
# transport only keeps what it is given.
BEFORE_SENTRY = """
import functools, sentry_sdk

class Keep(sentry_sdk.Transport):
    kept = []
    def capture_envelope(self, envelope):
        self.kept += [(item.type, item.get_bytes().decode()) for item in envelope.items]

sentry_sdk.init = functools.partial(sentry_sdk.init, transport=Keep(), spotlight=False)
"""
AFTER_SENTRY = """
import json, sqlite3
from starlette.testclient import TestClient

with TestClient(app) as client:
    with sqlite3.connect(".shopql/shops.db") as database:
        database.execute("INSERT INTO tb_shop (id, name, x) VALUES (1, 'malformed', 'east')")
    for name in ("One", "Two"):
        query = "query %s { shop(id: 1) { id } }" % name
        reply = client.post("/graphql", json={"query": query}).json()
sentry_sdk.flush()
print(json.dumps([reply, Keep.kept]))
"""


def test_sentry_gets_each_request_by_itself_and_no_background_work():
    result = subprocess.run(
        [sys.executable, "-c", BEFORE_SENTRY + example("sentry_sdk") + AFTER_SENTRY],
        env={name: value for name, value in environment().items() if "SENTRY" not in name},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    reply, kept = json.loads(result.stdout)
    assert codes(reply) == ["INTERNAL_SERVER_ERROR"]
    spans = [span for kind, item in kept if kind == "span" for span in json.loads(item)["items"]]
    assert [span["name"] for span in spans if span["is_segment"]] == ["One", "Two"]
    assert not [span for span in spans if "shopql_log" in span["name"]]
    assert [span["name"] for span in spans].count("resolving Query.shop") == 2

    events = [json.loads(item) for kind, item in kept if kind == "event"]
    assert "Row 1 of tb_shop is malformed" in str(events)
    assert events[0]["request"]["data"]["query"].startswith("query One")
    assert events[-1]["request"]["data"]["query"].startswith("query Two")
