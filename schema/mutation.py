"""The fields that write, and their inputs."""

from typing import Annotated, Any

import strawberry
from strawberry import ID, UNSET, Info, argument

from shopql.data import records
from shopql.resolvers import writes
from shopql.resolvers.context import Context
from shopql.schema.columns import input_fields
from shopql.schema.shop import Shop


def _optional(description: str) -> Any:
    return strawberry.field(default=UNSET, description=description)


@strawberry.input
@input_fields(records.SHOP_COLUMNS)
class _Details:
    def given(self) -> dict[str, Any]:
        return {column: value for column, value in vars(self).items() if value is not UNSET}


@strawberry.input(description="A new shop. Only the name is needed.")
class ShopInput(_Details):
    id: ID | None = _optional("Left out, the database picks one that was never used.")
    name: str = strawberry.field(description="Must not be empty.")


@strawberry.input(description="Changes to a shop. A field left out stays; null clears it.")
class ShopPatch(_Details):
    name: str | None = _optional("Cannot be cleared or made empty.")


ShopId = Annotated[ID, argument(description="The shop's id.")]


@strawberry.type(
    description="Change the catalogue, with the header `Authorization: Bearer <write token>`. "
    "Every read that begins after the reply sees the change."
)
class Mutation:
    @strawberry.mutation(graphql_type=Shop, description="Adds a shop. A taken id is a `CONFLICT`.")
    async def create_shop(
        self, info: Info[Context], input: Annotated[ShopInput, argument(description="The shop.")]
    ) -> records.Shop:
        return await writes.create_shop(info.context, input.given())

    @strawberry.mutation(
        graphql_type=Shop | None, description="Changes a shop. Null if there is no such shop."
    )
    async def update_shop(
        self,
        info: Info[Context],
        id: ShopId,
        patch: Annotated[ShopPatch, argument(description="What to change.")],
    ) -> records.Shop | None:
        return await writes.update_shop(info.context, id, patch.given())

    @strawberry.mutation(description="Removes a shop. False if there is no such shop.")
    async def delete_shop(self, info: Info[Context], id: ShopId) -> bool:
        return await writes.delete_shop(info.context, id)
