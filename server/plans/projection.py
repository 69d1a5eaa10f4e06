"""Reading all the plain fields of an object at once: those with no resolver and no subfields.

An object may have a `fingerprint`: bytes that are equal only if all its attributes are. Its
projection is then remembered by that, so it is made once however often the object is read anew.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from hashlib import blake2b
from typing import Any

import msgspec
from graphql import (
    GraphQLID,
    GraphQLLeafType,
    GraphQLList,
    GraphQLNonNull,
    GraphQLOutputType,
    GraphQLString,
    Undefined,
)

from shopql.data.memo import Memo
from shopql.server.plans.budget import Budget

Projected = tuple[Any, int]
"""Finished JSON, or a dict with gaps for the other fields; and its size as JSON."""

Projections = Memo[tuple[bytes, bytes], Projected]
Reader = Callable[[Any], Any]

_encode = msgspec.json.Encoder().encode


class Projection:
    def __init__(
        self, shape: str, readers: dict[str, Reader | None], remembered: Projections
    ) -> None:
        """`readers` has each key of the selection, with None where a resolver will fill it.

        Projections of equal `shape` give equal results, and share what they remember.
        """
        self._shape = blake2b(shape.encode(), digest_size=16).digest()
        self._remembered = remembered
        self._is_whole = all(readers.values())
        self._readers = [(key, reader or _gap) for key, reader in readers.items()]
        self._uses = Counter(reader for _, reader in self._readers)

    def of(self, source: Any, budget: Budget) -> Projected | None:
        """None if a field fails, or holds something that needs the executor's care."""
        fingerprint = getattr(source, "fingerprint", None)
        if type(fingerprint) is not bytes:
            return self._project(source, budget)
        projected = self._remembered.get((self._shape, fingerprint))
        if projected is None and (projected := self._project(source, budget)):
            size = projected[1] if self._is_whole else 2 * projected[1] + 100 * len(self._readers)
            self._remembered.keep(
                (self._shape, fingerprint), projected, len(fingerprint) + size + 400
            )
        return projected

    def recall_all(self, sources: Sequence[Any], null: Projected | None) -> Projected | None:
        """The whole list, if each of its objects is remembered. `null` stands for None in it."""
        if not self._is_whole or not sources:
            return None
        recall, shape = self._remembered.get, self._shape
        try:
            found = [
                null if each is None else recall((shape, each.fingerprint)) for each in sources
            ]
            rows, sizes = zip(*found, strict=True)
        except (AttributeError, TypeError):
            return None
        return rows, sum(sizes)

    def _project(self, source: Any, budget: Budget) -> Projected | None:
        try:
            if len(self._uses) == len(self._readers):
                row = {key: read(source) for key, read in self._readers}
            else:
                values = {read: read(source) for read in self._uses}
                # Aliases can multiply one long text past any limit, so measure before encoding.
                size = sum(len(_encode(values[read])) * uses for read, uses in self._uses.items())
                if size > budget.bytes:
                    return None, size
                row = {key: values[read] for key, read in self._readers}
            json = _encode(row)
        except Exception:
            return None
        return msgspec.Raw(json) if self._is_whole else row, len(json)


def attribute_reader(name: str, type_: GraphQLOutputType) -> Reader:
    serialize = _serializer(type_)
    if getattr(type_, "of_type", type_) not in (GraphQLString, GraphQLID) or isinstance(
        type_, GraphQLList
    ):
        return lambda source: serialize(getattr(source, name))

    def read_text(source: Any) -> Any:
        value = getattr(source, name)
        return value if type(value) is str else serialize(value)

    return read_text


def _gap(_: object) -> None:
    return None


def _serializer(type_: Any) -> Reader:
    """Raises for any value that is not simply right."""
    nullable = not isinstance(type_, GraphQLNonNull)
    inner = type_ if nullable else type_.of_type
    convert = _list_converter(inner) if isinstance(inner, GraphQLList) else _leaf_converter(inner)
    if nullable:
        return lambda value: None if value is None else convert(value)
    return convert


def _list_converter(type_: GraphQLList[Any]) -> Reader:
    serialize_item = _serializer(type_.of_type)

    def convert(items: Any) -> Any:
        if not isinstance(items, list | tuple):
            raise TypeError
        return list(map(serialize_item, items))

    return convert


def _leaf_converter(type_: GraphQLLeafType) -> Reader:
    coerce = type_.coerce_output_value

    def convert(value: Any) -> Any:
        if type(value) not in _SIMPLE and (
            value is None or value is Undefined or isinstance(value, Exception)
            or hasattr(value, "__await__")
        ):  # fmt: skip
            raise TypeError
        coerced = coerce(value)
        if coerced is None or coerced is Undefined:
            raise TypeError
        return coerced

    return convert


_SIMPLE = frozenset({str, int, float, bool})
