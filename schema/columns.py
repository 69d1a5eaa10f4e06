"""The API's plain fields, made from the columns that `data/models.py` defines."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import strawberry

from shopql.data.columns import MAX_INT, VALUE_TYPES, Column, Kind, field_name
from shopql.data.records import attribute_for_api

T = TypeVar("T", bound=type)

API_TYPES = VALUE_TYPES | {Kind.ID: strawberry.ID, Kind.URL_LIST: list[str], Kind.LIST: list[str]}


def output_fields(columns: Mapping[str, Column]) -> Callable[[T], T]:
    """Gives a class a field for each column, which reads an attribute of the record."""

    def add(cls: T) -> T:
        for name, column in columns.items():
            # A missing count reads as 0, and a missing list as an empty one.
            never_null = column.required or column.empty == 0 or column.kind is Kind.URL_LIST
            field = strawberry.field(name=field_name(name), description=column.description)
            _add(cls, attribute_for_api(name, column), column, field, nullable=not never_null)
        return cls

    return add


def input_fields(columns: Mapping[str, Column]) -> Callable[[T], T]:
    """Begins a class with an optional field for each other column that may be left empty."""

    def add(cls: T) -> T:
        declared, cls.__annotations__ = cls.__annotations__, {}
        for name, column in columns.items():
            if name not in declared and not column.required and column.kind is not Kind.TIME:
                description = column.description + _rule(column)
                field = strawberry.field(default=strawberry.UNSET, description=description)
                _add(cls, name, column, field, nullable=True)
        cls.__annotations__ |= declared
        return cls

    return add


def _add(cls: type, attribute: str, column: Column, field: Any, *, nullable: bool) -> None:
    type_ = API_TYPES[column.kind]
    cls.__annotations__ = {**cls.__annotations__, attribute: type_ | None if nullable else type_}
    setattr(cls, attribute, field)


def _rule(column: Column) -> str:
    """The sentence that tells which values may be written, unless the type says it all."""
    low, high = column.limits
    if column.kind is Kind.URL_LIST:
        return " A comma in one is stored as `%2C`."
    if column.kind in (Kind.ID, Kind.TEXT) or (low < -MAX_INT and high >= MAX_INT):
        return ""
    return f" {low} or more." if high == MAX_INT else f" From {low} to {high}."
