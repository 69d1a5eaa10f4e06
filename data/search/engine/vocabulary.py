"""The words that a typo may be corrected to."""

import re
from collections import defaultdict
from collections.abc import Iterable

from rapidfuzz import process
from rapidfuzz.distance import OSA

from shopql.data.search.engine.spelling import GAP, joined

LETTERS_FOR_TYPOS = (5, 9)
"""A typed word may have one typo from the first of these lengths on, and two from the second."""
MAX_LETTERS = 40
"""What is longer is no word, and would only take up memory."""

_DIGIT = re.compile(r"\d")


class Vocabulary:
    """Every word that the index has ever held. It forgets none until the index is built again.

    So it only makes suggestions. Whoever asks must see whether a shop still has such a word, and
    has it where the asker may look.
    """

    def __init__(self) -> None:
        self._by_length: defaultdict[int, set[str]] = defaultdict(set)

    def add(self, spellings: Iterable[str]) -> None:
        """Of "Saint-Germain", it takes `saint`, `germain` and `saintgermain`."""
        words = set(" ".join(spellings).split())
        for word in [each for each in words if GAP in each]:
            words.remove(word)
            words.update(word.split(GAP), [joined(word)])
        for word in words:
            if LETTERS_FOR_TYPOS[0] - 1 <= len(word) <= MAX_LETTERS and not _DIGIT.search(word):
                self._by_length[len(word)].add(word)

    def suggest(self, spelling: str) -> list[tuple[int, str]]:
        """The words that may have been meant, each after its number of typos, fewest first."""
        typed = joined(spelling)
        allowed = sum(len(typed) >= letters for letters in LETTERS_FOR_TYPOS)
        if not allowed or _DIGIT.search(typed) or len(spelling.split()) > 1:
            return []
        suggestions = []
        for length in range(len(typed) - allowed, len(typed) + allowed + 1):
            words = self._by_length.get(length, ())
            # OSA counts a swap of two neighbouring letters as one typo.
            near = process.extract(
                typed, words, scorer=OSA.distance, score_cutoff=allowed, limit=None
            )
            suggestions += [(int(typos), word) for word, typos, _ in near if typos]
        return sorted(suggestions)
