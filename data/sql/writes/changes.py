"""Changes to shops, and the row that each comes to.

A change holds what a client sent: fields have their names in the API, an id may be text, and
images are a list.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import msgspec

from shopql.data.columns import Kind
from shopql.data.errors import BadInput, Conflict, InvalidFields
from shopql.data.ids import parse_id
from shopql.data.records import LargeShop, Shop, to_epoch_millis
from shopql.data.sql.writes.write_rules import Rules, as_id

Fields = Mapping[str, Any]


class Create(msgspec.Struct, frozen=True):
    values: Fields


class Update(msgspec.Struct, frozen=True):
    shop_id: int | None
    """None stands for text that spells no id, which is no shop."""
    values: Fields = {}
    increment: Mapping[str, int | None] = {}
    expect: Fields = {}

    @property
    def written_fields(self) -> list[str]:
        return [*self.values, *self.increment]

    @property
    def depends_on_shop(self) -> bool:
        """Whether what it writes, or whether it may, depends on what the shop holds now."""
        moves_by_half = ("x" in self.values) != ("y" in self.values)
        return bool(self.increment or self.expect or moves_by_half)


class Delete(msgspec.Struct, frozen=True):
    shop_id: int | None


Change = Create | Update | Delete
Outcome = Shop | LargeShop | bool | None
"""The shop after a create or an update, or None if there is none. For a delete, if there was."""


def shop_id_of(change: Change) -> int | None:
    """The id that the change names, if it names a valid one."""
    return _id_in(change.values, "id") if isinstance(change, Create) else change.shop_id


def type_id_of(change: Change) -> int | None:
    """The id of the type that the change gives its shop, if it names a valid one."""
    return None if isinstance(change, Delete) else _id_in(change.values, "typeId")


def row_to_insert(change: Create, rules: Rules, now: datetime) -> dict[str, Any]:
    faults: list[BadInput] = []
    row = rules.new_row({**change.values, "createTime": now, "updateTime": now}, faults)
    faults += _half_a_place(change.values, None)
    InvalidFields.raise_any(faults)
    return row


def row_to_update(change: Update, shop: Shop | None, rules: Rules, now: datetime) -> dict[str, Any]:
    """The columns to set, which may be none. Leaving the rest alone lets others' patches survive.

    `shop` is the shop as it is now. It is None if there is none, or the change does not need it.
    """
    faults: list[BadInput] = []
    row = rules.stored(change.values, faults)
    for field in change.values:
        if change.increment.get(field):
            faults.append(BadInput(field, "must not be both in patch and in increment"))
    differing = _differing(change.expect, shop, rules, faults)
    # Whether the shop allows the change is beside the point if its editor saw another shop.
    if shop and not differing:
        row |= _incremented(change, shop, rules, faults)
    if (shop and not differing) or not change.depends_on_shop:
        faults += _half_a_place(change.values, shop)
    InvalidFields.raise_any(faults)
    if differing and shop is None:
        raise Conflict("There is no such shop, so it does not hold what was expected.")
    if differing:
        raise Conflict(f"The shop no longer has the expected {', '.join(differing)}.", differing)
    return (row | {"update_time": rules.checks["update_time"](now)}) if row else {}


def shop_after(shop: Shop, row: Mapping[str, Any], now: datetime) -> Shop:
    """The shop once a `row_to_update` is written, if `Rules.foresees` that."""
    if not row:
        return shop
    own = {field.column: field.attribute for field in shop.own_fields}
    values = {own.get(column, column): value for column, value in row.items()}
    return msgspec.structs.replace(shop, **values | {"update_time": to_epoch_millis(now)})


def _differing(
    expect: Fields, shop: Shop | None, rules: Rules, faults: list[BadInput]
) -> list[str]:
    """The fields in which the shop, as the API shows it, is not what was expected.

    SQL cannot make this comparison. A collation may ignore case and trailing spaces, and the API
    shows different stored values alike, such as a count of NULL and one of 0.
    """
    differing = []
    for field, expected in expect.items():
        try:
            name = rules.column_of(field)
            column = rules.columns[name]
            if expected is None:  # it means here what it means in a patch
                no_value = 0 if column.empty == 0 else None
                expected = [] if column.kind is Kind.URL_LIST else no_value
            elif column.kind is Kind.ID:
                expected = as_id(field, expected)
        except BadInput as fault:
            faults.append(BadInput(f"expect.{field}", fault.reason))
            continue
        if shop is None or getattr(shop, rules.attributes[name]) != expected:
            differing.append(field)
    return differing


def _incremented(
    change: Update, shop: Shop, rules: Rules, faults: list[BadInput]
) -> dict[str, int]:
    row = {}
    for field, amount in change.increment.items():
        if amount and field not in change.values:
            name = rules.column_of(field)
            count = getattr(shop, name)
            try:
                row[name] = rules.checks[name](count + amount)
            except BadInput as fault:
                faults.append(BadInput(field, f"{fault.reason} after adding {amount} to {count}"))
    return row


def _half_a_place(values: Fields, shop: Shop | None) -> list[BadInput]:
    """The fault of a write that would leave one coordinate without the other, if this is one.

    A shop that has only one already can still be changed in its other fields.
    """
    x, y = (values.get(each, getattr(shop, each, None)) for each in ("x", "y"))
    if (x is None) == (y is None):
        return []
    kept, lacking = ("x", "y") if y is None else ("y", "x")
    if kept in values:
        return [BadInput(kept, f"must be given together with {lacking}")]
    return [BadInput(lacking, f"must be cleared together with {kept}")] if lacking in values else []


def _id_in(values: Fields, field: str) -> int | None:
    given = values.get(field)  # one that is no id is reported with the change's other faults
    return parse_id(given) if isinstance(given, str) else given
