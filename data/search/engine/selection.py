"""Some of a segment's rows."""

from functools import cached_property

import numpy as np

from shopql.data.search.engine.columns import Array


class Selection:
    """Gives the rows as numbers or as flags, whichever a caller needs. Each is worked out once."""

    def __init__(self, candidates: Array, rows: Array | None = None) -> None:
        """`candidates` has a flag for each row. All those are selected, unless `rows` is given."""
        self._size = len(candidates)
        if rows is None:
            self.flags, self.count = candidates, int(np.count_nonzero(candidates))
        else:
            self.rows, self.count = rows, len(rows)

    @cached_property
    def rows(self) -> Array:
        return np.flatnonzero(self.flags)

    @cached_property
    def flags(self) -> Array:
        flags = np.zeros(self._size, bool)
        flags[self.rows] = True
        return flags

    @cached_property
    def other_rows(self) -> Array:
        return np.flatnonzero(~self.flags)
