"""A segment's columns of numbers, and reading a table's values.

SQLite lets any column hold anything. A value that is not of its column's kind counts as missing.
"""

import math
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shopql.data.columns import BOOLEANS
from shopql.data.lists import MAX_LIST_LENGTH, list_in
from shopql.data.search.criteria import MAX_VALUE_LENGTH
from shopql.data.search.messages import Holding

Array = NDArray[Any]

_START_OF_1970 = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_START_OF_1970 = datetime(1970, 1, 1)
_MILLISECOND = timedelta(milliseconds=1)


def read_numbers(values: Sequence[Any], holding: Holding) -> Array:
    """An array of the smallest type that loses nothing. NaN is a missing value."""
    if holding is Holding.TIME:
        values = list(map(_epoch_millis, values))
    try:
        numbers = np.array(values, np.float64)
    except (ValueError, TypeError):
        numbers = np.array(list(map(_number, values)), np.float64)
    numbers[~np.isfinite(numbers)] = 0 if holding is Holding.COUNT else math.nan
    for smaller in (np.uint8, np.uint16, np.float32) if holding is Holding.COUNT else (np.float32,):
        with np.errstate(over="ignore", invalid="ignore"):
            narrowed = numbers.astype(smaller)
        if np.array_equal(narrowed, numbers, equal_nan=True):
            return narrowed
    return numbers


def read_list(stored: Any) -> list[str]:
    """The distinct items. Like any text, a long one is cut to a length that equals no filter's."""
    try:
        items = list_in(stored) if type(stored) is str and len(stored) <= MAX_LIST_LENGTH else []
    except ValueError:
        return []
    return list(dict.fromkeys(each[: MAX_VALUE_LENGTH + 1] for each in items or ()))


def _number(value: Any) -> float:
    try:
        return float(BOOLEANS.get(value, value))
    except (ValueError, TypeError):
        return math.nan


def _epoch_millis(value: Any) -> Any:
    """A time with no zone is in UTC, as `search/table.py` has converted any that is not."""
    if isinstance(value, str) and not value.isdigit():
        try:
            value = datetime.fromisoformat(value)
        except ValueError:
            return None
    if not isinstance(value, datetime):
        return None if isinstance(value, bytes) else value
    return (value - (_START_OF_1970 if value.tzinfo else _NAIVE_START_OF_1970)) // _MILLISECOND
