"""Shop and ShopType. Their fields are read from the records of the same names in `data`."""

from collections.abc import Awaitable
from datetime import datetime

import strawberry
from strawberry import ID, Info, field

from shopql.data import records
from shopql.resolvers import reads
from shopql.resolvers.context import Context


@strawberry.type(description="A category of shops, such as restaurants or karaoke bars.")
class ShopType:
    id: ID = field(description="What a shop's `typeId` refers to.")
    name: str | None = field(description="The category's name.")
    icon: str | None = field(description="The path or URL of its icon.")
    sort: int | None = field(description="Its place in `shopTypes`; lower comes first.")


@strawberry.type(description="A shop in the catalogue.")
class Shop:
    id: ID = field(description="A whole number within signed 64 bits, sent as a string.")
    name: str = field(description="The name that the shop trades under.")
    type_id: ID | None = field(description="The id of its category.")

    @strawberry.field(
        graphql_type=ShopType | None,
        description="Its category; null if it has no `typeId`, or no type has that id.",
    )
    @staticmethod
    def type(
        shop: strawberry.Parent[records.Shop], info: Info[Context]
    ) -> records.ShopType | Awaitable[records.ShopType | None] | None:
        return reads.shop_type(info.context, shop.type_id)

    image_list: list[str] = field(name="images", description="Its pictures' URLs; may be empty.")
    area: str | None = field(description="The district or neighbourhood.")
    address: str | None = field(description="The street address.")
    x: float | None = field(description="Longitude in degrees, east positive.")
    y: float | None = field(description="Latitude in degrees, north positive.")
    avg_price: int | None = field(description="What a visit costs, in whole currency units.")
    sold: int = field(description="How many sales it has made.")
    comments: int = field(description="How many reviews it has.")
    score: int = field(description="Its rating as stars times ten, from 0 to 50.")
    open_hours: str | None = field(description="When it is open, as free text: `10:00-22:00`.")
    created_at: datetime | None = field(name="createTime", description="When it was added, in UTC.")
    updated_at: datetime | None = field(
        name="updateTime", description="When it last changed, in UTC."
    )
