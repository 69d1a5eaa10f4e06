"""The folded names of a segment, and finding a word in them literally, wherever it stands.

The names lie end to end in one array of UTF-16 code units. Each is padded with at least one zero,
up to a whole number of *slots* of eight units, so no match can run from one name into the next.
Comparing the whole array with a word gives a flag for each unit, and the eight flags of a slot
pack into one byte. Going from matches to rows is thus work for each slot, and not for each unit.

Most names need no such scan. Each has a *signature* of 64 bits, in which every pair of neighbouring
units sets one. A name can hold a word only if its signature has all the bits of the word's.
"""

from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Self

import numpy as np

from shopql.data.search.criteria import MAX_VALUE_LENGTH
from shopql.data.search.engine.columns import Array

SLOT = 8
FEW_PLACES = 64
"""Once under one place in this many can still match, only those places are looked at."""
FEW_ROWS = 8
"""Once under one row in this many can still match, those rows are copied out and scanned alone."""
HANDFUL = 150
"""Python looks through this many names, one by one, in the time that NumPy takes to get going."""


class Literal:
    """A folded word, in the forms that `folding.words_of` gives."""

    def __init__(self, forms: Sequence[str]) -> None:
        self.forms = forms
        certain = forms[0][:-1] if len(forms) > 1 else forms[0]
        self.signature = np.bitwise_or.reduce(_pair_bits(_units(certain)))


class Names:
    def __init__(self, text: Array, slot_counts: Array, signatures: Array) -> None:
        self.text = text
        """One byte for each unit if that is enough, and otherwise two."""
        self._first_slots = np.append(0, np.cumsum(slot_counts)).astype(np.int32)
        """For each row, and for one more after the last."""
        self._signatures = signatures

    @classmethod
    def of(cls, folded: Sequence[str]) -> Self:
        encoded = [name.encode("utf-16-le") for name in folded]
        slot_counts = [len(name) // (2 * SLOT) + 1 for name in encoded]
        padded = (n.ljust(2 * SLOT * c, b"\0") for n, c in zip(encoded, slot_counts, strict=True))
        text = np.frombuffer(b"".join(padded), "<u2")
        narrowest = text.astype(np.min_scalar_type(text.max()))
        counts = np.array(slot_counts)
        signatures = np.bitwise_or.reduceat(_pair_bits(text), (np.cumsum(counts) - counts) * SLOT)
        return cls(narrowest, counts, signatures)

    @classmethod
    def merge(cls, parts: Sequence[Self], rows: Array) -> "Names":
        """The given rows of the parts, as if those were laid end to end."""
        return cls(
            np.concatenate([each.text for each in parts]),
            np.concatenate([np.diff(each._first_slots) for each in parts]),
            np.concatenate([each._signatures for each in parts]),
        )._take(rows)

    def __len__(self) -> int:
        return len(self._first_slots) - 1

    def may_hold(self, word: Literal, rows: Array | slice) -> Array:
        """For each of `rows`, whether its signature leaves it a chance."""
        has_all_bits: Array = (self._signatures[rows] & word.signature) == word.signature
        return has_all_bits

    def hold(self, word: Literal, rows: Array) -> Array:
        """For each of `rows`, whether its name holds the word."""
        if len(rows) <= HANDFUL:
            texts = self._decode(rows)
            by_form = (np.array([form in each for each in texts]) for form in word.forms)
            return reduce(np.bitwise_or, by_form)
        names = self
        if len(rows) * FEW_ROWS < len(self):
            names, rows = self._take(rows), np.arange(len(rows))
        matches = (names._matches(_units(form).tolist()) for form in word.forms)
        return names._rows_with(reduce(np.bitwise_or, matches)).take(rows)

    def sort_keys(self, rows: Array) -> list[str]:
        """What the order NAME goes by. A cursor holds one, so of a long name it is the start."""
        return [each[:MAX_VALUE_LENGTH].rstrip("\0") for each in self._decode(rows)]

    def _decode(self, rows: Array) -> list[str]:
        units, encoding = self.text.data, "latin-1" if self.text.itemsize == 1 else "utf-16-le"
        starts, stops = self._first_slots[rows].tolist(), self._first_slots[rows + 1].tolist()
        spans = zip(starts, stops, strict=True)
        return [str(units[start * SLOT : stop * SLOT], encoding) for start, stop in spans]

    def _matches(self, word: list[int]) -> Array:
        """For each slot, a bit for each of its units at which the word begins."""
        text = self.text
        begins = np.zeros(len(text), bool)
        span = len(text) - len(word)
        if span <= 0 or max(word) >= 256**text.itemsize:
            return np.packbits(begins)

        possible = np.equal(text[:span], word[0], out=begins[:span])
        # Units that lie far apart say the most together, so the rest are taken from the end.
        offsets = list(range(1, len(word)))
        while offsets and np.count_nonzero(possible) * FEW_PLACES > span:
            offset = offsets.pop()
            possible &= text[offset : offset + span] == word[offset]
        if offsets:
            places = np.flatnonzero(possible)
            possible[places] = False
            while offsets and len(places):
                offset = offsets.pop()
                places = places[text.take(places + offset) == word[offset]]
            possible[places] = True
        return np.packbits(begins)

    def _rows_with(self, bits: Array) -> Array:
        """For each row, whether any of its slots has a bit set."""
        found = np.zeros(len(self), bool)
        found[self._row_of_slot.take(np.flatnonzero(bits != 0)).astype(np.intp)] = True
        return found

    @cached_property
    def _row_of_slot(self) -> Array:
        rows = np.arange(len(self), dtype=np.min_scalar_type(len(self)))
        return rows.repeat(np.diff(self._first_slots))

    def _take(self, rows: Array) -> "Names":
        first = self._first_slots.take(rows)
        counts = self._first_slots.take(rows + 1) - first
        moves = first - (np.cumsum(counts) - counts)
        slots = moves.repeat(counts) + np.arange(counts.sum())
        text = self.text.reshape(-1, SLOT).take(slots, axis=0).ravel()
        return Names(text, counts, self._signatures.take(rows))


def is_narrow(folded: str) -> bool:
    """Whether one byte holds each of the name's units."""
    return folded.isascii() or max(folded) <= "\xff"


def _units(text: str) -> Array:
    return np.frombuffer(text.encode("utf-16-le"), "<u2")


def _pair_bits(text: Array) -> Array:
    """For each unit but the last, the bit that it and the next one set, or none if either is 0."""
    first, second = text[:-1].astype(np.uint32), text[1:].astype(np.uint32)
    mixed = (first << 16 | second) * np.uint32(0x9E3779B1)  # Knuth's multiplicative hash
    bits: Array = ((first != 0) & (second != 0)).astype(np.uint64) << (mixed >> 26)
    return bits
