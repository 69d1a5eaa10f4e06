"""What makes shopql a subgraph of Apollo Federation 2.

Strawberry's own federated schema is not used. It resolves entities one at a time, and prints an SDL
that only federation's tools can read. Here only `subgraph_sdl` has federation's directives.
"""

from collections.abc import Awaitable
from dataclasses import replace
from typing import Annotated, Any, NewType

import strawberry
from graphql import ObjectTypeDefinitionNode, parse, print_ast
from strawberry import Info, argument

from shopql.data import records
from shopql.data.util.field_marks import TAKES_ARGUMENTS_AS_SENT, TYPE_OF_KEPT_JSON
from shopql.resolvers import entities
from shopql.resolvers.context import Context
from shopql.resolvers.errors import Unauthenticated
from shopql.schema.shop import Shop, ShopType

Representation = NewType("Representation", object)
SCALARS: dict[object, Any] = {
    Representation: strawberry.scalar(
        name="_Any", description='An entity\'s key, such as `{"__typename": "Shop", "id": "1"}`.'
    )
}
Entity = Annotated[
    Shop | ShopType, strawberry.union("_Entity", description="What a gateway can ask for by key.")
]

_LINK = """extend schema
  @link(url: "https://specs.apollo.dev/federation/v2.0", import: ["@key", "@shareable"])"""
_DIRECTIVES = {
    "Shop": '@key(fields: "id")',
    "ShopType": '@key(fields: "id")',
    "PageInfo": "@shareable",  # any other subgraph that has pages is likely to have this type too
}
# A gateway adds these types and fields to each subgraph's SDL by itself.
_IMPLIED = {"_Any", "_Entity", "_Service", "_entities", "_service"}


@strawberry.type(name="_Service", description="This server as a subgraph.")
class Service:
    sdl: str = strawberry.field(description="Its schema, with federation's directives.")


@strawberry.type
class FederationFields:
    @strawberry.field(
        name="_entities",
        graphql_type=list[Entity | None],
        description="For a federation's gateway: a shop, a type or null for each key, in order.",
        metadata={TAKES_ARGUMENTS_AS_SENT: True, TYPE_OF_KEPT_JSON: "Shop"},
    )
    def federation_entities(
        self,
        info: Info[Context],
        representations: Annotated[list[Representation], argument("At most 1,000.")],
    ) -> list[Any] | Awaitable[list[Any]]:
        return entities.entities(info.context, representations)

    @strawberry.field(name="_service", description="For a federation's gateway.")
    async def federation_service(self, info: Info[Context]) -> Service:
        schema: Any = info.schema
        # An extension can forbid introspection in many ways, so the one sure test is to try it.
        if schema.extensions:
            trial = await schema.execute("{ __schema { __typename } }", context_value=info.context)
            if trial.errors:
                raise Unauthenticated("_service shows the schema, and introspection is disabled.")
        return Service(sdl=schema.subgraph_sdl)


def type_of_entity(record: object, *_: object) -> str:
    return "Shop" if isinstance(record, records.Shop) else "ShopType"


def as_subgraph(sdl: str) -> str:
    """The SDL that a gateway composes, from the one that clients use."""
    printed = [_LINK]
    definition: Any
    for definition in parse(sdl, no_location=True).definitions:
        name = definition.name.value if hasattr(definition, "name") else ""
        if isinstance(definition, ObjectTypeDefinitionNode):
            fields = (each for each in definition.fields or () if each.name.value not in _IMPLIED)
            definition = replace(definition, fields=tuple(fields))
        text = print_ast(definition)
        if name in _DIRECTIVES:
            text = text.replace(f"type {name} {{", f"type {name} {_DIRECTIVES[name]} {{", 1)
        if name not in _IMPLIED:
            printed.append(text)
    return "\n\n".join(printed)
