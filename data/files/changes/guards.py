"""The checks that stop an import which looks like an accident, before it has written anything."""

from itertools import chain, islice

from shopql.data.errors import ShopqlError
from shopql.data.files.changes.job import Job
from shopql.data.files.changes.plan import Plan
from shopql.data.files.changes.type_names import folded
from shopql.data.files.rows import Values
from shopql.data.files.summary import EXAMPLES

MIN_RENAMED = MIN_DOUBLED = 5
SAMPLE = 1000
"""How many of a file's new rows are looked for among the shops."""


async def check(job: Job, plan: Plan) -> None:
    options = job.options
    if not options.overwrite:
        _check_renamings(plan)
    will_delete = options.delete_missing and not job.summary.skipped
    # Deleting leaves no doubles, except for the shops that --only keeps it away from.
    if not (options.overwrite or options.types or plan.was_empty or (will_delete and not job.only)):
        await _check_doubles(job)
    if will_delete:
        await _plan_deletions(job)


def _check_renamings(plan: Plan) -> None:
    """Many files number their rows from 1, so equal ids need not mean the same shop."""
    if plan.renamed >= MIN_RENAMED and 2 * plan.renamed > plan.matched_by_id:
        raise ShopqlError(
            f"The file's ids would give another name to {plan.renamed:,} of the "
            f"{plan.matched_by_id:,} stored rows that they match, such as {plan.first_renaming}. "
            "Nothing was imported. If that is meant, add --overwrite. "
            "If the ids are the file's own, leave them out with --map id="
        )


async def _check_doubles(job: Job) -> None:
    """A file that comes again with a column more or less, or with other flags, matches no shop."""
    rows = list(islice(chain.from_iterable(job.scratch.inserts_without_id.pages()), SAMPLE))
    has_names = "name" not in job.target.rules.formulas
    if len(rows) < MIN_DOUBLED or 2 * job.summary.added <= job.summary.good or not has_names:
        return
    names = {folded(row.values["name"]) for row in rows}
    wanted = set().union(*(_likenesses(row.values, is_stored=False) for row in rows))
    found: set[object] = set()
    shops_alike = 0
    column = job.only.column if job.only else "id"
    async for page in job.target.scan(["name", "address", "x", "y", column]):
        # A shop with another value for --only is another source's, but one with none may be ours.
        ours = (shop for shop in page if job.covers(shop) or shop[column] in (None, ""))
        namesakes = {shop["id"]: shop for shop in ours if folded(str(shop["name"])) in names}
        for shop_id in namesakes.keys() - job.scratch.claimed_among(list(namesakes)):
            shared = wanted & _likenesses(namesakes[shop_id], is_stored=True)
            found |= shared
            shops_alike += bool(shared)
    alike = [row for row in rows if found & _likenesses(row.values, is_stored=False)]
    # Many new branches of a chain may all look like one stored shop, which is only one double.
    doubled = min(len(alike), shops_alike)
    if doubled >= MIN_DOUBLED and 2 * doubled > len(rows):
        raise ShopqlError(
            "Most of the rows would be added although they look like stored shops, such as "
            f"{alike[0].values['name']!r} on line {alike[0].line}. Nothing was imported. "
            "To update those shops, match by what has stayed the same, such as --key name or "
            "--key name,address. If the rows are other shops, add --overwrite."
            + (" --only matches no shop that lacks its value." if job.only else "")
        )


def _likenesses(values: Values, *, is_stored: bool) -> set[object]:
    """A row and a shop that share one of these look alike.

    They have the same name, and also the same address, or about the same coordinates in either
    order, or neither of those to be compared by.
    """
    name, address = folded(str(values["name"])), values.get("address")
    place = sorted(round(each, 3) for each in map(values.get, "xy") if type(each) is float)
    parts = {"address": address and folded(str(address)), "place": tuple(place)}
    given = frozenset(part for part in parts if parts[part])
    likenesses: set[object] = {(name, part, parts[part]) for part in given}
    # For the last case, a row offers the set of the parts that it has. A shop offers every set of
    # parts that it lacks, so they share one just if no part is given by both.
    if not is_stored:
        return likenesses | {(name, given)}
    subsets = map(frozenset, ([], ["address"], ["place"], parts))
    return likenesses | {(name, each) for each in subsets if not each & given}


async def _plan_deletions(job: Job) -> None:
    """Puts the stored rows that the file lacks into the summary, if they may be deleted."""
    missing, earlier = job.scratch.count_missing()
    if 2 * missing > earlier and not job.options.overwrite:
        raise ShopqlError(
            f"--delete-missing would delete {missing:,} of the {earlier:,} stored rows, which is "
            "more than half. The file may be cut short, so nothing was imported. "
            "If it is whole, add --overwrite."
        )
    if job.options.types:
        async with job.target.database.reading() as connection:
            for ids in job.scratch.missing(1000):
                await job.types.check_are_unused(connection, ids)
    first = next(job.scratch.missing(EXAMPLES), [])
    stored = await job.target.rows(first)
    job.summary.deleted = missing
    job.summary.deletions = [{"id": i, "name": stored[i]["name"]} for i in first if i in stored]
