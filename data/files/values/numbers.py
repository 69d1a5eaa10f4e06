"""Reading a cell as a number: a count, a price or a measure."""

import re
import unicodedata
from decimal import Decimal
from typing import Any

from shopql.data.files.values.conventions import Conventions
from shopql.data.files.values.texts import is_missing

# Typeset, full-width and Arabic signs. The last three only set the direction of writing.
_SIGNS = str.maketrans("\u2212\xa0\u202f\u2019．－，٫٬،", "-  '.-,.',", "\u200e\u200f\u061c")

_WHOLE = re.compile(r"[+-]?[0-9]{1,40}")
_WITH_FRACTION = re.compile(r"([+-]?[0-9.,' ]*[0-9])[.,]([0-9]*)")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,' ])[0-9]{3}(?:\1[0-9]{3}){0,9}")
_DECIMAL = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")

# Only what is known to name a currency may go, as `2k` and `2万` are not 2.
_CURRENCY = re.compile(
    r"[A-Z]{0,3}¤|[A-Z]{3}|(?i:rmb|usd|eur|gbp|yuan|yen|won|baht|rs|rp|rm|kr|zł|kč|ft|lei|tl|руб"
    r"|(?:euro|dollar|pound|franc|peso|rupee)s?)\.?|人民币|元|块|円|원|บาท|đ|"
)
_PRICE = re.compile(r"(?:人均:?)?(\D*?)([+-]?[0-9](?:[0-9.,' ]*[0-9])?)(?:[.,]-)?(\D*?)(?:/人)?")


def in_ascii(text: str) -> str:
    """With the digits and marks of any script as those of ASCII, and no spaces around it."""
    if not text.isascii():
        text = re.sub(r"\d", lambda digit: str(int(digit[0])), text.translate(_SIGNS))
    return text.strip()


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
        return _spelt_whole_number(conventions, in_ascii(cell))
    raise ValueError("must be a whole number")


def price(conventions: Conventions, cell: Any) -> int | None:
    """A whole number, which may have a currency's sign or word before or after it."""
    if type(cell) is str and not cell.isdecimal() and len(cell) < 100:
        # Every currency's sign becomes the one sign ¤.
        signed = "".join("¤" if _is_currency_sign(each) else each for each in cell)
        parts = _PRICE.fullmatch(in_ascii(signed))
        if parts and all(_CURRENCY.fullmatch(parts[side].strip()) for side in (1, 3)):
            cell = parts[2]
    return whole_number(conventions, cell)


def _is_currency_sign(character: str) -> bool:
    """Unicode counts the signs for a cent and a mill too, but `50¢` is not 50."""
    return unicodedata.category(character) == "Sc" and character not in "¢￠₥₰"


def real_number(conventions: Conventions, cell: Any) -> float | None:
    """Unlike a coordinate, it may reach a thousand, so a mark in it may be either kind."""
    if isinstance(cell, str):
        cell = in_ascii(cell)
        if grouped := _GROUPED.fullmatch(cell):
            if _marks_thousands(conventions, grouped[1], cell, may_have_fraction=True):
                cell = cell.replace(grouped[1], "")
        elif (parts := _WITH_FRACTION.fullmatch(cell)) and (whole := _GROUPED.fullmatch(parts[1])):
            cell = f"{parts[1].replace(whole[1], '')}.{parts[2]}"
    return plain_number(cell)


def plain_number(cell: Any) -> float | None:
    """A number with no mark for thousands, such as a coordinate. A comma is its decimal mark."""
    if type(cell) is str and _DECIMAL.fullmatch(cell):
        return float(cell)
    if is_missing(cell):
        return None
    number = in_ascii(str(cell)).replace(",", ".")
    if not _DECIMAL.fullmatch(number):
        raise ValueError("must be a number")
    return float(number)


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


def _marks_thousands(
    conventions: Conventions, mark: str, number: str, *, may_have_fraction: bool = False
) -> bool:
    """Whether the mark in a number such as `1,234` separates thousands, and not decimals."""
    if mark not in ".," or number.count(mark) > 1:
        return True
    if conventions.stated_decimal_mark:
        return mark != conventions.stated_decimal_mark
    if conventions.coordinates_mark not in (None, mark):
        return True
    if may_have_fraction and mark in (".", conventions.coordinates_mark):
        return False
    raise ValueError(
        f"is ambiguous, as {mark!r} may mark thousands or decimals; "
        "add --decimal . or --decimal , to name the decimal mark"
    )
