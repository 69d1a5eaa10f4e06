import gc
import tracemalloc

import pytest

from shopql.schema import ShopSchema
from shopql.server.plans import planner
from shopql.server.plans.planner import Planner
from support.budgets import prepare


def test_a_document_is_compiled_once_for_each_choice_of_its_directives():
    plans = Planner(ShopSchema())
    text = "query($id: ID!, $full: Boolean!) { shop(id: $id) { id name @include(if: $full) } }"
    made = [
        prepare(plans, text, None, {"id": shop_id, "full": full}).plan
        for shop_id, full in [(1, True), (2, True), (1, False)]
    ]
    assert made[0] is made[1] is not made[2]


def test_a_document_that_grows_is_charged_only_for_its_growth(monkeypatch):
    monkeypatch.setattr(planner, "PLAN_BYTES", 1_000_000)
    plans = Planner(ShopSchema())
    kept = prepare(plans, "{ __typename }").plan
    text = " ".join(f"query Q{n} {{ __typename }}" for n in range(50))
    for n in range(50):
        prepare(plans, text, f"Q{n}")
    assert prepare(plans, "{ __typename }").plan is kept


@pytest.mark.parametrize(
    "text",
    [
        "query Q%d { shop(id: 1) { id name area address x y score type { name } } }",
        "query Q%d { shop(id: 1) { " + " ".join(f"a{n}: id" for n in range(60)) + " } }",
        '{ shop(id: "%d' + "茶" * 10_000 + '") { id } }',
    ],
    ids=["small", "wide", "long"],
)
def test_the_plan_cache_stays_within_its_bytes(monkeypatch, text):
    monkeypatch.setattr(planner, "PLAN_BYTES", 1_000_000)
    plans, held = Planner(ShopSchema()), []
    prepare(plans, text % 999)
    tracemalloc.start()
    for n in range(40):
        prepare(plans, text % n)
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert 100_000 < max(held) < 1_000_000


def test_a_variable_is_no_condition_because_another_operations_fragment_uses_its_name(demo):
    query = """
        query A($x: [ID!]!) { shops(ids: $x) { id } }
        query B($x: Boolean!) { shop(id: 1) { ...F } }
        fragment F on Shop { id name @include(if: $x) }"""

    def data(name, x):
        body = {"query": query, "operationName": name, "variables": {"x": x}}
        return demo.http.post("/graphql", json=body).json()["data"]

    assert data("A", ["1"]) == {"shops": [{"id": "1"}]}
    assert [list(data("B", x)["shop"]) for x in (True, False)] == [["id", "name"], ["id"]]
