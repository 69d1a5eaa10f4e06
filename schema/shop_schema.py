"""The schema as a whole, with the catalogue's own fields and any that an application adds."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import strawberry
from strawberry import Info
from strawberry.types import get_object_definition, has_object_definition

from shopql.data.columns import field_name
from shopql.data.own_fields import OwnField, spelling
from shopql.resolvers.context import Context
from shopql.schema.columns import API_TYPES
from shopql.schema.federation import SCALARS, FederationFields, as_subgraph, type_of_entity
from shopql.schema.mutation import Mutation
from shopql.schema.query import Query
from shopql.schema.search import FILTER_PARTS
from shopql.schema.shop import Shop

# For each type of the API that has the own fields, the type that each kind of field has there.
_TYPES_IN = {
    "Shop": API_TYPES,
    "ShopInput": API_TYPES,
    "ShopPatch": API_TYPES,
    "ShopFilter": FILTER_PARTS,
}

NO_DESCRIPTION = "A field of this catalogue's own."
PRIVATE = " It is private: only staff may read it, or search by it."


class ShopSchema(strawberry.Schema):
    def __init__(
        self,
        *,
        query_fields: Iterable[type] = (),
        shop_fields: Iterable[type] = (),
        mutation_fields: Iterable[type] = (),
        own_fields: Iterable[OwnField] = (),
        **options: Any,
    ) -> None:
        """The fields of these Strawberry types join Query, Shop and Mutation.

        `options` are Strawberry's. An own field whose name the application has taken is left out,
        and is in `shadowed`.
        """
        query_fields = [*query_fields, FederationFields]
        added = {Query: query_fields, Shop: shop_fields, Mutation: mutation_fields}
        self._fields = {target: _merge(target, each) for target, each in added.items()}
        taken = set(map(spelling, _taken_names(self._fields[Shop])))
        self.own_fields = tuple(own_fields)
        self.shadowed = [field for field in self.own_fields if spelling(field.name) in taken]
        self._served = [field for field in self.own_fields if field not in self.shadowed]
        super().__init__(Query, Mutation, scalar_overrides=SCALARS, **options)
        # Strawberry's way to tell a union's members apart is `is_type_of`, which would then be
        # called for every shop of every query, and keep plans from reusing their JSON.
        entity: Any = self._schema.type_map["_Entity"]
        entity.resolve_type = type_of_entity

    @cached_property
    def subgraph_sdl(self) -> str:
        """The SDL from which a federation's supergraph is composed."""
        return as_subgraph(str(self))

    def get_fields(self, type_definition: Any) -> list[Any]:
        # The classes themselves stay as they are, so two schemas in one process can differ.
        declared = self._fields.get(type_definition.origin, type_definition.fields)
        own_fields = self._served if type_definition.name in _TYPES_IN else []
        # Of two fields with one name, the later is served. So an own field from 0.2.0 stays,
        # in place of the newer `opening`, `openAt` or `updatedSince`.
        return [*declared, *(_as_field_of(type_definition.name, own) for own in own_fields)]


def _merge(target: type, additions: Iterable[type]) -> list[Any]:
    fields = list(get_object_definition(target, strict=True).fields)
    for addition in additions:
        if not has_object_definition(addition):
            raise TypeError(f"{addition!r} must be a class decorated with @strawberry.type.")
        for field in get_object_definition(addition, strict=True).fields:
            if field.base_resolver is None:
                name = field.python_name
                raise ValueError(f"The added field {target.__name__}.{name} needs a resolver.")
            if _name(field) in _taken_names(fields):
                raise ValueError(f"{target.__name__} already has a field named {_name(field)}.")
            fields.append(field)
    return fields


def _taken_names(fields: Iterable[Any]) -> set[str]:
    """`opening` came after 0.2.0, so a catalogue or an application that has one keeps its own."""
    return {_name(each) for each in fields if (each.origin, _name(each)) != (Shop, "opening")}


def _name(field: Any) -> str:
    return str(field.graphql_name or field_name(field.python_name))


def _as_field_of(type_name: str, own: OwnField) -> Any:
    """Shop's public own fields are plain, so plans read each straight from the record.

    The inputs' classes have no attribute for them, so those must be marked with `inputs.as_sent`.
    """
    resolver: Any = _for_staff(own.api_attribute) if own.private and type_name == "Shop" else None
    field = strawberry.field(
        resolver=resolver,
        name=own.name,
        description=(own.description or NO_DESCRIPTION) + (PRIVATE if own.private else ""),
        graphql_type=_TYPES_IN[type_name][own.kind] | None,
        default=strawberry.UNSET,
    )
    field.python_name = own.api_attribute
    return field


def _for_staff(attribute: str) -> Callable[..., Any]:
    """A private field's resolver. JSON with a field that has one is never kept for reuse."""

    def resolve(root: Any, info: Info[Context]) -> Any:
        info.context.require_staff()
        return getattr(root, attribute)

    return resolve
