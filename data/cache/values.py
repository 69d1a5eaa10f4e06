"""What a shop's key may hold, in the forms that Java services write with Hutool's JSONUtil.

- The empty string, or any blank text, means "no such shop".
- A plain value is the shop's JSON.
- An envelope is `{"data": <the shop>, "expireTime": <epoch ms>}`, and has no TTL. A service that
  keeps envelopes takes a missing key for a missing shop, and throws on a plain value.

Hutool leaves nulls out, but shopql writes the null of an own field. So a value that lacks an own
field was written without knowing of it, and says nothing about it. Such a value is *partial*.

The service may also cache a shop that is hidden. So while there is a rule for hiding, a value is
served only with *proof* that its shop passes the rule. See `_proof_reader`.
"""

from collections.abc import Callable
from datetime import datetime, tzinfo
from decimal import Decimal
from math import isfinite
from typing import Any

import msgspec

from shopql.data.columns import field_name
from shopql.data.errors import Unavailable
from shopql.data.hiding import HidingRule
from shopql.data.own_fields import OwnField, UnreadableField, unfit
from shopql.data.records import (
    BLANKS,
    TIME_COLUMNS,
    Shop,
    WideShop,
    from_epoch_millis,
    to_epoch_millis,
    with_own_fields,
)

STALE_MARK = 1_000_000_000_000
"""The expireTime, in 2001, that says an envelope's row has changed. Hutool reads 0 as null."""

EMPTY_STALE_ENVELOPE = b'{"expireTime":%d}' % STALE_MARK
"""To the service it is no shop, but one that is due to be read again."""

UNFIT_KEY = "shopqlUnfit"
"""Lists the own fields whose type cannot hold the row's value, if there are any. Without this, an
odd value in the row could not be told from one that another service has cached in its own way."""

RULE_KEY = "shopqlShown"
"""Names the rule that the row has passed, if the value would otherwise have no proof of that."""
_PLAINLY_PASSING = {"when": (None, 0, "0", "N"), "unless": (1, "1", "Y")}
"""A service may cache a column in a form of its own, such as an enum's name. These are beyond
doubt. In Python, 0 and 1 also stand for false and true."""

_encode = msgspec.json.Encoder().encode


class Envelope(msgspec.Struct, rename="camel"):
    expire_time: float
    data: msgspec.Raw = msgspec.Raw(b"null")
    id: msgspec.Raw = msgspec.Raw()
    """An envelope has none. A value that has one is a shop with a column called expire_time."""

    @property
    def is_marked_stale(self) -> bool:
        return self.expire_time == STALE_MARK


class _Named(msgspec.Struct):
    name: str


_decode_envelope = msgspec.json.Decoder(Envelope).decode
_Decode = Callable[[bytes | msgspec.Raw], Shop | None]
_decode_shop: _Decode = msgspec.json.Decoder(Shop | None).decode


def as_envelope(value: bytes) -> Envelope | None:
    """The value as an envelope, if it is one. The Lua in `scripts.py` must decide likewise."""
    if value.startswith(b'{"id":') or b'"expireTime"' not in value:
        return None
    try:
        envelope = _decode_envelope(value)
    except (ValueError, RecursionError):
        return None
    return None if len(envelope.id) else envelope


def in_envelope(plain: bytes, expire_time: int) -> bytes:
    return b'{"data":%s,"expireTime":%d}' % (plain, expire_time)


def name_in(value: bytes) -> str | None:
    """The name of the shop that a value holds, whatever is the matter with its other fields."""
    envelope = as_envelope(value)
    try:
        return msgspec.json.decode(envelope.data if envelope else value, type=_Named).name
    except (ValueError, RecursionError):
        return None


