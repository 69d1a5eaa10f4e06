"""Shops and types as they are read. A `Shop` encodes to the JSON that Java services share."""

from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Annotated, Any

import msgspec

# What Java's Hutool calls blank; `str.isspace` differs.
BLANKS = (
    "\x00\t\n\x0b\x0c\r\x1c\x1d\x1e\x1f \xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006"
    "\u2007\u2008\u2009\u200a\u2028\u2029\u202a\u202f\u205f\u3000\ufeff"
)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)

# The years 1 to 9999, which is what a datetime holds.
EpochMillis = Annotated[int, msgspec.Meta(ge=-62_135_596_800_000, le=253_402_300_799_999)]


class Shop(msgspec.Struct, frozen=True, gc=False, rename="camel", omit_defaults=True):
    id: int
    name: str
    type_id: int | None = None
    images: str | None = None
    area: str | None = None
    address: str | None = None
    x: float | None = None
    y: float | None = None
    avg_price: int | None = None
    sold: int | None = None
    comments: int | None = None
    score: int | None = None
    open_hours: str | None = None
    create_time: EpochMillis | None = None
    update_time: EpochMillis | None = None

    def __post_init__(self) -> None:
        if self.sold is None or self.comments is None or self.score is None:
            for count in ("sold", "comments", "score"):
                msgspec.structs.force_setattr(self, count, getattr(self, count) or 0)

    @property
    def image_list(self) -> list[str]:
        return [image for image in (self.images or "").split(",") if image]

    @property
    def created_at(self) -> datetime | None:
        return _instant(self.create_time)

    @property
    def updated_at(self) -> datetime | None:
        return _instant(self.update_time)


class ShopType(msgspec.Struct, frozen=True, dict=True):
    id: int
    name: str | None
    icon: str | None
    sort: int | None

    @cached_property
    def fingerprint(self) -> bytes:
        """Equal only for equal types, so what was made from one can be reused for the other."""
        return msgspec.json.encode(self)


Answer = Shop | Exception | None
"""A shop, why it cannot be read, or None for "no such shop"."""


def shop_from_row(row: tuple[Any, ...]) -> Shop:
    """Raises ValueError for a row that is no shop, as SQLite lets any column hold anything."""
    *plain, created, updated = row
    values = (*plain, _epoch_millis(created), _epoch_millis(updated))
    return msgspec.convert(dict(zip(Shop.__struct_encode_fields__, values, strict=True)), Shop)


def _instant(millis: int | None) -> datetime | None:
    return None if millis is None else _EPOCH + millis * _MILLISECOND


def _epoch_millis(time: object) -> object:
    if isinstance(time, str):
        # MySQL writes "no time" as a date of zeros.
        time = None if time.startswith("0000-00-00") else datetime.fromisoformat(time)
    if isinstance(time, datetime):
        return (time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH) // _MILLISECOND
    return time
