"""JSON Lines, and finding the rows in a JSON document.

A document stays text, in pieces of the type Raw, until a row's turn comes. That takes a fraction
of the memory, and lets each row be traced to its line.
"""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import zip_longest
from typing import Any, TextIO

import msgspec
from msgspec import Raw

from shopql.data.errors import ShopqlError
from shopql.data.files.columns import Columns, listed
from shopql.data.files.formats import geodata
from shopql.data.files.formats.record import MAX_DEPTH, Record, nested_record

# A float would round an id that was written with a decimal point.
_decode = msgspec.json.Decoder(float_hook=Decimal).decode
_split = msgspec.json.Decoder(list[Raw] | dict[str, Raw]).decode

_STRING_OR_NAN = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|\bNaN\b')
_is_object, _is_array = re.compile(rb"\{").match, re.compile(rb"\[").match
_holds_objects, _holds_arrays = re.compile(rb"\[\s*\{").match, re.compile(rb"\[\s*\[").match
_is_empty = re.compile(rb"\[\s*\]").match
# Whether an array `features` is empty or holds map features, and not what a shop offers.
_holds_features = re.compile(rb'(?s)\[\s*\]|\[.*?"(?:geometry|properties|attributes)"\s*:').match


def read_lines(text: TextIO, columns: Columns) -> Iterator[Record]:
    lines = ((n, _without_nan(line), None) for n, line in enumerate(text, 1) if line.strip())
    return _records(lines, columns)


def holds_lines(text: TextIO) -> bool:
    filled = (line for line in text if line.strip())
    first, second = next(filled, ""), next(filled, None)
    try:
        return second is not None and _split(_without_nan(first)) is not None
    except (msgspec.DecodeError, RecursionError):
        return False


class Document:
    def __init__(self, text: str, sheet: str | None, table: str) -> None:
        """`sheet` is the path to the rows. Of several arrays, one called `table` needs none."""
        self._json = _without_nan(text)
        try:
            top = _as_tables(msgspec.json.decode(self._json, type=Raw))
            members = _members(top) if _is_object(top) else {}
            has_overpass_header = "osm3s" in members or "version" in members
            self._is_overpass = "elements" in members and has_overpass_header
            if self._is_overpass:
                table = "elements"
            elif _holds_features(members.get("features", b"")):
                table = "features"
            paths = [table] if table in members else _likely_paths(members)
            path = sheet or paths[0]
            self._rows = list(_rows_at(top, path))
            if (not sheet and len(paths) > 1) or (not self._rows and path not in (*members, ".")):
                raise ShopqlError(
                    f"The rows could be at {listed(paths)}. Give their path with --sheet, "
                    "in which . is the whole file, and * is every member or item."
                )
            if path == "features" or self._is_overpass:
                about = {key: _decode(members[key]) for key in members.keys() - {path}}
                geodata.check_answer(about, len(self._rows))
        except (ValueError, RecursionError) as error:
            raise ShopqlError(f"The file is not JSON: {error}{self._place_of(error)}") from None

    def records(self, columns: Columns) -> Iterator[Record]:
        return _records(self._with_lines(), columns, self._is_overpass)

    def _with_lines(self) -> Iterator[tuple[int, bytes, str | None]]:
        line, offset, end = 1, 0, 0
        for raw, key in self._rows:
            start = self._json.find(row := bytes(raw), end)
            if start < 0:  # the rows were put together from columns, and have no line of their own
                start = end = offset = len(self._json)
            line += self._json.count(b"\n", offset, start)
            offset, end = start, start + len(row)
            # Overpass's other elements are just the corners of buildings.
            if not self._is_overpass or b'"tags"' in row:
                yield line, row, key

    def _place_of(self, error: Exception) -> str:
        found = re.search(r"\(byte (\d+)\)", str(error))
        if found is None:
            return ""
        offset = int(found[1])
        line, text = self._json.count(b"\n", 0, offset) + 1, self._json[offset : offset + 20]
        return f", on line {line} at {text.decode(errors='ignore')!r}"


def _without_nan(text: str) -> bytes:
    """Python's programs write NaN for a missing number, although JSON has no such word."""
    json = text.encode()
    return _STRING_OR_NAN.sub(lambda found: found[1] or b"null", json) if b"NaN" in json else json


def _members(value: Raw) -> dict[str, Raw]:
    """An object's members by name, or an array's items by index."""
    parts = _split(value) if _is_object(value) or _is_array(value) else {}
    return parts if isinstance(parts, dict) else {str(n): part for n, part in enumerate(parts)}


