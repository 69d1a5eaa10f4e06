"""The folded names of a segment, and finding a word in them literally, wherever it stands.

The names lie end to end as UTF-8. Each is followed by a zero, which no word holds, so no match can
run from one name into the next.

Most names need not be looked through. Each has a *signature*, in which every pair of neighbouring
characters sets a bit. A name can hold a word only if it has all the word's bits.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from shopql.data.search.criteria import MAX_VALUE_LENGTH
from shopql.data.search.engine.columns import Array

SIGNATURE_BITS = 64
"""A usual name sets a fifth of these."""
LONG_NAME_BYTES = 1000
"""A longer name sets nearly all. It is given them unread, or each merge would read it anew."""
NAMES_PER_PASS = 100
"""Python looks through this many names, one by one, while NumPy compares all with one byte."""


class Literal:
    """A folded word, in the forms that `folding.words_of` gives."""

    def __init__(self, forms: Sequence[str]) -> None:
        self.forms = [each.encode() for each in forms]
        certain = forms[0][:-1] if len(forms) > 1 else forms[0]
        self.bits, _ = _pair_bits(certain)


class Names:
    def __init__(self, names: Sequence[bytes]) -> None:
        self._text = b"\0".join([*names, b""])
        self._starts = np.cumsum([0, *(len(each) + 1 for each in names)])
        """For each row, and for one more after the last."""
        short = [each if len(each) <= LONG_NAME_BYTES else b"" for each in names]
        is_set = np.tile([len(each) > LONG_NAME_BYTES for each in names], (SIGNATURE_BITS, 1))
        is_set[_pair_bits(b"\0".join(short).decode())] = True
        self._signatures = np.packbits(is_set, axis=1)
        """They are kept bit by bit, so that a search reads only the few that its word has."""

    def unpack(self) -> list[bytes]:
        return self._text.split(b"\0")[:-1]

    def may_hold(self, word: Literal) -> Array:
        """For each row, whether its signature leaves it a chance."""
        has_all_bits = np.bitwise_and.reduce(self._signatures.take(word.bits, axis=0))
        return np.unpackbits(has_all_bits, count=len(self._starts) - 1).view(bool)

    def hold(self, word: Literal, rows: Array) -> Array:
        """For each of `rows`, whether its name holds the word."""
        return reduce(np.bitwise_or, (self._hold_form(each, rows) for each in word.forms))

    def sort_key(self, row: int) -> str:
        """What the order NAME goes by. A cursor holds one, so of a long name it is the start."""
        name = self._text[self._starts.item(row) : self._starts.item(row + 1) - 1]
        return name.decode()[:MAX_VALUE_LENGTH]

    def _hold_form(self, form: bytes, rows: Array) -> Array:
        if len(rows) <= NAMES_PER_PASS * len(form):
            spans = zip(self._starts[rows].tolist(), self._starts[rows + 1].tolist(), strict=True)
            return np.array([self._text.find(form, start, stop) >= 0 for start, stop in spans])
        text = np.frombuffer(self._text, np.uint8)
        begins = text == form[0]
        for offset in range(1, len(form)):
            begins[:-offset] &= text[offset:] == form[offset]
        holds = np.zeros(len(self._starts), bool)
        holds[self._starts.searchsorted(begins.nonzero()[0], "right") - 1] = True
        return holds.take(rows)


def _pair_bits(text: str) -> tuple[Array, Array]:
    """For each pair of neighbouring characters in a name, its bit and the name's row."""
    points = np.frombuffer(text.encode("utf-32-le"), "<u4")
    first, second = points[:-1], points[1:]
    mixed = (first << 16 | second) * np.uint32(0x9E3779B1)  # Knuth's multiplicative hash
    is_pair = (first != 0) & (second != 0)
    return mixed[is_pair] // (2**32 // SIGNATURE_BITS), (first == 0).cumsum()[is_pair]
