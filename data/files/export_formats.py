"""The bytes of an export in each format. See `literal` for what lets import read them exactly."""

import codecs
import csv
import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from typing import Any

import msgspec

from shopql.data.columns import Kind
from shopql.data.files import literal

_json = msgspec.json.Encoder()


class Format(ABC):
    def __init__(self, kinds: dict[str, Kind], marker: str) -> None:
        """`kinds` has each field, by its name in the API."""
        self._kinds = kinds
        self._names = [*kinds, literal.MARKER]
        self._marker = marker

    def start(self) -> bytes:
        return b""

    @abstractmethod
    def rows(self, columns: list[list[Any]], *, is_first: bool) -> bytes:
        """Some rows, given as a list of values for each field."""

    def end(self) -> bytes:
        return b""

    def _objects(self, columns: list[list[Any]]) -> Iterator[dict[str, Any]]:
        """As in the API, an id is a string. JavaScript would round a number of 64 bits."""
        for index, kind in enumerate(self._kinds.values()):
            if kind is Kind.ID:
                columns[index] = [None if each is None else str(each) for each in columns[index]]
        rows = zip(*columns, repeat(self._marker))
        return (dict(zip(self._names, row, strict=True)) for row in rows)


class Csv(Format):
    def start(self) -> bytes:
        # Without the byte order mark, Excel reads the file in the computer's legacy encoding.
        return codecs.BOM_UTF8 + self._lines([self._names])

    def rows(self, columns: list[list[Any]], *, is_first: bool) -> bytes:
        for index, kind in enumerate(self._kinds.values()):
            if kind in (Kind.TEXT, Kind.TEXT_LIST):
                texts = columns[index]
                columns[index] = [None if each is None else literal.guard(each) for each in texts]
            elif kind is Kind.BOOLEAN:
                columns[index] = [_BOOLEANS[each] for each in columns[index]]
        return self._lines(zip(*columns, repeat(self._marker)))

    def _lines(self, rows: Iterable[Iterable[Any]]) -> bytes:
        text = io.StringIO()
        csv.writer(text).writerows(rows)
        return text.getvalue().encode()


class JsonLines(Format):
    def rows(self, columns: list[list[Any]], *, is_first: bool) -> bytes:
        return _json.encode_lines(self._objects(columns))


class GeoJson(Format):
    def start(self) -> bytes:
        return b'{"type":"FeatureCollection","features":[\n'

    def rows(self, columns: list[list[Any]], *, is_first: bool) -> bytes:
        features = (_json.encode(_feature(each)) for each in self._objects(columns))
        return (b"" if is_first else b",\n") + b",\n".join(features)

    def end(self) -> bytes:
        return b"\n]}\n"


def _feature(properties: dict[str, Any]) -> dict[str, Any]:
    point = None
    # With no place, x and y stay among the properties, so that an import clears the old ones.
    if properties.get("x") is not None and properties.get("y") is not None:
        point = {"type": "Point", "coordinates": [properties.pop("x"), properties.pop("y")]}
    return {"type": "Feature", "geometry": point, "properties": properties}


_BOOLEANS = {True: "true", False: "false", None: None}

FORMATS: dict[str, Callable[[dict[str, Kind], str], Format]] = {
    ".csv": Csv,
    ".jsonl": JsonLines,
    ".ndjson": JsonLines,
    ".geojson": GeoJson,
}
"""By the file's extension."""
