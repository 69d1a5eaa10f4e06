"""Shop and ShopType. Their plain fields are the columns of their models."""

from collections.abc import Awaitable
from datetime import datetime
from typing import Annotated

import strawberry
from strawberry import Info, argument

from shopql.data import records
from shopql.data.util.field_marks import SAME_FOR_EVERY_REQUEST
from shopql.resolvers import hours, reads
from shopql.resolvers.context import Context
from shopql.schema.columns import output_fields


@strawberry.type(description="A category of shops, such as restaurants or karaoke bars.")
@output_fields(records.SHOP_TYPE_FIELDS)
class ShopType:
    pass


@strawberry.type(description="Whether a shop is open at some instant.")
class Opening:
    is_open: bool = strawberry.field(description="By its `openHours`, in the zone of its place.")

    @strawberry.field(
        graphql_type=datetime | None,
        description="The next change, in UTC; null if there is none within a year.",
    )
    @staticmethod
    def until(opening: strawberry.Parent[hours.Opening]) -> datetime | Awaitable[datetime | None]:
        return hours.until(opening)


@strawberry.type(description="A shop in the catalogue.")
@output_fields(records.SHOP_COLUMNS)
class Shop:
    @strawberry.field(
        graphql_type=ShopType | None,
        description="Its category; null if it has no `typeId`, or no type has that id.",
        # This lets plans keep the result with the shop's JSON, which is dropped if a type changes.
        metadata={SAME_FOR_EVERY_REQUEST: True},
    )
    @staticmethod
    def type(
        shop: strawberry.Parent[records.Shop], info: Info[Context]
    ) -> records.ShopType | Awaitable[records.ShopType | None] | None:
        return reads.shop_type(info.context, shop.type_id)

    @strawberry.field(
        graphql_type=Opening | None,
        description="Null if that is unknown: its hours cannot be read, or it has no place.",
    )
    @staticmethod
    def opening(
        shop: strawberry.Parent[records.Shop],
        info: Info[Context],
        at: Annotated[datetime | None, argument("With an offset. Null is now.")] = None,
    ) -> hours.Opening | None:
        return hours.opening(info.context, shop, at)
