"""Reading a cell as a longitude, which is x, or a latitude, which is y, or as both."""

import re
from contextlib import suppress
from typing import Any

from shopql.data.files.formats.geodata import IN_DEGREES
from shopql.data.files.values.numbers import in_ascii, plain_number
from shopql.data.files.values.texts import is_missing

_SIGNS = {"x": {"E": 1, "W": -1}, "y": {"N": 1, "S": -1}}
_PART = r"([0-9]+(?:[.,][0-9]+)?) ?"
_SPELT = re.compile(
    rf"""([-NSEW]?) ?{_PART}(?:[°º] ?(?:{_PART}['′] ?(?:{_PART}(?:["″]|''))?)?)? ?([NSEW]?)"""
)
_PAIR = re.compile(r"(?:SRID=([0-9]{1,9});)?(POINT ?(?:ZM?|M)? ?)?[(\[]?([^()\[\]]*)[)\]]?")
_BETWEEN_HALVES = (";", ", ", ",", " ", r"(?<=[NSEW]) (?=\d)", r" (?=[NSEW] ?\d)")
_PROJECTED = "looks projected, and must be in degrees; ogr2ogr -t_srs EPSG:4326 converts a file"


def coordinate(axis: str, cell: Any) -> float | None:
    """In degrees, such as `-0.12`, `0.12W` or `0°7'12"W`."""
    try:
        degrees = plain_number(cell)
    except ValueError:
        degrees = _spelt(axis, in_ascii(str(cell)).upper())
    if degrees and abs(degrees) > 360:
        raise ValueError(_PROJECTED)
    if degrees and axis == "y" and 90 < abs(degrees) <= 180:
        raise ValueError("is too large for a latitude; if x and y are swapped, say so with --map")
    return degrees


def half_of_pair(order: tuple[str, ...], axis: str, cell: Any) -> float | None:
    """One of two coordinates in a cell, such as `120.15,30.31` or `POINT (120.15 30.31)`."""
    return None if is_missing(cell) else coordinate(axis, _halves(cell)[order.index(axis)])


def orders_of_pair(cell: Any) -> list[str]:
    """Which of `x,y` and `y,x` the cell could be. A number such as 12,5 is no pair."""
    text, orders = str(cell).upper(), []
    for order in [("x", "y")] if "POINT" in text else [("x", "y"), ("y", "x")]:
        with suppress(ValueError):
            if re.search("[.°]", text) and all(half_of_pair(order, axis, cell) for axis in order):
                orders.append(",".join(order))
    return orders


def _spelt(axis: str, text: str) -> float:
    parts = _SPELT.fullmatch(text)
    if parts is None:
        hint = " (--map x,y=COLUMN or y,x=COLUMN reads a pair)" if orders_of_pair(text) else ""
        raise ValueError(f"must be a number{hint}")
    before, *numbers, after = parts.groups()
    degrees, minutes, seconds = (plain_number(each) or 0 for each in numbers)
    sign = (_SIGNS[axis] | {"": 1, "-": -1}).get(before + after)
    if sign is None or max(minutes, seconds) >= 60:
        raise ValueError(f"must be degrees with a sign, or with {' or '.join(_SIGNS[axis])}")
    return sign * (degrees + minutes / 60 + seconds / 3600)


def _halves(cell: Any) -> list[Any]:
    if isinstance(cell, str) and (parts := _PAIR.fullmatch(in_ascii(cell).upper())):
        system, point, inner = parts.groups()
        if system and int(system) not in IN_DEGREES:
            raise ValueError(_PROJECTED)
        if point and len(numbers := inner.split()) > 2 and "," not in inner:
            return numbers[:2]  # the rest are a height or a measure
        splits = (re.split(mark, inner.strip()) for mark in _BETWEEN_HALVES)
        cell = next((halves for halves in splits if len(halves) == 2), None)
    if not isinstance(cell, list) or len(cell) != 2:
        raise ValueError("must be two numbers, such as 120.15,30.31")
    return cell
