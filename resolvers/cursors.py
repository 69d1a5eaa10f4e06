"""The cursors of findShops. Each is a shop's place in an order, and needs nothing kept for it."""

import base64
import math
from typing import Annotated
from zlib import crc32

import msgspec

from shopql.data.errors import BadInput
from shopql.data.ids import MAX_ID, MIN_ID
from shopql.data.search.criteria import Criteria, Hit, Order
from shopql.data.search.folding import fold


class _Cursor(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    order: Order
    basis: int
    """A checksum of what else the order depends on: the centre, or the name."""
    key: float
    id: Annotated[int, msgspec.Meta(ge=MIN_ID, le=MAX_ID)]


class Cursors:
    """Writes and reads the cursors of one order."""

    def __init__(self, criteria: Criteria) -> None:
        self._order = criteria.order
        self._basis = 0
        if criteria.order is Order.DISTANCE and criteria.near:
            # Adding zero turns -0.0 into 0.0.
            self._basis = crc32(f"{criteria.near.x + 0.0} {criteria.near.y + 0.0}".encode())
        elif criteria.order is Order.RELEVANCE:
            self._basis = crc32(fold(criteria.name or "").encode())

    def encode(self, hit: Hit) -> str:
        packed = msgspec.msgpack.encode(_Cursor(self._order, self._basis, hit.key, hit.id))
        return base64.urlsafe_b64encode(packed).decode()

    def decode(self, text: str) -> Hit:
        try:
            packed = base64.b64decode(text, b"-_", validate=True)
            cursor = msgspec.msgpack.decode(packed, type=_Cursor)
        except ValueError:
            cursor = None
        if cursor is None or math.isnan(cursor.key):
            raise BadInput("after", "is not a cursor that findShops gave")
        if cursor.order is not self._order:
            orders = f"{cursor.order.value}, not {self._order.value}"
            raise BadInput("after", f"is a cursor from a search in the order {orders}")
        if cursor.basis != self._basis:
            argument = "near" if self._order is Order.DISTANCE else "name"
            raise BadInput("after", f"is a cursor from a search with another `{argument}`")
        return Hit(cursor.key, cursor.id)
