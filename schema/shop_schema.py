"""The schema as a whole, with any fields that an application adds to it."""

from collections.abc import Iterable
from typing import Any

import strawberry
from strawberry.types import get_object_definition, has_object_definition
from strawberry.types.base import StrawberryObjectDefinition
from strawberry.types.field import StrawberryField
from strawberry.utils.str_converters import to_camel_case

from shopql.schema.mutation import Mutation
from shopql.schema.query import Query
from shopql.schema.shop import Shop


class ShopSchema(strawberry.Schema):
    def __init__(
        self, *, query_fields: Iterable[type] = (), shop_fields: Iterable[type] = (), **options: Any
    ) -> None:
        """The fields of these Strawberry types join Query and Shop. `options` are Strawberry's."""
        self._fields: dict[type, list[StrawberryField]] = {
            Query: _merge(Query, query_fields),
            Shop: _merge(Shop, shop_fields),
        }
        super().__init__(Query, Mutation, **options)

    def get_fields(self, type_definition: StrawberryObjectDefinition) -> list[StrawberryField]:
        # The classes themselves stay as they are, so two schemas in one process can differ.
        return self._fields.get(type_definition.origin, type_definition.fields)


def _merge(target: type, additions: Iterable[type]) -> list[StrawberryField]:
    fields = {_name(field): field for field in get_object_definition(target, strict=True).fields}
    for addition in additions:
        if not has_object_definition(addition):
            raise TypeError(f"{addition!r} must be a class decorated with @strawberry.type.")
        for field in get_object_definition(addition, strict=True).fields:
            name = _name(field)
            if name in fields:
                raise ValueError(f"{target.__name__} already has a field named {name}.")
            if field.base_resolver is None:
                raise ValueError(f"The added field {target.__name__}.{name} needs a resolver.")
            fields[name] = field
    return list(fields.values())


def _name(field: StrawberryField) -> str:
    return field.graphql_name or to_camel_case(field.python_name)
