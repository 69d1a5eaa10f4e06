"""Matching the `name` of a search.

A name holds a typed word if it has it literally, anywhere (see `names`), or if one of its words
begins with it in some spelling (see `words`).
"""

import numpy as np

from shopql.data.search.engine.columns import Array
from shopql.data.search.engine.names import Literal
from shopql.data.search.engine.segment import Segment
from shopql.data.search.engine.spelling import joined, spell
from shopql.data.search.engine.words import LATER_WORD, NO_MATCH
from shopql.data.search.folding import words_of

WHOLE_NAME, START_OF_NAME, STARTS_OF_WORDS, ANYWHERE = range(4)


class NameSearch:
    def __init__(self, typed: str) -> None:
        self._whole = joined(spell(typed))
        # A longer word leaves fewer rows for the next one to look through.
        words = sorted(words_of(typed), key=lambda forms: -len(forms[0]))
        # A word of punctuation alone has no letters, and can only be found literally.
        self._words = [
            (Literal(forms), joined(spell(forms[0])) if any(map(str.isalnum, forms[0])) else "")
            for forms in words
        ]

    def narrow(self, segment: Segment, passes: Array, *, ranked: bool) -> Array | None:
        """Clears the flags in `passes` of the rows whose names lack a word.

        If `ranked` and the rest differ in how well they fit, it gives a rank for each row.
        """
        # Starts of words and signatures are cheap, and leave few names to look through.
        starts = []
        for literal, letters in self._words:
            starts.append(segment.name_words.have_start(letters))
            passes &= starts[-1] | segment.names.may_hold(literal)
            if not passes.any():
                return None
        for (literal, _), has_start in zip(self._words, starts, strict=True):
            if len(unsure := (passes & ~has_start).nonzero()[0]):
                passes[unsure] = segment.names.hold(literal, unsure)
        return self._ranks(segment, starts) if ranked and starts and passes.any() else None

    def _ranks(self, segment: Segment, starts: list[Array]) -> Array:
        grades = np.full(len(segment.ids), NO_MATCH, np.uint8)
        segment.name_words.grade(grades, self._whole, may_be_unfinished=True)
        begun = np.flatnonzero((grades & LATER_WORD) == 0)
        is_whole = (segment.name_lengths.take(begun, axis=1) == len(self._whole)).any(axis=0)
        ranks: Array = ANYWHERE - np.all(starts, axis=0).view(np.int8)
        ranks[begun] = START_OF_NAME - is_whole
        return ranks
