"""Reading all the plain fields of an object at once: those with no resolver and no subfields.

The result is called the object's projection. If the selection has only plain fields, that is
finished JSON. Otherwise it is a PartialRow, which resolvers then complete.
"""

from collections import Counter
from typing import Any

import msgspec

from shopql.server.plans.budget import Budget
from shopql.server.plans.getters import Getter

FEW_FIELDS = 50
MAX_ROW_BYTES = 2**18
"""A longer row is made field by field, which can pause."""

_encode = msgspec.json.Encoder().encode


def encode_to_keep(value: Any) -> bytes:
    """msgspec's own result takes up to half as much memory again as its length, so it is copied."""
    return bytes(memoryview(_encode(value)))


class PartialRow(dict[str, Any]):
    """A projection with a None for each field that a resolver has yet to fill."""

    __slots__ = ("size",)
    size: int


class Projection:
    def __init__(self, getters: dict[str, Getter | None]) -> None:
        """`getters` has each key of the selection, with None where a resolver will fill it."""
        self.blank = PartialRow(dict.fromkeys(getters))
        self.blank.size = sum(len(key) + 8 for key in getters)
        self._getters = [(key, getter or _left_for_resolver) for key, getter in getters.items()]
        self._uses = Counter(filter(None, getters.values()))
        self._is_whole = self._uses.total() == len(getters)
        self._has_repeats = self._uses.total() > len(self._uses)
        self.is_quick = self._is_whole and not self._has_repeats and len(getters) <= FEW_FIELDS
        """Whether it gives the finished JSON, in too short a time to need pacing."""

    def of(self, source: Any, budget: Budget) -> Any:
        """Finished JSON or a PartialRow, or None if the executor must go field by field."""
        try:
            if self._has_repeats:
                values = {get: get(source) for get in self._uses}
                # Aliases can multiply one long text past any limit, so measure before encoding.
                size = sum(len(_encode(values[get])) * uses for get, uses in self._uses.items())
                budget.check_bytes_left(size)
                if size > MAX_ROW_BYTES:
                    return None
                row = {key: values.get(get) for key, get in self._getters}
            else:
                row = {key: get(source) for key, get in self._getters}
            json = encode_to_keep(row)
        except Exception:
            return None
        if self._is_whole:
            return json
        partial_row = PartialRow(row)
        partial_row.size = len(json)
        return partial_row


def _left_for_resolver(_: object) -> None:
    return None
