"""Matching the `text` of a search: which shops a person may mean, and how well each fits.

1. Each typed word is looked up in every searched field, which gives each shop a grade for it.
2. A word that no shop has is looked up again, as each word that it may be a typo of.
3. If no shop has all the words, some are dropped.
4. The shops that have all the remaining words are ranked by their grades.

No filter has a say in this, so a text means the same whichever filters are set beside it.
"""

import math
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from shopql.data.search.criteria import Question, Reading, typed_words
from shopql.data.search.engine.columns import Array
from shopql.data.search.engine.index import Index
from shopql.data.search.engine.segment import Segment
from shopql.data.search.engine.spelling import joined, spell
from shopql.data.search.engine.words import LATER_WORD, NO_MATCH, Words

MAX_CORRECTIONS = 48
"""For all of a text's typos together, as each is a search of its own."""
MIN_KEPT_BYTES = 3
"""Words are dropped only if this much is left: three Latin letters, or one Chinese character.
Otherwise any nonsense would find something by one stray letter."""

# These add to the grades that `words` gives.
OUTSIDE_NAME = 4
TYPO = 8
_ELSEWHERE = OUTSIDE_NAME | LATER_WORD  # only in a name is the first word worth more

NOT_FOUND = -1
# A shop's rank is a sum of penalties, lowest first. Each of these outweighs all that the ones
# after it can add up to in MAX_TEXT_WORDS words. The lightest are the grades of `words`.
TYPO_PENALTY, OUTSIDE_NAME_PENALTY, PART_OF_NAME_PENALTY = 4096, 128, 64
_PENALTIES = np.array(
    [
        grade // TYPO * TYPO_PENALTY
        + bool(grade & OUTSIDE_NAME) * OUTSIDE_NAME_PENALTY
        + grade % OUTSIDE_NAME
        for grade in range(NO_MATCH)
    ],
    np.int32,
)


class TextMatches(NamedTuple):
    ranks: dict[Segment, Array]
    """For each row, its rank or NOT_FOUND."""
    reading: Reading
    searched_for: str | None


class _Correction(NamedTuple):
    word: str
    typos: int
    rows: Array


@dataclass
class _Word:
    typed: str
    letters: str
    grades: Array
    """One for each row of `_Shops`."""
    corrections: list[_Correction] = field(default_factory=list)


