"""One row of a file, before its values are understood."""

from collections.abc import Sequence
from typing import Any

import msgspec


class Record(msgspec.Struct):
    line: int
    names: tuple[str, ...]
    cells: Sequence[Any]
    """Texts, or where the format has them, also ints, Decimals, booleans, lists, dicts and None."""
    fault: str | None = None
    """Why the row could not be split into cells."""
