"""Whether a shop is open, and until when."""

import asyncio
from collections.abc import Awaitable, Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple

from shopql.data.errors import BadInput
from shopql.data.opening_hours import Hours, read_hours, zone_at
from shopql.data.records import Shop
from shopql.resolvers.context import Context

# How many instants are tried between pauses. Most hours change at one of the first few, but some
# seem to change many times a day for a whole year, and other requests must not wait for that.
INSTANTS_AT_ONCE = 16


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


def until(opening: Opening) -> datetime | Awaitable[datetime | None]:
    instants = opening.hours.possible_changes(opening.at)
    change = _first_change(opening, islice(instants, INSTANTS_AT_ONCE))
    return change or _later_change(opening, instants)


async def _later_change(opening: Opening, instants: Iterator[datetime]) -> datetime | None:
    while some := list(islice(instants, INSTANTS_AT_ONCE)):
        if change := _first_change(opening, some):
            return change
        await asyncio.sleep(0)
    return None


def _first_change(opening: Opening, instants: Iterable[datetime]) -> datetime | None:
    return next((at for at in instants if opening.hours.is_open(at) != opening.is_open), None)
