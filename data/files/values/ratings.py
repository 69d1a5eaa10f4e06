"""Reading a cell as a score, which is stars times ten, from whichever scale the file uses."""

import re
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache
from typing import Any

from shopql.data.errors import ShopqlError
from shopql.data.files.values.conventions import Conventions
from shopql.data.files.values.numbers import in_ascii
from shopql.data.files.values.texts import is_missing

STARS, SCORE = 5, 50

_STARS_COLUMN = re.compile(r"(stars?|rating)$", re.IGNORECASE)
_RATING = re.compile(
    r"(?P<number>[-+]?[0-9]{0,9}[.,]?[0-9]{1,30}(?:e[-+]?[0-9]{1,3})?)\s*"
    r"(?:(?:/|(?:out )?of)\s*(?P<scale>[1-9][0-9]{0,3})(?:[.,]0)?\s*)?"
    r"(?:(?P<stars>stars?|星|[★⭐]\ufe0f?)|分|点|점)?",
    re.IGNORECASE,
)
_NAME_THE_SCALE = "Name the best possible rating with --score-out-of N"


def score(conventions: Conventions, column: str, cell: Any) -> int | None:
    """Raises ShopqlError if the scale is in doubt, as then every row may be misread."""
    if is_missing(cell):
        return None
    number, scale = _number_and_scale(cell)
    if number == 0:
        return 0
    stated = scale or conventions.options.score_out_of
    scale = stated or (STARS if _STARS_COLUMN.search(column) else _scale_of_file(conventions))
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
def _scale_of_file(conventions: Conventions) -> int:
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
