"""Reading a cell as a number: a count, a price or a measure."""

import re
import unicodedata
from decimal import Decimal
from functools import lru_cache
from typing import Any

from shopql.data.files.values.conventions import Conventions
from shopql.data.files.values.texts import is_missing

# Typeset, full-width and Arabic signs. The last three only set the direction of writing.
_SIGNS = str.maketrans("\u2212\xa0\u202f\u2019．－，٫٬،", "-  '.-,.',", "\u200e\u200f\u061c")

_WHOLE = re.compile(r"([+-]?[0-9]{1,40})(?:[.,]0*)?")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,' ])[0-9]{3}(?:\1[0-9]{3}){0,9}((?!\1)[.,][0-9]*)?")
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
    elif isinstance(cell, str) and (whole := _WHOLE.fullmatch(_ungrouped(conventions, cell))):
        return int(whole[1])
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
        cell = _ungrouped(conventions, cell, may_have_fraction=True)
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


def _ungrouped(conventions: Conventions, text: str, *, may_have_fraction: bool = False) -> str:
    """The number without its marks for thousands. In `1,234`, the one mark may be either kind."""
    number = in_ascii(text)
    if not (grouped := _GROUPED.fullmatch(number)):
        return number
    mark, decimal_mark = grouped[1], conventions.options.decimal
    if mark not in ".," or number.count(mark) > 1 or grouped[2]:
        return number.replace(mark, "")
    if not decimal_mark:
        decimal_mark = _mark_of_coordinates(conventions) or ("." if mark == "." else None)
        if decimal_mark is None or (decimal_mark == mark and not may_have_fraction):
            raise ValueError(
                f"is ambiguous, as {mark!r} may mark thousands or decimals; "
                "add --decimal . or --decimal , to name the decimal mark"
            )
    return number if mark == decimal_mark else number.replace(mark, "")


@lru_cache(1)
def _mark_of_coordinates(conventions: Conventions) -> str | None:
    """Their decimal mark, if they agree on one. In a pair, a comma may just separate the two."""
    possible = "." if conventions.columns.pair else ".,"
    marks = {mark for text in conventions.texts("x", "y") for mark in possible if mark in text}
    return marks.pop() if len(marks) == 1 else None
