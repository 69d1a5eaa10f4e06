"""Distances on the globe."""

import math

EARTH_RADIUS = 6_371_008.8  # metres, the mean


def metres_between(x1: float, y1: float, x2: float, y2: float) -> float:
    """The haversine formula. SQLite calls this, as not every build of it has sin and cos."""
    chord = (
        math.sin(math.radians(y2 - y1) / 2) ** 2
        + math.cos(math.radians(y1))
        * math.cos(math.radians(y2))
        * math.sin(math.radians(x2 - x1) / 2) ** 2
    )
    return 2 * EARTH_RADIUS * math.asin(math.sqrt(min(chord, 1)))
