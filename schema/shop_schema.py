"""The schema as a whole, with any fields that an application adds to it."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import strawberry
from strawberry.types import get_object_definition, has_object_definition

from shopql.schema.mutation import Mutation
from shopql.schema.query import Query
from shopql.schema.shop import Shop


class ShopSchema(strawberry.Schema):
    def __init__(
        self, *, query_fields: Iterable[type] = (), shop_fields: Iterable[type] = (), **options: Any
    ) -> None:
        """The fields of these Strawberry types join Query and Shop. `options` are Strawberry's."""
        self._fields = {Query: _merge(Query, query_fields), Shop: _merge(Shop, shop_fields)}
        super().__init__(Query, Mutation, **options)
        for target, fields in self._fields.items():
            names = Counter(map(self.config.name_converter.get_graphql_name, fields))
            [(name, count)] = names.most_common(1)
            if count > 1:
                raise ValueError(f"{target.__name__} already has a field named {name}.")

    def get_fields(self, type_definition: Any) -> list[Any]:
        # The classes themselves stay as they are, so two schemas in one process can differ.
        return self._fields.get(type_definition.origin, type_definition.fields)


def _merge(target: type, additions: Iterable[type]) -> list[Any]:
    fields = list(get_object_definition(target, strict=True).fields)
    for addition in additions:
        if not has_object_definition(addition):
            raise TypeError(f"{addition!r} must be a class decorated with @strawberry.type.")
        for field in get_object_definition(addition, strict=True).fields:
            if field.base_resolver is None:
                name = field.python_name
                raise ValueError(f"The added field {target.__name__}.{name} needs a resolver.")
            fields.append(field)
    return fields
