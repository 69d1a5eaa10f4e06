"""The fields that write. Each is nullable, so that one that fails hides no other's result."""

from typing import Annotated, Any

import strawberry
from strawberry import ID, UNSET, Info, argument

from shopql.data.util.field_marks import TAKES_ARGUMENTS_AS_SENT
from shopql.resolvers import writes
from shopql.resolvers.context import Context
from shopql.schema import inputs
from shopql.schema.shop import Shop, ShopType


def _sent(graphql_type: Any, description: str) -> Any:
    """An argument of one of the `inputs`, which arrives as a dict."""
    return argument(graphql_type=graphql_type, description=description)


Sent = dict[str, Any]
ShopId = Annotated[ID, argument(inputs.SHOP_ID)]
TypeId = Annotated[ID, argument("The category's id.")]


@strawberry.type(
    description="Change the catalogue, with the header `Authorization: Bearer <write token>`. "
    "Every read that begins after the reply sees the change."
)
class Mutation:
    @strawberry.mutation(
        graphql_type=Shop | None,
        description="Adds a shop. A taken id is a `CONFLICT`. Null only with an error.",
        metadata={TAKES_ARGUMENTS_AS_SENT: True},
    )
    def create_shop(
        self, info: Info[Context], input: Annotated[Sent, _sent(inputs.ShopInput, "The shop.")]
    ) -> Any:
        return writes.change_shop(info.context, {"create": input})

    @strawberry.mutation(
        graphql_type=Shop | None,
        description="Changes a shop. Null with no error if there is no such shop, unless "
        "something is expected of it.",
        metadata={TAKES_ARGUMENTS_AS_SENT: True},
    )
    def update_shop(
        self,
        info: Info[Context],
        id: ShopId,
        patch: Annotated[Sent, _sent(inputs.ShopPatch, inputs.PATCH)] = {},  # noqa: B006
        increment: Annotated[Any, _sent(inputs.ShopIncrement | None, inputs.INCREMENT)] = UNSET,
        expect: Annotated[Any, _sent(inputs.ShopPatch | None, inputs.EXPECT)] = UNSET,
    ) -> Any:
        update = {"id": id, "patch": patch, "increment": increment, "expect": expect}
        return writes.change_shop(info.context, {"update": update})

    @strawberry.mutation(
        graphql_type=bool | None,
        description="Removes a shop. False if there is no such shop. Null only with an error.",
    )
    def delete_shop(self, info: Info[Context], id: ShopId) -> Any:
        return writes.change_shop(info.context, {"delete": id})

    @strawberry.mutation(
        graphql_type=list[Shop | None] | None,
        description=f"Makes up to {writes.MAX_CHANGES:,} changes in one transaction: all of them, "
        "or none. Gives the shop as each change left it, and null for a delete. An error has the "
        "index of the change that failed in `extensions.index`.",
    )
    async def change_shops(
        self,
        info: Info[Context],
        changes: Annotated[list[Sent], _sent(list[inputs.ShopChange], "The changes, in order.")],
    ) -> Any:
        return await writes.change_shops(info.context, changes)

    @strawberry.mutation(
        graphql_type=ShopType | None,
        description="Adds a category. A taken id is a `CONFLICT`. Null only with an error.",
    )
    async def create_shop_type(
        self,
        info: Info[Context],
        input: Annotated[Sent, _sent(inputs.ShopTypeInput, "The category.")],
    ) -> Any:
        return await writes.write_type(info.context, lambda types: types.create(input))

    @strawberry.mutation(
        graphql_type=ShopType | None,
        description="Changes a category. Null with no error if there is no such category.",
    )
    async def update_shop_type(
        self,
        info: Info[Context],
        id: TypeId,
        patch: Annotated[Sent, _sent(inputs.ShopTypePatch, inputs.PATCH)],
    ) -> Any:
        return await writes.write_type(info.context, lambda types: types.update(id, patch))

    @strawberry.mutation(
        description="Removes a category. False if there is no such category, and a `CONFLICT` if "
        "shops use it. Null only with an error."
    )
    async def delete_shop_type(self, info: Info[Context], id: TypeId) -> bool | None:
        return await writes.write_type(info.context, lambda types: types.delete(id))
