"""Using the JSON that an object has kept from an earlier request. See `data/util/keeps_json.py`.

It is kept under a name for the shape of the selection, so documents that select alike share their
JSON. A selection has a shape only if its result depends on nothing but the object: each of its
fields is plain, or is declared with `metadata={SAME_FOR_EVERY_REQUEST: True}` and has a shape
itself. Whoever keeps such objects must let go of them when what those fields read has changed.
"""

import sys
from collections.abc import Callable
from hashlib import blake2b
from typing import Any

from msgspec import Raw

from shopql.data.util.field_marks import SAME_FOR_EVERY_REQUEST
from shopql.server.internals.strawberry import metadata_of
from shopql.server.plans.budget import Budget
from shopql.server.plans.nodes import Field, Output, Selection, Shape, recall_nothing


def shape_of(selection: Selection) -> Shape | None:
    if selection.error or selection.type.is_type_of:
        return None
    inner = {field.key: _inner_shape(field) for field in selection.resolved}
    if not all(inner.values()):
        return None
    names = {field.key: field.name for field in selection.fields}
    digest = blake2b(f"{selection.type.name}{names}{inner}".encode(), digest_size=16).hexdigest()
    return Shape(
        sys.intern(digest), len(names) + sum(each.fields for each in inner.values() if each)
    )


def recaller(output: Output) -> Callable[[Any, Budget], Any]:
    """For an object or a list of objects with a shape, a function that gives a value's kept JSON.

    The function charges the budget, or returns None if any of the JSON has yet to be made.
    """
    each = output.items or output
    selection = each.kept
    if selection is None or selection.shape is None:
        return recall_nothing
    name, fields = selection.shape.name, selection.shape.fields
    null_fields = len(selection.fields) if each.selection else 0  # a union's null has no type
    null: Any = b"null" if each.nullable else None

    # Both spell out what `KeepsJson.json_for` does, as a call for each object would cost as much.

    def recall_one(source: Any, budget: Budget) -> Any:
        if source is None and null:
            budget.spend_reply(null_fields, 0)
            return Raw(null)
        try:
            json = source.kept_json if source.kept_shape is name else source.kept_others[name]
        except (AttributeError, KeyError, TypeError):
            return None
        budget.spend_reply(fields, len(json))
        return Raw(json)

    def recall_list(sources: Any, budget: Budget) -> Any:
        if type(sources) is not list:
            return None
        try:
            rows = [
                null if s is None else s.kept_json if s.kept_shape is name else s.kept_others[name]
                for s in sources
            ]
            size = sum(map(len, rows))
            nulls = 0 if fields == null_fields else rows.count(null)
            budget.spend_reply(len(rows) * fields - nulls * (fields - null_fields), size)
            if budget.is_large:
                budget.borrowed_bytes += size
                return list(map(Raw, rows))  # these refer to the kept JSON, which a join would copy
            return Raw(b"[%s]" % b",".join(rows))
        except (AttributeError, KeyError, TypeError):
            return None

    return recall_list if output.items else recall_one


def _inner_shape(field: Field) -> Shape | None:
    is_declared = metadata_of(field.definition).get(SAME_FOR_EVERY_REQUEST)
    if not is_declared or field.definition.args or field.output.selection is None:
        return None
    return field.output.selection.shape
