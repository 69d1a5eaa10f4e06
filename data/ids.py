"""What counts as an id."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

import msgspec

MIN_ID = -(2**63)
MAX_ID = 2**63 - 1
ID_RULE = "must be a whole number within signed 64 bits"

_ID = re.compile(r"(-?)0*+([0-9]{0,19})(?<=[0-9])")
_decode_ids = msgspec.json.Decoder(list[Annotated[int, msgspec.Meta(ge=0, le=MAX_ID)]]).decode


def parse_id(text: str) -> int | None:
    """The id that `text` spells, or None if it spells none."""
    if len(text) < 19 and text.isascii() and text.isdigit():
        return int(text)
    match = _ID.fullmatch(text)
    if match is None:
        return None
    number = int(match[1] + (match[2] or "0"))
    return number if MIN_ID <= number <= MAX_ID else None


def parse_ids(texts: Sequence[str]) -> Sequence[int | None]:
    """`parse_id` of each text. Plain digits, as nearly all are, are read in one go as JSON."""
    if "".join(texts).encode(errors="replace").isdigit():
        with suppress(ValueError):  # for a leading zero, an empty text or a number too large
            return _decode_ids(f"[{','.join(texts)}]")
    return list(map(parse_id, texts))
