"""How a cached value differs from its row.

Another service may have written the value, and it has its own ways. It may not know every column,
and its times may be in another zone than the settings say. Removing such a value would only have
the service write it again. So differences are sorted by how much they prove.
"""

from dataclasses import dataclass, field
from datetime import datetime
from struct import pack, unpack
from typing import Any

import msgspec

from shopql.data.cache.values import ShopFormat, as_envelope
from shopql.data.columns import field_name
from shopql.data.errors import Unavailable
from shopql.data.own_fields import OwnField, UnreadableField
from shopql.data.records import COUNTS, SHOP_COLUMNS, TIME_COLUMNS, Shop, WideShop

_FIXED_FIELDS = [field_name(name) for name in SHOP_COLUMNS]
_TIME_FIELDS = [field_name(name) for name in TIME_COLUMNS]

_SECOND = 1000  # in milliseconds


@dataclass
class Comparison:
    """Each list holds a phrase for each difference of its kind."""

    wrong: list[str] = field(default_factory=list)
    """These show that the value is stale or broken."""
    tolerated: list[str] = field(default_factory=list)
    """These would come back if the value were removed: another time, a fixed column that is left
    out, or a malformed row. Hutool leaves out a null, and also a column that it does not know."""
    doubts: list[str] = field(default_factory=list)
    """The same for the table's other columns, which the API does not show."""

    @property
    def differences(self) -> list[str]:
        """Those that a client can see."""
        return self.wrong + self.tolerated


def compare(
    format: ShopFormat, shop_id: int, value: bytes | int, row: Shop | Exception | None
) -> Comparison:
    """The `value` is as `ShopCache.inspect` gives it."""
    if isinstance(row, Exception):
        return Comparison(tolerated=[str(row)])
    if not isinstance(value, bytes):
        return Comparison(["the cached value is broken (it is not a string)"])
    plain = format.encode(row) if row else b""
    if value == plain:
        return Comparison()
    envelope = as_envelope(value)
    try:
        shop = format.decode(shop_id, value, envelope)
        cached = msgspec.json.decode(envelope.data if envelope else value) if shop else {}
    except (ValueError, RecursionError) as error:
        return Comparison([f"the cached value is broken ({error})"])
    if shop is None:
        return Comparison(["cached as absent, but the row exists"] if row else [])
    if row is None:
        return Comparison(["cached, but there is no row, or it is hidden"])
    # The API serves the own fields that the value tells of, so those get no benefit of the doubt.
    # One that it leaves unknown is never served, and is compared as any other column is.
    served = {
        each.cache_key: each
        for each in shop.own_fields
        # The list may have changed since the row was read.
        if each in row.own_fields and not isinstance(getattr(shop, each.attribute), Unavailable)
    }
    others = row.other_columns if isinstance(row, WideShop) else {}
    others = {key: value for key, value in others.items() if key not in served}
    result = _compare_fields(cached, msgspec.json.decode(plain), others)
    for each in served.values():
        theirs, ours = _own_value(shop, each), _own_value(row, each)
        if not _are_equal(ours, theirs):
            result.wrong.append(_phrase(each.name, theirs, ours))
    return result


def _own_value(shop: Shop, own: OwnField) -> Any:
    value = getattr(shop, own.api_attribute)
    return "unfit for its type" if isinstance(value, UnreadableField) else value


def _phrase(name: str, theirs: Any, ours: Any) -> str:
    return f"{name} is {theirs!r} in the cache and {ours!r} in the database"


def _compare_fields(
    cached: dict[str, Any], stored: dict[str, Any], others: dict[str, Any]
) -> Comparison:
    result = Comparison()
    # In a value that tells of an earlier update, a column that is left out was null at that time.
    is_older = _tells_of_earlier_update(cached, stored)

    for name in (*_FIXED_FIELDS, *others):
        ours, theirs = stored.get(name), cached.get(name)
        if _are_equal(ours, theirs) or (name in COUNTS and not ours and not theirs):
            continue
        phrase = _phrase(name, theirs, ours)
        if name in _TIME_FIELDS:
            result.tolerated.append(phrase)
        elif theirs is None and not is_older:
            (result.doubts if name in others else result.tolerated).append(phrase)
        elif isinstance(others.get(name), datetime) and not is_older:
            result.doubts.append(phrase)
        elif name not in others or theirs is None or _is_comparable(theirs, ours):
            result.wrong.append(phrase)
    return result


def _tells_of_earlier_update(cached: dict[str, Any], stored: dict[str, Any]) -> bool:
    """Whether updateTime lags, although createTime shows that both are in the same zone.

    A service may drop the fraction of a second.
    """
    lags = {n: stored[n] - cached[n] for n in _TIME_FIELDS if stored.get(n) and cached.get(n)}
    is_same_zone = abs(lags.get("createTime", _SECOND)) < _SECOND
    return bool(is_same_zone and lags.get("updateTime", 0) >= _SECOND)


def _are_equal(ours: Any, theirs: Any) -> bool:
    """A column of single precision comes with more digits from some drivers than from others."""
    if ours == theirs or not (isinstance(ours, float) and isinstance(theirs, float)):
        return bool(ours == theirs)
    return abs(theirs) < 1e38 and ours == unpack("f", pack("f", theirs))[0]


def _is_comparable(theirs: Any, ours: Any) -> bool:
    """Java may hold a column as another type: an enum, or a primitive that is never null."""
    if ours is None:
        return bool(theirs)
    kinds = (str, int | float, list)
    return any(isinstance(theirs, kind) and isinstance(ours, kind) for kind in kinds)
