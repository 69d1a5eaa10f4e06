"""Columns whose values repeat and are counted: texts, whole numbers, and lists of texts.

A segment keeps each distinct value once, and for each row a small *code* that says which it has.
"""

from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import chain
from typing import Any

import numpy as np

from shopql.data.columns import BOOLEANS
from shopql.data.ids import MAX_ID, MIN_ID
from shopql.data.search.engine.columns import Array, read_list
from shopql.data.search.messages import Holding

FEW_VALUES = 8
"""Comparing each row with this many codes is still quicker than looking its own up."""


class Labels:
    def __init__(self, by_row: Sequence[int | str | None]) -> None:
        distinct = sorted({each for each in by_row if each is not None}, key=_key)
        self.keys = np.array(list(map(_key, distinct)), np.int64)
        """For each value, in rising order, a number that is quicker to compare."""
        has_texts = distinct and isinstance(distinct[0], str)
        self.values = np.array(distinct, np.dtypes.StringDType() if has_texts else None)
        code_of = {value: code for code, value in enumerate([None, *distinct])}
        self.codes = np.array([code_of[each] for each in by_row], np.min_scalar_type(len(distinct)))
        """For each row, 0 if it has no value, or else one more than its index in `values`."""

    def unpack(self) -> list[int | str | None]:
        by_code = [None, *self.values.tolist()]
        return [by_code[code] for code in self.codes.tolist()]

    def among(self, values: Sequence[int | str]) -> Array:
        """For each row, whether it has one of these values."""
        keys = np.array(list(map(_key, values)), np.int64)
        return self._by_row(np.isin(self.keys, keys, kind="sort"))

    def between(self, low: float, high: float) -> Array:
        """For each row, whether its number lies within both bounds, or on one."""
        return self._by_row((self.keys >= low) & (self.keys <= high))

    def count(self, found: Array) -> tuple["Labels", Array]:
        """The labels that were counted, and for each of their codes how many rows have it."""
        # Where most rows were found, it is quicker to count the rest.
        if 2 * np.count_nonzero(found) > len(found):
            return self, self._totals - self._count(self.codes.compress(~found))
        return self, self._count(self.codes.compress(found))

    @cached_property
    def _totals(self) -> Array:
        return self._count(self.codes).astype(np.int32)

    def _count(self, codes: Array) -> Array:
        return np.bincount(codes, minlength=len(self.keys) + 1)

    def _by_row(self, passes: Array) -> Array:
        codes = np.flatnonzero(passes) + 1
        if 0 < len(codes) <= FEW_VALUES:
            return np.asarray(reduce(np.bitwise_or, (self.codes == n for n in codes.tolist())))
        by_row: Array = np.append(False, passes).take(self.codes)
        return by_row


class Lists(Labels):
    """Each value is a whole list, as its text. Shops often have the same, so a filter or a count
    is worked out for each distinct list, and only then for rows or for items."""

    @cached_property
    def items(self) -> tuple[Labels, Array]:
        """The items of all the lists, and for each its list's code. An empty list has one, None."""
        texts = [None, *self.values.tolist()]
        lists: list[Sequence[str | None]] = [read_list(each) or (None,) for each in texts]
        list_codes = np.arange(len(lists), dtype=self.codes.dtype).repeat(list(map(len, lists)))
        return Labels(list(chain(*lists))), list_codes

    def among(self, values: Sequence[int | str]) -> Array:
        items, list_codes = self.items
        passes = np.zeros(len(self.keys) + 1, bool)
        passes[list_codes.compress(items.among(values))] = True
        return passes.take(self.codes)

    def count(self, found: Array) -> tuple[Labels, Array]:
        (items, list_codes), (_, by_list) = self.items, super().count(found)
        return items, np.bincount(items.codes, by_list.take(list_codes), len(items.keys) + 1)


def read_labels(stored: Sequence[Any], holding: Holding) -> Labels:
    read: Any = {Holding.INTEGER: _integer, Holding.FLAG: BOOLEANS.get}.get(holding, _text)
    return (Lists if Holding.LIST in holding else Labels)(list(map(read, stored)))


def _key(value: int | str) -> int:
    """A number is its own key, and a text's is its 64-bit hash. Python makes that hash differ at
    random in each process, so nobody can make two texts collide."""
    return hash(value) if isinstance(value, str) else value


def _text(stored: Any) -> str | None:
    return stored if type(stored) is str else None


def _integer(stored: Any) -> int | None:
    is_number = isinstance(stored, int | float) and MIN_ID <= stored <= MAX_ID
    return int(stored) if is_number and stored == int(stored) else None
