"""Getting the value of one plain field from an object, ready for JSON.

A getter handles only values that are simply right, and raises for any other. The executor then
goes through that object field by field, and words the error as graphql-core would.
"""

from collections.abc import Callable
from math import isfinite
from typing import Any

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
)

Getter = Callable[[Any], Any]

_SIMPLE = frozenset({str, int, float, bool})


def attribute_getter(name: str, type_: Any) -> Getter:
    serialize = _serializer(type_)

    def get_text(source: Any) -> Any:
        value = getattr(source, name)
        return value if type(value) is str else serialize(value)

    def get_int(source: Any) -> Any:
        value = getattr(source, name)
        fits = type(value) is int and GRAPHQL_MIN_INT <= value <= GRAPHQL_MAX_INT
        return value if fits else serialize(value)

    def get_id(source: Any) -> Any:
        value = getattr(source, name)
        return str(value) if type(value) is int else serialize(value)

    def get_float(source: Any) -> Any:
        value = getattr(source, name)
        return value if type(value) is float and isfinite(value) else serialize(value)

    def get_other(source: Any) -> Any:
        return serialize(getattr(source, name))

    inner = type_.of_type if isinstance(type_, GraphQLNonNull) else type_
    quick = {
        GraphQLString: get_text,
        GraphQLID: get_id,
        GraphQLInt: get_int,
        GraphQLFloat: get_float,
    }
    return quick.get(inner, get_other)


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
