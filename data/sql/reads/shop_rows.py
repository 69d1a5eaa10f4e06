"""From the rows of tb_shop to shops. Values are matched to fields by name, never by order."""

from copy import copy
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from functools import cached_property, reduce
from operator import add
from typing import Any

import msgspec
import sqlalchemy as sa
from sqlalchemy.sql import quoted_name

from shopql.data.columns import field_name
from shopql.data.records import (
    SHOP_COLUMNS,
    SMALL_SHOP_BYTES,
    TIME_COLUMNS,
    Shop,
    WideShop,
    to_epoch_millis,
    with_own_fields,
)
from shopql.data.sql.structure.layout import Holds, Layout
from shopql.data.sql.structure.tables import as_boolean, is_among_ids, shops

_TIMES = (Holds.INSTANT, Holds.WALL_CLOCK)
_decode_json = msgspec.json.Decoder(float_hook=Decimal).decode


class ShopRows:
    """The queries for the shops of a table with this layout, and the reading of their rows.

    `one` takes the parameter `id`. `batch` takes `ids`, and gives each row that exists a
    `wanted_id`; but if the row has more text than the optional parameter `max_bytes` allows, all
    its other values are null.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._times = {field_name(name): layout.holds(name) for name in TIME_COLUMNS}

        fixed = {field_name(each.name): sa.column(each.name, each.type) for each in shops.c}
        others: dict[str, Any] = {}
        self._others: dict[str, Holds] = {}
        # Two columns can have one name in Java. Then the published one has it, or else the first.
        owners = {each.cache_key: each.column for each in layout.own_fields}
        for name, each in layout.columns.items():
            field = field_name(name)
            is_new = name.lower() not in SHOP_COLUMNS and field not in fixed
            if is_new and each is not Holds.BYTES and owners.setdefault(field, name) == name:
                others[field], self._others[field] = sa.column(quoted_name(name, quote=True)), each
        self._fields = [*fixed, *others]
        self._record: type[WideShop] = with_own_fields(WideShop, layout.own_fields)

        rows = sa.table(shops.name, *fixed.values(), *others.values())
        selected: list[Any] = [*fixed.values()]
        for field, each in others.items():
            selected.append(self._select_other(each, field).label(f"other_{len(selected)}"))
        self.one = sa.select(*selected).where(rows.c.id == sa.bindparam("id"))

        texts = [each for each in fixed.values() if isinstance(each.type, sa.Text)]
        texts += [others[field] for field, each in self._others.items() if each not in _TIMES]
        size = reduce(add, map(self._bytes_in, texts))
        fits = size <= sa.bindparam("max_bytes", SMALL_SHOP_BYTES)
        wanted = shops.alias("wanted")
        self.batch = (
            sa.select(*selected, wanted.c.id.label("wanted_id"))
            .select_from(wanted.outerjoin(rows, sa.and_(rows.c.id == wanted.c.id, fits)))
            .where(is_among_ids(wanted.c.id, layout.dialect))
        )

    @cached_property
    def shown(self) -> "ShopRows":
        """The same, with queries that leave out the hidden rows."""
        shown = copy(self)
        if self.layout.hiding_rule:
            shown.one = self.one.where(~self.layout.is_hidden())
            shown.batch = self.batch.where(~self.layout.is_hidden("wanted"))
        return shown

    @cached_property
    def published(self) -> "ShopRows":
        """The same with only the columns that the API shows, own fields included."""
        own = {field.column for field in self.layout.own_fields}
        columns = {
            name: holds
            for name, holds in self.layout.columns.items()
            if name.lower() in SHOP_COLUMNS or name in own
        }
        return ShopRows(replace(self.layout, columns=columns))

    def shop(self, row: sa.Row[Any]) -> Shop:
        """Raises ValueError for a row that is no shop, as SQLite lets any column hold anything."""
        values = dict(zip(self._fields, row, strict=False))
        for field, holds in self._times.items():
            moment = self.layout.moment(values[field], holds)
            values[field] = to_epoch_millis(moment) if isinstance(moment, datetime) else moment
        if not self._others:
            return msgspec.convert(values, Shop)
        stored = {field: values.pop(field) for field in self._others}
        others = {field: self._other(stored[field], h) for field, h in self._others.items()}
        blank = {each.cache_key: None for each in self.layout.own_fields}
        shop = msgspec.convert({**values, **blank, "otherColumns": others}, self._record)
        # These are set past the check of types, so that an unfit value fails only its own field.
        for each in self.layout.own_fields:
            value = others[each.cache_key]
            if value is None and isinstance(stored[each.cache_key], bytes):
                value = stored[each.cache_key]
            msgspec.structs.force_setattr(shop, each.attribute, each.value_of(value))
        return shop

    def _bytes_in(self, each: sa.ColumnElement[Any]) -> sa.ColumnElement[int]:
        match self.layout.dialect:
            case "sqlite":
                size = sa.func.length(sa.cast(each, sa.LargeBinary))
            case "postgresql":
                size = sa.func.octet_length(sa.cast(each, sa.Text))
            case _:
                size = sa.func.length(each)
        return sa.func.coalesce(size, sa.literal_column("0"))

    def _select_other(self, other: sa.ColumnElement[Any], field: str) -> sa.ColumnElement[Any]:
        if self.layout.dialect != "postgresql":
            return other
        # PostgreSQL has types without number, and values such as the time 24:00 that would make
        # its driver fail the whole query. As JSON text, each can be read or passed over by itself.
        json = other if self._others[field] is Holds.JSON else sa.func.to_json(other)
        return sa.cast(json, sa.Text)

    def _other(self, value: Any, holds: Holds) -> Any:
        if value is None:
            return None
        if self.layout.dialect == "postgresql" and holds is not Holds.JSON:
            value = _decode_json(value)
        if holds in _TIMES:
            try:
                moment = self.layout.moment(value, holds)
                return moment.astimezone(self.layout.zone) if type(moment) is datetime else moment
            except (ValueError, OverflowError):
                return None  # a time that Java could not hold either must not fail the shop
        if holds is Holds.BOOLEAN:
            # Some services keep a small number in a TINYINT(1), and that stays a number.
            return as_boolean(value)
        return None if isinstance(value, bytes) else value
