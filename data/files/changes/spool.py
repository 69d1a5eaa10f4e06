"""Rows that wait on disk, as a file may have more of them than memory can hold."""

import tempfile
from collections.abc import Iterator

import msgspec

from shopql.data.files.rows import Row

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Row]).decode


class Spool:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="shopql-")  # noqa: SIM115
        self._page_sizes: list[int] = []

    def add(self, page: list[Row]) -> None:
        if page:
            self._page_sizes.append(self._file.write(_encode(page)))

    def pages(self) -> Iterator[list[Row]]:
        """In the order in which they were added. None can be added afterwards."""
        self._file.seek(0)
        return (_decode(self._file.read(size)) for size in self._page_sizes)

    def close(self) -> None:
        self._file.close()
