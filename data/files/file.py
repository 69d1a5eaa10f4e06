"""Opening a file and reading its records, whichever format it has."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from shopql.data.errors import ShopqlError
from shopql.data.files import csv_file, json_file
from shopql.data.files.columns import Columns
from shopql.data.files.record import Record


class File:
    def __init__(self, path: Path, encoding: str, columns: Columns) -> None:
        if not path.is_file():
            raise ShopqlError(
                f"{path} {'is not a regular file' if path.exists() else 'is missing'}."
            )
        try:
            "".encode(encoding)
            is_utf8 = codecs.lookup(encoding).name == "utf-8"
        except LookupError:
            raise ShopqlError(f"--encoding {encoding} is unknown; try gb18030 or cp1252.") from None
        self._path = path
        self._encoding = encoding
        self._codec = "utf-8-sig" if is_utf8 else encoding
        self._columns = columns

    def records(self) -> Iterator[Record]:
        """From the start, each time it is called."""
        try:
            with self._path.open(encoding=self._codec, newline="") as text:
                yield from self._read(text)
        except UnicodeError:
            raise ShopqlError(
                f"{self._path} is not {self._encoding} text. Name its encoding with --encoding, "
                "such as gb18030, cp1252 or utf-16; save a spreadsheet as CSV first."
            ) from None

    def _read(self, text: TextIO) -> Iterator[Record]:
        start = text.read(4096).lstrip()
        text.seek(0)
        suffix = self._path.suffix.lower()
        if suffix in (".jsonl", ".ndjson"):
            return json_file.read_lines(text)
        if suffix in (".json", ".geojson") or (
            suffix not in (".csv", ".tsv") and start.startswith(("[", "{"))
        ):
            return json_file.read(text)
        return csv_file.read(text, self._columns)
