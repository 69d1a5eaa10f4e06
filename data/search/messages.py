"""What a worker and its index's process send each other, besides questions and what they find.

Each message is MessagePack after its length. Every request gets one reply, in the order of asking.
"""

from enum import Flag, auto
from typing import Any, BinaryIO, Literal

import msgspec
from msgspec import Struct

from shopql.data.search.criteria import Found, Question

LENGTH_BYTES = 4
HIDDEN = "is_hidden"
"""The column that is not 0 for a hidden shop. The index has it only if a rule hides shops."""


class Holding(Flag):
    """What the index keeps of a column."""

    NUMBER = auto()
    COUNT = auto()
    """A number that is 0 when it is missing, as it is in the API."""
    TIME = auto()
    HOURS = auto()
    INTEGER = auto()
    FLAG = auto()
    TEXT = auto()
    LIST = auto()
    """Texts, as `data/lists.py` keeps them. This and the three above can be counted, for facets."""
    WORDS = auto()
    """Its words, for `text`. This may be joined to TEXT or LIST. Alone it is for a text that is
    long and seldom repeats, whose words are not also kept romanised."""


class Rows(Struct, frozen=True, array_like=True):
    """All that the table has with ids from `low` to `high`, or if `ids` is given, among those."""

    rows: list[tuple[Any, ...]]
    """In the order of their ids. Each is an id, a name, and a value for each of the columns."""
    low: int
    high: int
    ids: list[int] | None = None


class Reset(Struct, frozen=True, tag=True):
    """Asks for an empty index with these columns."""

    columns: dict[str, Holding]


class Call(Struct, frozen=True, tag=True):
    """Asks for what the method of this name in `engine/index.py` does and gives."""

    method: Literal["store", "compare", "name_types", "ids_from"]
    arguments: list[Rows | int | dict[int, Any]]


class Failure(Struct, frozen=True, tag=True):
    """A question met a fault in the engine, which has left the index as it was."""

    traceback: str


Request = Reset | Call | Question
Reply = list[int] | Found | Failure | None

_decode_request = msgspec.msgpack.Decoder(Request).decode
decode_reply = msgspec.msgpack.Decoder(Reply).decode
_encode = msgspec.msgpack.Encoder(decimal_format="number").encode


def framed(message: Request | Reply) -> bytes:
    body = _encode(message)
    return len(body).to_bytes(LENGTH_BYTES) + body


def read_request(stream: BinaryIO) -> Request | None:
    """None once the worker has gone, even in the middle of a message."""
    length = int.from_bytes(stream.read(LENGTH_BYTES))
    body = stream.read(length)
    return _decode_request(body) if body and len(body) == length else None
