"""Estimates of the memory that a request holds while it is being answered.

Each request's own limits bound what it holds. These estimates let `connections` also bound what
thousands of them hold together. The factors are rounded up from what floods were seen to take.
"""

from starlette.types import Scope

from shopql.resolvers.reads import MAX_IDS
from shopql.server.plans.budget import LARGE_VALUES, MAX_REPLY_BYTES

UNDER_WAY = "shopql.under_way"
"""The key of a request's budget and context in its scope, for as long as it is being answered."""

BYTES_PER_VALUE = 80
BYTES_PER_SHOP_ASKED = 100
# Work of any kind, such as parsing or planning, makes objects at no more than about this rate.
BYTES_PER_SECOND = 80 * 10**6
BYTES_OF_LARGEST_DOCUMENT = 15 * 10**6


def count_values(body: bytes) -> int:
    """Roughly how many values a JSON text has, without decoding it."""
    return sum(map(body.count, (b",", b"[", b"{")))


def weight_when_decoded(body: bytes) -> int:
    values = count_values(body)
    # A body with more is decoded only in the room for large requests.
    return values * BYTES_PER_VALUE if values <= LARGE_VALUES else 0


def weight_of_work(scope: Scope) -> int:
    """Nothing for the one request that is in the room, as space is always kept free for that."""
    if UNDER_WAY not in scope:
        return 0
    budget, context = scope[UNDER_WAY]
    if budget.is_in_room:
        return 0
    made = min(int(budget.seconds * BYTES_PER_SECOND), BYTES_OF_LARGEST_DOCUMENT)
    reply = MAX_REPLY_BYTES - budget.bytes
    shops = context.shops_asked * BYTES_PER_SHOP_ASKED
    if budget.is_large:  # so it may be waiting for the room with a whole list that it has read
        shops += min(context.shops_asked, MAX_IDS) * context.batcher.size.bytes_per_large_shop
    return int(max(made, reply, shops))
