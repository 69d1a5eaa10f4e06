"""Reading a cell as text, a number or a list. A ValueError says why it is none."""

import re
from decimal import Decimal
from typing import Any

import msgspec

from shopql.data.files.conventions import Conventions
from shopql.data.sql.write_rules import join_images

_MISSING = {"", "null", "none", "nan", "na", "n/a", "#n/a", "\\n", "-"}
_WHOLE = re.compile(r"[+-]?[0-9]{1,40}")
_WITH_FRACTION = re.compile(r"([+-]?[0-9.,' ]*[0-9])[.,]([0-9]*)")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,' ])[0-9]{3}(?:\1[0-9]{3}){0,9}")
_DECIMAL = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_TYPOGRAPHY = str.maketrans("\u2212\xa0\u202f\u2019０１２３４５６７８９．－", "-  '0123456789.-")


def is_missing(cell: Any) -> bool:
    """For numbers and times. In a text column these words are text."""
    return cell is None or (isinstance(cell, str) and cell.strip().lower() in _MISSING)


def text(cell: Any) -> str | None:
    if type(cell) is str:
        return cell or None
    if cell is None:
        return None
    if type(cell) in (int, Decimal):
        return str(cell)
    raise ValueError("must be text")


def images(cell: Any) -> str | None:
    if isinstance(cell, str) and re.match(r"\s*\[\s*[\"'\]]", cell):
        try:
            cell = msgspec.json.decode(cell)
        except ValueError:
            raise ValueError("begins like a JSON array, but is none") from None
    if not isinstance(cell, list):
        joined = text(cell)
        return joined and ",".join(map(str.strip, joined.split(",")))
    if not all(isinstance(image, str) for image in cell):
        raise ValueError("must be a list of texts")
    return join_images(cell) or None


def coordinate(cell: Any) -> float | None:
    if type(cell) is str and _DECIMAL.fullmatch(cell):
        return float(cell)
    if is_missing(cell):
        return None
    # No coordinate reaches a thousand, so a comma can only be the decimal mark.
    number = str(cell).strip().translate(_TYPOGRAPHY).replace(",", ".")
    if not _DECIMAL.fullmatch(number):
        raise ValueError("must be a number")
    return float(number)


def whole_number(conventions: Conventions, cell: Any) -> int | None:
    if type(cell) is int or (type(cell) is str and cell.isdecimal() and len(cell) < 40):
        return int(cell)
    if is_missing(cell):
        return None
    if isinstance(cell, Decimal):
        # Past 2^53, a number that some program held as a float has lost digits already.
        if cell.copy_abs() <= 2**53 and cell == int(cell):
            return int(cell)
    elif isinstance(cell, str):
        return _spelt_whole_number(conventions, cell.strip().translate(_TYPOGRAPHY))
    raise ValueError("must be a whole number")


def _spelt_whole_number(conventions: Conventions, number: str) -> int:
    grouped = _GROUPED.fullmatch(number)
    if grouped and _marks_thousands(conventions, grouped[1], number):
        return int(number.replace(grouped[1], ""))
    if (parts := _WITH_FRACTION.fullmatch(number)) and not parts[2].strip("0"):
        grouped = _GROUPED.fullmatch(parts[1])
        number = parts[1].replace(grouped[1], "") if grouped else parts[1]
    if not _WHOLE.fullmatch(number):
        raise ValueError("must be a whole number")
    return int(number)


def _marks_thousands(conventions: Conventions, mark: str, number: str) -> bool:
    if mark not in ".," or number.count(mark) > 1:
        return True
    if conventions.stated_decimal_mark:
        return mark != conventions.stated_decimal_mark
    if conventions.coordinates_mark not in (None, mark):
        return True
    raise ValueError(
        f"is ambiguous, as {mark!r} may mark thousands or decimals; "
        "name the decimal mark with --decimal . or --decimal ,"
    )
