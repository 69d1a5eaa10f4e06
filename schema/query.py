"""The fields that read.

A resolver's annotation says what Python returns: a record from `data`. Its `graphql_type` says
which type of the API is read from that record.
"""

from collections.abc import Awaitable
from typing import Annotated

import strawberry
from strawberry import ID, UNSET, Info, argument

from shopql.data import records
from shopql.resolvers import reads, search
from shopql.resolvers.context import Context
from shopql.schema.search import Box, Near, ShopConnection, ShopFilter, ShopOrder
from shopql.schema.selections import selected_fields
from shopql.schema.shop import Shop, ShopType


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
        filters = {"typeId": type_id, "name": name, "text": text, "near": near, "box": box}
        paging = {"orderBy": order_by, "first": first, "after": after, "offset": offset}
        arguments = {**filters, "where": where, **paging}
        sent = {key: value for key, value in arguments.items() if value is not UNSET}
        return search.find_shops(info.context, sent, selected_fields(info))
