"""Reading a cell as text, a list of images, opening hours or a boolean."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import msgspec

from shopql.data.lists import list_as_text, list_in
from shopql.data.sql.writes.write_rules import join_urls

NO_TEXT = {"", "null", "NULL", "\\N"}
"""How databases and scripts write that an optional text has no value."""

_NO_NUMBER = {"", "null", "none", "nan", "na", "n/a", "#n/a", "\\n", "-"}
_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False),
}
_JSON_ARRAY = re.compile(r"\s*\[\s*[\"'\]]")
# Commas separate URLs, but image CDNs also put them within one, as in `/w_300,h_200/a.jpg`.
_URL = re.compile(
    r"""\s*+(
        (?:https?://|//|data:) [^,]*+ (?:                       # A whole URL goes on past a comma,
            (?<!\.(?:jpg|png|gif|svg)) (?<!\.(?:jpeg|webp|avif))  # unless it has its ending,
            , (?![\s/,]|https?:|data:) [^,]++                   # or a space or an address follows.
        )*+ | [^,]*+
    ),""",
    re.IGNORECASE | re.VERBOSE,
)
_encode = msgspec.json.Encoder(decimal_format="number").encode


def is_missing(cell: Any) -> bool:
    """For numbers, times and booleans. In a text column, most of these words are text."""
    if isinstance(cell, str):
        return cell.strip().lower() in _NO_NUMBER
    return cell is None or cell == []


def name(cell: Any) -> str | None:
    """Text in which no word stands for "no value", as a shop may well be called Null."""
    if type(cell) is str:
        return cell or None
    if cell is None or cell == []:  # Amap writes an empty array for a missing text
        return None
    if type(cell) in (int, Decimal):
        return str(cell)
    raise ValueError("must be text")


def optional(cell: Any) -> str | None:
    if type(cell) is str:
        return None if cell in NO_TEXT else cell
    return name(cell)


def anything(cell: Any) -> str | None:
    """For an own field, which keeps a boolean, an array or an object as its JSON."""
    if type(cell) in (bool, list, dict) and cell != []:
        try:
            return _encode(cell).decode()
        except TypeError:
            raise ValueError("has a part that is binary") from None
    return optional(cell)


def hours(cell: Any) -> str | None:
    """Text, an array of texts, or an object that has a text for each day."""
    if type(cell) is dict:
        cell = [f"{day} {span}" for day in cell if (span := optional(cell[day]))]
    if type(cell) is list:
        return "; ".join(filter(None, map(optional, cell))) or None
    return optional(cell)


def images(cell: Any) -> str | None:
    cell = _as_array(cell)
    if not isinstance(cell, list):
        joined = optional(cell)
        return joined and join_urls([url.rstrip() for url in _URL.findall(f"{joined},")])
    if not all(isinstance(image, str) for image in cell):
        raise ValueError("must be a list of texts")
    return join_urls(cell) or None


def items(read_text: Callable[[Any], str | None], cell: Any) -> str | None:
    """An own field's list, from an array or from text that is split at commas and semicolons."""
    text = "[]" if cell == [] else read_text(cell)
    _as_array(text)  # a broken array would be split, with its brackets and quotes left in the items
    found = None if text is None else list_in(text)
    return None if found is None else list_as_text(found)


def _as_array(cell: Any) -> Any:
    """The array that a cell's text spells, or else the cell as it is."""
    if not (isinstance(cell, str) and _JSON_ARRAY.match(cell)):
        return cell
    try:
        return msgspec.json.decode(cell)
    except (ValueError, RecursionError):
        raise ValueError("begins like a JSON array, but is none") from None


def boolean(cell: Any) -> bool | None:
    if is_missing(cell):
        return None
    if (word := str(cell).strip().lower()) not in _BOOLEANS:
        raise ValueError("must be true or false, yes or no, or 1 or 0")
    return _BOOLEANS[word]
