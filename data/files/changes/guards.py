"""The checks that stop an import which looks like an accident, before it has written anything."""

from sqlalchemy import select

from shopql.data.errors import ShopqlError
from shopql.data.files.changes.plan import Plan
from shopql.data.files.changes.target import Target
from shopql.data.files.summary import EXAMPLES, Summary
from shopql.data.sql.tables import shop_types, shops

MIN_RENAMED = 5


def check_renamings(plan: Plan) -> None:
    """Many files number their rows from 1, so equal ids need not mean the same shop."""
    if plan.renamed >= MIN_RENAMED and 2 * plan.renamed > plan.matched_by_id:
        raise ShopqlError(
            f"The file's ids would give another name to {plan.renamed:,} of the "
            f"{plan.matched_by_id:,} stored rows that they match, such as {plan.first_renaming}. "
            "Nothing was imported. If that is meant, add --overwrite. "
            "If the ids are the file's own, leave them out with --map id="
        )


async def plan_deletions(plan: Plan, target: Target, summary: Summary, *, overwrite: bool) -> None:
    """Puts the stored rows that the file lacks into the summary, if they may be deleted."""
    missing, earlier = plan.ledger.count_missing()
    if 2 * missing > earlier and not overwrite:
        raise ShopqlError(
            f"--delete-missing would delete {missing:,} of the {earlier:,} stored rows, which is "
            "more than half. The file may be cut short, so nothing was imported. "
            "If it is whole, add --overwrite."
        )
    if target.table is shop_types:
        for ids in plan.ledger.missing(1000):
            query = select(shops.c.type_id).where(shops.c.type_id.in_(ids)).limit(1)
            for (used,) in await target.database.read(target.database.upkeep, query):
                raise ShopqlError(
                    f"--delete-missing would delete the type {plan.types.names.get(used)!r}, "
                    "which shops have. Nothing was imported."
                )
    first = next(plan.ledger.missing(EXAMPLES), [])
    stored = await target.rows(first)
    summary.deleted = missing
    summary.deletions = [{"id": i, "name": stored[i]["name"]} for i in first if i in stored]