def _as_tables(top: Raw) -> Raw:
    """phpMyAdmin writes an array of a header and of tables, which this makes an object of."""
    if not re.match(rb'\[\s*\{[^{}]*"type":\s*"header"', top):
        return top
    header, *parts = map(_members, _members(top).values())
    tables = {str(_decode(p.get("name", b'"data"'))): p["data"] for p in parts if "data" in p}
    return Raw(msgspec.json.encode(tables)) if "version" in header else top


def _likely_paths(members: dict[str, Raw]) -> list[str]:
    arrays = [key for key, value in members.items() if _holds_arrays(value)]
    if len(arrays) < len(members) and _from_columns(members):
        return ["."]
    if {key.lower() for key in members} & {"id", "name", "geometry"}:  # it may be one shop
        return [*_collections(members, "", depth=1), "."]
    return list(_collections(members, "", MAX_DEPTH)) or [*arrays, "."]


def _collections(members: dict[str, Raw], prefix: str, depth: int) -> Iterator[str]:
    """The paths of an object's arrays of objects, or if it has none, those in its own objects.

    An object whose members are all alike may be a collection too, with the rows' ids as its keys.
    If there are arrays within it, that takes more proof: each member must have a name.
    """
    arrays = [prefix + key for key, value in members.items() if _holds_objects(value)]
    yield from arrays
    if not arrays and depth > 1:
        inner = {key: _members(value) for key, value in members.items() if _is_object(value)}
        deeper = [p for k in inner for p in _collections(inner[k], f"{prefix}{k}.", depth - 1)]
        shared = set.intersection(*map(set, inner.values())) if len(inner) > 1 else set()
        if len(members) == len(inner) and ("name" in map(str.lower, shared) if deeper else shared):
            yield prefix + "*"
        yield from deeper


def _rows_at(value: Raw, path: str, key: str | None = None) -> Iterator[tuple[Raw, str | None]]:
    """Each row, with the key that a `*` stood for. An array gives a row for each item. Anything
    else is one row, as is what a last `*` finds."""
    if path in ("", "."):
        rows = _split(value) if _is_array(value) else _from_columns(_members(value)) or [value]
        yield from ((row, key) for row in rows)  # type: ignore[misc]
        return
    for name, member in _members(value).items():
        inner_key = name if _is_object(value) else key
        if path == "*" and not (_holds_objects(member) or _is_empty(member)):
            yield member, inner_key
        elif path.partition(".")[0] == "*":
            yield from _rows_at(member, path[2:], inner_key)
        elif f"{path}.".startswith(f"{name}."):
            yield from _rows_at(member, path[len(name) + 1 :], key)


def _from_columns(members: dict[str, Raw]) -> list[Raw]:
    """The rows, if the object has each column's values by their indexes, as pandas writes them."""
    rows: dict[str, dict[str, Raw]] = {}
    for name, value in members.items():
        column = {} if _holds_objects(value) else _members(value)
        if not "".join(column).isdecimal() or any(map(_is_object, column.values())):
            return []
        if rows and column.keys() != rows.keys():
            return []
        for index, cell in column.items():
            rows.setdefault(index, {})[name] = cell
    return [Raw(msgspec.json.encode(row)) for row in rows.values()]


def _records(
    rows: Iterable[tuple[int, bytes, str | None]], columns: Columns, is_overpass: bool = False
) -> Iterator[Record]:
    """A row that is no object has the columns 0, 1 and so on, unless the first is a header."""
    paths, header = columns.paths, list[str]()
    for index, (line, json, key) in enumerate(rows):
        try:
            row = source = _decode(json)
            if not isinstance(source, dict):
                cells = source if isinstance(source, list) else [source]
                if index == 0 and cells is source and _is_header(cells, columns):
                    header = cells
                    continue
                names = [*header, *map(str, range(len(header), len(cells)))]
                row = dict(zip_longest(names, cells))
            elif "geometry" in row and ("properties" in row or row.get("type") == "Feature"):
                row = geodata.columns_of_feature(source)
            elif is_overpass:
                row = geodata.columns_of_element(source)
        except (ValueError, RecursionError) as error:
            yield Record(line, (), (), str(error))
        else:
            yield nested_record(line, row if key is None else row | {"@key": key}, source, paths)


def _is_header(cells: list[Any], columns: Columns) -> bool:
    are_names = all(isinstance(cell, str) and not cell.isdecimal() for cell in cells)
    return are_names and "name" in columns.fields_named(cells)
