"""Choosing the shops of one page, from those that each segment has found."""

import math
from bisect import bisect_right
from typing import Any

import numpy as np

from shopql.data.search.criteria import Hit, Order, Question
from shopql.data.search.engine import places
from shopql.data.search.engine.columns import Array
from shopql.data.search.engine.matching import Matches
from shopql.data.search.engine.segment import Segment

_RISING, _FALLING = 1.0, -1.0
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
# distance. Each of these is more than any distance of its kind.
_METRES_PER_RANK = 2.0**25
_ROUGH_PER_RANK = 2.0


class Page:
    def __init__(self, question: Question) -> None:
        self._best: list[tuple[Any, ...]] = []
        """The first shops after the cursor so far, as a key, an id, and with `near` x and y."""
        self._criteria = question.criteria
        self._offset = question.offset
        self._size = question.offset + question.count
        self._after = question.after
        self._last: Hit | None = None
        """The shop that another must beat, once the page is full."""

    def may_gain_from(self, segment: Segment) -> bool:
        if self._criteria.order is not Order.ID:
            return True
        is_behind = self._after and segment.ids[-1] <= self._after.id
        is_ahead = self._last and segment.ids[0] > self._last.id
        return not (is_behind or is_ahead)

    def consider(self, segment: Segment, found: Matches) -> None:
        if self._criteria.order is Order.NAME:
            rows = self._best_by_name(segment, found)
            keys = list(map(segment.names.sort_key, rows.tolist()))
        else:
            rows, numbers = self._best_by_number(segment, found)
            keys = numbers.tolist()
        place = [segment.numbers["x"], segment.numbers["y"]] if self._criteria.near else []
        columns = [each.take(rows).tolist() for each in (segment.ids, *place)]
        self._best = sorted([*self._best, *zip(keys, *columns, strict=True)])[: self._size]
        if len(self._best) == self._size:
            self._last = Hit(*self._best[-1][:2])

    def hits(self) -> list[Hit]:
        entries, centre = self._best[self._offset :], self._criteria.near
        if not (centre and entries):
            return [Hit(*each) for each in entries]
        keys, ids, xs, ys = zip(*entries, strict=True)
        metres = places.metres_from(centre, np.array(xs), np.array(ys))
        return list(map(Hit, keys, ids, metres.tolist()))

    def _best_by_name(self, segment: Segment, found: Matches) -> Array:
        """Each segment knows this order, so few names need be read."""

        def sort_key(row: int) -> tuple[str, int]:
            return segment.names.sort_key(row), segment.ids.item(row)

        rows = segment.by_name.compress(found.flags.take(segment.by_name))
        if after := self._after:
            rows = rows[bisect_right(rows.data, (after.key, after.id), key=sort_key) :]
        rows = rows[: self._size]
        if last := self._last:
            rows = rows[: bisect_right(rows.data, (last.key, last.id), key=sort_key)]
        return rows

    def _best_by_number(self, segment: Segment, found: Matches) -> tuple[Array, Array]:
        """The rows that may earn a place on the page, in order, and their keys."""
        rows, keys = self._candidates(segment, found)
        if self._after or self._last:
            is_wanted = _follow(self._after, segment, rows, keys) if self._after else np.True_
            if self._last:
                is_wanted = is_wanted & ~_follow(self._last, segment, rows, keys)
            rows, keys = rows[is_wanted], keys[is_wanted]
        if len(rows) > self._size:
            worst = np.partition(keys, self._size - 1)[self._size - 1]
            best = np.append((keys < worst).nonzero(), (keys == worst).nonzero()[0][: self._size])
            rows, keys = rows[best], keys[best]
        order = keys.argsort(kind="stable")[: self._size]
        return rows[order], keys[order]

    def _candidates(self, segment: Segment, found: Matches) -> tuple[Array, Array]:
        rows, order, centre = found.flags.nonzero()[0], self._criteria.order, self._criteria.near
        if order in _ORDER_COLUMNS:
            column, direction = _ORDER_COLUMNS[order]
            keys = segment.numbers[column].take(rows).astype(np.float64) * direction
            keys[np.isnan(keys)] = math.inf
            return rows, keys
        ranks = np.zeros(len(rows)) if found.ranks is None else found.ranks.take(rows).astype(float)
        if centre and found.rough is not None and self._criteria.goes_by_distance:
            close = self._may_be_nearest(ranks * _ROUGH_PER_RANK + found.rough.take(rows))
            rows = rows[close]
            return rows, ranks[close] * _METRES_PER_RANK + segment.metres_from(centre, rows)
        return rows, ranks

    def _may_be_nearest(self, rough: Array) -> Array:
        """Which of these rough keys could, once exact, earn a place on the page."""
        start = _as_rough(float(self._after.key)) if self._after else -1.0
        stop = _as_rough(float(self._last.key)) if self._last else math.inf
        surely_after = rough[(rough > start + places.ROUGHNESS) & (rough < stop)]
        if len(surely_after) >= self._size:
            enough = np.partition(surely_after, self._size - 1)[self._size - 1]
            stop = min(stop, float(enough) + places.ROUGHNESS)
        return (rough >= start - places.ROUGHNESS) & (rough <= stop + places.ROUGHNESS)


def _follow(hit: Hit, segment: Segment, rows: Array, keys: Array) -> Array:
    """For each of the rows, whether it comes after this shop."""
    # Rows are in the order of their ids, so an id splits them at one place.
    split = rows.searchsorted(segment.ids.searchsorted(hit.id, "right"))
    return np.append(keys[:split] > hit.key, keys[split:] >= hit.key)


def _as_rough(key: float) -> float:
    """A client's cursor may hold any key."""
    rank, metres = divmod(min(max(key, 0), 2.0**53), _METRES_PER_RANK)
    return rank * _ROUGH_PER_RANK + places.as_rough(metres)
