"""Reading all the plain fields of an object at once: those with no resolver and no subfields.

The result is called the object's projection. If the selection has only plain fields, that is
finished JSON. Otherwise it is a PartialRow, which resolvers then complete.

An object may have a `fingerprint`: bytes that are equal for two objects only if all their
attributes are. Its projection is then remembered under the fingerprint, and so is made only once,
however often the same object is read from Redis again.
"""

from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import msgspec

from shopql.data.util.memo import Memo
from shopql.server.plans.budget import Budget
from shopql.server.plans.getters import Getter

Projections = Memo[bytes, dict[bytes, Any]]
"""Remembered projections, by the shape of the selection and then by fingerprint."""

_NULL = msgspec.Raw(b"null")
_NOTHING: dict[bytes, Any] = {}
_encode = msgspec.json.Encoder().encode


class PartialRow(dict[str, Any]):
    """A projection with a None for each field that a resolver has yet to fill."""

    __slots__ = ("size",)
    size: int


class Projection:
    def __init__(
        self, shape: str, getters: dict[str, Getter | None], remembered: Projections
    ) -> None:
        """`getters` has each key of the selection, with None where a resolver will fill it.

        Projections of equal `shape` give equal results, and share what they remember.
        """
        self.blank = PartialRow(dict.fromkeys(getters))
        self.blank.size = sum(len(key) + 8 for key in getters)
        self._shape = blake2b(shape.encode(), digest_size=16).digest()
        self._remembered = remembered
        self._getters = [(key, getter or _left_for_resolver) for key, getter in getters.items()]
        self._uses = Counter(filter(None, getters.values()))
        self._is_whole = self._uses.total() == len(getters)
        self._has_repeats = self._uses.total() > len(self._uses)

    def of(self, source: Any, budget: Budget) -> Any:
        """Finished JSON or a PartialRow, or None if the executor must go field by field."""
        fingerprint = getattr(source, "fingerprint", None)
        if type(fingerprint) is not bytes:
            return self._project(source, budget)
        projected: Any = self._remembered.get(self._shape, _NOTHING).get(fingerprint)
        if projected is not None:
            return projected
        projected = self._project(source, budget)
        if projected is not None:
            size = len(projected) if self._is_whole else projected.size + 80 * len(projected)
            self._remembered.make_room(len(fingerprint) + size + 300)
            self._remembered.setdefault(self._shape, {})[fingerprint] = projected
        return projected

    def recall(self, source: Any) -> Any:
        """What is remembered for the object, or None."""
        try:
            return self._remembered[self._shape][source.fingerprint]
        except (AttributeError, KeyError, TypeError):
            return None

    def recall_all(self, sources: Sequence[Any], nullable: bool) -> list[Any] | None:
        """The same for a list, if something is remembered for each of its objects."""
        known = self._remembered.get(self._shape, _NOTHING)
        try:
            return [_NULL if s is None and nullable else known[s.fingerprint] for s in sources]
        except (AttributeError, KeyError, TypeError):
            return None

    def _project(self, source: Any, budget: Budget) -> Any:
        try:
            if self._has_repeats:
                values = {get: get(source) for get in self._uses}
                # Aliases can multiply one long text past any limit, so measure before encoding.
                budget.check_room(sum(len(_encode(values[g])) * n for g, n in self._uses.items()))
                row = {key: values.get(get) for key, get in self._getters}
            else:
                row = {key: get(source) for key, get in self._getters}
            json = _encode(row)
        except Exception:
            return None
        if self._is_whole:
            return msgspec.Raw(json)
        partial_row = PartialRow(row)
        partial_row.size = len(json)
        return partial_row


def _left_for_resolver(_: object) -> None:
    return None
