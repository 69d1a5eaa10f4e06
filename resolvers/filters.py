"""From the `typeId` and `where` of findShops to the filters of the search index."""

import math
from collections.abc import Mapping
from typing import Any

from shopql.data.columns import Kind
from shopql.data.errors import BadInput
from shopql.data.ids import parse_ids
from shopql.data.search.criteria import (
    MAX_VALUE_LENGTH,
    MAX_VALUES,
    Between,
    OneOf,
    require_text,
)
from shopql.resolvers.context import Context
from shopql.resolvers.errors import FieldOverLimit

_PARTS = {
    "typeIds": ("type_id", Kind.ID),
    "area": ("area", Kind.TEXT),
    "score": ("score", Kind.INTEGER),
    "avgPrice": ("avg_price", Kind.INTEGER),
    "sold": ("sold", Kind.INTEGER),
    "comments": ("comments", Kind.INTEGER),
}


def filters_of(
    context: Context, type_id: str | None, where: Mapping[str, Any]
) -> list[Between | OneOf]:
    """`where` is a ShopFilter as it was sent. A part that is null counts as not given."""
    filters = [] if type_id is None else [_filter("typeId", "type_id", Kind.ID, [type_id])]
    for name, part in where.items():
        if part is not None:
            column, kind = _PARTS.get(name) or _own_field(context, name)
            filters.append(_filter(f"where.{name}", column, kind, part))
    return filters


def _own_field(context: Context, name: str) -> tuple[str, Kind]:
    for field in context.catalog.own_fields.current:
        if field.name == name:
            return field.attribute, field.kind
    raise BadInput(f"where.{name}", "is a field that has just been removed")


def _filter(path: str, column: str, kind: Kind, part: Any) -> Between | OneOf:
    match kind, part:
        case Kind.ID, [*ids]:
            _limit(path, ids)
            # Text that spells no id is no type's, just as it is no shop's.
            return OneOf(column, [each for each in parse_ids(ids) if each is not None])
        case Kind.TEXT, {"in": texts}:
            _limit(f"{path}.in", texts)
            for text in texts:
                require_text(f"{path}.in", text, MAX_VALUE_LENGTH)
            return OneOf(column, list(texts))
        case Kind.BOOLEAN, bool():
            return Between(column, float(part), float(part))
        case Kind.INTEGER | Kind.FLOAT, {} if "in" not in part:
            low, high = part.get("min"), part.get("max")
            return Between(
                column, -math.inf if low is None else low, math.inf if high is None else high
            )
    raise BadInput(path, "is a field whose type has just been changed")


def _limit(path: str, values: list[str]) -> None:
    if len(values) > MAX_VALUES:
        raise FieldOverLimit(
            f"{path} takes at most {MAX_VALUES:,} values, but got {len(values):,}."
        )
