"""A segment: some thousands of shops in the order of their ids, as one array for each column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from shopql.data.search.engine.columns import Array, read_numbers
from shopql.data.search.engine.labels import Labels, Lists, read_labels
from shopql.data.search.engine.names import Names
from shopql.data.search.engine.places import cells_of, has_place
from shopql.data.search.engine.texts import Texts, read_words
from shopql.data.search.engine.timetable import Timetable
from shopql.data.search.engine.vocabulary import Vocabulary
from shopql.data.search.messages import HIDDEN, Holding


@dataclass(eq=False)
class Segment:
    """Only `alive` ever changes. A shop that changes dies here, and is added to another segment."""

    ids: Array
    checksums: Array
    """Of each row as the table gave it, for the audit."""
    alive: Array
    names: Names
    texts: Texts
    numbers: dict[str, Array]
    labels: dict[str, Labels]

    @classmethod
    def of(
        cls,
        rows: Sequence[tuple[Any, ...]],
        checksums: Array,
        folded_names: Sequence[str],
        columns: Mapping[str, Holding],
        vocabulary: Vocabulary,
        timetable: Timetable,
    ) -> Self:
        ids, names, *others = zip(*rows, strict=True)
        numbers: dict[str, Array] = {}
        labels, words = {}, {}
        for (column, holding), values in zip(columns.items(), others, strict=True):
            if holding in (Holding.WORDS, Holding.TEXT_AND_WORDS, Holding.LIST_AND_WORDS):
                words[column] = read_words(values, holding, vocabulary)
            if holding in (Holding.NUMBER, Holding.COUNT, Holding.TIME):
                numbers[column] = read_numbers(values, holding)
            elif holding is Holding.HOURS:
                numbers[column] = timetable.entries_of(values, numbers["x"], numbers["y"])
            elif holding is not Holding.WORDS:
                labels[column] = read_labels(values, holding)
        id_type = np.int32 if ids[0] >= -(2**31) and ids[-1] < 2**31 else np.int64
        return cls(
            np.array(ids, id_type),
            checksums,
            np.ones(len(rows), bool),
            Names.of(folded_names),
            Texts.of(names, words, vocabulary),
            numbers,
            labels,
        )

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """One segment with the living rows of all the parts."""
        ids = np.concatenate([each.ids for each in parts])
        rows = np.flatnonzero(np.concatenate([each.alive for each in parts]))
        rows = rows[np.argsort(ids[rows], kind="stable")]
        return cls(
            ids[rows],
            np.concatenate([each.checksums for each in parts])[rows],
            np.ones(len(rows), bool),
            Names.merge([each.names for each in parts], rows),
            Texts.merge([each.texts for each in parts], rows),
            {
                column: np.concatenate([each.numbers[column] for each in parts])[rows]
                for column in parts[0].numbers
            },
            {
                column: labels.merge([each.labels[column] for each in parts], rows)
                for column, labels in parts[0].labels.items()
            },
        )

    def prepare(self) -> None:
        """Works out now all that otherwise waits until a search needs it."""
        self.texts.sort()
        lists = [each for each in self.labels.values() if isinstance(each, Lists)]
        _ = self.by_name, self.by_cell, [each.items for each in lists]

    @cached_property
    def by_name(self) -> Array:
        """The rows in the order NAME."""
        keys = self.names.sort_keys(np.arange(len(self.ids)))
        return np.array(sorted(range(len(keys)), key=keys.__getitem__), self._row_type)

    @cached_property
    def by_cell(self) -> tuple[Array, Array]:
        """The rows that have a place, in the order of their cells on a map, and those cells."""
        xs, ys = self.numbers["x"], self.numbers["y"]
        rows = np.flatnonzero(has_place(xs, ys))
        cells = cells_of(xs[rows], ys[rows])
        order = cells.argsort()
        return rows[order].astype(self._row_type), cells[order]

    @property
    def _row_type(self) -> np.dtype[Any]:
        return np.min_scalar_type(len(self.ids))

    def visible(self, *, to_staff: bool) -> Array:
        """For each row, whether it is a shop that this asker may know of. It is a new array."""
        if to_staff or HIDDEN not in self.numbers:
            return self.alive.copy()
        is_public: Array = self.alive & (self.numbers[HIDDEN] == 0)
        return is_public

    @property
    def living(self) -> int:
        return int(np.count_nonzero(self.alive))

    def rows_within(self, low: int, high: int, ids: Array | None) -> Array:
        """The living rows with ids from `low` to `high`, and if `ids` is given, among those."""
        if high < self.ids[0] or low > self.ids[-1]:
            return np.arange(0)
        start, stop = self.ids.searchsorted(low), self.ids.searchsorted(high, "right")
        if ids is None or start == stop:
            rows = np.arange(start, stop)
        else:
            rows = self.ids.searchsorted(ids).clip(start, stop - 1)
            rows = rows[self.ids[rows] == ids]
        living: Array = rows[self.alive[rows]]
        return living