class ShopFormat:
    """Turns shops into JSON and back, with times as the service's JVM would have written them.

    Java reads a time from the database as a wall-clock time in the database's default zone, and
    Hutool writes that wall-clock time as if it were in the JVM's zone. So the numbers in Redis
    are true instants only if the two zones agree, and otherwise must be translated.
    """

    def __init__(self, service_zone: tzinfo | None, database_zone: Callable[[], tzinfo]) -> None:
        """With no `service_zone`, the JVM is taken to be in the database's zone."""
        self._service_zone = service_zone
        self._database_zone = database_zone
        self.own_fields: tuple[OwnField, ...] = ()
        self._decode: _Decode = _decode_shop
        self.has_proof: Callable[[bytes | msgspec.Raw], bool] | None = None
        """Whether a shop's JSON shows that it is not hidden. It is None while no shop can be."""
        self._proof = b""

    def use_hiding_rule(self, rule: HidingRule | None) -> None:
        self.has_proof = _proof_reader(rule) if rule else None
        self._proof = _encode({RULE_KEY: str(rule)})

    def use_own_fields(self, fields: tuple[OwnField, ...]) -> None:
        """From now on, shops are decoded with these fields."""
        self.own_fields = fields
        self._decode = _own_fields_decoder(fields) if fields else _decode_shop

    def encode(self, shop: Shop) -> bytes:
        """The plain value of a shop that is not hidden."""
        plain = self._as_json(shop)
        if self.has_proof and not self.has_proof(plain):
            return plain[:-1] + b"," + self._proof[1:]  # the two objects as one
        return plain

    def _as_json(self, shop: Shop) -> bytes:
        if self._service_zone:
            shop = _move_times(shop, self._database_zone(), self._service_zone)
        if not isinstance(shop, WideShop):
            return _encode(shop)
        # Own fields are among the other columns, and are written as those are, or else as null.
        nulls = {field.attribute: None for field in shop.own_fields}
        fields = msgspec.to_builtins(msgspec.structs.replace(shop, other_columns={}, **nulls))
        others = shop.other_columns.items()
        fields |= {k: self._as_hutool_would(v) for k, v in others if _has_json(v)}
        for field in shop.own_fields:
            if isinstance(getattr(shop, field.attribute), UnreadableField):
                fields.setdefault(UNFIT_KEY, []).append(field.name)
                if fields[field.cache_key] is None:  # JSON cannot hold it, but it is no null
                    del fields[field.cache_key]
        return _encode(fields)

    def decode(self, shop_id: int, value: bytes, envelope: Envelope | None) -> Shop | None:
        """What a value says about `shop_id`, given `as_envelope(value)`.

        Raises ValueError if the value is broken. See `Partial` for one that lacks own fields.
        """
        try:
            shop = self._decode(envelope.data if envelope else value)
        except (ValueError, RecursionError) as error:
            if value.decode().strip(BLANKS):
                raise ValueError(str(error)) from error
            return None
        if shop is None:
            if envelope:
                return None  # which is how the service wraps a shop that it did not find
            raise ValueError("it is null")
        if shop.id != shop_id:
            raise ValueError(f"it holds shop {shop.id}")
        if self._service_zone:
            return _move_times(shop, self._service_zone, self._database_zone())
        return shop

    def _as_hutool_would(self, value: Any) -> Any:
        if isinstance(value, datetime):
            return to_epoch_millis(value.replace(tzinfo=self._service_zone or value.tzinfo))
        if isinstance(value, Decimal):
            digits = format(value, "f")
            return msgspec.Raw(digits.rstrip("0").rstrip(".") if "." in digits else digits)
        if isinstance(value, list):
            return list(map(self._as_hutool_would, value))
        return value


class Partial:
    """Marks a shop from a value that leaves an own field unknown, so that the row must be read.

    Such a shop is served only while the database is down, with an error on each unknown field.
    """

    __slots__ = ()


def _proof_reader(rule: HidingRule) -> Callable[[bytes | msgspec.Raw], bool]:
    """A value has proof if the rule's column plainly passes, or if shopql has said that it does."""
    keys = {"value": field_name(rule.column), "rule": RULE_KEY}
    proof: Any = msgspec.defstruct("Proof", [(k, Any, msgspec.UNSET) for k in keys], rename=keys)
    decode, name = msgspec.json.Decoder(proof).decode, str(rule)

    def has_proof(json: bytes | msgspec.Raw) -> bool:
        found = decode(json)
        return not rule.fault and (found.value in _PLAINLY_PASSING[rule.word] or found.rule == name)

    return has_proof


def _has_json(value: Any) -> bool:
    """An infinity would be written as null, and be believed once its column is published."""
    return isfinite(value) if isinstance(value, float) else value is not None


def _own_fields_decoder(fields: tuple[OwnField, ...]) -> _Decode:
    whole = with_own_fields(Shop, fields)
    partial: Any = msgspec.defstruct("PartialShop", [], bases=(whole, Partial))
    decode_exactly: _Decode = msgspec.json.Decoder(whole | None).decode

    def decode(json: bytes | msgspec.Raw) -> Shop | None:
        try:
            return decode_exactly(json)
        except msgspec.ValidationError:
            shop = _decode_shop(json)  # which raises too, unless only an own field was at fault
        assert shop is not None
        cached = msgspec.json.decode(json)
        own = {field.attribute: _own_value(field, cached) for field in fields}
        record: type[Shop] = partial if Unavailable in map(type, own.values()) else whole
        return record(*msgspec.structs.astuple(shop), **own)

    return decode


def _own_value(field: OwnField, cached: dict[str, Any]) -> Any:
    marked = cached.get(UNFIT_KEY)
    if isinstance(marked, list) and field.name in marked:
        return unfit(field.name, field.kind)
    if field.cache_key in cached:
        value = field.value_of(cached[field.cache_key])
        if not isinstance(value, UnreadableField):
            return value
    return Unavailable(f"{field.name} is not cached, and the database is unavailable.")


def _move_times(shop: Shop, source: tzinfo, target: tzinfo) -> Shop:
    """The shop with each time moved so that it reads in `target` as it did in `source`."""
    moved = {}
    for name in TIME_COLUMNS:
        if (millis := getattr(shop, name)) is not None:
            try:
                shown = from_epoch_millis(millis).astimezone(source)
                moved[name] = to_epoch_millis(shown.replace(tzinfo=target))
                from_epoch_millis(moved[name])
            except OverflowError:
                moved[name] = millis  # within hours of the year 1 or 10000, so no real time
    return msgspec.structs.replace(shop, **moved)
