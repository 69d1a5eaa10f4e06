"""From the rows of tb_shop to shops. Values are matched to fields by name, never by order."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Row, Text, cast, column, func, select
from sqlalchemy.sql import quoted_name

from shopql.data.columns import field_name
from shopql.data.records import SHOP_COLUMNS, TIME_COLUMNS, Shop, WideShop, to_epoch_millis
from shopql.data.sql.layout import Holds, Layout
from shopql.data.sql.tables import shops

_TIMES = (Holds.INSTANT, Holds.WALL_CLOCK)
_decode_json = msgspec.json.Decoder(float_hook=Decimal).decode


class ShopRows:
    """The query for the shops of a table with this layout, and the reading of its rows."""

    def __init__(self, layout: Layout, *, with_other_columns: bool = True) -> None:
        self.layout = layout
        holds = {name.lower(): each for name, each in layout.columns.items()}
        self._times = {field_name(name): holds.get(name) for name in TIME_COLUMNS}

        selected = {field_name(each.name): each for each in shops.c}
        self._others: dict[str, Holds] = {}
        others: list[ColumnElement[Any]] = []
        for name, each in layout.columns.items() if with_other_columns else ():
            field = field_name(name)
            is_own = name.lower() in SHOP_COLUMNS or field in selected
            if not is_own and field not in self._others and each is not Holds.BYTES:
                self._others[field] = each
                others.append(self._select_other(name, each).label(f"other_{len(others)}"))
        self._fields = [*selected, *self._others]
        self.query = select(*selected.values(), *others)

    def shop(self, row: Row[Any]) -> Shop:
        """Raises ValueError for a row that is no shop, as SQLite lets any column hold anything."""
        values = dict(zip(self._fields, row, strict=True))
        for field, holds in self._times.items():
            moment = self._moment(values[field], holds)
            values[field] = to_epoch_millis(moment) if isinstance(moment, datetime) else moment
        if not self._others:
            return msgspec.convert(values, Shop)
        others = {field: self._other(values.pop(field), h) for field, h in self._others.items()}
        return msgspec.convert({**values, "otherColumns": others}, WideShop)

    def _select_other(self, name: str, holds: Holds) -> ColumnElement[Any]:
        other: ColumnElement[Any] = column(quoted_name(name, quote=True))
        if self.layout.dialect != "postgresql" or holds in (*_TIMES, Holds.BOOLEAN):
            return other
        # PostgreSQL has types without number, and knows best how each is written in JSON.
        return cast(other if holds is Holds.JSON else func.to_json(other), Text)

    def _other(self, value: Any, holds: Holds) -> Any:
        if value is None:
            return None
        if holds in _TIMES:
            try:
                moment = self._moment(value, holds)
                return moment.astimezone(self.layout.zone) if type(moment) is datetime else moment
            except (ValueError, OverflowError):
                return None  # a time that Java could not hold either must not fail the shop
        if holds is Holds.BOOLEAN:
            # Some services keep a small number in a TINYINT(1), and that stays a number.
            return {0: False, 1: True, b"\x00": False, b"\x01": True}.get(value, value)
        if holds is Holds.OTHER and self.layout.dialect == "postgresql":
            return _decode_json(value)
        return None if isinstance(value, bytes) else value

    def _moment(self, value: Any, holds: Holds | None) -> Any:
        """A time column's value as a datetime with a zone. What is no time is left as it is."""
        if isinstance(value, str):
            if value.startswith("0000-00-00"):  # MySQL's way to write "no time"
                return None
            is_time_of_day = value[2:3] == ":"
            value = time.fromisoformat(value) if is_time_of_day else datetime.fromisoformat(value)
        # Java completes a date with the start of the day, and a time of day with today's date.
        if type(value) is date:
            value = datetime.combine(value, time())
        elif isinstance(value, time):
            value = datetime.combine(self._today(), value)
        elif isinstance(value, timedelta):  # which is how MySQL's driver gives a time of day
            value = datetime.combine(self._today(), time()) + value
        if isinstance(value, datetime) and value.tzinfo is None:
            return value.replace(tzinfo=UTC if holds is Holds.INSTANT else self.layout.zone)
        return value

    def _today(self) -> date:
        return datetime.now(self.layout.zone).date()
