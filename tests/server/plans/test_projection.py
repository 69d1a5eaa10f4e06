import msgspec
import strawberry

from shopql.data import records
from shopql.schema.shop import Shop
from shopql.server.errors import describe
from shopql.server.plans.budget import Budget
from shopql.server.plans.execution import Execution
from shopql.server.plans.planner import Planner


async def test_a_changed_copy_of_a_shop_is_not_given_the_originals_json():
    original = records.Shop(1, "original")
    copy = msgspec.structs.replace(original, name="changed")

    @strawberry.type
    class Query:
        shops: list[Shop] = strawberry.field(resolver=lambda: [original, copy])

    budget = Budget()
    run = Planner(strawberry.Schema(Query)).prepare("{ shops { name } }", None, {}, budget)
    await Execution(None, budget, describe).run_queries([run])
    shops = msgspec.json.decode(msgspec.json.encode(run.reply))["data"]["shops"]
    assert shops == [{"name": "original"}, {"name": "changed"}]
