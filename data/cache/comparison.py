"""How a cached value differs from its row.

Another service may have written the value, and it has its own ways. It may not know every column,
and its times may be in another zone. So differences are sorted by how much they prove.
"""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import msgspec

from shopql.data.cache.values import ShopFormat, as_envelope
from shopql.data.columns import field_name
from shopql.data.records import COUNTS, SHOP_COLUMNS, TIME_COLUMNS, Shop, WideShop

_OWN_FIELDS = [field_name(name) for name in SHOP_COLUMNS]
_TIME_FIELDS = [field_name(name) for name in TIME_COLUMNS]

_SECOND = 1000
_HOUR = 3600 * _SECOND


@dataclass
class Comparison:
    """Each list holds a phrase for each difference of its kind."""

    wrong: list[str] = field(default_factory=list)
    """These show that the value is stale or broken."""
    left_out: list[str] = field(default_factory=list)
    """Of shopql's own columns. Hutool leaves out a null, and also a column it does not know."""
    lacks_other_columns: bool = False
    times: list[str] = field(default_factory=list)
    time_offset: int | None = None
    """Milliseconds by which the value's times are ahead, if another zone would explain them."""


def compare(format: ShopFormat, shop_id: int, value: bytes | None, row: Shop | None) -> Comparison:
    """A `value` of None stands for a key that holds no string."""
    if value is None:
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
        return Comparison(["cached, but there is no row"])
    if isinstance(cached.get("data"), dict) and "expireTime" in cached:  # it is in both forms
        cached = cached["data"]
    others = row.other_columns if isinstance(row, WideShop) else {}
    return _compare_fields(cached, msgspec.json.decode(plain), others)


def describe_offset(milliseconds: int) -> str:
    direction = "ahead of" if milliseconds > 0 else "behind"
    return (
        f"Times that another service cached are {abs(milliseconds) / _HOUR:g} h {direction} "
        "the database's. Set SHOPQL_SERVICE_TIMEZONE to the time zone of its JVM."
    )


def _compare_fields(
    cached: dict[str, Any], stored: dict[str, Any], others: dict[str, Any]
) -> Comparison:
    result = Comparison()
    for name in (*_OWN_FIELDS, *others):
        ours, theirs = stored.get(name), cached.get(name)
        if ours == theirs or (name in COUNTS and not ours and not theirs):
            continue
        phrase = f"{name} is {theirs!r} in the cache and {ours!r} in the database"
        if name in _TIME_FIELDS:
            result.times.append(phrase)
        elif name not in others:
            (result.left_out if theirs is None else result.wrong).append(phrase)
        elif theirs is None:
            result.lacks_other_columns = True
        elif _is_comparable(theirs, ours) and not isinstance(others[name], datetime):
            result.wrong.append(phrase)

    offsets = [cached[n] - stored[n] for n in _TIME_FIELDS if n in stored and cached.get(n)]
    if offsets and all(abs(each) >= _SECOND and _is_zone_offset(each) for each in offsets):
        result.time_offset = round(offsets[0] / _SECOND) * _SECOND
    # If the value tells of an earlier update, what it leaves out was probably null at that time.
    match offsets:
        case [created, updated] if (
            _is_zone_offset(created) and updated < created and not _is_zone_offset(updated)
        ):
            result.wrong += result.left_out
            result.wrong += ["it lacks a column that has changed"] * result.lacks_other_columns
            result.left_out = []
    return result


def _is_comparable(theirs: Any, ours: Any) -> bool:
    """Java may hold a column as another type: an enum, or a primitive that is never null."""
    if ours is None:
        return bool(theirs)
    kinds = (str, int | float, list)
    return any(isinstance(theirs, kind) and isinstance(ours, kind) for kind in kinds)


def _is_zone_offset(milliseconds: int) -> bool:
    """Zones differ by whole quarters of an hour. A service may also have dropped the fraction."""
    nearest = round(milliseconds / (_HOUR / 4)) * (_HOUR / 4)
    return abs(nearest) <= 26 * _HOUR and abs(milliseconds - nearest) < _SECOND
