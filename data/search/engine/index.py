"""The index as a whole: its segments, and bringing them into line with the table.

Changed shops go into a new small segment, so a change costs the same however large the index is.
Small segments are merged until they are full, and a segment with many dead rows is written anew.
"""

from collections.abc import Mapping
from typing import Any
from zlib import crc32

import msgspec
import numpy as np

from shopql.data.ids import MAX_ID
from shopql.data.search.engine.columns import Array
from shopql.data.search.engine.segment import Segment
from shopql.data.search.engine.texts import TypeNames
from shopql.data.search.engine.timetable import Timetable
from shopql.data.search.engine.vocabulary import Vocabulary
from shopql.data.search.messages import Holding, Rows

FULL_ROWS = 32_000
"""A segment this large is merged no further, so that a scan's arrays fit the processor's cache."""
TINY_ROWS = 2000
GROWTH = 4
"""A segment that is not tiny is merged with smaller ones only if it is under this many times as
large as they are together."""
MAX_DEAD_SHARE = 0.2
MAX_DIFFERENCES = 1000


class Index:
    def __init__(self, columns: Mapping[str, Holding]) -> None:
        self.segments: list[Segment] = []
        """In the order of their lowest ids. No shop is alive in two of them."""
        self.vocabulary = Vocabulary()
        self.timetable = Timetable()
        self.type_names = TypeNames({}, self.vocabulary)
        self._columns = columns

    def name_types(self, names: Mapping[int, Any]) -> None:
        self.type_names = TypeNames(names, self.vocabulary)

    def ids_from(self, low: int, limit: int) -> list[int]:
        ids = np.arange(0)
        for segment in self.segments:
            high = ids[-1] if len(ids) == limit else MAX_ID
            more = segment.ids[segment.rows_within(low, high, None)]
            if len(more):
                ids = np.sort(np.append(ids, more))[:limit]
        return list(ids.tolist())

    def compare(self, part: Rows) -> list[int]:
        """The shops in which the index differs from this part of the table, or the first ones."""
        in_table = set(zip((row[0] for row in part.rows), _checksums(part).tolist(), strict=True))
        in_index: set[tuple[int, int]] = set()
        for segment, rows in self._held(part).items():
            # When the table has been emptied, one part of it covers the whole index.
            if len(in_index) > len(in_table) + MAX_DIFFERENCES:
                return sorted(shop_id for shop_id, _ in in_index - in_table)[:MAX_DIFFERENCES]
            ids, sums = segment.ids[rows].tolist(), segment.checksums[rows].tolist()
            in_index.update(zip(ids, sums, strict=True))
        return sorted({shop_id for shop_id, _ in in_table ^ in_index})[:MAX_DIFFERENCES]

    def store(self, part: Rows) -> None:
        """Replaces what the index has for this part of the table."""
        for segment, rows in self._held(part).items():
            segment.alive[rows] = False
            if np.count_nonzero(segment.alive) < (1 - MAX_DEAD_SHARE) * len(segment.ids):
                self._merge([segment])
        if part.rows:
            shared = self._columns, self.vocabulary, self.timetable
            self.segments.append(Segment.of(part.rows, _checksums(part), *shared))

        # A build stores the table page by page. Its pages wait until they can fill a segment, or
        # until the last one has come, so that each row is merged only once.
        is_building = part.ids is None and part.high < MAX_ID
        smallest, size = self._smallest()
        if len(smallest) > 1 and (size >= FULL_ROWS or not is_building):
            self._merge(smallest)
        self.segments.sort(key=lambda each: each.ids[0])

    def _held(self, part: Rows) -> dict[Segment, Array]:
        ids = None if part.ids is None else np.array(part.ids, np.int64)
        held = {each: each.rows_within(part.low, part.high, ids) for each in self.segments}
        return {segment: rows for segment, rows in held.items() if len(rows)}

    def _smallest(self) -> tuple[list[Segment], int]:
        """The smallest segments, as far as they are worth merging, and their number of rows."""
        smallest, size = [], 0
        for each in sorted(self.segments, key=lambda each: len(each.ids)):
            limit = min(max(GROWTH * size, TINY_ROWS), FULL_ROWS) if size else FULL_ROWS
            if len(each.ids) < limit and size < FULL_ROWS:
                smallest.append(each)
                size += len(each.ids)
        return smallest, size

    def _merge(self, parts: list[Segment]) -> None:
        self.segments = [each for each in self.segments if each not in parts]
        if any(each.alive.any() for each in parts):
            self.segments.append(merged := Segment.merge(parts))
            if len(merged.ids) >= FULL_ROWS:
                merged.prepare()  # now, or the first search after a build would wait for them all


def _checksums(part: Rows) -> Array:
    return np.array([crc32(msgspec.msgpack.encode(row)) for row in part.rows], np.uint32)
