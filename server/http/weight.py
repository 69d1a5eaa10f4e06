"""Estimates of the memory that a request holds while it is being answered.

Each request's own limits bound what it holds. These estimates let `connections` also bound what
thousands of them hold together. The factors are rounded up from what floods were seen to take.
"""

from starlette.types import Scope

from shopql.resolvers.context import Context
from shopql.server.plans.budget import MAX_REPLY_BYTES, Budget

UNDER_WAY = "shopql.under_way"
"""The key of a request's budget and context in its scope, for as long as it is being answered."""
_BODY_VALUES = "shopql.body_values"

MANY_VALUES = 12_000
"""A body with more waits for one of the transport's permits. A request's 10,000 ids do not."""
NEGLIGIBLE_BYTES = 500
BYTES_PER_VALUE = 80
BYTES_PER_SHOP_ASKED = 100
# Work of any kind, such as parsing or planning, makes objects at no more than about this rate.
BYTES_PER_SECOND = 80 * 10**6
BYTES_OF_LARGEST_DOCUMENT = 15 * 10**6


def count_values(scope: Scope, body: bytes) -> int:
    """Roughly how many values the request's body has, without decoding it.

    The transport and the connection both ask, in either order, so the scope keeps the answer.
    """
    if _BODY_VALUES not in scope:
        scope[_BODY_VALUES] = sum(map(body.count, (b",", b"[", b"{")))
    values: int = scope[_BODY_VALUES]
    return values


def decoded_bytes(scope: Scope, url: bytes, body: bytes) -> int:
    """What a request's JSON takes up once it is decoded, unless a permit bounds that already."""
    if len(url) + len(body) <= NEGLIGIBLE_BYTES:
        return 0
    values = count_values(scope, body)
    if values > MANY_VALUES:
        return 0
    if b"?" in url:
        values += sum(map(url.upper().count, (b",", b"[", b"{", b"%2C", b"%5B", b"%7B")))
    return values * BYTES_PER_VALUE + len(url) + len(body)


def weight_of(scope: Scope, decoded: int) -> int:
    """Two kinds of request weigh nothing, so that they are never dropped for their weight.

    One is the large request that is in the room: there is only one, and its own limits bound it.
    The other is any with the write token, whose client could not tell whether its write was made.
    """
    if UNDER_WAY not in scope:
        return 0
    under_way: tuple[Budget, Context] = scope[UNDER_WAY]
    budget, context = under_way
    if budget.is_in_room or context.is_writer:
        return 0
    object_bytes = min(int(budget.seconds * BYTES_PER_SECOND), BYTES_OF_LARGEST_DOCUMENT)
    reply_bytes = MAX_REPLY_BYTES - budget.bytes - budget.borrowed_bytes
    shop_bytes = context.shops_asked * BYTES_PER_SHOP_ASKED
    if budget.is_large:  # it waits for the room, perhaps with a whole list that it has just read
        shop_bytes += context.large_shop_bytes
    return decoded + max(object_bytes, reply_bytes, shop_bytes)
