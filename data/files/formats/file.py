"""Opening a file and reading its records, whichever format it has."""

import codecs
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import TextIO

from shopql.data.errors import ShopqlError
from shopql.data.files.columns import Columns
from shopql.data.files.formats import csv_file, json_file
from shopql.data.files.formats.record import Record
from shopql.data.files.formats.workbook import Workbook, is_workbook
from shopql.data.files.options import Options

STANDARD_INPUT = Path("-")

_USUAL_ENCODINGS = (
    "cp1252 or latin-1 for western Europe and the Americas, cp1250 for central Europe, "
    "cp1251 for Cyrillic, cp1253 for Greek, cp1254 for Turkish, cp1255 for Hebrew, "
    "cp1256 for Arabic, cp874 for Thai, gb18030 for simplified and cp950 for traditional Chinese, "
    "cp932 for Japanese, cp949 for Korean, or utf-16 for Excel's Unicode Text"
)
# No decoder gives half of a surrogate pair, so one can mark the place where decoding failed.
_UNDECODABLE = "\udfff"
codecs.register_error("shopql-mark", lambda error: (_UNDECODABLE, error.end))


@contextmanager
def opened(path: Path, options: Options) -> Iterator["File"]:
    """A pipe is copied to a temporary file first, as a file may be read more than once."""
    if path != STANDARD_INPUT and not path.is_fifo():
        if not path.is_file():
            fault = "is not a regular file" if path.exists() else "is missing"
            raise ShopqlError(f"{path} {fault}.")
        yield File(path, str(path), options)
        return
    source = nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb")
    with source as pipe, tempfile.NamedTemporaryFile(prefix="shopql-") as copy:
        shutil.copyfileobj(pipe, copy)
        copy.flush()
        yield File(Path(copy.name), "The input", options)


class File:
    def __init__(self, path: Path, title: str, options: Options) -> None:
        try:
            "".encode(options.encoding)
            is_utf8 = codecs.lookup(options.encoding).name == "utf-8"
        except LookupError:
            raise ShopqlError(
                f"--encoding {options.encoding} is unknown. Use {_USUAL_ENCODINGS}."
            ) from None
        self._path = path
        self._title = title
        self._options = options
        self._codec = "utf-8-sig" if is_utf8 else options.encoding

    def records(self, columns: Columns) -> Iterator[Record]:
        """From the start, each time that it is called."""
        with self._decoding():
            if self.format == "workbook":
                yield from self._workbook.records(columns, self._options.sheet)
            elif self.format == "json":
                yield from self._document.records(columns)
            elif self._options.sheet is not None:
                raise ShopqlError(f"--sheet {self._options.sheet}: this file has only one table.")
            else:
                with self._open() as text:
                    if self.format == "csv":
                        yield from csv_file.read(text, columns, self._options.quotes)
                    else:
                        yield from json_file.read_lines(text, columns)

    @cached_property
    def format(self) -> str:
        """csv, json, jsonl or workbook: by the extension, or else by how the file begins."""
        suffix = self._path.suffix.lower()
        if is_workbook(self._path):
            return "workbook"
        if suffix in (".jsonl", ".ndjson"):
            return "jsonl"
        if suffix in (".csv", ".tsv"):
            return "csv"
        with self._decoding(), self._open() as text:
            is_bracketed = text.read(4096).lstrip().startswith(("[", "{"))
            if not is_bracketed and suffix not in (".json", ".geojson"):
                return "csv"
            text.seek(0)
            return "jsonl" if json_file.holds_lines(text) else "json"

    @cached_property
    def _workbook(self) -> Workbook:
        return Workbook(self._path)

    @cached_property
    def _document(self) -> json_file.Document:
        table = "tb_shop_type" if self._options.types else "tb_shop"
        with self._open() as text:
            return json_file.Document(text.read().encode(), self._options.sheet, table)

    def _open(self, errors: str = "strict") -> TextIO:
        return self._path.open(encoding=self._codec, errors=errors, newline="")

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise ShopqlError(
                f"{self._title} is not {self._options.encoding} text, on line "
                f"{self._undecodable_line()}. Name its encoding with --encoding: "
                f"{_USUAL_ENCODINGS}."
            ) from None

    def _undecodable_line(self) -> int:
        try:
            with self._open("shopql-mark") as text:
                return next((n for n, line in enumerate(text, 1) if _UNDECODABLE in line), 1)
        except UnicodeError:  # UTF-16 refuses the whole of a file that lacks its byte order mark
            return 1
