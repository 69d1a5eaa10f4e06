"""The context as an application's own code gets it, with methods that call the built-in fields."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NoReturn, Unpack, cast

from graphql import (
    GraphQLError,
    GraphQLInputField,
    GraphQLInputObjectType,
    coerce_input_value,
    validate_input_value,
)

from shopql.data.errors import BadInput
from shopql.data.records import LargeShop, Shop
from shopql.data.sql.writes.changes import Fields
from shopql.resolvers import search, writes
from shopql.resolvers.context import Context
from shopql.resolvers.writes import Options
from shopql.schema.shop_schema import ShopSchema


class AppContext(Context, kw_only=True):
    """Each method takes the arguments of the field of its name, as a request's variables would."""

    current_schema: Callable[[], ShopSchema]

    async def find_shops(self, **arguments: Any) -> search.Connection:
        sent = self._coerced("Query", "findShops", arguments)
        page = await search.find_shops(self, sent, selected={"edges": [], "totalCount": []})
        edges = [replace(edge, node=await _whole(edge.node)) for edge in page.edges]
        return replace(page, edges=[edge for edge in edges if edge.node])

    async def create_shop(self, input: Fields, **options: Unpack[Options]) -> Shop:
        sent = self._checked("createShop", input=input)
        return cast(Shop, await writes.change_shop(self, {"create": sent["input"]}, **options))

    async def update_shop(
        self,
        id: int | str,
        patch: Fields | None = None,
        increment: Fields | None = None,
        expect: Fields | None = None,
        **options: Unpack[Options],
    ) -> Shop | None:
        sent = self._checked(
            "updateShop", id=id, patch=patch or {}, increment=increment, expect=expect
        )
        return cast(Shop | None, await writes.change_shop(self, {"update": sent}, **options))

    async def delete_shop(self, id: int | str, **options: Unpack[Options]) -> bool:
        sent = self._checked("deleteShop", id=id)
        return bool(await writes.change_shop(self, {"delete": sent["id"]}, **options))

    async def change_shops(
        self, changes: Sequence[Fields], **options: Unpack[Options]
    ) -> list[Shop | None]:
        writes.limit_changes(index=len(changes) - 1)
        sent = self._checked("changeShops", changes=changes)
        outcomes = await writes.change_shops(self, sent["changes"], **options)
        return [await _whole(each) for each in outcomes]

    def _checked(self, mutation: str, **arguments: Any) -> dict[str, Any]:
        # A browser sends a GET, with its cookies, for any page that links to it.
        if self.scope["method"] != "POST":
            raise RuntimeError(f"{mutation} was called for a request that is not a POST.")
        return self._coerced("Mutation", mutation, arguments)

    def _coerced(self, root: str, field: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments as the field would get them from a client. Raises BadInput if wrong."""
        root_type: Any = self.current_schema()._schema.type_map[root]
        parts = {
            name: GraphQLInputField(each.type, each.default_value, default=each.default)
            for name, each in root_type.fields[field].args.items()
        }
        whole = GraphQLInputObjectType("Arguments", parts)
        validate_input_value(arguments, whole, _refuse)
        coerced: dict[str, Any] = coerce_input_value(arguments, whole)
        return coerced


def _refuse(error: GraphQLError, path: Sequence[str | int]) -> NoReturn:
    raise BadInput(".".join(map(str, path)) or "arguments", f"is not valid: {error.message}")


async def _whole(answer: object) -> Any:
    """The executor reads a large shop and raises a shop's error, but an application would not."""
    if isinstance(answer, Exception):
        raise answer
    return await answer if isinstance(answer, LargeShop) else answer
