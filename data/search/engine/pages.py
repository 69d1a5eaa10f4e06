"""Choosing the shops of one page, from those that each segment has found."""

import heapq
import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from shopql.data.search.criteria import Hit, Order, Question
from shopql.data.search.engine import places
from shopql.data.search.engine.columns import Array
from shopql.data.search.engine.segment import Segment
from shopql.data.search.engine.selection import Selection

_RISING, _FALLING = 1, -1
_ORDER_COLUMNS = {
    Order.SCORE_DESC: ("score", _FALLING),
    Order.PRICE_ASC: ("avg_price", _RISING),
    Order.PRICE_DESC: ("avg_price", _FALLING),
    Order.SOLD_DESC: ("sold", _FALLING),
    Order.COMMENTS_DESC: ("comments", _FALLING),
    Order.NEWEST: ("create_time", _FALLING),
    Order.UPDATED: ("update_time", _FALLING),
}
# Where distance decides among equal ranks, one number holds both: so many times the rank, plus the
# distance. Each of these is more than any distance of its kind. In the order DISTANCE, ranks are 0.
_METRES_PER_RANK = 2.0**25
ROUGH_PER_RANK = 2.0


class _Entry(NamedTuple):
    key: Any
    id: int
    x: float
    y: float


class NamePage:
    """A page in the order NAME. Each segment knows that order, so few names need be read."""

    def __init__(self, question: Question) -> None:
        self._question = question
        self._runs: list[Iterator[_Entry]] = []

    def may_gain_from(self, segment: Segment) -> bool:
        return True

    def consider(self, segment: Segment, found: Selection, measures: Array | None) -> None:
        def entry(row: int) -> _Entry:
            [key] = segment.names.sort_keys(np.array([row]))
            return _Entry(key, *(each.item(row) for each in _columns(segment)))

        in_order = segment.by_name.compress(found.flags.take(segment.by_name)).data
        if after := self._question.after:
            start = bisect_right(in_order, (after.key, after.id), key=lambda row: entry(row)[:2])
            in_order = in_order[start:]
        self._runs.append(map(entry, in_order))

    def hits(self) -> list[Hit]:
        start, count = self._question.offset, self._question.count
        return _hits(list(islice(heapq.merge(*self._runs), start, start + count)), self._question)


class Page:
    """The shops that come first after the cursor, among those considered so far, in any order
    whose keys are numbers."""

    def __init__(self, question: Question) -> None:
        self._question = question
        self._order = question.criteria.order
        self._centre = question.criteria.near
        self._goes_by_distance = question.criteria.goes_by_distance
        self._size = question.offset + question.count
        self._after = question.after
        self._best: list[Array] = [np.zeros(0), np.zeros(0, np.int64), np.zeros(0), np.zeros(0)]
        """A column for each field of an entry."""
        self._last: _Entry | None = None
        """The entry that a shop must beat, once the page is full."""

    def may_gain_from(self, segment: Segment) -> bool:
        if self._order is not Order.ID:
            return True
        is_behind = self._after and segment.ids[-1] <= self._after.id
        is_ahead = self._last and segment.ids[0] > self._last.id
        return not (is_behind or is_ahead)

    def consider(self, segment: Segment, found: Selection, measures: Array | None) -> None:
        rows = found.rows
        measures = rows if measures is None else measures  # no order that needs them lacks them
        if self._goes_by_distance:
            close = np.flatnonzero(self._may_be_nearest(measures))
            rows, measures = rows[close], measures[close]
        keys = self._keys(segment, rows, measures)

        # Rows are in the order of their ids, so an id splits them at one place.
        wanted = np.ones(len(rows), bool)
        if after := self._after:
            split = rows.searchsorted(segment.ids.searchsorted(after.id, "right"))
            wanted[:split] &= keys[:split] > after.key
            wanted[split:] &= keys[split:] >= after.key
        if last := self._last:
            split = rows.searchsorted(segment.ids.searchsorted(last.id))
            wanted[:split] &= keys[:split] <= last.key
            wanted[split:] &= keys[split:] < last.key
        if not wanted.any():
            return
        rows, keys = rows[wanted], keys[wanted]

        if len(rows) > self._size:
            worst = np.partition(keys, self._size - 1)[self._size - 1]
            best = np.append(
                np.flatnonzero(keys < worst), np.flatnonzero(keys == worst)[: self._size]
            )
            rows, keys = rows[best], keys[best]
        new = keys, *(each.take(rows) for each in _columns(segment))
        both = [np.concatenate(each) for each in zip(self._best, new, strict=True)]
        order = np.lexsort((both[1], both[0]))[: self._size]
        self._best = [each.take(order) for each in both]
        if len(order) == self._size:
            self._last = _Entry(*(each.item(-1) for each in self._best))

    def hits(self) -> list[Hit]:
        columns = (each[self._question.offset :].tolist() for each in self._best)
        return _hits(list(map(_Entry, *columns)), self._question)

    def _keys(self, segment: Segment, rows: Array, measures: Array) -> Array:
        if self._order is Order.ID:
            return np.zeros(len(rows))
        if self._goes_by_distance:
            assert self._centre is not None
            xs, ys = segment.numbers["x"], segment.numbers["y"]
            metres = places.metres_from(self._centre, xs.take(rows), ys.take(rows))
            metres += measures // ROUGH_PER_RANK * _METRES_PER_RANK
            return metres
        if self._order is Order.RELEVANCE:
            return measures.astype(np.float64)
        column, direction = _ORDER_COLUMNS[self._order]
        keys: Array = segment.numbers[column].take(rows).astype(np.float64) * direction
        keys[np.isnan(keys)] = math.inf
        return keys

    def _may_be_nearest(self, rough: Array) -> Array:
        """Which of these rough distances could, once exact, earn a place on the page."""
        start = _as_rough(float(self._after.key)) if self._after else -1.0
        stop = _as_rough(self._last.key) if self._last else math.inf
        surely_after = rough[(rough > start + places.ROUGHNESS) & (rough < stop)]
        if len(surely_after) >= self._size:
            enough = np.partition(surely_after, self._size - 1)[self._size - 1]
            stop = min(stop, float(enough) + places.ROUGHNESS)
        return (rough >= start - places.ROUGHNESS) & (rough <= stop + places.ROUGHNESS)


def _columns(segment: Segment) -> tuple[Array, Array, Array]:
    """The columns that follow the sort key in a page's entry."""
    return segment.ids, segment.numbers["x"], segment.numbers["y"]


def _hits(entries: Sequence[_Entry], question: Question) -> list[Hit]:
    if not (question.criteria.near and entries):
        return [Hit(each.key, each.id) for each in entries]
    keys, ids, xs, ys = zip(*entries, strict=True)
    metres = places.metres_from(question.criteria.near, np.array(xs), np.array(ys))
    return list(map(Hit, keys, ids, metres.tolist()))


def _as_rough(key: float) -> float:
    """The measure of a shop that has this key. A client's cursor may hold any key."""
    rank, metres = divmod(min(max(key, 0), 2.0**53), _METRES_PER_RANK)
    return rank * ROUGH_PER_RANK + places.as_rough(metres)
