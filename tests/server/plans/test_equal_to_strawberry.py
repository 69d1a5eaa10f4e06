"""A plan's reply is Strawberry's own: data, key order, and errors' messages, paths and places."""

import asyncio
import json
import logging
from collections import defaultdict
from types import SimpleNamespace

import msgspec
import pytest
import strawberry
from graphql import get_introspection_query
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from strawberry.schema.schema import StrawberryGraphQLCoreExecutionContext

from shopql.data.batcher import Batcher
from shopql.data.cache.copies import Copies
from shopql.data.cache.read_size import ReadSize
from shopql.data.errors import Unavailable
from shopql.data.memory import Memory
from shopql.data.metrics import Metrics
from shopql.data.records import Shop, ShopType
from shopql.data.search.criteria import Bounds, Cluster, Count, Found, Hit
from shopql.data.util.keeps_json import KeepsJson
from shopql.resolvers.context import Context
from shopql.schema import ShopSchema
from shopql.server.plans.document import InvalidOperation
from shopql.server.plans.execution import Execution
from shopql.server.plans.planner import Planner
from support import library
from support.budgets import UnpacedBudget, prepare
from support.documents import documents

seeded = settings(
    derandomize=True, max_examples=250, deadline=None, suppress_health_check=list(HealthCheck)
)
shop_schema = ShopSchema()
PLANNERS = {
    schema: (Planner(schema), Planner(schema, has_hooks=True))
    for schema in (shop_schema, library.schema)
}
METRICS = Metrics()

logging.getLogger("strawberry.execution").disabled = True


class ReportingEveryError(StrawberryGraphQLCoreExecutionContext):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.error_propagation = False


WITHOUT_BUBBLING = {
    shop_schema: ShopSchema(execution_context_class=ReportingEveryError),
    library.schema: strawberry.Schema(
        library.schema.query, library.schema.mutation, execution_context_class=ReportingEveryError
    ),
}


async def by_plan(planner, text, variables, context):
    budget = UnpacedBudget()
    try:
        run = prepare(planner, text, None, variables, budget)
    except InvalidOperation as invalid:
        errors = [{k: v for k, v in each.items() if k != "extensions"} for each in invalid.errors]
        return None, errors
    execution = Execution(context, budget, lambda e, *_: {"message": getattr(e, "message", str(e))})
    await (
        execution.run_mutation(run) if run.operation.is_mutation else execution.run_queries([run])
    )
    reply = json.loads(msgspec.json.encode(run.reply))
    return reply["data"], reply.get("errors", [])


async def by_strawberry(schema, text, variables, context):
    result = await schema.execute(text, variables, context)
    # It leaves the siblings of a failed field running.
    while others := asyncio.all_tasks() - {asyncio.current_task()}:
        await asyncio.wait(others)
    return result.data, [error.formatted for error in result.errors or ()]


def by_nulled_place(data, errors):
    groups = defaultdict(list)
    for error in errors:
        value, place = data, ()
        for key in error.get("path", ()):
            if value is not None:
                value, place = value[key], (*place, key)
        groups[place].append(json.dumps(error, sort_keys=True))
    return groups


async def assert_equal(schema, text, variables, new_context):
    data, errors = await by_strawberry(schema, text, variables, new_context())
    expected = by_nulled_place(data, errors)
    plain, for_hooks = PLANNERS[schema]
    for planner in (plain, plain, for_hooks):  # the second run uses what the first remembered
        our_data, our_errors = await by_plan(planner, text, variables, new_context())
        assert json.dumps(our_data) == json.dumps(data)
        ours = by_nulled_place(data, our_errors)
        assert ours.keys() == expected.keys()
        for place, group in ours.items():
            if sorted(group) != sorted(expected[place]):
                # Which of several errors under one null are reported is a race in Strawberry too.
                _, every = await by_strawberry(
                    WITHOUT_BUBBLING[schema], text, variables, new_context()
                )
                rivals = {
                    json.dumps(error, sort_keys=True)
                    for error in every
                    if tuple(error["path"][: len(place)]) == place
                }
                assert len(rivals) > 1
                assert set(group) <= rivals


def mostly(good, *bad):
    return st.integers(0, 11).flatmap(lambda n: st.sampled_from(bad) if n == 11 else good)


small = st.integers(0, 6)
words = st.sampled_from(["", "a", "茶 b", "7"])
book_values = st.fixed_dictionaries(
    {
        "title": mostly(words, None, 5, ValueError("torn")),
        "subtitle": mostly(st.none() | words, [], 1.5),
        "pages": mostly(st.none() | small, 2**31, -(2**31) - 1, "12", 1.5, True),
        "weight": mostly(st.floats(0, 9), float("nan"), None, 3),
        "lent": mostly(st.booleans(), None, "yes", 0),
        "genre": mostly(st.sampled_from(library.Genre), None, "other"),
        "tags": mostly(st.lists(words, max_size=2), None, [None], "abc", {"a"}),
        "grid": mostly(st.lists(st.lists(small, max_size=2), max_size=2), [None], [[2**40, 1]]),
        "author": mostly(st.just(library.Author(name="Ann")), None, library.Author(name=None)),
        "motto": words,
    }
)
shelves = st.lists(mostly(book_values, None, KeyError("lost")), min_size=1, max_size=4)
LIBRARY_VALUES = {
    "Int": small,
    "String": words,
    "ID": small | words,
    "Genre": st.sampled_from(["POETRY", "PROSE"]),
    "Span": st.fixed_dictionaries({}, optional={"start": small, "stop": st.none() | small}),
}


