"""How the texts of an own field of the type `list` are kept in one column.

shopql writes a JSON array, in which an item may hold any character. A file, or another program
that writes the column, may also separate the items with commas or semicolons.
"""

import re
from collections.abc import Sequence

import msgspec

MAX_LIST_LENGTH = 10_000
"""The most characters that a list's JSON may have, as the search index reads no more of it."""


def list_as_text(items: Sequence[object]) -> str:
    return msgspec.json.encode(items).decode()


def list_in(text: str) -> list[str] | None:
    """The list that a text spells. Raises ValueError for JSON that is no list of texts or numbers.

    A JSON column may hold its own `null`, which gives None, or a string, which is split.
    """
    try:
        value = _decode(text)
    except (ValueError, RecursionError):
        value = text
    if value is None:
        return None
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, list | dict) for item in items):
        raise ValueError("is JSON, but not a list of texts")
    if isinstance(value, list):
        return [_as_text(item) for item in items if item is not None]
    return [item for part in re.split("[,;]", _as_text(value)) if (item := part.strip())]


def _as_text(item: object) -> str:
    return item if isinstance(item, str) else msgspec.json.encode(item).decode()


# A fraction keeps its digits, so the item 1.50 does not become 1.5.
_decode = msgspec.json.Decoder(float_hook=str).decode
