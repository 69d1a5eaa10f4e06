"""The checks that stop an import which looks like an accident."""

from array import array
from itertools import islice, product

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncConnection

from shopql.data.errors import ShopqlError
from shopql.data.files.changes.job import Job
from shopql.data.files.changes.type_names import folded
from shopql.data.files.literal import HIDDEN, MARKER, private_in
from shopql.data.files.rows import BadRow, Row, Values
from shopql.data.sql.structure.tables import shops
from shopql.data.util.pages import pages_of

MIN_RENAMED = MIN_DOUBLED = 5  # fewer may well be meant, even if they are most of a small file
SAMPLE = 1000
"""How many of a file's new rows are looked for among the shops."""

_ABOUT_HIDDEN = (
    "To keep it hidden, the export needs the column that hides it as an own field, and this "
    "catalogue needs that field (shopql field add) and the rule (shopql hide). "
    "To publish it, add --publish-hidden"
)


class Guards:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._matched_by_id = self._renamed = 0
        self._first_renaming = ""
        self._hidden_ids = array("q")

    def check_marker(self, row: Row, marker: str) -> None:
        """Refuses a row of an export if it is plain already that it would become more public."""
        if unforeseen := private_in(marker) - private_in(self._job.marker or ""):
            raise ShopqlError(
                f"line {row.line}: its {MARKER} says that {min(unforeseen)} is private, but the "
                "first row's does not. Nothing was imported. Move this row to the top."
            )
        if HIDDEN not in marker.split() or self._job.options.publish_hidden:
            return
        if self._job.target.layout.hiding_rule is None:
            raise BadRow(row.line, "it is a hidden shop, and nothing hides it here", _ABOUT_HIDDEN)
        if "id" not in row.values:
            raise BadRow(row.line, "it is a hidden shop, and has no id", _ABOUT_HIDDEN)
        self._hidden_ids.append(row.values["id"])

    async def check_still_hidden(self, connection: AsyncConnection) -> None:
        """Only SQL can tell whether a row is hidden, so this comes between writing and commit."""
        shown = select(shops.c.id).where(~self._job.target.layout.is_hidden()).limit(1)
        for ids in pages_of(self._hidden_ids):
            if (shop_id := await connection.scalar(shown.where(shops.c.id.in_(ids)))) is not None:
                raise ShopqlError(
                    f"The shop {shop_id} is hidden in the export, but would be public here. "
                    f"Nothing was imported. {_ABOUT_HIDDEN}."
                )

    def note_match_by_id(self, row: Row, old: Values) -> None:
        self._matched_by_id += 1
        if (name := row.values.get("name", old["name"])) != old["name"]:
            self._renamed += 1
            self._first_renaming = self._first_renaming or f"{old['name']!r} to {name!r}"

    async def check_plan(self, earlier: int) -> None:
        """Looks for three likely mistakes. `earlier` counts the rows open to --delete-missing."""
        job = self._job
        # Many files number their rows from 1, so equal ids need not mean the same shop.
        if self._renamed >= MIN_RENAMED and 2 * self._renamed > self._matched_by_id:
            raise ShopqlError(
                f"The file's ids would give another name to {self._renamed:,} of the "
                f"{self._matched_by_id:,} stored rows that they match, such as "
                f"{self._first_renaming}. Nothing was imported. If that is meant, add --overwrite. "
                "If the ids are the file's own, leave them out with --map id="
            )
        # Deleting leaves no doubles, except for the shops that --only keeps it away from.
        if not (job.options.types or (job.will_delete and not job.only)):
            await _check_doubles(job)
        if 2 * (missing := len(job.missing)) > earlier:
            raise ShopqlError(
                f"--delete-missing would delete {missing:,} of the {earlier:,} stored rows, which "
                "is more than half. The file may be cut short, so nothing was imported. "
                "If it is whole, add --overwrite."
            )


async def _check_doubles(job: Job) -> None:
    """A file that comes again with a column more or less, or with other flags, matches no shop."""
    rows = list(islice(job.scratch.inserts_without_id, SAMPLE))
    has_names = "name" not in job.target.rules.formulas
    if len(rows) < MIN_DOUBLED or 2 * job.summary.added <= job.summary.good or not has_names:
        return
    names = {folded(row.values["name"]) for row in rows}
    wanted = set().union(*(_marks(row.values, is_stored=False) for row in rows))
    found: set[object] = set()
    shops_alike = 0
    async for page in job.target.scan(["name", "address", "x", "y", *job.only]):
        # A shop with another value for --only is another source's, but one with none may be ours.
        ours = (shop for shop in page if all(shop[c] in (None, "", job.only[c]) for c in job.only))
        namesakes = {shop["id"]: shop for shop in ours if folded(str(shop["name"])) in names}
        for shop_id in namesakes.keys() - job.scratch.claimed_among(list(namesakes)):
            shared = wanted & _marks(namesakes[shop_id], is_stored=True)
            found |= shared
            shops_alike += bool(shared)
    alike = [row for row in rows if found & _marks(row.values, is_stored=False)]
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


def _marks(values: Values, *, is_stored: bool) -> set[object]:
    """A row and a shop that share one of these look alike.

    They have the same name, and also the same address, or about the same coordinates in either
    order, or neither of those to be compared by.
    """
    name, address = folded(str(values["name"])), folded(str(values.get("address") or ""))
    place = tuple(sorted(round(each, 3) for each in map(values.get, "xy") if type(each) is float))
    marks: set[object] = {(name, part) for part in (address, place) if part}
    # For the last case, a row's mark says whether it has an address, and whether it has a place.
    # A shop has the mark of each kind of row that has only what the shop lacks.
    if not is_stored:
        return marks | {(name, bool(address), bool(place))}
    return marks | set(product([name], (False, not address), (False, not place)))
