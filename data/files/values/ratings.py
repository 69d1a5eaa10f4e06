"""Reading a cell as a score, which is stars times ten, from whichever scale the file uses."""

import re
from decimal import ROUND_HALF_UP, Decimal
from functools import cached_property
from typing import Any, NamedTuple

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


class _Rating(NamedTuple):
    number: Decimal
    scale: int | None
    """The best possible rating, if the cell itself says so, as `4/5` and `4 stars` do."""


class Ratings:
    def __init__(self, conventions: Conventions) -> None:
        self._conventions = conventions

    def score(self, column: str, cell: Any) -> int | None:
        """Raises ShopqlError if the scale is in doubt, as then every row may be misread."""
        rating = _rating(cell)
        if rating is None or rating.number == 0:
            return None if rating is None else 0

        stated = rating.scale or self._conventions.options.score_out_of
        scale = stated or (STARS if _STARS_COLUMN.search(column) else self._evident_scale)
        if not stated and not _suits(rating.number, scale):
            why = "is over 5" if scale == STARS else "has decimals"
            raise ShopqlError(
                f"The ratings seemed to be out of {scale}, but {rating.number} {why}. "
                f"{_NAME_THE_SCALE}."
            )
        if not 0 <= rating.number <= scale:
            hint = "" if stated else " (--score-out-of N names another scale)"
            raise ValueError(f"must be from 0 to {scale}{hint}")
        return int((rating.number * SCORE / scale).to_integral_value(ROUND_HALF_UP))

    @cached_property
    def _evident_scale(self) -> int:
        """As the first value that settles it shows. `score` checks that the later ones agree."""
        seems_stars = False
        for cell in self._conventions.cells("score"):
            try:
                rating = _rating(cell)
            except ValueError:
                continue
            if rating is None or rating.scale:
                continue
            if rating.number > STARS:
                return SCORE
            if not _suits(rating.number, SCORE):
                return STARS
            # 4.0 settles nothing yet, as some programs write 45 as 45.0 too.
            seems_stars |= rating.number > 0 and "." in str(rating.number)
        if seems_stars:
            return STARS
        raise ShopqlError(
            "The scores are whole numbers up to 5, so they may be stars, or very low scores. "
            f"{_NAME_THE_SCALE}: 5 for stars, or 50 to store them as they are."
        )


def _suits(number: Decimal, scale: int) -> bool:
    return number <= STARS if scale == STARS else number == number.to_integral_value()


def _rating(cell: Any) -> _Rating | None:
    if is_missing(cell):
        return None
    parts = _RATING.fullmatch(in_ascii(str(cell)))
    if parts is None:
        raise ValueError("must be a rating, such as 4.5")
    scale = int(parts["scale"]) if parts["scale"] else STARS if parts["stars"] else None
    return _Rating(Decimal(parts["number"].replace(",", ".")), scale)
