"""Reading a cell as a number: a count, a price, a measure or a rating."""

import re
import unicodedata
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache
from typing import Any

from shopql.data.errors import ShopqlError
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

STARS, SCORE = 5, 50
"""The two usual scales of a rating. A score is stars times ten."""
_STARS_COLUMN = re.compile(r"(stars?|rating)$", re.IGNORECASE)
_RATING = re.compile(
    r"(?P<number>[-+]?[0-9]{0,9}[.,]?[0-9]{1,30}(?:e[-+]?[0-9]{1,3})?)\s*"
    r"(?:(?:/|(?:out )?of)\s*(?P<scale>[1-9][0-9]{0,3})(?:[.,]0)?\s*)?"
    r"(?:(?P<stars>stars?|星|[★⭐]\ufe0f?)|分|点|점)?",
    re.IGNORECASE,
)
_NAME_THE_SCALE = "Name the best possible rating with --score-out-of N"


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
    if type(cell) is str and cell.removeprefix("-").replace(".", "", 1).isdecimal():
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


def score(conventions: Conventions, column: str, cell: Any) -> int | None:
    """Raises ShopqlError if the scale is in doubt, as then every row may be misread."""
    if is_missing(cell):
        return None
    number, scale = _number_and_scale(cell)
    if number == 0:
        return 0
    stated = scale or conventions.options.score_out_of
    scale = stated or (STARS if _STARS_COLUMN.search(column) else _scale_of_ratings(conventions))
    if not stated and (number > STARS if scale == STARS else number != int(number)):
        why = "is over 5" if scale == STARS else "has decimals"
        raise ShopqlError(
            f"The ratings seemed to be out of {scale}, but {number} {why}. {_NAME_THE_SCALE}."
        )
    if not 0 <= number <= scale:
        hint = "" if stated else " (--score-out-of N names another scale)"
        raise ValueError(f"must be from 0 to {scale}{hint}")
    return int((number * SCORE / scale).to_integral_value(ROUND_HALF_UP))


@lru_cache(1)
def _scale_of_ratings(conventions: Conventions) -> int:
    """As the first value that settles it shows. `score` checks that the later ones agree."""
    seems_stars = False
    for cell in conventions.cells("score"):
        try:
            number, scale = _number_and_scale(cell)
        except ValueError:
            continue
        if scale is None:
            if number > STARS or number != int(number):
                return SCORE if number > STARS else STARS
            # 4.0 settles nothing yet, as some programs write 45 as 45.0 too.
            seems_stars |= number > 0 and "." in str(number)
    if seems_stars:
        return STARS
    raise ShopqlError(
        "The scores are whole numbers up to 5, so they may be stars, or very low scores. "
        f"{_NAME_THE_SCALE}: 5 for stars, or 50 to store them as they are."
    )


def _number_and_scale(cell: Any) -> tuple[Decimal, int | None]:
    """The scale is the best possible rating, if the cell says it, as `4/5` and `4 stars` do."""
    parts = _RATING.fullmatch(in_ascii(str(cell)))
    if parts is None:
        raise ValueError("must be a rating, such as 4.5")
    scale = int(parts["scale"]) if parts["scale"] else STARS if parts["stars"] else None
    return Decimal(parts["number"].replace(",", ".")), scale
