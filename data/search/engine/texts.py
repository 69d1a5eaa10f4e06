"""The words of a segment's names and other searched columns, and those of the types' names."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from shopql.data.search.engine.columns import Array, read_list
from shopql.data.search.engine.labels import Labels
from shopql.data.search.engine.spelling import joined, spellings_of
from shopql.data.search.engine.vocabulary import Vocabulary
from shopql.data.search.engine.words import NO_MATCH, Words
from shopql.data.search.messages import Holding


class TypeNames:
    """Shops hold only their types' ids, so renaming a type changes no segment."""

    def __init__(self, names: Mapping[int, Any], vocabulary: Vocabulary) -> None:
        ids = sorted(names)
        self._ids = np.array(ids, np.int64)
        self.words = Words.of(_spell([names[each] for each in ids], vocabulary, romanised=True))

    def by_shop(self, grades: Array, type_ids: Labels) -> Array:
        """From a grade for each type, which `words` gave, to one for each row of a segment."""
        places = self._ids.searchsorted(type_ids.keys).clip(max=len(self._ids) - 1)
        by_code = np.full(len(places) + 1, NO_MATCH, np.uint8)
        np.copyto(by_code[1:], grades[places], where=self._ids[places] == type_ids.keys)
        return by_code.take(type_ids.codes)


def read_names(names: Sequence[Any], vocabulary: Vocabulary) -> tuple[Words, Array]:
    """A segment's `name_words` and `name_lengths`."""
    spelled = _spell(names, vocabulary, romanised=True)
    lengths = np.array([len(joined(each)) for each in chain(*spelled)], np.int16)
    return Words.of(spelled), lengths.reshape(-1, 2).T


def read_words(values: Sequence[Any], holding: Holding, vocabulary: Vocabulary) -> Words:
    if Holding.LIST not in holding:
        return Words.of(_spell(values, vocabulary, romanised=holding is not Holding.WORDS))
    lists = {each: read_list(each) for each in set(values)}
    items = list(set(chain(*lists.values())))
    spelled = dict(zip(items, _spell(items, vocabulary, romanised=True), strict=True))
    return Words.of([[each for item in lists[row] for each in spelled[item]] for row in values])


def _spell(
    values: Sequence[Any], vocabulary: Vocabulary, *, romanised: bool
) -> list[tuple[str, str]]:
    """The spellings of each value. Their words join the vocabulary."""
    texts = [each if type(each) is str else "" for each in values]
    spelled = {text: spellings_of(text, romanised=romanised) for text in set(texts)}
    vocabulary.add(chain(*spelled.values()))
    return [spelled[text] for text in texts]
