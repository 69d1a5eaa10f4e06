"""What export and import agree on, so that an export is read back exactly.

Every row of an export has the column MARKER. It tells import to take each value as it stands,
and not as a person may have meant it. Its value names the format's version, and then the own
fields with their types: `v1 award:text email:text:private`. If the catalogue hides shops, it ends
with `hidden` or `shown`. Older versions refuse a marker with any of these three words.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

from shopql.data.errors import ShopqlError
from shopql.data.own_fields import KINDS, OwnField

MARKER = "shopql_export"
_VERSION = "v1"
HIDDEN, SHOWN = "hidden", "shown"
_FIELD = re.compile(rf"(\w+):({'|'.join(KINDS)})(:private)?")

# A spreadsheet runs a cell that begins with one of these signs, and takes one that begins with an
# apostrophe for text. It does not always cut the cells where we do: where lists are written with
# semicolons, Excel begins a cell after each semicolon or line break, even within our quotes. So the
# apostrophe goes there too. It also goes before another apostrophe, or it could not be told from
# one of the text's own, and it stands alone for empty text, as an empty cell is no value.
_SIGN = "[-=+@'\"＝＋－＠]"
_RISKY_START = re.compile(rf"{_SIGN}|\s|\Z")
_RISKY_BREAK = re.compile(rf"[;\t\r\n](?= *{_SIGN})")
_GUARDED_BREAK = re.compile(rf"([;\t\r\n])'(?= *{_SIGN})")


def marker_for(fields: Iterable[OwnField]) -> str:
    words = (f"{f.name}:{f.kind}{':private' if f.private else ''}" for f in fields)
    return " ".join([_VERSION, *words])


def fields_in_marker(marker: str) -> list[OwnField]:
    """The own fields that an export has. Their columns are for the catalogue to decide."""
    version, *words = marker.split() or [_VERSION]
    fields = [_FIELD.fullmatch(word) for word in words if word not in (HIDDEN, SHOWN)]
    if version != _VERSION or not all(fields):
        raise ShopqlError(
            f"The column {MARKER} holds {marker!r}, which this version of shopql does not write. "
            "Import the file with the version that exported it."
        )
    return [OwnField(f[1], "", KINDS[f[2]], private=bool(f[3])) for f in fields if f]


@lru_cache(16)
def private_in(marker: str) -> set[str]:
    return {word.partition(":")[0] for word in marker.split() if word.endswith(":private")}


def guard(text: str) -> str:
    """The text as a CSV cell that no spreadsheet runs as a formula."""
    if _RISKY_BREAK.search(text):
        text = _RISKY_BREAK.sub(r"\g<0>'", text)
    return "'" + text if _RISKY_START.match(text) else text


def unguard(cell: str) -> str | None:
    """Undoes `guard`."""
    if "'" not in cell:
        return cell or None
    if cell[0] == "'" and _RISKY_START.match(cell, 1):
        cell = cell[1:]
    return _GUARDED_BREAK.sub(r"\1", cell)
