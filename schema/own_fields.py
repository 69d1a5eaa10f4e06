"""What the catalogue's own fields add to the schema."""

from collections.abc import Sequence
from typing import Any

import strawberry
from strawberry.types import get_object_definition

from shopql.data.columns import Kind
from shopql.data.own_fields import OwnField
from shopql.schema.search import FILTER_PARTS

_SCALARS: dict[Kind, Any] = {
    Kind.TEXT: str,
    Kind.INTEGER: int,
    Kind.FLOAT: float,
    Kind.BOOLEAN: bool,
}
# For each type of the API that has the own fields, the type that each kind of field has there.
_TYPES_IN = {
    "Shop": _SCALARS,
    "ShopInput": _SCALARS,
    "ShopPatch": _SCALARS,
    "ShopFilter": FILTER_PARTS,
}

NO_DESCRIPTION = "A field of this catalogue's own."


def additions_to(type_name: str, fields: Sequence[OwnField]) -> list[Any]:
    """The Strawberry fields that join the type of this name.

    Shop's are plain, so plans read each straight from the record. The inputs' classes have no
    attribute for them, so such an input must be marked with `inputs.as_sent`.
    """
    types = _TYPES_IN.get(type_name)
    if not types or not fields:
        return []
    namespace: dict[str, Any] = {
        field.attribute: strawberry.field(
            name=field.name,
            default=strawberry.UNSET,
            description=field.description or NO_DESCRIPTION,
        )
        for field in fields
    }
    namespace["__annotations__"] = {field.attribute: types[field.kind] | None for field in fields}
    declare = strawberry.type if type_name == "Shop" else strawberry.input
    holder = declare(type(f"OwnFieldsOf{type_name}", (), namespace))
    return get_object_definition(holder, strict=True).fields
