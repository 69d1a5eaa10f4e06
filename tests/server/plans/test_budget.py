import sys
from itertools import count

import pytest
from graphql import Source

from shopql.resolvers.errors import RequestOverLimit
from shopql.schema import ShopSchema
from shopql.server.extensions import HookedExecution, HookedOperation
from shopql.server.internals.strawberry import core_schema
from shopql.server.plans.budget import MAX_SECONDS
from shopql.server.plans.document import Document
from shopql.server.plans.execution import Execution
from shopql.server.plans.planner import Planner
from shopql.server.served_schema import ServedSchema
from support.budgets import UnpacedBudget, prepare, scheduler_with

WIDE = "{ " + " ".join(f'a{n}: __type(name: "Shop") {{ name }}' for n in range(500)) + " }"


def budget_of(looks):
    """A budget whose clock moves on at each look, so that its time lasts for so many."""
    return UnpacedBudget(
        scheduler_with(count(step=MAX_SECONDS / looks).__next__, count(step=0.001).__next__)
    )


@pytest.mark.parametrize(
    ("step", "looks"), [("Document", 10), ("Document", 2000), ("Compiler", 100)]
)
def test_parsing_validating_and_compiling_stop_when_the_time_is_spent(step, looks):
    planner = Planner(ShopSchema())
    if step == "Compiler":
        planner.document(WIDE, UnpacedBudget())
    with pytest.raises(RequestOverLimit, match="processor time") as stopped:
        prepare(planner, WIDE, budget=budget_of(looks))
    assert step in {type(entry.locals.get("self")).__name__ for entry in stopped.traceback}
    assert prepare(planner, WIDE).plan  # the document is not held against


def test_validating_stops_among_the_errors_of_a_single_node():
    text = "query(" + " ".join(f"$v{n}: ID" for n in range(90)) + ") { __typename }"

    def stop_at_an_error():
        if sys._getframe(2).f_code.co_name == "report_error":
            raise RequestOverLimit

    with pytest.raises(RequestOverLimit):
        Document(core_schema(ShopSchema()), text, (), stop_at_an_error)


def test_errors_are_located_as_graphql_core_would():
    text = "\n\r\r\n{ a\r b\n\n  c }"
    errors = Planner(ShopSchema()).document(text, UnpacedBudget()).errors
    expected = [[Source(text).get_location(text.index(name)).formatted] for name in "abc"]
    assert [error["locations"] for error in errors] == expected


async def test_a_plan_stops_when_the_time_is_spent():
    run = prepare(Planner(ShopSchema()), WIDE)
    with pytest.raises(RequestOverLimit, match="processor time"):
        await Execution(None, budget_of(5), str).run_queries([run])


async def test_a_plan_within_hooks_stops_when_the_time_is_spent():
    planner = Planner(ServedSchema(), has_hooks=True)
    prepare(planner, WIDE)
    budget = budget_of(5)
    operation = HookedOperation(planner, budget, planner.document(WIDE, budget), None, None, None)
    with pytest.raises(RequestOverLimit, match="processor time"):
        await HookedExecution(None, budget).run_queries([operation])
