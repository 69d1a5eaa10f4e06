"""Reading all the plain fields of an object at once: those with no resolver and no subfields.

An object may have a `fingerprint`: bytes that are equal only if all its attributes are. Its
projection is then remembered by that, so it is made once however often the object is read anew.
"""

from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import msgspec

from shopql.data.util.memo import Memo
from shopql.server.plans.budget import Budget
from shopql.server.plans.readers import Reader

Projections = Memo[bytes, dict[bytes, Any]]
"""By a selection's shape, and then by fingerprint."""

_NULL = msgspec.Raw(b"null")
_NOTHING: dict[bytes, Any] = {}
_encode = msgspec.json.Encoder().encode


class Gapped(dict[str, Any]):
    """A projection with a None for each field that a resolver has yet to fill."""

    __slots__ = ("size",)
    size: int


class Projection:
    def __init__(
        self, shape: str, readers: dict[str, Reader | None], remembered: Projections
    ) -> None:
        """`readers` has each key of the selection, with None where a resolver will fill it.

        Projections of equal `shape` give equal results, and share what they remember.
        """
        self.blank = Gapped(dict.fromkeys(readers))
        self.blank.size = sum(len(key) + 8 for key in readers)
        self._shape = blake2b(shape.encode(), digest_size=16).digest()
        self._remembered = remembered
        self._readers = [(key, reader or _gap) for key, reader in readers.items()]
        self._uses = Counter(filter(None, readers.values()))
        self._is_whole = self._uses.total() == len(readers)
        self._has_repeats = self._uses.total() > len(self._uses)

    def of(self, source: Any, budget: Budget) -> Any:
        """Finished JSON, or Gapped. None if a field fails or otherwise needs the executor."""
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
                values = {read: read(source) for read in self._uses}
                # Aliases can multiply one long text past any limit, so measure before encoding.
                budget.check_room(sum(len(_encode(values[r])) * n for r, n in self._uses.items()))
                row = {key: values.get(read) for key, read in self._readers}
            else:
                row = {key: read(source) for key, read in self._readers}
            json = _encode(row)
        except Exception:
            return None
        if self._is_whole:
            return msgspec.Raw(json)
        gapped = Gapped(row)
        gapped.size = len(json)
        return gapped


def _gap(_: object) -> None:
    return None
