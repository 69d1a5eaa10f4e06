"""How a column of the catalogue is described.

`models.columns_of` describes the fixed columns in this way, and an own field describes its own. The
rules for writes, the import's parsers and the API's fields are made from these descriptions.
"""

import re
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum, auto
from sys import float_info
from typing import Any

MAX_INT = 2**31 - 1  # the largest number that GraphQL's Int holds
NO_LIMITS = (-float_info.max, float_info.max)
BOOLEANS = {0: False, 1: True, b"\x00": False, b"\x01": True}  # the bytes are MySQL's BIT(1)


class Kind(StrEnum):
    """A kind that an own field can have is spelt as users know it, and as it is stored."""

    ID = auto()
    INTEGER = "int"
    BIG_INTEGER = auto()
    FLOAT = "float"
    BOOLEAN = "bool"
    TEXT = "text"
    URL_LIST = auto()
    """Stored as one text, joined with commas. A comma within a URL is stored as %2C."""
    LIST = "list"
    """An own field's texts, stored as one text. See `lists.py`."""
    TIME = auto()


VALUE_TYPES: dict[Kind, Any] = {
    Kind.ID: int,
    Kind.INTEGER: int,
    Kind.BIG_INTEGER: int,
    Kind.FLOAT: float,
    Kind.BOOLEAN: bool,
    Kind.TEXT: str,
    Kind.URL_LIST: str,
    Kind.LIST: str,
    Kind.TIME: datetime,
}


@dataclass(frozen=True)
class Column:
    kind: Kind
    description: str
    """What users read about the field in the API's documentation."""
    limits: tuple[float, float]
    """The lowest and the highest value that may be written, if the column holds numbers."""
    required: bool = False
    allows_nul: bool = False
    """Whether a text may hold U+0000, which PostgreSQL cannot store."""
    empty: int | str | None = None
    """What stands for "no value" in a table that allows no NULL here. It is None where any stand-in
    would be misread: a longitude of 0 is a real place, and a type id of 0 may be a real type."""


def field_name(column: str) -> str:
    """A column's name as the API and Java spell it: `avg_price` is `avgPrice`."""
    if "_" in column or column.isupper():
        column = column.lower()
    return re.sub(r"_+(.)", lambda match: match[1].upper(), column)
