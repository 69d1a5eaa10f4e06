"""What findShops takes and gives."""

import strawberry
from strawberry import field

from shopql.data.util.field_marks import LEAVE_OUT_FAILED_ITEMS
from shopql.schema.shop import Shop


@strawberry.input(description="A circle on the globe.")
class Near:
    x: float = field(description="Its centre's longitude, from -180 to 180.")
    y: float = field(description="Its centre's latitude, from -90 to 90.")
    radius: float = field(default=5000, description="In metres along the surface; more than 0.")


@strawberry.type(description="A shop that a search found.")
class ShopEdge:
    cursor: str = field(description="Pass it as `after` to go on from this shop.")
    node: Shop = field(description="The shop.")
    distance: float | None = field(description="Metres from the centre; null without `near`.")


@strawberry.type(description="Where a page lies among all the results.")
class PageInfo:
    has_next_page: bool = field(description="Whether more shops follow this page.")
    has_previous_page: bool = field(description="Whether this page was asked for with `after`.")
    start_cursor: str | None = field(description="The first shop's cursor; null on an empty page.")
    end_cursor: str | None = field(description="Pass it as `after` to get the next page.")


@strawberry.type(description="One page of a search.")
class ShopConnection:
    edges: list[ShopEdge] = field(
        description="The shops, in order. One that cannot be read is left out, with an error.",
        # An edge cannot be null, so by GraphQL's own rule one bad shop would null the whole reply.
        metadata={LEAVE_OUT_FAILED_ITEMS: True},
    )
    page_info: PageInfo = field(description="How to get the next page.")
