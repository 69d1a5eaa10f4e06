"""The folded names of a segment, and finding words in them.

The names lie end to end in one array of UTF-16 code units. Each is padded with at least one zero,
up to a whole number of *slots* of eight units, so no match can run from one name into the next.
Comparing the whole array with a word gives a flag for each unit, and the eight flags of a slot
pack into one byte. Going from matches to rows is thus work for each slot, and not for each unit.

Most names need no such scan. Each has a *signature* of 32 bits, in which every pair of neighbouring
units sets one. A name can hold a word only if its signature has all the bits of the word's.
"""

import unicodedata
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Self

import numpy as np

from shopql.data.search.engine.columns import Array
from shopql.data.search.folding import fold, words_of

SLOT = 8
FIRST_IN_SLOT = 0b1000_0000
FEW_PLACES = 64
"""Once under one place in this many can still match, only those places are looked at."""
FEW_ROWS = 8
"""Once under one row in this many can still match, those rows are copied out and scanned alone."""

WHOLE_NAME, START_OF_NAME, STARTS_OF_WORDS, ANYWHERE = range(4)

# For each code unit, whether it is part of a word: 1, 0, or -1 until a name first has it.
_IN_WORDS = np.full(2**16, -1, np.int8)
_FIRST_SYMBOL_HALF, _LAST_SYMBOL_HALF = 0xD83C, 0xD83E  # U+1F000 to U+1FBFF


class Phrase:
    """What was typed, once folded."""

    def __init__(self, typed: str) -> None:
        self.whole = _units(fold(typed)).tolist()
        # A longer word leaves fewer rows for the next one to scan.
        words = sorted(words_of(typed), key=lambda spellings: -len(spellings[0]))
        self.words = [[_units(each).tolist() for each in spellings] for spellings in words]
        """For each word, the code units of each of its spellings."""
        certain = [first[:-1] if others else first for first, *others in words]
        self.signature = np.bitwise_or.reduce(_pair_bits(_units("\0".join([*certain, ""]))))


class Names:
    def __init__(
        self, text: Array, word_starts: Array, slot_counts: Array, signatures: Array
    ) -> None:
        self.text = text
        """One byte for each unit if that is enough, and otherwise two."""
        self._word_starts = word_starts
        """For each slot, a bit for each of its units that begins a word."""
        self._first_slots = np.append(0, np.cumsum(slot_counts)).astype(np.int32)
        """For each row, and for one more after the last."""
        self._signatures = signatures

    @classmethod
    def of(cls, folded: Sequence[str]) -> Self:
        encoded = [name.encode("utf-16-le") for name in folded]
        slot_counts = [len(name) // (2 * SLOT) + 1 for name in encoded]
        padded = (n.ljust(2 * SLOT * c, b"\0") for n, c in zip(encoded, slot_counts, strict=True))
        text = np.frombuffer(b"".join(padded), "<u2")
        follows_word = np.append(False, _is_in_word(text[:-1]))
        narrowest = text.astype(np.min_scalar_type(text.max()))
        counts = np.array(slot_counts)
        signatures = np.bitwise_or.reduceat(_pair_bits(text), (np.cumsum(counts) - counts) * SLOT)
        return cls(narrowest, np.packbits(~follows_word), counts, signatures)

    @classmethod
    def merge(cls, parts: Sequence[Self], rows: Array) -> "Names":
        """The given rows of the parts, as if those were laid end to end."""
        return cls(
            np.concatenate([each.text for each in parts]),
            np.concatenate([each._word_starts for each in parts]),
            np.concatenate([np.diff(each._first_slots) for each in parts]),
            np.concatenate([each._signatures for each in parts]),
        )._take(rows)

    def __len__(self) -> int:
        return len(self._first_slots) - 1

    def may_hold(self, phrase: Phrase) -> Array:
        """For each row, whether its signature leaves it a chance."""
        has_all_bits: Array = (self._signatures & phrase.signature) == phrase.signature
        return has_all_bits

    def find(self, phrase: Phrase, rows: Array, *, ranked: bool) -> tuple[Array, Array]:
        """Those of `rows` whose names hold every word, and if `ranked`, how well each matches."""
        names, places = self, rows  # `places` are where `rows` are in `names`
        starts_words = np.ones(len(rows), bool)
        for spellings in phrase.words:
            if len(rows) * FEW_ROWS < len(names):
                names, places = names._take(places), np.arange(len(rows))
            matches = reduce(np.bitwise_or, map(names._matches, spellings))
            kept = np.flatnonzero(names._rows_with(matches).take(places))
            rows, places, starts_words = rows.take(kept), places.take(kept), starts_words.take(kept)
            if not len(rows):
                return rows, rows
            if ranked:
                starts_words &= names._rows_with(matches & names._word_starts).take(places)

        ranks = ANYWHERE - starts_words.astype(np.int8)
        if ranked and phrase.words:
            if phrase.words != [[phrase.whole]]:
                matches = names._matches(phrase.whole)
            first_slots = names._first_slots.take(places)
            begun = np.flatnonzero(matches.take(first_slots) >= FIRST_IN_SLOT)
            next_units = names.text.take(first_slots.take(begun) * SLOT + len(phrase.whole))
            ranks[begun] = np.where(next_units == 0, WHOLE_NAME, START_OF_NAME)
        return rows, ranks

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
        return Names(text, self._word_starts.take(slots), counts, self._signatures.take(rows))


def is_narrow(folded: str) -> bool:
    """Whether one byte holds each of the name's units."""
    return folded.isascii() or max(folded) <= "\xff"


def _units(text: str) -> Array:
    return np.frombuffer(text.encode("utf-16-le"), "<u2")


def _pair_bits(text: Array) -> Array:
    """For each unit but the last, the bit that it and the next one set, or none if either is 0."""
    first, second = text[:-1].astype(np.uint32), text[1:].astype(np.uint32)
    mixed = (first << 16 | second) * np.uint32(0x9E3779B1)  # Knuth's multiplicative hash
    bits: Array = ((first != 0) & (second != 0)).astype(np.uint32) << (mixed >> 27)
    return bits


def _is_in_word(text: Array) -> Array:
    """Letters, digits and marks are. So are both halves of a character that takes two units,
    unless it is an emoji or a like symbol, which its first half tells."""
    for unit in set(text[_IN_WORDS.take(text) < 0].tolist()):
        category = unicodedata.category(chr(unit))
        _IN_WORDS[unit] = category[0] in "LNM" or category == "Cs"
    in_word: Array = _IN_WORDS.take(text) > 0
    symbols = np.flatnonzero((text[:-1] >= _FIRST_SYMBOL_HALF) & (text[:-1] <= _LAST_SYMBOL_HALF))
    in_word[symbols + 1] = False
    return in_word
