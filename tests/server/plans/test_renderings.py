import msgspec
import strawberry

from shopql.data import records
from shopql.data.cache.copies import Copies
from shopql.schema.shop import Shop
from shopql.server.errors import Describer
from shopql.server.plans.execution import Execution
from shopql.server.plans.planner import Planner
from support.budgets import UnpacedBudget, prepare


async def test_a_changed_copy_of_a_shop_is_not_given_the_originals_json():
    original = records.Shop(1, "original")
    Copies(10**6).keep({1}, {1: original}, {})

    @strawberry.type
    class Query:
        @strawberry.field(graphql_type=list[Shop])
        def shops(self):
            return [original, msgspec.structs.replace(original, name="changed")]

    planner = Planner(strawberry.Schema(Query))
    for _ in range(2):  # the second time, the original has its JSON
        budget = UnpacedBudget()
        run = prepare(planner, "{ shops { name } }", budget=budget)
        await Execution(None, budget, Describer()).run_queries([run])
        shops = msgspec.json.decode(msgspec.json.encode(run.reply))["data"]["shops"]
        assert shops == [{"name": "original"}, {"name": "changed"}]
    assert original.kept_json == b'{"name":"original"}'
