"""A dictionary of things that can be worked out again, bounded in bytes."""

from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Memo(dict[K, V]):
    """Empties itself when it is full, instead of evicting, so that a hit costs no bookkeeping.

    Add to it with `keep`, giving the size of the entry in bytes.
    """

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.used_bytes = 0

    def keep(self, key: K, value: V, size: int) -> None:
        if size <= self.max_bytes:
            self.charge(size)
            self[key] = value

    def charge(self, size: int) -> None:
        """Counts `size` more bytes, for a new entry or one that has grown."""
        self.used_bytes += size
        if self.used_bytes > self.max_bytes:
            self.clear()
            self.used_bytes = size
