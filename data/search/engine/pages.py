"""Choosing the shops of one page, from those that each segment has found."""

import math
from bisect import bisect_right
from typing import Any

import numpy as np

from shopql.data.search.criteria import Hit, Order, Question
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
_METRES_PER_RANK = 2.0**25
"""More than any distance. So where distance decides among equal ranks, one key can hold both."""


class Page:
    def __init__(self, question: Question) -> None:
        self._best: list[tuple[Any, ...]] = []
        """The first shops after the cursor so far, each as the fields of a Hit."""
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
        columns = [
            each.take(rows).tolist() for each in (segment.ids, found.metres) if each is not None
        ]
        self._best = sorted([*self._best, *zip(keys, *columns, strict=True)])[: self._size]
        if len(self._best) == self._size:
            self._last = Hit(*self._best[-1][:2])

    def hits(self) -> list[Hit]:
        return [Hit(*each) for each in self._best[self._offset :]]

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
        rows = found.flags.nonzero()[0]
        keys = self._keys(segment, found, rows)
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

    def _keys(self, segment: Segment, found: Matches, rows: Array) -> Array:
        if self._criteria.order in _ORDER_COLUMNS:
            column, direction = _ORDER_COLUMNS[self._criteria.order]
            keys = segment.numbers[column].take(rows).astype(np.float64) * direction
            keys[np.isnan(keys)] = math.inf
            return keys
        ranks = np.zeros(len(rows)) if found.ranks is None else found.ranks.take(rows).astype(float)
        if found.metres is not None and self._criteria.goes_by_distance:
            return ranks * _METRES_PER_RANK + found.metres.take(rows)
        return ranks


def _follow(hit: Hit, segment: Segment, rows: Array, keys: Array) -> Array:
    """For each of the rows, whether it comes after this shop."""
    # Rows are in the order of their ids, so an id splits them at one place.
    split = rows.searchsorted(segment.ids.searchsorted(hit.id, "right"))
    return np.append(keys[:split] > hit.key, keys[split:] >= hit.key)