def match_text(index: Index, text: str, question: Question) -> TextMatches | None:
    """None if the text has no letters, or the index no shops."""
    spelled = [(each, letters) for each in typed_words(text) if (letters := joined(spell(each)))]
    if not spelled or not index.segments:
        return None
    shops, reading = _Shops(index, question), question.reading
    words = _look_up(shops, spelled)

    if reading:
        misspelt = [n for n in range(len(words)) if n in reading.corrected]
    else:
        misspelt = [n for n, word in enumerate(words) if word.grades.min() == NO_MATCH]
    for n in misspelt:
        _correct(words[n], shops, index, MAX_CORRECTIONS // len(misspelt))

    dropped = reading.dropped if reading else _fewest_to_drop(words, shops)
    kept = [word for n, word in enumerate(words) if n not in dropped] or words
    is_found = _have_all(kept)
    rows = np.flatnonzero(is_found)
    ranks = np.full(len(is_found), NOT_FOUND, np.int32)
    penalties = sum(_PENALTIES.take(word.grades.take(rows)) for word in kept)
    ranks[rows] = penalties + ~_is_whole_name(kept, shops, rows) * np.int32(PART_OF_NAME_PENALTY)
    searched = [_as_searched(word, is_found) for word in kept]
    is_as_typed = searched == [word.typed for word in words]
    return TextMatches(
        {segment: ranks[span] for segment, span in shops.spans.items()},
        Reading(misspelt, dropped),
        None if is_as_typed else " ".join(searched),
    )


class _Shops:
    """The rows of all the segments, laid end to end, as the asker may see them."""

    def __init__(self, index: Index, question: Question) -> None:
        ends = [0, *accumulate(len(each.ids) for each in index.segments)]
        spans = (slice(start, stop) for start, stop in pairwise(ends))
        self.spans = dict(zip(index.segments, spans, strict=True))
        self._types = index.type_names
        self._unsearched = [] if question.is_staff else question.private_columns
        self._visible = np.hstack([each.visible(to_staff=question.is_staff) for each in self.spans])
        """No other row may play a part, not even in how a text is read."""
        self.name_lengths = np.hstack([each.name_lengths for each in self.spans])

    def grades(self, letters: str, *, may_be_unfinished: bool, only_names: bool = False) -> Array:
        """For each row, the grade of its best match in any field."""
        grade = partial(Words.grade, letters=letters, may_be_unfinished=may_be_unfinished)
        best = np.full(len(self._visible), NO_MATCH, np.uint8)
        of_types = np.full(self._types.words.size, NO_MATCH, np.uint8)
        if not only_names:
            grade(self._types.words, of_types, worse=_ELSEWHERE)
        has_types = (of_types != NO_MATCH).any()
        for segment, span in self.spans.items():
            if has_types:
                best[span] = self._types.by_shop(of_types, segment.labels["type_id"])
            grade(segment.name_words, best[span])
            for words in () if only_names else self._others(segment):
                grade(words, best[span], worse=_ELSEWHERE)
        best |= ~self._visible * np.uint8(NO_MATCH)
        return best

    def have_word(self, word: str) -> bool:
        """Whether the vocabulary would have the word if it knew only what the asker may see."""
        return self._types.words.have_word(word) or any(
            words.have_word(word, among=self._visible[span])
            for segment, span in self.spans.items()
            for words in (segment.name_words, *self._others(segment))
        )

    def _others(self, segment: Segment) -> list[Words]:
        return [words for column, words in segment.words.items() if column not in self._unsearched]


def _look_up(shops: _Shops, spelled: list[tuple[str, str]]) -> list[_Word]:
    count = len(spelled)
    words = [
        _Word(typed, letters, shops.grades(letters, may_be_unfinished=n == count - 1))
        for n, (typed, letters) in enumerate(spelled)
    ]
    # A name may have as one word what was typed as two, as in `mc donalds`, or as all of them.
    runs = [(n, n + 2) for n in range(count - 1)]
    if count > 2:
        runs.append((0, count))
    for start, stop in runs:
        letters = "".join(word.letters for word in words[start:stop])
        grades = shops.grades(letters, may_be_unfinished=stop == count, only_names=True)
        for word in words[start:stop]:
            np.minimum(word.grades, grades, out=word.grades)
    return words


def _correct(word: _Word, shops: _Shops, index: Index, limit: int) -> None:
    """Only the suggestions that find a shop count towards the limit."""
    for typos, suggestion in index.vocabulary.suggest(spell(word.typed)):
        if not shops.have_word(suggestion):
            continue
        grades = shops.grades(suggestion, may_be_unfinished=False)
        rows = np.flatnonzero(grades != NO_MATCH)
        if len(rows):
            np.minimum(word.grades, grades | typos * TYPO, out=word.grades)
            word.corrections.append(_Correction(suggestion, typos, rows.astype(np.int32)))
        if len(word.corrections) == limit:
            break


def _have_all(words: list[_Word]) -> Array:
    return np.asarray(reduce(np.bitwise_and, (word.grades != NO_MATCH for word in words)))


def _fewest_to_drop(words: list[_Word], shops: _Shops) -> list[int]:
    """The places of the words that must go for some shop to be found, if that can be done.

    Of equally many words, those are kept that tell the most about what is meant: a shop's whole
    name, then words that needed no correction, then the rarest, and then the earliest.
    """
    if _have_all(words).any():
        return []
    sets = np.zeros(len(words[0].grades), np.uint16)  # for each row, a bit for each word it has
    for n, word in enumerate(words):
        sets |= (word.grades != NO_MATCH) * np.uint16(1 << n)
    shops_with = [int(np.count_nonzero(word.grades != NO_MATCH)) for word in words]
    rows = np.flatnonzero(sets != 0)
    whole_names = set(np.unique(sets[rows[_is_whole_name(words, shops, rows)]]).tolist())

    choices = []
    for bits in np.flatnonzero(np.bincount(sets.take(rows))).tolist():
        kept = [n for n in range(len(words)) if bits >> n & 1]
        size = sum(len(words[n].letters.encode()) for n in kept)
        if bits in whole_names or size >= MIN_KEPT_BYTES:
            corrected = sum(bool(words[n].corrections) for n in kept)
            commonness = math.prod(shops_with[n] for n in kept)
            choices.append((-len(kept), bits not in whole_names, corrected, commonness, kept))
    if not choices:
        return []
    *_, kept = min(choices)
    return [n for n in range(len(words)) if n not in kept]


def _is_whole_name(words: list[_Word], shops: _Shops, rows: Array) -> Array:
    """For each of the rows, whether the words that its name has are as long as it is, give or take
    a letter for each typo."""
    letters, typos = np.zeros((2, len(rows)), np.int16)
    for word in words:
        grades = word.grades.take(rows)
        is_in_name = (grades & OUTSIDE_NAME) == 0
        letters += is_in_name * np.int16(len(word.letters))
        if word.corrections:
            typos += is_in_name * (grades // TYPO)
    is_whole = (np.abs(shops.name_lengths.take(rows, axis=1) - letters) <= typos).any(axis=0)
    return np.asarray(is_whole & (letters > 0))


def _as_searched(word: _Word, is_found: Array) -> str:
    """Of several corrections, this is the closest one that most of the shops found have."""
    counts = [(each, np.count_nonzero(is_found.take(each.rows))) for each in word.corrections]
    used = [(each.typos, -count, -len(each.word), each.word) for each, count in counts if count]
    return min(used)[-1] if used else word.typed
