"""The inputs of mutations.

A resolver gets each as the dict that graphql-core has checked, by the fields' names in the API, and
never as an instance of its class. Making instances of 1,000 changes would hold up other requests,
as Strawberry does it without a pause.
"""

from typing import Any, TypeVar

import strawberry
from strawberry import ID, UNSET
from strawberry.types import get_object_definition

from shopql.data import records
from shopql.resolvers import writes
from shopql.schema.columns import input_fields

T = TypeVar("T", bound=type)

SHOP_ID = "The shop's id."
PATCH = "What to change."
INCREMENT = "What to add to its counts. Increments that are made at the same time all count."
EXPECT = (
    "Values as you last read them. If the shop differs in any of them now, nothing is written "
    "and the error is `CONFLICT`."
)


def as_sent(cls: T) -> T:
    """Has resolvers get this input as a dict, which also holds any own fields that were sent."""
    get_object_definition(cls, strict=True).from_input = lambda _, sent, __: sent
    return cls


def _as_sent_and_counted(cls: T) -> T:
    """The same for the items of a list of changes, which is refused as soon as it is too long."""

    def read(_: type, sent: Any, place: Any) -> Any:
        writes.limit_changes(index=place.path[-1])
        return sent

    get_object_definition(cls, strict=True).from_input = read
    return cls


def optional(description: str) -> Any:
    return strawberry.field(default=UNSET, description=description)


@as_sent
@strawberry.input(description="A new shop. Only the name is needed; `x` and `y` go together.")
@input_fields(records.SHOP_COLUMNS)
class ShopInput:
    id: ID | None = optional("Left out, the database picks one that was never used.")
    name: str = strawberry.field(description="Must not be empty.")


@as_sent
@strawberry.input(
    description="Changes to a shop. A field left out stays; null clears it. "
    "The shop must end up with both `x` and `y`, or neither."
)
@input_fields(records.SHOP_COLUMNS)
class ShopPatch:
    name: str | None = optional("Cannot be cleared or made empty.")


@as_sent
@strawberry.input(
    description="Amounts to add, which may be negative. A count cannot go below 0, or past what "
    "its column holds."
)
class ShopIncrement:
    sold: int | None = optional("Added to `sold`.")
    comments: int | None = optional("Added to `comments`.")


@strawberry.input(description="What `updateShop` takes.")
class ShopUpdate:
    id: ID = strawberry.field(description=SHOP_ID)
    patch: ShopPatch = strawberry.field(default_factory=dict, description=PATCH)
    increment: ShopIncrement | None = optional(INCREMENT)
    expect: ShopPatch | None = optional(EXPECT)


@_as_sent_and_counted
@strawberry.input(one_of=True, description="One change. Give exactly one of its fields.")
class ShopChange:
    create: ShopInput | None = optional("Adds a shop. A taken id is a `CONFLICT`.")
    update: ShopUpdate | None = optional("Changes a shop. A missing one is a `CONFLICT`.")
    delete: ID | None = optional("Removes the shop with this id, if there is one.")


@as_sent
@strawberry.input(description="A new category. Only the name is needed.")
@input_fields(records.SHOP_TYPE_FIELDS)
class ShopTypeInput:
    id: ID | None = optional("Left out, one is picked that no type or shop has used.")
    name: str = strawberry.field(description="Must not be empty.")


@as_sent
@strawberry.input(description="Changes to a category. A field left out stays; null clears it.")
@input_fields(records.SHOP_TYPE_FIELDS)
class ShopTypePatch:
    name: str | None = optional("Cannot be cleared or made empty.")
