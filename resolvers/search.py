"""findShops: SQL finds the ids, and the DataLoader loads the shops."""

import base64
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import Annotated

import msgspec

from shopql.data.errors import BadInput
from shopql.data.ids import MAX_ID, MIN_ID, parse_id
from shopql.data.records import LargeShop, Shop
from shopql.data.search.finder import Circle, Criteria, Hit
from shopql.resolvers.context import Context
from shopql.resolvers.errors import FieldOverLimit

MAX_FIRST = 100


@dataclass(frozen=True)
class Edge:
    cursor: str
    node: Shop | LargeShop | Exception
    """If it is an exception, the executor reports it and leaves this edge out."""
    distance: float | None


@dataclass(frozen=True)
class PageInfo:
    has_next_page: bool
    has_previous_page: bool
    start_cursor: str | None
    end_cursor: str | None


@dataclass(frozen=True)
class Connection:
    edges: list[Edge]
    page_info: PageInfo


class _Cursor(msgspec.Struct, array_like=True):
    id: Annotated[int, msgspec.Meta(ge=MIN_ID, le=MAX_ID)]
    distance: Annotated[float, msgspec.Meta(ge=0, le=3e7)] | None
    centre: tuple[float, float] | None


def find_shops(
    context: Context,
    type_id: str | None,
    name: str | None,
    near: tuple[float, float, float] | None,
    first: int,
    after: str | None,
) -> Awaitable[Connection]:
    # This function is not `async`, so every search of a request is counted before the first one
    # starts. A request that holds too many then runs none of them.
    context.count_search()
    if first > MAX_FIRST:
        raise FieldOverLimit(f"first may be at most {MAX_FIRST}, but is {first}.")
    if first < 0:
        raise BadInput("first", f"must not be negative, but is {first}")
    context.count_shops(first)
    criteria = Criteria(parse_id(type_id or ""), name, Circle(*near) if near else None)
    start = None if after is None else _decode_cursor(after, criteria)
    no_such_type = type_id is not None and criteria.type_id is None
    return _page(context, criteria, first, start, matches_nothing=no_such_type)


async def _page(
    context: Context, criteria: Criteria, first: int, after: Hit | None, *, matches_nothing: bool
) -> Connection:
    found: list[Hit] = []
    if not matches_nothing:
        async with context.search_slots:
            found = await context.catalog.search.find(criteria, first + 1, after)
    hits = found[:first]
    cursors = [_encode_cursor(hit, criteria) for hit in hits]
    shops = context.catalog.memory.shops([hit.id for hit in hits], context)
    if not isinstance(shops, list):
        shops = await shops
    edges = [
        Edge(cursor, shop, hit.distance)
        for hit, cursor, shop in zip(hits, cursors, shops, strict=True)
        if shop is not None  # None is a shop that was deleted after the search found it
    ]
    start, end = (cursors[0], cursors[-1]) if cursors else (None, None)
    return Connection(edges, PageInfo(len(found) > first, after is not None, start, end))


def _centre(criteria: Criteria) -> tuple[float, float] | None:
    return (criteria.near.x, criteria.near.y) if criteria.near else None


def _encode_cursor(hit: Hit, criteria: Criteria) -> str:
    packed = msgspec.msgpack.encode(_Cursor(hit.id, hit.distance, _centre(criteria)))
    return base64.urlsafe_b64encode(packed).decode()


def _decode_cursor(text: str, criteria: Criteria) -> Hit:
    try:
        packed = base64.b64decode(text, b"-_", validate=True)
        cursor = msgspec.msgpack.decode(packed, type=_Cursor)
    except (ValueError, RecursionError):
        raise BadInput("after", "is not a cursor that findShops gave") from None
    if cursor.centre != _centre(criteria):
        raise BadInput("after", "is a cursor from a search with another `near`")
    return Hit(cursor.id, cursor.distance)
