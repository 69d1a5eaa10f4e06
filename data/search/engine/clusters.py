"""Grouping the shops that a search finds by the cells of a web map.

A segment keeps its shops in the order of `places.cells_of`, in which the shops of any cell, at any
zoom, lie side by side. So no search has to sort them, or to project them onto the map.
"""

import numpy as np

from shopql.data.search.criteria import MAX_ZOOM, Bounds, Cluster
from shopql.data.search.engine.columns import Array
from shopql.data.search.engine.segment import Segment

MAX_CLUSTERS = 2000
"""About as many cells as fill a 4K screen. Past this, a lower zoom keeps the reply small."""


class Clusters:
    def __init__(self, zoom: int) -> None:
        self._zoom = zoom
        """It falls whenever there would be too many clusters."""
        self._parts: list[list[Array]] = []
        """Each segment's own clusters, as the columns that `result` names."""

    def add(self, segment: Segment, found: Array) -> None:
        rows, cells = segment.by_cell
        chosen = np.flatnonzero(found.take(rows))
        if len(chosen):
            rows, cells = rows.take(chosen).astype(np.intp), cells.take(chosen)
            xs, ys = segment.numbers["x"].take(rows), segment.numbers["y"].take(rows)
            starts = self._starts(cells)
            ids, sizes = segment.ids.take(rows.take(starts)), np.diff(starts, append=len(rows))
            self._parts.append([cells[starts], ids, sizes, *_merge_runs(starts, [xs, ys] * 3)])

    def result(self) -> list[Cluster]:
        if not self._parts:
            return []
        columns = [np.concatenate(each) for each in zip(*self._parts, strict=True)]
        order = columns[0].argsort()
        cells, ids, sizes, *sums_and_bounds = (each.take(order) for each in columns)
        starts = self._starts(cells)
        sizes = np.add.reduceat(sizes, starts)
        sum_x, sum_y, west, south, east, north = _merge_runs(starts, sums_and_bounds)
        # Rounding could put the mean of equal places a little beside them.
        xs, ys = (sum_x / sizes).clip(west, east), (sum_y / sizes).clip(south, north)
        bounds = map(Bounds, west.tolist(), south.tolist(), east.tolist(), north.tolist())
        shop_ids = ids[starts].tolist()
        return list(map(Cluster, xs.tolist(), ys.tolist(), sizes.tolist(), bounds, shop_ids))

    def _starts(self, cells: Array) -> Array:
        """Where each run of one cell starts, at the highest zoom that does not give too many."""
        differences = cells[1:] ^ cells[:-1]
        while True:
            is_new = differences >= 4 ** (MAX_ZOOM - self._zoom)
            if np.count_nonzero(is_new) < MAX_CLUSTERS:
                return np.append(0, np.flatnonzero(is_new) + 1)
            self._zoom -= 1


def _merge_runs(starts: Array, sums_and_bounds: list[Array]) -> list[Array]:
    """Merges each run into one, in columns of x and y for the sums, the lowest and the highest."""
    ways = np.add, np.add, np.minimum, np.minimum, np.maximum, np.maximum
    columns = zip(ways, sums_and_bounds, strict=True)
    return [way.reduceat(column, starts, dtype=np.float64) for way, column in columns]
