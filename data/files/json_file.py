"""JSON, JSON Lines and GeoJSON."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, TextIO

import msgspec

from shopql.data.errors import ShopqlError
from shopql.data.files.columns import POINT
from shopql.data.files.record import Record

# A float would round an id that was written with a decimal point.
_decode = msgspec.json.Decoder(float_hook=Decimal).decode
_decode_top = msgspec.json.Decoder(list[msgspec.Raw] | dict[str, msgspec.Raw]).decode


def read_lines(text: TextIO) -> Iterator[Record]:
    for line, content in enumerate(text, 1):
        if content.strip():
            yield _record(line, content)


def read(text: TextIO) -> Iterator[Record]:
    """An array of objects, an object around such an array, one object, or one on each line."""
    if _holds_lines(text):
        yield from read_lines(text)
        return
    document = text.read().encode()
    try:
        items = _items(document)
    except (ValueError, RecursionError) as error:
        raise ShopqlError(
            f"The file is not a JSON array or object: {error}{_place_of(error, document)}"
        ) from None
    line, offset, end = 1, 0, 0
    for item in map(bytes, items):
        start = document.index(item, end)
        line += document.count(b"\n", offset, start)
        offset, end = start, start + len(item)
        yield _record(line, item)


def _place_of(error: Exception, document: bytes) -> str:
    found = re.search(r"\(byte (\d+)\)", str(error))
    if found is None:
        return ""
    offset = int(found[1])
    line, text = document.count(b"\n", 0, offset) + 1, document[offset : offset + 20]
    return f", on line {line} at {text.decode(errors='ignore')!r}"


def _holds_lines(text: TextIO) -> bool:
    filled = (line for line in text if line.strip())
    first, second = next(filled, ""), next(filled, None)
    text.seek(0)
    return second is not None and _record(1, first).fault is None


def _items(document: bytes) -> list[msgspec.Raw]:
    top = _decode_top(document)
    if isinstance(top, list):
        return top
    if "features" in top:
        return msgspec.json.decode(top["features"], type=list[msgspec.Raw])
    arrays = [key for key, value in top.items() if re.match(rb"\[\s*\{", value)]
    is_row = {key.lower() for key in top} & {"id", "name", "geometry"}
    if len(arrays) + bool(is_row) > 1:
        choices = [*map(repr, arrays), *(["the object itself"] if is_row else [])]
        raise ShopqlError(
            f"The rows could be {' or '.join(choices)}. Make the file an array of them."
        )
    if arrays:
        return msgspec.json.decode(top[arrays[0]], type=list[msgspec.Raw])
    return [msgspec.Raw(document.strip())]


def _record(line: int, json: str | bytes) -> Record:
    try:
        row = _decode(json)
        if not isinstance(row, dict):
            raise ValueError("the row is not a JSON object")
        if "geometry" in row and ("properties" in row or row.get("type") == "Feature"):
            row = _flatten(row)
    except (ValueError, RecursionError) as error:
        return Record(line, (), (), str(error))
    return Record(line, tuple(row), list(row.values()))


def _flatten(feature: dict[str, Any]) -> dict[str, Any]:
    properties = feature.get("properties") or {}
    if not isinstance(properties, dict):
        raise ValueError("the feature's properties are not an object")
    # Many tools number their features from 0, and taking that for an id would overwrite shops.
    own_id = {"feature.id": feature["id"]} if "id" in feature else {}
    match feature["geometry"]:
        case None:
            return properties | own_id
        case {"type": "Point", "coordinates": [x, y, *_]}:
            return properties | own_id | dict(zip(POINT, (x, y), strict=True))
        case _:
            raise ValueError("the feature's geometry is not a point")
