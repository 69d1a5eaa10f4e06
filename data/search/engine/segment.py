"""A segment: some thousands of shops in the order of their ids, as one array for each column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from shopql.data.search.engine.columns import Array, read_numbers
from shopql.data.search.engine.labels import Labels, Lists, read_labels
from shopql.data.search.engine.names import Names
from shopql.data.search.engine.places import cells_of, has_place
from shopql.data.search.engine.texts import read_names, read_words
from shopql.data.search.engine.timetable import Timetable
from shopql.data.search.engine.vocabulary import Vocabulary
from shopql.data.search.engine.words import Words
from shopql.data.search.folding import fold
from shopql.data.search.messages import HIDDEN, Holding


@dataclass(eq=False)
class Segment:
    """Only `alive` ever changes. A shop that changes dies here, and is added to another segment."""

    ids: Array
    checksums: Array
    """Of each row as the table gave it, for the audit."""
    alive: Array
    names: Names
    name_words: Words
    name_lengths: Array
    """The letters in the names' first spellings, and below them in their second ones."""
    words: dict[str, Words]
    numbers: dict[str, Array]
    labels: dict[str, Labels]

    @classmethod
    def of(
        cls,
        rows: Sequence[tuple[Any, ...]],
        checksums: Array,
        columns: Mapping[str, Holding],
        vocabulary: Vocabulary,
        timetable: Timetable,
    ) -> Self:
        ids, names, *others = zip(*rows, strict=True)
        numbers: dict[str, Array] = {}
        labels, words = {}, {}
        for (column, holding), values in zip(columns.items(), others, strict=True):
            if Holding.WORDS in holding:
                words[column] = read_words(values, holding, vocabulary)
            if holding in (Holding.NUMBER, Holding.COUNT, Holding.TIME):
                numbers[column] = read_numbers(values, holding)
            elif holding is Holding.HOURS:
                numbers[column] = timetable.entries_of(values, numbers["x"], numbers["y"])
            elif holding is not Holding.WORDS:
                labels[column] = read_labels(values, holding)
        return cls(
            np.array(ids, np.int64),
            checksums,
            np.ones(len(rows), bool),
            Names([fold(each).encode() if type(each) is str else b"" for each in names]),
            *read_names(names, vocabulary),
            words,
            numbers,
            labels,
        )

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """One segment with the living rows of all the parts."""
        ids = np.concatenate([each.ids for each in parts])
        rows = np.flatnonzero(np.concatenate([each.alive for each in parts]))
        rows = rows[np.argsort(ids[rows], kind="stable")]
        by_field = ([getattr(each, field.name) for each in parts] for field in fields(cls))
        return cls(*(_merged(each, rows) for each in by_field))

    def prepare(self) -> None:
        """Works out now all that otherwise waits until a search needs it."""
        _ = self.by_name, self.by_cell, self.cosines, self.name_words.in_order
        _ = [each.in_order for each in self.words.values()]
        _ = [each.items for each in self.labels.values() if isinstance(each, Lists)]

    @cached_property
    def by_name(self) -> Array:
        """The rows in the order NAME."""
        rows = sorted(range(len(self.ids)), key=self.names.sort_key)
        return np.array(rows, np.min_scalar_type(len(rows)))

    @cached_property
    def by_cell(self) -> tuple[Array, Array]:
        """The rows that have a place, in the order of their cells on a map, and those cells."""
        xs, ys = self.numbers["x"], self.numbers["y"]
        rows = np.flatnonzero(has_place(xs, ys))
        cells = cells_of(xs[rows], ys[rows])
        order = cells.argsort()
        return rows[order].astype(np.min_scalar_type(len(xs))), cells[order]

    @cached_property
    def cosines(self) -> Array:
        """Of the latitudes. They would be a quarter of the work of every distance."""
        return np.cos(np.radians(self.numbers["y"], dtype=np.float64))

    def visible(self, *, to_staff: bool) -> Array:
        """For each row, whether it is a shop that this asker may know of. It is a new array."""
        if to_staff or HIDDEN not in self.numbers:
            return self.alive.copy()
        is_public: Array = self.alive & (self.numbers[HIDDEN] == 0)
        return is_public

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


def _merged(parts: Sequence[Any], rows: Array) -> Any:
    """The given rows of one field of several segments, as if those were laid end to end."""
    first = parts[0]
    if isinstance(first, dict):
        return {column: _merged([each[column] for each in parts], rows) for column in first}
    if isinstance(first, np.ndarray):
        return np.hstack(parts).take(rows, axis=-1)
    # Names, Words and Labels are each made from a value for every row, which `unpack` gives back.
    values = [value for each in parts for value in each.unpack()]
    return type(first)([values[row] for row in rows.tolist()])
