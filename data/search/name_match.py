"""Matching part of a name in any letter case, alike on every database.

Their own case-blind comparisons differ: SQLite's knows only ASCII, PostgreSQL's follows the locale,
and MySQL's ignores accents too. So each letter is spelt out as the set of its cases.
"""

import string
from collections import defaultdict
from functools import cache
from itertools import product
from typing import Any, Literal
from unicodedata import normalize

from sqlalchemy import ColumnElement, or_

MAX_DOUBLE_S = 3
_FORMS: list[Literal["NFC", "NFD"]] = ["NFC", "NFD"]


def contains(dialect: str, column: Any, part: str) -> ColumnElement[bool]:
    spellings = _spellings(part)
    if dialect == "sqlite":
        return or_(*(column.op("GLOB", is_comparison=True)(_glob(text)) for text in spellings))
    return column.regexp_match("|".join(map(_regex, spellings)))  # type: ignore[no-any-return]


def _spellings(part: str) -> list[str]:
    """The forms that differ by more than one letter for another: ß or ss, é or e and an accent."""
    folded = normalize("NFC", part).replace("İ", "i").casefold()
    first, *rest = folded.split("ss", MAX_DOUBLE_S)
    choices = [[first], *([f"ss{each}", f"ß{each}"] for each in rest)]
    spellings = {part, *map("".join, product(*choices))}
    return sorted(spellings | {normalize(form, text) for text in spellings for form in _FORMS})


def _glob(text: str) -> str:
    sets = (_cases().get(char, char) for char in text)
    return "*" + "".join(f"[{s}]" if len(s) > 1 or s in "*?[" else s for s in sets) + "*"


def _regex(text: str) -> str:
    sets = (_cases().get(char, char) for char in text)
    return "".join(
        f"[{s}]" if len(s) > 1 else "\\" + s if s in string.punctuation else s for s in sets
    )


@cache
def _cases() -> dict[str, str]:
    """For each letter that has cases, all of them."""
    by_fold: dict[str, str] = defaultdict(str)
    for char in map(chr, range(0x1F000)):  # no letter past here has a case
        if char.lower() != char.upper():
            by_fold["i" if char in "İı" else char.casefold()] += char
    return {char: cases for cases in by_fold.values() for char in cases}
