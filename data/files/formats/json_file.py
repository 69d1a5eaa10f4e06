"""JSON Lines, and finding the rows in a JSON document."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any, TextIO

import msgspec
from msgspec import Raw

from shopql.data.errors import ShopqlError
from shopql.data.files.columns import Columns, listed
from shopql.data.files.formats import geodata
from shopql.data.files.formats.record import Record

MAX_DEPTH = 5
"""How far into nested objects rows and columns are looked for. A path in --map may go deeper."""

# A float would round an id that was written with a decimal point.
_decode = msgspec.json.Decoder(float_hook=Decimal).decode
_decode_top = msgspec.json.Decoder(list[Raw] | dict[str, Raw]).decode
_decode_array = msgspec.json.Decoder(list[Raw]).decode
_decode_object = msgspec.json.Decoder(dict[str, Raw]).decode

_STRING_OR_NAN = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|\bNaN\b')
_ARRAY_OF_OBJECTS = re.compile(rb"\[\s*\{")


def read_lines(text: TextIO, columns: Columns) -> Iterator[Record]:
    paths = columns.paths
    for line, content in enumerate(text, 1):
        if content.strip():
            yield _record(line, _without_nan(content.encode()), paths)


def holds_lines(text: TextIO) -> bool:
    filled = (line for line in text if line.strip())
    first, second = next(filled, ""), next(filled, None)
    return second is not None and _record(1, _without_nan(first.encode()), []).fault is None


class Document:
    """An array of objects, an object around such an array, or one object."""

    def __init__(self, json: bytes, sheet: str | None, table: str) -> None:
        """Of several arrays of rows, `sheet` names one. Otherwise one called `table` is taken."""
        self._json = _without_nan(json)
        self._is_overpass = False
        try:
            self._rows = _choose(self._arrays(), sheet, table)
        except (ValueError, RecursionError) as error:
            raise ShopqlError(
                f"The file is not a JSON array or object: {error}{self._place_of(error)}"
            ) from None

    def records(self, columns: Columns) -> Iterator[Record]:
        paths = columns.paths
        line, offset, end = 1, 0, 0
        for row in map(bytes, self._rows):
            start = self._json.index(row, end)
            line += self._json.count(b"\n", offset, start)
            offset, end = start, start + len(row)
            if not self._is_overpass:
                yield _record(line, row, paths)
            elif b'"tags"' in row:  # the other elements are just the corners of buildings
                yield _record(line, row, paths, geodata.columns_of_element)

    def _arrays(self) -> dict[str, list[Raw]]:
        """The arrays that may be the rows, by their paths. The whole document's path is empty."""
        top = _decode_top(self._json)
        if isinstance(top, list):
            return _phpmyadmin_tables(top) if top and _is_phpmyadmin_header(top[0]) else {"": top}
        if "features" in top:
            features = _decode_array(top.pop("features"))
            members = {key: _decode(value) for key, value in top.items()}
            geodata.check_is_in_degrees(members.get("crs"))
            geodata.check_has_all_features(members, len(features))
            return {"features": features}
        if "elements" in top and top.keys() & {"osm3s", "version"}:
            geodata.check_is_whole_answer(_decode(top.get("remark", b"null")))
            self._is_overpass = True
            return {"elements": _decode_array(top["elements"])}
        itself = {"": [Raw(self._json.strip())]}
        if {key.lower() for key in top} & {"id", "name", "geometry"}:
            return dict(_arrays_in(top, "", depth=1)) | itself
        return dict(_arrays_in(top, "", MAX_DEPTH)) or itself

    def _place_of(self, error: Exception) -> str:
        found = re.search(r"\(byte (\d+)\)", str(error))
        if found is None:
            return ""
        offset = int(found[1])
        line, text = self._json.count(b"\n", 0, offset) + 1, self._json[offset : offset + 20]
        return f", on line {line} at {text.decode(errors='ignore')!r}"


def _without_nan(json: bytes) -> bytes:
    """Python's programs write NaN for a missing number, although JSON has no such word."""
    if b"NaN" not in json:
        return json
    return _STRING_OR_NAN.sub(lambda found: found[1] or b"null", json)


def _is_phpmyadmin_header(part: Raw) -> bool:
    members = _decode_object(part) if re.match(rb"\{", part) else {}
    return "version" in members and bytes(members.get("type", b"")) == b'"header"'


def _phpmyadmin_tables(parts: list[Raw]) -> dict[str, list[Raw]]:
    tables = (part for part in map(_decode_object, parts) if "data" in part)
    return {
        str(_decode(each.get("name", b'"data"'))): _decode_array(each["data"]) for each in tables
    }


def _arrays_in(parent: dict[str, Raw], prefix: str, depth: int) -> Iterator[tuple[str, list[Raw]]]:
    """The arrays of objects in an object, or if it has none, those in its own objects."""
    keys = [key for key, value in parent.items() if _ARRAY_OF_OBJECTS.match(value)]
    yield from ((prefix + key, _decode_array(parent[key])) for key in keys)
    if not keys and depth > 1:
        for key, value in parent.items():
            if re.match(rb"\{", value):
                yield from _arrays_in(_decode_object(value), f"{prefix}{key}.", depth - 1)


def _choose(arrays: dict[str, list[Raw]], sheet: str | None, table: str) -> list[Raw]:
    if sheet is not None and sheet not in arrays:
        only = f"only {listed(arrays)}" if any(arrays) else "and needs no --sheet"
        raise ShopqlError(f"--sheet {sheet}: the file has no such table, {only}.")
    if sheet is not None or table in arrays:
        return arrays[table if sheet is None else sheet]
    if len(arrays) > 1:
        choices = (repr(path) if path else "the object itself" for path in arrays)
        raise ShopqlError(
            f"The rows could be {' or '.join(choices)}. "
            "Name them with --sheet, or make the file an array of them."
        )
    return next(iter(arrays.values()), [])


def _record(
    line: int,
    json: bytes,
    paths: list[str],
    columns_of: Callable[[dict[str, Any]], dict[str, Any]] | None = None,
) -> Record:
    try:
        row = source = _decode(json)
        if not isinstance(source, dict):
            raise ValueError("the row is not a JSON object")
        if "geometry" in source and ("properties" in source or source.get("type") == "Feature"):
            row = geodata.columns_of_feature(source)
        elif columns_of:
            row = columns_of(source)
    except (ValueError, RecursionError) as error:
        return Record(line, (), (), str(error))
    if dict in map(type, row.values()):
        row = row | dict(_nested_columns(row, "", MAX_DEPTH)) | row
    for path in paths:
        if path not in row:
            row = row | (_at_path(row, path) or _at_path(source, path))
    return Record(line, tuple(row), list(row.values()))


def _nested_columns(parent: dict[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    for key, value in parent.items():
        yield prefix + key, value
        if type(value) is dict and depth > 1:
            yield from _nested_columns(value, f"{prefix}{key}.", depth - 1)


def _at_path(value: Any, path: str) -> dict[str, Any]:
    """The column for a path such as `photos.0.url`, or none if the row has no such path."""
    for step in path.split("."):
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list) and step.isdecimal():
            value = value[int(step)] if int(step) < len(value) else None
        elif value is not None:
            return {}
    return {path: value}
