"""Counting the values of one column among the shops that a search finds."""

import heapq
from itertools import chain

import numpy as np

from shopql.data.search.criteria import Count
from shopql.data.search.engine.columns import Array
from shopql.data.search.engine.labels import Labels


class Tally:
    """Adds up the segments' counts, matching values by their keys in `Labels`.

    A column may have a million values, so only those that can be among the most common are read.
    """

    def __init__(self) -> None:
        self._missing = 0
        self._parts: list[tuple[Labels, Array]] = []
        """Each segment's labels, with the positions of the values that were met there."""
        self._counts: list[Array] = []

    def add(self, column: Labels, found: Array) -> None:
        labels, counts = column.count(found)
        positions = np.flatnonzero(counts[1:] != 0)
        self._missing += int(counts[0])
        self._parts.append((labels, positions))
        self._counts.append(counts[1:].take(positions))

    def most_common(self, limit: int | None = None) -> list[Count]:
        """Ties go by value, with None last."""
        if limit == 0 or not self._parts:
            return []
        keys = np.concatenate([labels.keys.take(positions) for labels, positions in self._parts])
        _, first_seen, value_numbers = np.unique(keys, return_index=True, return_inverse=True)
        # Each value's total stands where it was first met, and 0 wherever it was met again.
        totals = np.zeros(len(keys), np.intp)
        totals[first_seen] = np.bincount(value_numbers, np.concatenate(self._counts))

        counts = [Count(None, self._missing)] if self._missing else []
        least = 0
        if limit and len(first_seen) > limit:
            least = int(np.sort(totals[first_seen])[-limit])
            tied = heapq.nsmallest(limit, self._values(totals == least))
            counts += [Count(value, least) for value in tied]
        counts += map(Count, self._values(totals > least), totals[totals > least].tolist())
        counts.sort(key=lambda each: (-each.shops, each.value is None, each.value))
        return counts[:limit]

    def _values(self, is_wanted: Array) -> "chain[int | str]":
        ends = np.cumsum([len(positions) for _, positions in self._parts])
        parts = zip(self._parts, np.split(is_wanted, ends[:-1]), strict=True)
        return chain.from_iterable(
            labels.values[positions[wanted]].tolist() for (labels, positions), wanted in parts
        )
