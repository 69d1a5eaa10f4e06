"""Reading all the plain fields of an object at once: those with no resolver and no subfields.

The result is called the object's projection. If the selection has only plain fields, that is
finished JSON. Otherwise it is a dictionary, with a None for each field that a resolver must fill.

Each field has a getter. It handles only values that are simply right, and raises for any other.
The executor then goes through that object field by field, and words the error as graphql-core does.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

import msgspec
from graphql import (
    GRAPHQL_MAX_INT,
    GRAPHQL_MIN_INT,
    GraphQLFloat,
    GraphQLID,
    GraphQLInt,
    GraphQLList,
    GraphQLNonNull,
    GraphQLString,
    Undefined,
    get_nullable_type,
)

from shopql.server.plans.budget import Budget

FEW_FIELDS = 50
"""So many are read in far less than a time slice."""
MAX_ROW_BYTES = 2**18
"""A longer row is made field by field, which can pause."""

Getter = Callable[[Any], Any]

_SIMPLE = frozenset({str, int, float, bool})
_encode = msgspec.json.Encoder().encode


def encode_to_keep(value: Any) -> bytes:
    """msgspec's own result takes up to half as much memory again as its length, so it is copied."""
    return bytes(memoryview(_encode(value)))


class Projection:
    def __init__(self, getters: dict[str, Getter | None]) -> None:
        """`getters` has each key of the selection, with None where a resolver will fill it."""
        self.blank = dict.fromkeys(getters)
        self.blank_bytes = sum(len(key) + 8 for key in getters)
        self._getters = [(key, getter or (lambda _: None)) for key, getter in getters.items()]
        self._uses = Counter(filter(None, getters.values()))
        self.is_whole = bool(getters) and all(getters.values())
        self._has_repeats = self._uses.total() > len(self._uses)
        self.is_quick = self.is_whole and not self._has_repeats and len(getters) <= FEW_FIELDS
        """Whether it gives the finished JSON, in too short a time to need a pause."""

    def of(self, source: Any, budget: Budget) -> Any:
        """Charges for the projection and gives it, or None if it must be made field by field."""
        try:
            if self._has_repeats:
                values = {get: get(source) for get in self._uses}
                # Aliases can multiply one long text past any limit, so measure before encoding.
                size = sum(len(_encode(values[get])) * uses for get, uses in self._uses.items())
                budget.check_bytes_left(size)
                if size > MAX_ROW_BYTES:
                    return None
                row = {key: values.get(get) for key, get in self._getters}
            else:
                row = {key: get(source) for key, get in self._getters}
            json = encode_to_keep(row)
        except Exception:
            return None
        budget.spend_reply(len(row), len(json))
        return json if self.is_whole else row


def attribute_getter(name: str, type_: Any) -> Getter:
    """The usual values of the usual types need no call to be serialized."""
    serialize, scalar = _serializer(type_), get_nullable_type(type_)
    number = float if scalar is GraphQLFloat else int

    def get_text(source: Any) -> Any:
        value = getattr(source, name)
        return value if type(value) is str else serialize(value)

    def get_number(source: Any) -> Any:
        value = getattr(source, name)
        fits = type(value) is number and GRAPHQL_MIN_INT <= value <= GRAPHQL_MAX_INT
        return value if fits else serialize(value)

    def get_id(source: Any) -> Any:
        value = getattr(source, name)
        return str(value) if type(value) is int else serialize(value)

    def get_other(source: Any) -> Any:
        return serialize(getattr(source, name))

    quick = {
        GraphQLString: get_text,
        GraphQLID: get_id,
        GraphQLInt: get_number,
        GraphQLFloat: get_number,
    }
    return quick.get(scalar, get_other)


def _serializer(type_: Any) -> Getter:
    nullable = not isinstance(type_, GraphQLNonNull)
    inner = type_ if nullable else type_.of_type
    if isinstance(inner, GraphQLList):
        return _list_serializer(_serializer(inner.of_type), nullable)
    coerce = inner.coerce_output_value

    def serialize(value: Any) -> Any:
        if type(value) not in _SIMPLE:
            if value is None and nullable:
                return None
            is_special = isinstance(value, Exception) or hasattr(value, "__await__")
            if value is None or value is Undefined or is_special:
                raise TypeError
        coerced = coerce(value)
        if coerced is None or coerced is Undefined:
            raise TypeError
        return coerced

    return serialize


def _list_serializer(serialize_item: Getter, nullable: bool) -> Getter:
    def serialize(items: Any) -> Any:
        if isinstance(items, list | tuple):
            return list(map(serialize_item, items))
        if items is None and nullable:
            return None
        raise TypeError

    return serialize
