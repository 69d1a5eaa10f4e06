"""Which points lie in a box, how far from a centre, and in which cell of a map."""

import math

import numpy as np

from shopql.data.search.criteria import MAX_ZOOM, Box, Circle
from shopql.data.search.engine.columns import Array

EARTH_RADIUS = 6_371_008.8  # metres, the mean
_MARGIN = 1e-7  # degrees, against rounding at a box's edge
_CELL_BITS = MAX_ZOOM + 2  # at zoom 0, the world is 256 pixels wide, which is four cells


def has_place(xs: Array, ys: Array) -> Array:
    return in_box(Box(-180, -90, 180, 90), xs, ys)


def cells_of(xs: Array, ys: Array) -> Array:
    """For each point, its cell of a Web Mercator map at the highest zoom, as a Morton code.

    That has the bits of the cell's column and of its row in turn. So without its last two bits, it
    is the code of the cell at the zoom before. Points beyond the map's edge count as on it.
    """
    across = (xs.astype(np.float64) + 180) / 360
    down = (1 - np.arcsinh(np.tan(np.radians(ys.astype(np.float64)))) / math.pi) / 2
    side = 2**_CELL_BITS
    columns, rows = (np.array([across, down]) * side).clip(0, side - 1).astype(np.int64)
    cells = np.zeros(len(xs), np.int64)
    for bit in range(_CELL_BITS):
        cells |= (columns & 1 << bit) << bit | (rows & 1 << bit) << bit + 1
    return cells


def in_box(box: Box, xs: Array, ys: Array) -> Array:
    # As plain floats, the edges would be rounded to the precision of the arrays.
    west, south, east, north = np.array([box.west, box.south, box.east, box.north])
    inside: Array = (ys >= south) & (ys <= north)
    if west <= east:
        inside &= (xs >= west) & (xs <= east)
    else:
        inside &= ((xs >= west) & (xs <= 180)) | ((xs <= east) & (xs >= -180))
    return inside


def box_around(circle: Circle) -> Box:
    angle = circle.radius / EARTH_RADIUS
    height = math.degrees(angle) + _MARGIN
    south, north = max(circle.y - height, -90), min(circle.y + height, 90)
    if abs(circle.y) + height >= 90:  # the circle holds a pole, and so every longitude
        return Box(-180, south, 180, north)
    width = math.degrees(math.asin(math.sin(angle) / math.cos(math.radians(circle.y)))) + _MARGIN
    return Box(circle.x - width, south, circle.x + width, north)


def metres_from(centre: Circle, xs: Array, ys: Array, cosines: Array) -> Array:
    """By the haversine formula, for which `cosines` has those of the latitudes.

    It is rounded to a micrometre, so that hosts whose sines differ in the last bit agree on ties.
    """
    radians = math.pi / 180
    across = np.sin(np.subtract(xs, centre.x, dtype=np.float64) * (radians / 2))
    up = np.sin(np.subtract(ys, centre.y, dtype=np.float64) * (radians / 2))
    half_chords = np.sqrt(up * up + cosines * math.cos(centre.y * radians) * across * across)
    metres: Array = np.round(2 * EARTH_RADIUS * np.arcsin(np.minimum(half_chords, 1)), 6)
    return metres
