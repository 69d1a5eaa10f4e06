"""Matching part of a name in any letter case, alike on every database.

Their own case-blind comparisons differ: SQLite's knows only ASCII, PostgreSQL's follows the locale,
and MySQL's ignores accents too. So each letter is spelt out as the set of its cases.
"""

import string
from collections import defaultdict
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, or_


def contains(dialect: str, column: Any, part: str) -> ColumnElement[bool]:
    folded = part.casefold()
    spellings = sorted({part.lower(), folded, folded.replace("ss", "ß")}, key=len)
    if "İ" in part:  # whose lower case is two characters
        spellings.append(part)
    if dialect == "sqlite":
        return or_(*(column.op("GLOB", is_comparison=True)(_glob(text)) for text in spellings))
    return column.regexp_match("|".join(map(_regex, spellings)))  # type: ignore[no-any-return]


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
            by_fold["i" if char == "İ" else char.casefold()] += char
    return {char: cases for cases in by_fold.values() for char in cases}
