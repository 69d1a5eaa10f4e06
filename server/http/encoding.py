"""Compressing and hashing a reply, and encoding a large one so that it is never held twice."""

import hashlib
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Raw

# Pieces of this size can reuse the memory of those parts of the reply that are already encoded.
CHUNK_BYTES = 2**16

_encode = msgspec.json.Encoder().encode
_COMMA, _END_OF_LIST, _END_OF_OBJECT = Raw(b","), Raw(b"]"), Raw(b"}")


def gzipped(chunks: Iterable[bytes]) -> list[bytes]:
    compressor = zlib.compressobj(1, wbits=16 + zlib.MAX_WBITS)  # 16 asks for gzip's framing
    return [*filter(None, map(compressor.compress, chunks)), compressor.flush()]


def etag_of(chunks: Iterable[bytes]) -> bytes:
    """It is a weak one, because it also stands for the same body when that is gzipped."""
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return b'W/"%s"' % digest.hexdigest()[:32].encode()


def encode_in_chunks(stack: list[Any], pause: Callable[[], None]) -> Iterator[bytes]:
    """`stack` holds what is left to write, with the next thing last. No value is changed.

    It begins as just the reply. If nothing else refers to that, it is freed bit by bit.
    """
    buffer = bytearray()
    while stack:
        pause()
        value = stack.pop()
        if isinstance(value, dict) and value:
            buffer += b"{"
            stack.append(_END_OF_OBJECT)
            for key in reversed(value):
                stack += value[key], Raw(_encode({key: 0})[1:-2]), _COMMA
            stack.pop()
        elif isinstance(value, list) and value:
            buffer += b"["
            stack.append(_END_OF_LIST)
            for item in reversed(value):
                stack += item, _COMMA
            stack.pop()
        else:
            buffer += value if type(value) is Raw else _encode(value)
        if len(buffer) >= CHUNK_BYTES or not stack:
            yield bytes(buffer)
            buffer.clear()
