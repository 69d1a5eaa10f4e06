"""Grouping the shops that a search finds by the cells of a web map.

A segment keeps its shops in the order of `places.cells_of`, in which the shops of any cell, at any
zoom, lie side by side. So no search has to sort them, or to project them onto the map.
"""

from typing import NamedTuple

import numpy as np

from shopql.data.search.criteria import MAX_ZOOM, Bounds, Cluster
from shopql.data.search.engine.columns import Array
from shopql.data.search.engine.segment import Segment

MAX_CLUSTERS = 2000


class _Groups(NamedTuple):
    """Some groups of shops, as a column for each thing that is known of them."""

    cell: Array
    """That of one of its shops, at the highest zoom."""
    shop_id: Array
    size: Array
    sum_x: Array
    sum_y: Array
    west: Array
    south: Array
    east: Array
    north: Array

    def joined(self, starts: Array) -> "_Groups":
        """Makes one group of each run, given where the runs start."""
        sums = (self.size, self.sum_x, self.sum_y)
        return _Groups(
            *(each.take(starts) for each in (self.cell, self.shop_id)),
            *(np.add.reduceat(each, starts, dtype=np.float64) for each in sums),
            *(np.minimum.reduceat(each, starts) for each in (self.west, self.south)),
            *(np.maximum.reduceat(each, starts) for each in (self.east, self.north)),
        )


class Clusters:
    def __init__(self, zoom: int) -> None:
        self._zoom = zoom
        """It falls whenever there would be too many clusters."""
        self._parts: list[_Groups] = []

    def add(self, segment: Segment, rows: Array) -> None:
        is_found = np.zeros(len(segment.ids), bool)
        is_found[rows] = True
        placed, cells = segment.by_cell
        chosen = np.flatnonzero(is_found.take(placed))
        if len(chosen):
            rows, cells = placed.take(chosen).astype(np.intp), cells.take(chosen)
            xs, ys = segment.numbers["x"].take(rows), segment.numbers["y"].take(rows)
            shops = _Groups(cells, segment.ids.take(rows), np.ones(len(rows)), *[xs, ys] * 3)
            self._parts.append(shops.joined(self._starts(cells)))

    def result(self) -> list[Cluster]:
        if not self._parts:
            return []
        columns = [np.concatenate(each) for each in zip(*self._parts, strict=True)]
        order = columns[0].argsort()
        parts = _Groups(*(each.take(order) for each in columns))
        groups = parts.joined(self._starts(parts.cell))
        # Rounding could put the mean of equal places a little beside them.
        xs = (groups.sum_x / groups.size).clip(groups.west, groups.east)
        ys = (groups.sum_y / groups.size).clip(groups.south, groups.north)
        edges = groups.west, groups.south, groups.east, groups.north
        bounds = map(Bounds, *(each.tolist() for each in edges))
        counts, ids = groups.size.astype(int).tolist(), groups.shop_id.tolist()
        return list(map(Cluster, xs.tolist(), ys.tolist(), counts, bounds, ids))

    def _starts(self, cells: Array) -> Array:
        """Where each run of one cell starts, at the highest zoom that does not give too many."""
        differences = cells[1:] ^ cells[:-1]
        while True:
            is_new = differences >= 4 ** (MAX_ZOOM - self._zoom)
            if np.count_nonzero(is_new) < MAX_CLUSTERS:
                return np.append(0, np.flatnonzero(is_new) + 1)
            self._zoom -= 1
