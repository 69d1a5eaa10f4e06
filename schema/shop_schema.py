"""The schema as a whole, with the catalogue's own fields and any that an application adds."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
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
from shopql.schema.search import FILTER_PARTS, ShopFilter
from shopql.schema.shop import Shop

# For each type of the API that has the own fields, the type that each kind of field has there.
_TYPES_IN = {
    "Shop": API_TYPES,
    "ShopInput": API_TYPES,
    "ShopPatch": API_TYPES,
    "ShopFilter": FILTER_PARTS,
}

# These fields came after 0.2.0. A catalogue or an application that has one so named keeps its own.
_LATECOMERS = {"opening", "open_at", "updated_since"}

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
        taken = {spelling(_name(each)) for each in self._fields[Shop] if not _is_latecomer(each)}
        own_fields = list(own_fields)
        self.shadowed = [field for field in own_fields if spelling(field.name) in taken]
        self._own_fields = [field for field in own_fields if field not in self.shadowed]
        super().__init__(Query, Mutation, scalar_overrides=SCALARS, **options)
        # Strawberry's way to tell a union's members apart is `is_type_of`, which would then be
        # called for every shop of every query, and keep plans from reusing their JSON.
        entity: Any = self._schema.type_map["_Entity"]
        entity.resolve_type = type_of_entity
        for target, fields in self._fields.items():
            names = Counter(map(self.config.name_converter.get_graphql_name, fields))
            [(name, count)] = names.most_common(1)
            if count > 1:
                raise ValueError(f"{target.__name__} already has a field named {name}.")

    @cached_property
    def subgraph_sdl(self) -> str:
        """The SDL from which a federation's supergraph is composed."""
        return as_subgraph(str(self))

    def get_fields(self, type_definition: Any) -> list[Any]:
        # The classes themselves stay as they are, so two schemas in one process can differ.
        declared = self._fields.get(type_definition.origin, type_definition.fields)
        return _joined(declared, _own_fields_of(type_definition.name, self._own_fields))


def _merge(target: type, additions: Iterable[type]) -> list[Any]:
    fields = []
    for addition in additions:
        if not has_object_definition(addition):
            raise TypeError(f"{addition!r} must be a class decorated with @strawberry.type.")
        for field in get_object_definition(addition, strict=True).fields:
            if field.base_resolver is None:
                name = field.python_name
                raise ValueError(f"The added field {target.__name__}.{name} needs a resolver.")
            fields.append(field)
    return _joined(get_object_definition(target, strict=True).fields, fields)


def _joined(declared: Sequence[Any], added: Sequence[Any]) -> list[Any]:
    names = set(map(_name, added))
    kept = (each for each in declared if not (_is_latecomer(each) and _name(each) in names))
    return [*kept, *added]


def _is_latecomer(field: Any) -> bool:
    return field.origin in (Shop, ShopFilter) and field.python_name in _LATECOMERS


def _name(field: Any) -> str:
    return str(field.graphql_name or field_name(field.python_name))


def _own_fields_of(type_name: str, fields: Sequence[OwnField]) -> list[Any]:
    """The Strawberry fields that join the type of this name.

    Shop's public ones are plain, so plans read each straight from the record. The inputs' classes
    have no attribute for them, so such an input must be marked with `inputs.as_sent`.
    """
    types = _TYPES_IN.get(type_name)
    if not types or not fields:
        return []
    namespace: dict[str, Any] = {}
    for field in fields:
        declared = partial(
            strawberry.field,
            name=field.name,
            description=(field.description or NO_DESCRIPTION) + (PRIVATE if field.private else ""),
            graphql_type=types[field.kind] | None,
        )
        if field.private and type_name == "Shop":
            namespace[field.api_attribute] = declared(resolver=_for_staff(field.api_attribute))
        else:
            namespace[field.api_attribute] = declared(default=strawberry.UNSET)
    declare = strawberry.type if type_name == "Shop" else strawberry.input
    holder = declare(type(f"OwnFieldsOf{type_name}", (), namespace))
    return get_object_definition(holder, strict=True).fields


def _for_staff(attribute: str) -> Callable[..., Any]:
    """A private field's resolver. JSON with a field that has one is never kept for reuse."""

    def resolve(root: Any, info: Info[Context]) -> Any:
        info.context.require_staff()
        return getattr(root, attribute)

    return resolve