class KeptBook(KeepsJson, msgspec.Struct, dict=True):
    def __post_init__(self):
        self.start_keeping(SimpleNamespace(charge=lambda _: None), 0)


def books_from(shelf):
    def book(number, values):
        if not isinstance(values, dict):
            return values
        made = SimpleNamespace() if number % 2 else KeptBook()
        vars(made).update(values, id=number)
        return made

    return [book(number, values) for number, values in enumerate(shelf)]


@seeded
@given(documents(library.schema, LIBRARY_VALUES), shelves)
@example(
    (
        "query($n: [Int!]!) { a: books(numbers: $n) { id } b: books(numbers: $n) { id } }",
        {"n": [0, 1]},
    ),
    [{"title": "a"}, None],
)
def test_queries_on_a_schema_without_shops(document, shelf):
    books = books_from(shelf)
    asyncio.run(assert_equal(library.schema, *document, lambda: library.Shelves(books)))


@settings(seeded, max_examples=100)
@given(documents(library.schema, LIBRARY_VALUES, "mutation"), shelves)
def test_mutations_have_each_effect_once_and_in_order(document, shelf):
    contexts = []

    def new_context():
        contexts.append(library.Shelves(books_from(shelf)))
        return contexts[-1]

    asyncio.run(assert_equal(library.schema, *document, new_context))
    assert contexts[1].effects == contexts[0].effects


shop_values = st.fixed_dictionaries(
    {"name": words},
    optional={
        "typeId": small,
        "images": st.sampled_from(["", "a,,b,"]),
        "x": st.floats(-180, 180),
        "avgPrice": mostly(small, 2**31),
        "sold": mostly(small, 2**40),
        "createTime": st.integers(0, 2 * 10**12),
    },
)
SHOP_VALUES = {
    "ID": small | st.sampled_from(["1", "002", "abc"]),
    "String": st.sampled_from(["a", "area", "kwHAwA=="]),
    "DateTime": st.just("2026-01-01T12:00:00Z"),
    "Int": mostly(small, -1, 101),
    "Near": st.fixed_dictionaries(
        {"x": mostly(small, 999), "y": small}, optional={"radius": small}
    ),
    "Box": st.fixed_dictionaries(
        {"west": small, "south": small, "east": small, "north": st.just(5)}
    ),
    "ShopFilter": st.sampled_from(
        [{}, {"typeIds": ["1"]}, {"area": {"in": ["a"]}, "sold": {"min": 1}}]
    ),
    "ShopOrder": st.sampled_from(["ID", "DISTANCE", "NEWEST"]),
    "_Any": st.fixed_dictionaries(
        {"__typename": mostly(st.just("Shop"), "ShopType", "Other"), "id": small.map(str) | small}
    ),
}


def shop_contexts(rows):
    """Contexts with the real resolvers, memory and loader, over data that no database holds."""
    answers = {
        i: msgspec.convert({"id": i} | row, Shop) if isinstance(row, dict) else row
        for i, row in enumerate(rows)
    }
    # Those with even ids are in memory, where the JSON of one run is kept for the next.
    copies = Copies(10**6)
    held = {i: a for i, a in answers.items() if i % 2 == 0 and not isinstance(a, Exception)}
    copies.keep(set(held), held, {})

    async def read(batch):
        batch.answer({i: answers.get(i) for i in batch.missing})

    async def find(question, asked):
        # Not the shops that fail as a whole: plans leave those out, where Strawberry nulls all.
        sound = [
            i
            for i, shop in answers.items()
            if not isinstance(shop, Exception) and getattr(shop, "sold", 0) < 2**31
        ]
        hits = [Hit(0, i, question.criteria.near and i / 2) for i in sound][: question.count]
        total = len(sound) if question.wants_total else None
        counts, bounds = [Count(1, 2), Count(None, 1)], Bounds(0, 1, 2, 3)
        facets = dict.fromkeys(question.facets, counts)
        clusters = {zoom: [Cluster(1, 2, n, bounds, 1) for n in (1, 2)] for zoom in question.zooms}
        return Found(hits, total, counts, facets=facets, clusters=clusters)

    types = {i: ShopType(i, f"type {i}", None, 2**31 if i == 3 else i) for i in (1, 2, 3)}
    catalog = SimpleNamespace(
        types=SimpleNamespace(current=lambda: types),
        own_fields=SimpleNamespace(current=()),
        search=SimpleNamespace(find=find),
        memory=Memory(copies, SimpleNamespace(allows=lambda _: True), METRICS),
    )
    cache = SimpleNamespace(read_size=ReadSize())
    reader = SimpleNamespace(read=read, cache=cache, metrics=METRICS)
    return lambda: Context(SimpleNamespace(**vars(catalog), batcher=Batcher(reader)))


@seeded
@given(
    documents(shop_schema, SHOP_VALUES),
    st.lists(mostly(shop_values, None, Unavailable("down")), min_size=3, max_size=6),
)
def test_queries_on_the_shop_schema(document, rows):
    asyncio.run(assert_equal(shop_schema, *document, shop_contexts(rows)))


@pytest.mark.parametrize("schema", [shop_schema, library.schema], ids=["shops", "library"])
def test_introspection(schema):
    query = get_introspection_query(
        specified_by_url=True, input_value_deprecation=True, one_of=True
    )
    asyncio.run(assert_equal(schema, query, {}, lambda: None))
