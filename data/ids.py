"""What counts as an id."""

import re
from collections.abc import Sequence

MIN_ID = -(2**63)
MAX_ID = 2**63 - 1
ID_RULE = "must be a whole number within signed 64 bits"

_ID = re.compile(r"(-?)0*+([0-9]{0,19})(?<=[0-9])")
_SHORT_IDS = re.compile(r"(?:[0-9]{1,18}+,)*+")


def parse_id(text: str) -> int | None:
    """The id that `text` spells, or None if it spells none."""
    if len(text) < 19 and text.isascii() and text.isdigit():
        return int(text)
    match = _ID.fullmatch(text)
    if match is None:
        return None
    number = int(match[1] + (match[2] or "0"))
    return number if MIN_ID <= number <= MAX_ID else None


def parse_ids(texts: Sequence[str]) -> list[int | None]:
    """`parse_id` of each text, with one check for all in the usual case."""
    joined = ",".join(texts) + ","
    if joined.count(",") == len(texts) and _SHORT_IDS.fullmatch(joined):
        return list(map(int, texts))
    return list(map(parse_id, texts))
