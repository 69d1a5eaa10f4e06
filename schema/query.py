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
from shopql.schema.search import Near, ShopConnection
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
        description="Shops that pass every filter given: by id, or with `near`, nearest first.",
    )
    def find_shops(
        self,
        info: Info[Context],
        type_id: Annotated[ID | None, argument(description="Only shops of this type.")] = UNSET,
        name: Annotated[str | None, argument(description="Part of the name, in any case.")] = UNSET,
        near: Annotated[Near | None, argument(description="Only shops in this circle.")] = UNSET,
        first: Annotated[int, argument(description="The size of the page, at most 100.")] = 20,
        after: Annotated[str | None, argument(description="The last page's `endCursor`.")] = UNSET,
    ) -> Awaitable[search.Connection]:
        circle = (near.x, near.y, near.radius) if near else None
        return search.find_shops(
            info.context, _given(type_id), _given(name), circle, first, _given(after)
        )


def _given(value: str | None) -> str | None:
    return None if value is UNSET else value
