"""What findShops takes and gives."""

from collections.abc import Awaitable
from datetime import datetime
from typing import Annotated, Any

import strawberry
from strawberry import ID, Info, argument, field

from shopql.data import records
from shopql.data.columns import Kind
from shopql.data.search import criteria
from shopql.data.util.field_marks import LEAVE_OUT_FAILED_ITEMS
from shopql.resolvers import reads, search
from shopql.resolvers.context import Context
from shopql.schema.inputs import as_sent, optional
from shopql.schema.shop import Shop, ShopType


@as_sent
@strawberry.input(description="A circle on the globe.")
class Near:
    x: float = field(description="Its centre's longitude, from -180 to 180.")
    y: float = field(description="Its centre's latitude, from -90 to 90.")
    radius: float = field(default=5000, description="In metres along the surface; more than 0.")


@as_sent
@strawberry.input(
    description="A part of the map, with its edges. Longitudes past ±180 are wrapped."
)
class Box:
    west: float = field(description="A longitude. If it is above `east`, the box crosses 180°.")
    south: float = field(description="A latitude, from -90 to 90.")
    east: float = field(description="A longitude.")
    north: float = field(description="A latitude, no lower than `south`.")


@strawberry.input(description="Which texts pass.")
class TextFilter:
    values: list[str] = field(name="in", description="Those exactly equal to one of these.")


@strawberry.input(description="Which whole numbers pass.")
class IntRange:
    min: int | None = optional("The lowest that passes.")
    max: int | None = optional("The highest that passes.")


@strawberry.input(description="Which numbers pass.")
class FloatRange:
    min: float | None = optional("The lowest that passes.")
    max: float | None = optional("The highest that passes.")


FILTER_PARTS: dict[Kind, Any] = {
    Kind.TEXT: TextFilter,
    Kind.LIST: TextFilter,
    Kind.INTEGER: IntRange,
    Kind.FLOAT: FloatRange,
    Kind.BOOLEAN: bool,
}
"""The type that an own field of each kind has in ShopFilter."""


@as_sent
@strawberry.input(
    description="A shop must pass every part given. It passes no part for which it has no value."
)
class ShopFilter:
    type_ids: list[ID] | None = optional("Its type is one of these.")
    area: TextFilter | None = optional("Its district.")
    score: IntRange | None = optional("Its rating, from 0 to 50.")
    avg_price: IntRange | None = optional("What a visit costs.")
    sold: IntRange | None = optional("Its number of sales.")
    comments: IntRange | None = optional("Its number of reviews.")
    open_at: datetime | None = optional("It is known to be open then.")
    updated_since: datetime | None = optional("Its `updateTime` is this or later.")


ShopOrder: Any = strawberry.enum(
    criteria.Order,
    name="ShopOrder",
    description="An order of shops. Ties go by id, and those with no value come last.",
)
for order in ShopOrder.__strawberry_definition__.values:
    order.description = order.value


@strawberry.type(description="A shop that a search found.")
class ShopEdge:
    cursor: str = field(description="Pass it as `after` to go on from this shop.")
    node: Shop = field(description="The shop.")
    distance: float | None = field(description="Metres from the centre; null without `near`.")


@strawberry.type(description="Where a page lies among all the results.")
class PageInfo:
    has_next_page: bool = field(description="Whether more shops follow this page.")
    has_previous_page: bool = field(description="Whether it has an `after` or an `offset`.")
    start_cursor: str | None = field(description="The first shop's cursor; null on an empty page.")
    end_cursor: str | None = field(description="Pass it as `after` to get the next page.")


@strawberry.type(description="How many of the shops that a search found have one type.")
class TypeCount:
    value: ID | None = field(name="typeId", description="Null for the shops that have none.")

    @field(graphql_type=ShopType | None, description="Null if no type has that id.")
    @staticmethod
    def type(
        count: strawberry.Parent[criteria.Count], info: Info[Context]
    ) -> records.ShopType | Awaitable[records.ShopType | None] | None:
        return reads.shop_type(info.context, count.value)

    shops: int = field(name="count", description="Over all pages.")


@strawberry.type(description="How many of the shops that a search found have one value.")
class FacetValue:
    value: str | None = field(description="Null for the shops that have none.")
    shops: int = field(name="count", description="Over all pages.")


@strawberry.type(description="The smallest box that holds some shops.")
class Bounds:
    west: float = field(description="Their lowest longitude.")
    south: float = field(description="Their lowest latitude.")
    east: float = field(description="Their highest longitude.")
    north: float = field(description="Their highest latitude.")


@strawberry.type(description="The shops that a search found in one cell of a map.")
class Cluster:
    x: float = field(description="The mean of their longitudes.")
    y: float = field(description="The mean of their latitudes.")
    count: int = field(description="How many they are.")
    bounds: Bounds = field(description="Where to zoom to, to see them apart.")

    @field(graphql_type=Shop | None, description="The shop, if `count` is 1.")
    @staticmethod
    def shop(
        cluster: strawberry.Parent[criteria.Cluster], info: Info[Context]
    ) -> records.Shop | Awaitable[records.Shop | None] | None:
        return reads.shop(info.context, str(cluster.shop_id)) if cluster.count == 1 else None


@strawberry.type(description="One page of a search.")
class ShopConnection:
    edges: list[ShopEdge] = field(
        description="The shops, in order. One that cannot be read is left out, with an error.",
        # An edge cannot be null, so by GraphQL's own rule one bad shop would null the whole reply.
        metadata={LEAVE_OUT_FAILED_ITEMS: True},
    )
    page_info: PageInfo = field(description="How to get the next page.")
    total_count: int = field(description="How many shops were found, over all pages.")
    type_counts: list[TypeCount] = field(description="The same by type, largest first.")
    searched_for: str | None = field(
        description="The words really searched for, if any of `text` was corrected or dropped."
    )

    @field(
        graphql_type=list[FacetValue],
        description="A field's values among the shops found, most common first. The filter on "
        "that field is left out, so that the values not chosen still show.",
    )
    @staticmethod
    def facet(
        found: strawberry.Parent[search.Connection],
        field: Annotated[str, argument("`area`, `typeId`, or an own field that is no float.")],
        first: Annotated[int, argument("How many values, at most 1,000.")] = 20,
    ) -> list[criteria.Count]:
        return found.facets[field][:first]

    @field(
        graphql_type=list[Cluster],
        description="All the shops found that have a place, by cells of 64 pixels of a web map. "
        "If that would give over 2,000, the cells are larger.",
    )
    @staticmethod
    def clusters(
        found: strawberry.Parent[search.Connection],
        zoom: Annotated[int, argument("The map's zoom, from 0 to 22.")],
    ) -> list[criteria.Cluster]:
        return found.clusters_by_zoom[zoom]
