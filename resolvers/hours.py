"""Whether a shop is open, and until when."""

from datetime import UTC, datetime
from typing import NamedTuple

from shopql.data.errors import BadInput
from shopql.data.opening_hours import Hours, read_hours, zone_at
from shopql.data.records import Shop
from shopql.resolvers.context import Context


class Opening(NamedTuple):
    is_open: bool
    hours: Hours
    at: datetime


def opening(context: Context, shop: Shop, at: datetime | None) -> Opening | None:
    if at is None:
        at, context.may_be_cached = datetime.now(UTC), False
    elif at.tzinfo is None:
        raise BadInput("at", "must have an offset, such as Z or +02:00")
    if not shop.open_hours or shop.x is None or shop.y is None:
        return None
    hours = read_hours(shop.open_hours, zone_at(shop.x, shop.y))
    if hours is None or (is_open := hours.is_open(at)) is None:
        return None
    return Opening(is_open, hours, at)
