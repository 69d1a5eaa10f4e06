"""The bytes of an export in each format. See `literal` for what lets import read them exactly."""

import codecs
import csv
import io
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from shopql.data.columns import Kind
from shopql.data.files import literal

Kinds = dict[str, Kind]
"""The file's columns, in their order."""
Page = list[list[Any]]
"""Some rows, given as a list of values for each column."""

_BOOLEANS = {True: "true", False: "false", None: None}
_json = msgspec.json.Encoder()


class Format(NamedTuple):
    encode: Callable[[Kinds, Page], bytes]
    start: Callable[[Kinds], bytes] = lambda _: b""
    between_pages: bytes = b""
    end: bytes = b""


def _csv_header(kinds: Kinds) -> bytes:
    # Without the byte order mark, Excel reads the file in the computer's legacy encoding.
    return codecs.BOM_UTF8 + _csv_lines([kinds])


def _csv_rows(kinds: Kinds, page: Page) -> bytes:
    for index, kind in enumerate(kinds.values()):
        if kind in (Kind.TEXT, Kind.TEXT_LIST, Kind.LIST):
            page[index] = [None if each is None else literal.guard(each) for each in page[index]]
        elif kind is Kind.BOOLEAN:
            page[index] = [_BOOLEANS[each] for each in page[index]]
    return _csv_lines(zip(*page, strict=True))


def _csv_lines(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def _objects(kinds: Kinds, page: Page) -> Iterator[dict[str, Any]]:
    """As in the API, an id is a string. JavaScript would round a number of 64 bits."""
    for index, kind in enumerate(kinds.values()):
        if kind is Kind.ID:
            page[index] = [None if each is None else str(each) for each in page[index]]
        elif kind is Kind.LIST:
            page[index] = [each and msgspec.Raw(each) for each in page[index]]
    return (dict(zip(kinds, row, strict=True)) for row in zip(*page, strict=True))


def _json_lines(kinds: Kinds, page: Page) -> bytes:
    return _json.encode_lines(_objects(kinds, page))


def _features(kinds: Kinds, page: Page) -> bytes:
    return b",\n".join(_json.encode(_feature(each)) for each in _objects(kinds, page))


def _feature(properties: dict[str, Any]) -> dict[str, Any]:
    point = None
    # With no place, x and y stay among the properties, so that an import clears the old ones.
    if properties.get("x") is not None and properties.get("y") is not None:
        point = {"type": "Point", "coordinates": [properties.pop("x"), properties.pop("y")]}
    return {"type": "Feature", "geometry": point, "properties": properties}


FORMATS = {
    ".csv": Format(_csv_rows, start=_csv_header),
    ".jsonl": Format(_json_lines),
    ".ndjson": Format(_json_lines),
    ".geojson": Format(
        _features,
        start=lambda _: b'{"type":"FeatureCollection","features":[\n',
        between_pages=b",\n",
        end=b"\n]}\n",
    ),
}
"""By the file's extension."""
