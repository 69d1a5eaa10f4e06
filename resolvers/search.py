"""findShops: the search index finds the ids, and the DataLoader loads the shops."""

import base64
import math
import time
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any
from zlib import crc32

import msgspec

from shopql.data.errors import BadInput
from shopql.data.ids import MAX_ID, MIN_ID
from shopql.data.records import LargeShop, Shop
from shopql.data.search.criteria import (
    Cluster,
    Count,
    Criteria,
    Hit,
    Order,
    Question,
    Reading,
    typed_words,
)
from shopql.data.search.folding import fold
from shopql.resolvers.context import Context
from shopql.resolvers.errors import FieldOverLimit
from shopql.resolvers.filters import facet_column, read_criteria
from shopql.resolvers.reads import load_shops

# These are limits that docs/api.md gives. A page costs more the larger its offset is.
MAX_FIRST = 100
MAX_OFFSET = 10_000
MAX_FACET_VALUES = 1000
MAX_SUMMARIES = 20
"""The facets and clusters of one search. The index works them out in one go, while others wait."""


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
    """It has only the counts, facets and clusters that the query selects."""

    edges: list[Edge]
    page_info: PageInfo
    total_count: int | None
    type_counts: list[Count]
    searched_for: str | None
    facets: dict[str, list[Count]]
    """By field, as many values as any alias asks for."""
    clusters_by_zoom: dict[int, list[Cluster]]


class _Cursor(msgspec.Struct, array_like=True, forbid_unknown_fields=True, omit_defaults=True):
    """A shop's place in an order. The server keeps nothing for it."""

    order: str
    basis: int
    """A checksum of what else the order depends on: the centre, the name or the text."""
    key: float | str
    id: Annotated[int, msgspec.Meta(ge=MIN_ID, le=MAX_ID)]
    reading: Reading | None = None

    @property
    def is_sound(self) -> bool:
        if isinstance(self.key, str):
            return self.order == "NAME"
        return self.order in Order.__members__ and self.order != "NAME" and not math.isnan(self.key)


class Cursors:
    """Writes and reads the cursors of one order."""

    def __init__(self, criteria: Criteria) -> None:
        self._order = criteria.order.name
        self._arguments: dict[str, str] = {}
        """Those that must stay the same from page to page."""
        if criteria.text is not None:
            # No name holds U+0000, so a cursor of a name is never taken for one of the same text.
            self._arguments["text"] = "\0" + " ".join(map(fold, typed_words(criteria.text)))
        elif criteria.order is Order.RELEVANCE:
            self._arguments["name"] = fold(criteria.name or "")
        if criteria.near and criteria.goes_by_distance:
            # Adding zero turns -0.0 into 0.0.
            self._arguments["near"] = f"{criteria.near.x + 0.0} {criteria.near.y + 0.0}"
        self._basis = crc32("\n".join(self._arguments.values()).encode())

    def encode(self, hit: Hit, reading: Reading | None) -> str:
        cursor = _Cursor(self._order, self._basis, hit.key, hit.id, reading)
        return base64.urlsafe_b64encode(msgspec.msgpack.encode(cursor)).decode()

    def decode(self, text: str) -> tuple[Hit, Reading | None]:
        try:
            packed = base64.b64decode(text, b"-_", validate=True)
            cursor = msgspec.msgpack.decode(packed, type=_Cursor)
        except ValueError:
            cursor = None
        if cursor is None or not cursor.is_sound:
            raise BadInput("after", "is not a cursor that findShops gave")
        if cursor.order != self._order:
            orders = f"{cursor.order}, not {self._order}"
            raise BadInput("after", f"is a cursor from a search in the order {orders}")
        if cursor.basis != self._basis:
            arguments = " or ".join(f"`{each}`" for each in self._arguments or ["text"])
            raise BadInput("after", f"is a cursor from a search with another {arguments}")
        return Hit(cursor.key, cursor.id), cursor.reading


def find_shops(
    context: Context, sent: Mapping[str, Any], selected: Mapping[str, list[dict[str, Any]]]
) -> Awaitable[Connection]:
    """`sent` has the arguments, and `selected` the fields wanted of the result with their own.

    One question asks the index for them all. So they agree with each other, whatever is written
    meanwhile, and the shops are matched only once.
    """
    # This function is not `async`, so every search of a request is counted before the first one
    # starts. A request that holds too many then runs none of them.
    criteria = read_criteria(context, sent)
    first, after, offset = sent["first"], sent.get("after"), sent.get("offset")
    facets, maps = selected.get("facet", []), selected.get("clusters", [])
    context.count_searches(1 + len(facets) + len(maps))
    if len(facets) + len(maps) > MAX_SUMMARIES:
        raise FieldOverLimit(f"A search may have at most {MAX_SUMMARIES} facets and clusters.")
    context.count_shops(_within("first", first, MAX_FIRST))
    if after and offset is not None:
        raise BadInput("offset", "cannot be given together with `after`")

    columns = {each["field"]: facet_column(context, each["field"]) for each in facets}
    limits = sorted(
        (columns[each["field"]], _within("facet.first", each["first"], MAX_FACET_VALUES))
        for each in facets
    )
    cursors = Cursors(criteria)
    last_hit, reading = cursors.decode(after) if after else (None, None)
    question = Question(
        criteria,
        count=first + 1,  # the one more tells whether there is a next page
        after=last_hit,
        wants_total="totalCount" in selected,
        wants_type_counts="typeCounts" in selected,
        reading=reading,
        offset=_within("offset", offset or 0, MAX_OFFSET),
        facets=dict(limits),  # of a column's limits, the highest comes last and stays
        zooms=[each["zoom"] for each in maps],
        is_staff=context.is_staff,
    )
    return _page(context, question, cursors, columns, loads_shops="edges" in selected)


def _within(argument: str, count: int, limit: int) -> int:
    if count > limit:
        raise FieldOverLimit(f"{argument} may be at most {limit:,}, but is {count:,}.")
    if count < 0:
        raise BadInput(argument, f"must not be negative, but is {count}")
    return count


async def _page(
    context: Context,
    question: Question,
    cursors: Cursors,
    facet_columns: Mapping[str, str],
    *,
    loads_shops: bool,
) -> Connection:
    asked = time.monotonic()
    async with context.search_lock:
        found = await context.catalog.search.find(question, asked)
    hits = found.hits[: question.count - 1]
    texts = [cursors.encode(hit, found.reading) for hit in hits]

    edges = []
    if loads_shops and hits:
        shops = load_shops(context, [hit.id for hit in hits])
        if not isinstance(shops, list):
            shops = await shops
        edges = [
            Edge(cursor, shop, hit.distance)
            for hit, cursor, shop in zip(hits, texts, shops, strict=True)
            if shop is not None  # None is a shop that was deleted after the search found it
        ]
    start, end = (texts[0], texts[-1]) if texts else (None, None)
    has_previous_page = question.after is not None or question.offset > 0
    return Connection(
        edges,
        PageInfo(len(found.hits) > len(hits), has_previous_page, start, end),
        found.total,
        found.type_counts,
        found.searched_for,
        {field: found.facets[column] for field, column in facet_columns.items()},
        found.clusters,
    )
