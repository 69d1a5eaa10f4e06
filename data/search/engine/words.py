"""One text for each row, and finding the rows in which a word begins with given letters.

The texts lie end to end as UTF-8, without their spaces and gaps. So `burgerbarn` is found in
"Burger Barn" just as `burger` is. The places at which words begin are sorted by the eight bytes
that follow, so all the matches of what was typed lie side by side, and bisection finds them.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from shopql.data.search.engine.columns import Array
from shopql.data.search.engine.spelling import GAP, without_umlauts

# How well a text matches is its *grade*, and lower is better. It is a sum of these two bits.
LATER_WORD = 1
"""The match does not begin where the text does."""
UNFINISHED = 2
"""The match ends in the middle of a word."""
NO_MATCH = 255

KEY_BYTES = 8

# No match runs past one of these, which both come before the space and all letters.
_END_OF_SPELLING, _END_OF_TEXT = b"\t", b"\n"
_SPACE, _GAP = ord(" "), GAP.encode()
_NOWHERE = np.arange(0)


class Words:
    def __init__(self, texts: Sequence[bytes]) -> None:
        self.size = len(texts)
        self._codes: Array | None = None
        """Where most rows repeat a text, each is kept once, and this says which a row has."""
        distinct = dict.fromkeys(texts)
        if 2 * len(distinct) < len(texts):
            codes = {text: code for code, text in enumerate(distinct)}
            self._codes = np.array([codes[text] for text in texts], np.min_scalar_type(len(codes)))
            texts = list(distinct)
        self._count = len(texts)

        # The padding lets a whole key be read at any place.
        whole = _END_OF_TEXT.join([b"", *texts, _END_OF_TEXT * KEY_BYTES])
        self._letters = whole.translate(None, b" " + _GAP)
        self._keys = np.ndarray(len(self._letters) - KEY_BYTES + 1, ">u8", self._letters, strides=1)
        """For each place, the eight bytes from there on as one number. Nothing is copied."""
        self._breaks = _breaks_in(whole.replace(_GAP, b" "))
        """A bit for each byte of `_letters`, which is set unless it goes on with a word."""
        self._spaces = _breaks_in(whole.replace(_GAP, b""))
        """The same if words with only gaps between them, as in `saint-germain`, count as one."""

    @classmethod
    def of(cls, rows: Sequence[Sequence[str]]) -> Self:
        """Each row has any number of spellings, and matches if one of them does."""
        separator = _END_OF_SPELLING.decode()
        return cls([separator.join(row).encode() for row in rows])

    def unpack(self) -> list[bytes]:
        """Each row's text, with its spaces and gaps put back."""
        starts = self._word_starts()
        between = np.where(_bits_at(self._spaces, starts), _SPACE, ord(_GAP))
        spaced = np.insert(np.frombuffer(self._letters, np.uint8), starts, between)
        texts = spaced.tobytes().split(_END_OF_TEXT)[1 : self._count + 1]
        return texts if self._codes is None else [texts[code] for code in self._codes.tolist()]

    @cached_property
    def in_order(self) -> tuple[Array, Array]:
        """Where each word begins, in order, and whose it is.

        This waits until it is needed, as most segments are merged away before anyone searches them.
        """
        starts = self._word_starts()
        is_end = np.frombuffer(self._letters, np.uint8) == ord(_END_OF_TEXT)
        owners = np.flatnonzero(is_end).searchsorted(starts) - 1
        order = self._keys[starts].astype(np.uint64).argsort()
        return (
            starts[order].astype(np.min_scalar_type(len(self._letters))),
            owners[order].astype(np.min_scalar_type(self._count)),
        )

    def grade(self, best: Array, letters: str, *, may_be_unfinished: bool, worse: int = 0) -> None:
        """Lowers each row's grade in `best` to that of its match, with the bits of `worse` set."""
        # Without its umlauts it must be a whole word, or `blue` would find every "Blum".
        for spelling in {letters, without_umlauts(letters)}:
            word = spelling.encode()
            places, owners = self._matches(word)
            if len(places):
                is_finished = _bits_at(self._breaks, places + len(word))
                is_later = np.frombuffer(self._letters, np.uint8).take(places - 1) > _SPACE
                unfinished = UNFINISHED if may_be_unfinished and spelling == letters else NO_MATCH
                found = is_later * np.uint8(LATER_WORD) | (1 - is_finished) * unfinished | worse
                grades = np.full(self._count, NO_MATCH, np.uint8)
                np.minimum.at(grades, owners.astype(np.intp), found)
                np.minimum(best, self._by_row(grades), out=best)

    def have_start(self, letters: str) -> Array:
        """For each row, whether it would get a grade if the word may be unfinished. That takes less
        work than to say which grade."""
        found = np.zeros(self._count, bool)
        found.put(self._matches(letters.encode())[1], True)
        if (plain := without_umlauts(letters)) != letters:
            places, owners = self._matches(word := plain.encode())
            found.put(owners[_bits_at(self._breaks, places + len(word)) != 0], True)
        return self._by_row(found)

    def have_word(self, letters: str, *, among: Array | bool = True) -> bool:
        """Whether any of these rows gave this very word to the vocabulary. A row can get a grade
        without that, by several words together or another spelling."""
        places, owners = self._matches(word := letters.encode())
        if not len(places):
            return False
        found = np.zeros(self._count, bool)
        for breaks in (self._breaks, self._spaces):
            is_one_word = _bits_at(breaks, places) & _bits_at(breaks, places + len(word))
            for offset in range(1, len(word)):
                is_one_word &= ~_bits_at(breaks, places + offset)
            found.put(owners[is_one_word != 0], True)
        return bool((self._by_row(found) & among).any())

    def _by_row(self, by_text: Array) -> Array:
        return by_text if self._codes is None else by_text.take(self._codes)

    def _matches(self, word: bytes) -> tuple[Array, Array]:
        """Each place at which a word begins with these bytes, and whose it is."""
        (starts, owners), head = self.in_order, word[:KEY_BYTES]
        lowest, highest = (int.from_bytes(head.ljust(KEY_BYTES, end)) for end in (b"\0", b"\xff"))
        low = bisect_left(starts.data, lowest, key=self._keys.item)
        if not word or low == len(starts) or self._keys.item(starts.item(low)) > highest:
            return _NOWHERE, _NOWHERE
        high = bisect_right(starts.data, highest, low, key=self._keys.item)
        places, owners = starts[low:high].astype(np.intp), owners[low:high]
        for offset in range(KEY_BYTES, len(word), KEY_BYTES):
            offset = min(offset, len(word) - KEY_BYTES)  # the last key overlaps the one before
            agrees = self._keys[places + offset] == int.from_bytes(word[offset:][:KEY_BYTES])
            places, owners = places[agrees], owners[agrees]
            if not len(places):
                break
        return places, owners

    def _word_starts(self) -> Array:
        letters = np.frombuffer(self._letters, np.uint8)
        is_break = np.unpackbits(self._breaks, count=len(letters), bitorder="little").view(bool)
        return np.flatnonzero(is_break & (letters > _SPACE))


def _breaks_in(text: bytes) -> Array:
    """A bit for each byte but the spaces, which is set unless it and the one before are letters."""
    spaced = np.frombuffer(text, np.uint8)
    is_letter = spaced > _SPACE
    is_within_word = is_letter & np.roll(is_letter, 1)
    return np.packbits(~is_within_word[spaced != _SPACE], bitorder="little")


def _bits_at(bits: Array, places: Array) -> Array:
    chosen: Array = bits.take(places >> 3) >> (places.astype(np.uint8) & 7) & 1
    return chosen
