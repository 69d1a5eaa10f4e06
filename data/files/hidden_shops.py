"""An import publishes no shop that an export marks as hidden, unless it is told to.

Only SQL can tell whether a row is hidden. So the rows are looked at once they are written, before
the transaction commits.
"""

from array import array

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncConnection

from shopql.data.errors import ShopqlError
from shopql.data.files.formats.record import Record
from shopql.data.files.literal import HIDDEN, MARKER
from shopql.data.files.rows import BadRow, Row
from shopql.data.sql.structure.layout import Layout
from shopql.data.sql.structure.tables import shops

IDS_PER_QUERY = 1000
"""Well within every database's limit on the parameters of a statement."""

_WAYS_OUT = (
    "To keep it hidden, the export needs the column that hides it as an own field, and this "
    "catalogue needs that field (shopql field add) and the rule (shopql hide). "
    "To publish it, add --publish-hidden"
)


class HiddenShops:
    def __init__(self, layout: Layout, *, may_publish: bool) -> None:
        self._layout = layout
        self._may_publish = may_publish
        self._ids = array("q")

    def note(self, record: Record, row: Row) -> None:
        """Raises BadRow if the shop is hidden, and it is plain already that it cannot stay so."""
        if self._may_publish or MARKER not in record.names:
            return
        if HIDDEN in str(record.cells[record.names.index(MARKER)]).split():
            if self._layout.hiding_rule is None:
                raise BadRow(row.line, "it is a hidden shop, and nothing hides it here", _WAYS_OUT)
            if "id" not in row.values:
                raise BadRow(row.line, "it is a hidden shop, and has no id", _WAYS_OUT)
            self._ids.append(row.values["id"])

    async def check_still_hidden(self, connection: AsyncConnection) -> None:
        for start in range(0, len(self._ids), IDS_PER_QUERY):
            among = shops.c.id.in_(list(self._ids[start : start + IDS_PER_QUERY]))
            shown = select(shops.c.id).where(among, ~self._layout.is_hidden())
            if (shop_id := await connection.scalar(shown.limit(1))) is not None:
                raise ShopqlError(
                    f"The shop {shop_id} is hidden in the export, but would be public here. "
                    f"Nothing was imported. {_WAYS_OUT}."
                )
