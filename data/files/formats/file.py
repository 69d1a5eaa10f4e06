"""Opening a file and reading its records, whichever format it has."""

import codecs
import gzip
import re
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, TextIO

from shopql.data.errors import ShopqlError
from shopql.data.files.columns import Columns
from shopql.data.files.formats import csv_file, json_file, parquet
from shopql.data.files.formats.record import Record
from shopql.data.files.formats.workbook import Workbook
from shopql.data.files.options import Options

MAX_UNPACKED_MB = 1000
"""Of a gzip file. It may unpack to a thousand times its size, and would fill TMPDIR."""

_FORMATS = {"workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0", "parquet": rb"PAR1\x15"}
_OTHER_FORMATS = {
    "an OpenDocument file": rb"PK.{28}mimetype",
    "a GeoPackage or another SQLite database": rb"SQLite format 3",
    "a shapefile": rb"\0\0'\n",
    "FlatGeobuf": rb"fgb\x03",
    "OpenStreetMap's PBF": rb"\0\0.{4}OSMHeader",
    "Arrow": rb"ARROW1\0",
    "Avro": rb"Obj\x01",
    "an SQL dump": rb"(?:--|/\*|SET |PRAGMA ).*\n(?:CREATE|DROP) TABLE ",
    "PDF": rb"%PDF-",
    "an image": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a",
    "a tar archive": rb".{257}ustar *\0",
    "a 7z or RAR archive": rb"7z\xbc\xaf|Rar!\x1a",
    "packed with bzip2": rb"BZh\d1AY",
    "packed with xz": rb"\xfd7zXZ",
    "packed with Zstandard": rb"\(\xb5/\xfd",
}
"""Formats that are refused by name, each with a pattern for its first bytes."""
_XML = re.compile(r"(?:<[?!][^>]*>\s*)*<(?:\w+:)?(\w+)(?:\s[^<>]*)?>\s*<|<\?xml")
_BINARY = re.compile(r"(?!\ufffd\ufffd)[^\r\n]*[\0-\x08]")  # unless it has UTF-16's mark

_USUAL_ENCODINGS = (
    "cp1252 or latin-1 for western Europe and the Americas, cp1250 for central Europe, "
    "cp1251 for Cyrillic, cp1253 for Greek, cp1254 for Turkish, cp1255 for Hebrew, "
    "cp1256 for Arabic, cp874 for Thai, gb18030 for simplified and cp950 for traditional Chinese, "
    "cp932 for Japanese, cp949 for Korean, or utf-16 for Excel's Unicode Text"
)
# No decoder gives half of a surrogate pair, so unlike U+FFFD, one marks only where decoding failed.
_UNDECODABLE = "\udfff"
codecs.register_error("shopql-mark", lambda error: (_UNDECODABLE, error.end))


@contextmanager
def opened(path: Path, options: Options) -> Iterator["File"]:
    """A file may be read more than once, so a pipe or gzip goes into a temporary file first."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    with ExitStack() as stack:
        if path == Path("-") or not path.is_file():
            pipe = sys.stdin.buffer if path == Path("-") else stack.enter_context(path.open("rb"))
            copy = stack.enter_context(NamedTemporaryFile(prefix="shopql-"))
            shutil.copyfileobj(pipe, copy)
            copy.flush()
            path = Path(copy.name)
        if _head(path).startswith(b"\x1f\x8b"):
            path = _unpack(path, stack.enter_context(NamedTemporaryFile(prefix="shopql-")))
        yield File(path, suffix, options)


def _unpack(path: Path, copy: IO[bytes]) -> Path:
    try:
        with gzip.open(path) as packed:
            while copy.write(packed.read(2**20)):
                if copy.tell() > MAX_UNPACKED_MB * 10**6:
                    raise ShopqlError(
                        f"The file unpacks to over {MAX_UNPACKED_MB:,} MB. "
                        "If that is as it should be, unpack it with gunzip first."
                    )
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ShopqlError(f"The gzip file is damaged or cut short: {error}") from None
    copy.flush()
    return Path(copy.name)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


class File:
    def __init__(self, path: Path, suffix: str, options: Options) -> None:
        try:
            "".encode(options.encoding)
            is_utf8 = codecs.lookup(options.encoding).name == "utf-8"
        except LookupError:
            raise ShopqlError(
                f"--encoding {options.encoding} is unknown. Use {_USUAL_ENCODINGS}."
            ) from None
        self._path = path
        self._options = options
        self._codec = "utf-8-sig" if is_utf8 else options.encoding
        self.format = self._find_format(suffix)
        """csv, json, jsonl, parquet or workbook."""
        if options.sheet is not None and self.format not in ("workbook", "json"):
            raise ShopqlError(f"--sheet {options.sheet}: this file has only one table.")
        self.records: Callable[[Columns], Iterator[Record]] = self._stream
        """Gives the records from the start, each time that it is called."""
        if self.format == "workbook":
            self.records = Workbook(path, options.sheet).records
        elif self.format == "parquet":
            self.records = partial(parquet.read, path)
        elif self.format == "json":
            table = "tb_shop_type" if options.types else "tb_shop"
            with self._text() as text:
                self.records = json_file.Document(text.read(), options.sheet, table).records

    def _stream(self, columns: Columns) -> Iterator[Record]:
        with self._text() as text:
            if self.format == "csv":
                yield from csv_file.read(text, columns, self._options.quotes)
            else:
                yield from json_file.read_lines(text, columns)

    def _find_format(self, suffix: str) -> str:
        head = _head(self._path)
        for name, start in (_OTHER_FORMATS | _FORMATS).items():
            if re.match(start, head, re.DOTALL):
                if name not in _FORMATS:
                    raise _not_read(name)
                return name
        with self._text("replace") as text:
            start_of_text = text.read(4096).lstrip()
        if root := _XML.match(start_of_text):
            raise _not_read(f"XML ({root[1].upper()})" if root[1] else "XML")
        if _BINARY.match(start_of_text):
            raise _not_read(f"binary ({suffix or 'of no known kind'}), unless it needs --encoding")
        if suffix in (".jsonl", ".ndjson"):
            return "jsonl"
        is_json = suffix in (".json", ".geojson") or start_of_text.startswith(("[", "{"))
        if suffix in (".csv", ".tsv") or not is_json:
            return "csv"
        with self._text() as text:
            return "jsonl" if json_file.holds_lines(text) else "json"

    @contextmanager
    def _text(self, errors: str = "strict") -> Iterator[TextIO]:
        try:
            with self._path.open(encoding=self._codec, errors=errors, newline="") as text:
                yield text
        except UnicodeError:
            line = 1
            if errors == "strict":  # or else it is UTF-16 that lacks its byte order mark
                with self._text("shopql-mark") as text:
                    line = next((n for n, each in enumerate(text, 1) if _UNDECODABLE in each), 1)
            raise ShopqlError(
                f"The file is not {self._options.encoding} text, on line {line}. "
                f"Name its encoding with --encoding: {_USUAL_ENCODINGS}."
            ) from None


def _not_read(kind: str) -> ShopqlError:
    return ShopqlError(
        f"The file is {kind}. shopql reads CSV, Excel (.xlsx and .xls), JSON, JSON Lines, GeoJSON "
        "and Parquet, plain or in gzip. ogr2ogr converts most map formats to GeoJSON."
    )
