"""The index as a whole: its segments, and bringing them into line with the table.

Changed shops go into a new small segment, so a change costs the same however large the index is.
Small segments are merged until they are full, and a segment with many dead rows is written anew.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any
from zlib import crc32

import msgspec
import numpy as np

from shopql.data.ids import MAX_ID
from shopql.data.search.engine.columns import Array
from shopql.data.search.engine.names import is_narrow
from shopql.data.search.engine.segment import Segment
from shopql.data.search.engine.texts import TypeNames
from shopql.data.search.engine.timetable import Timetable
from shopql.data.search.engine.vocabulary import Vocabulary
from shopql.data.search.folding import fold
from shopql.data.search.messages import Holding, Rows

FULL_ROWS = 32_000
"""A segment this large is merged no further, so that a scan's arrays fit the processor's cache."""
TINY_ROWS = 2000
GROWTH = 4
"""A segment that is not tiny takes in another only if it is under this many times as large."""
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
        checksums = _checksums(part)
        thinned = []
        for segment, rows in self._held(part).items():
            segment.alive[rows] = False
            if segment.living < (1 - MAX_DEAD_SHARE) * len(segment.ids):
                self.segments.remove(segment)
                if segment.living:
                    thinned.append(segment)
        while thinned:
            self._add(Segment.merge([thinned.pop()]))

        # Names that fit one byte a letter are kept apart from the rest, at half the size.
        names = [fold(row[1]) if type(row[1]) is str else "" for row in part.rows]
        narrow = np.array(list(map(is_narrow, names)), bool)
        for group in (np.flatnonzero(narrow).tolist(), np.flatnonzero(~narrow).tolist()):
            if group:
                chosen = [part.rows[n] for n in group]
                sums, folded = checksums[group], [names[n] for n in group]
                shared = self.vocabulary, self.timetable
                segment = Segment.of(chosen, sums, folded, self._columns, *shared)
                (self._insert if part.ids is None else self._add)(segment)
        if part.ids is None:
            self._gather(FULL_ROWS if part.high < MAX_ID else 0)

    def _gather(self, at_least: int) -> None:
        """A build stores the table page by page. Its pages wait until they can fill a segment, or
        until the last one has come, so that each row is merged only once."""
        small = defaultdict(list)
        for each in self.segments:
            if len(each.ids) < FULL_ROWS:
                small[each.names.text.dtype].append(each)
        for parts in small.values():
            if len(parts) > 1 and sum(len(each.ids) for each in parts) >= at_least:
                self.segments = [each for each in self.segments if each not in parts]
                self._insert(Segment.merge(parts))

    def _held(self, part: Rows) -> dict[Segment, Array]:
        ids = None if part.ids is None else np.array(part.ids, np.int64)
        held = {each: each.rows_within(part.low, part.high, ids) for each in self.segments}
        return {segment: rows for segment, rows in held.items() if len(rows)}

    def _add(self, segment: Segment) -> None:
        while partner := self._partner_for(segment):
            self.segments.remove(partner)
            segment = Segment.merge([partner, segment])
        self._insert(segment)

    def _insert(self, segment: Segment) -> None:
        if len(segment.ids) >= FULL_ROWS:
            segment.prepare()  # now, or the first search after a build would wait for them all
        self.segments.append(segment)
        self.segments.sort(key=lambda each: each.ids[0])

    def _partner_for(self, segment: Segment) -> Segment | None:
        """The smallest segment that this one is worth merging with."""
        if len(segment.ids) >= FULL_ROWS:
            return None
        limit = min(max(GROWTH * len(segment.ids), TINY_ROWS), FULL_ROWS)
        partners = [
            each
            for each in self.segments
            if len(each.ids) < limit and each.names.text.dtype == segment.names.text.dtype
        ]
        return min(partners, key=lambda each: len(each.ids), default=None)


def _checksums(part: Rows) -> Array:
    return np.array([crc32(msgspec.msgpack.encode(row)) for row in part.rows], np.uint32)
