"""Great-circle distances in SQL, and the boxes that let an index find what is near."""

import math
from typing import Any

from sqlalchemy import ColumnElement, Double, and_, func, or_

from shopql.data.util.geography import EARTH_RADIUS

_MARGIN = 1e-7  # degrees, against rounding at a box's edge


def metres_in_sql(dialect: str, x1: float, y1: float, x2: Any, y2: Any) -> ColumnElement[float]:
    """`metres_between` a point and two columns."""
    if dialect == "sqlite":
        return func.shopql_metres(x1, y1, x2, y2, type_=Double)

    def squared_half_sine(start: float, end: Any) -> Any:
        # Adding a turn to both rounds away differences so tiny that PostgreSQL would underflow.
        return func.power(func.sin(func.radians((end + 360.0) - (start + 360.0)) * 0.5), 2)

    along = math.cos(math.radians(y1)) * func.cos(func.radians(y2))
    chord = squared_half_sine(y1, y2) + along * squared_half_sine(x1, x2)
    return func.asin(func.sqrt(func.least(chord, 1.0)), type_=Double) * (2 * EARTH_RADIUS)


def within_box(x: float, y: float, metres: float, xs: Any, ys: Any) -> ColumnElement[bool]:
    """Holds for the columns `xs` and `ys` of every point within `metres` of the given one."""
    angle = metres / EARTH_RADIUS
    height = math.degrees(angle) + _MARGIN
    latitudes = ys.between(max(y - height, -90), min(y + height, 90))
    if abs(y) + height >= 90:  # the circle holds a pole, and so every longitude
        return and_(latitudes, xs.between(-180, 180))
    width = math.degrees(math.asin(math.sin(angle) / math.cos(math.radians(y)))) + _MARGIN
    west, east = x - width, x + width
    if west < -180 or east > 180:
        west, east = (west + 360, east) if west < -180 else (west, east - 360)
        return and_(latitudes, or_(xs.between(west, 180), xs.between(-180, east)))
    return and_(latitudes, xs.between(west, east))
