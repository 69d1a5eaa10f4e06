"""The fields that read.

A resolver's annotation says what Python returns: a record from `data`. Its `graphql_type` says
which type of the API is read from that record.
"""

from collections.abc import Awaitable
from typing import Annotated, Any, TypeVar, cast

import strawberry
from strawberry import ID, UNSET, Info, argument

from shopql.data import records
from shopql.data.search.criteria import Box as Area
from shopql.data.search.criteria import Circle, Criteria, Order
from shopql.resolvers import reads, search
from shopql.resolvers.context import Context
from shopql.resolvers.filters import read_where
from shopql.schema.search import Box, Near, ShopConnection, ShopFilter, ShopOrder
from shopql.schema.selections import selected_fields
from shopql.schema.shop import Shop, ShopType

T = TypeVar("T")


@strawberry.type(description="Read the catalogue. All ids of one request are fetched together.")
class Query:
    @strawberry.field(
        graphql_type=Shop | None,
        description="One shop. Null without an error means that there is no such shop.",
    )
    def shop(
        self,
        info: Info[Context],
        id: Annotated[ID, argument(description='`7`, `"7"` and `"007"` are the same shop.')],
    ) -> records.Shop | Awaitable[records.Shop | None] | None:
        return reads.shop(info.context, id)

    @strawberry.field(
        graphql_type=list[Shop | None],
        description="A shop or null for each id, in the order given, repeats included.",
    )
    def shops(
        self,
        info: Info[Context],
        ids: Annotated[list[ID], argument(description="At most 1,000.")],
    ) -> list[records.Answer] | Awaitable[list[records.Answer]]:
        return reads.shops(info.context, ids)

    @strawberry.field(graphql_type=list[ShopType], description="All categories, by `sort` then id.")
    def shop_types(
        self, info: Info[Context]
    ) -> list[records.ShopType] | Awaitable[list[records.ShopType]]:
        return reads.shop_types(info.context)

    @strawberry.field(
        graphql_type=ShopConnection,
        description="Shops that pass every filter given, a page at a time.",
    )
    def find_shops(
        self,
        info: Info[Context],
        type_id: Annotated[ID | None, argument(description="Only shops of this type.")] = UNSET,
        name: Annotated[
            str | None,
            argument(description="Words of the name, or parts of words, in any order and case."),
        ] = UNSET,
        text: Annotated[
            str | None,
            argument(
                description="What a person typed: words of a shop's name, type, area, address or "
                "searchable fields. Typos are corrected, and the last word may be unfinished."
            ),
        ] = UNSET,
        near: Annotated[Near | None, argument(description="Only shops in this circle.")] = UNSET,
        box: Annotated[Box | None, argument(description="Only shops in this box.")] = UNSET,
        where: Annotated[
            ShopFilter | None, argument(description="Only shops with these values.")
        ] = UNSET,
        order_by: Annotated[
            ShopOrder | None,
            argument(
                description="By default RELEVANCE with `text`, else DISTANCE with `near`, or ID."
            ),
        ] = UNSET,
        first: Annotated[int, argument(description="The size of the page, at most 100.")] = 20,
        after: Annotated[
            str | None, argument(description="The last page's `endCursor`. Empty for the first.")
        ] = UNSET,
        offset: Annotated[
            int | None,
            argument(description="How many shops to pass over, at most 10,000. Not with `after`."),
        ] = UNSET,
    ) -> Awaitable[search.Connection]:
        text, order = _given(text), Order.DISTANCE if near else Order.ID
        if order_by:
            order = Order(order_by.value)
        elif text is not None:
            order = Order.RELEVANCE
        filters, open_at = read_where(info.context, _given(type_id), cast(Any, where) or {})
        criteria = Criteria(
            name=_given(name),
            text=text,
            near=Circle(near.x, near.y, near.radius) if near else None,
            box=Area(box.west, box.south, box.east, box.north) if box else None,
            filters=filters,
            open_at=open_at,
            order=order,
        )
        paging = first, _given(after), _given(offset)
        return search.find_shops(info.context, criteria, *paging, selected_fields(info))


def _given(value: T | None) -> T | None:
    return None if value is UNSET else value
