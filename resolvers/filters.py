"""From a search's arguments, as they were sent, to criteria on the columns of the index."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from shopql.data.columns import Kind
from shopql.data.errors import BadInput
from shopql.data.ids import parse_ids
from shopql.data.records import to_epoch_millis
from shopql.data.search.criteria import (
    MAX_VALUE_LENGTH,
    MAX_VALUES,
    Between,
    Box,
    Circle,
    Criteria,
    OneOf,
    Order,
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
    "updatedSince": ("update_time", Kind.TIME),
    "openAt": ("open_hours", Kind.TIME),
}
_FACETS = {"typeId": _PARTS["typeIds"], "area": _PARTS["area"]}


def read_criteria(context: Context, sent: Mapping[str, Any]) -> Criteria:
    """What is null counts as not given, also within `where`."""
    type_id, where = sent.get("typeId"), sent.get("where") or {}
    filters = [] if type_id is None else [_filter("typeId", "type_id", Kind.ID, [type_id])]
    open_at = None
    for name, part in where.items():
        if part is None:
            continue
        # An own field that was there before a part of the same name keeps that name.
        if not (found := _own_field(context, name) or _PARTS.get(name)):
            raise BadInput(f"where.{name}", "is a field that has just been removed")
        if found is _PARTS["openAt"] and isinstance(part, datetime):
            open_at = _in_utc(f"where.{name}", part)
        else:
            filters.append(_filter(f"where.{name}", *found, part))

    text, near, box = sent.get("text"), sent.get("near"), sent.get("box")
    without_text = Order.DISTANCE if near else Order.ID
    order = sent.get("orderBy") or (without_text if text is None else Order.RELEVANCE)
    near, box = near and Circle(**near), box and Box(**box)
    return Criteria(sent.get("name"), near, box, filters, order, text, open_at)


def facet_column(context: Context, name: str) -> str:
    found = _FACETS.get(name) or _own_field(context, name)
    if not found or found[1] is Kind.FLOAT:
        wanted = "area, typeId, or an own field of text, list, int or bool"
        raise BadInput("facet.field", f"must be {wanted}, but is {name[:100]!r}")
    return found[0]


def _own_field(context: Context, name: str) -> tuple[str, Kind] | None:
    for field in context.catalog.store.own_fields:
        if field.name == name:
            if field.private:
                context.require_staff()
            return field.attribute, field.kind
    return None


def _filter(path: str, column: str, kind: Kind, part: Any) -> Between | OneOf:
    match kind, part:
        case Kind.ID, [*ids]:
            _limit(path, ids)
            # Text that spells no id is no type's, just as it is no shop's.
            return OneOf(column, [each for each in parse_ids(ids) if each is not None])
        case Kind.TEXT | Kind.LIST, {"in": texts}:
            _limit(f"{path}.in", texts)
            for text in texts:
                require_text(f"{path}.in", text, MAX_VALUE_LENGTH)
            return OneOf(column, list(texts))
        case Kind.BOOLEAN, bool():
            return Between(column, float(part), float(part))
        case Kind.TIME, datetime():
            # Stored times count in whole milliseconds, so a time between two is rounded up.
            since = _in_utc(path, part)
            return Between(column, to_epoch_millis(since) + (since.microsecond % 1000 > 0))
        case Kind.INTEGER | Kind.FLOAT, {} if "in" not in part:
            low = -math.inf if part.get("min") is None else part["min"]
            high = math.inf if part.get("max") is None else part["max"]
            return Between(column, low, high)
    raise BadInput(path, "is a field whose type has just been changed")


def _in_utc(path: str, time: datetime) -> datetime:
    if time.tzinfo is None:
        raise BadInput(path, "must end in an offset, such as Z or +08:00")
    try:
        return time.astimezone(UTC)
    except OverflowError:
        raise BadInput(path, "must lie within the years 1 to 9999") from None


def _limit(path: str, values: list[str]) -> None:
    if (count := len(values)) > MAX_VALUES:
        raise FieldOverLimit(f"{path} takes at most {MAX_VALUES:,} values, but got {count:,}.")
