"""Excel workbooks. A sheet is read into memory whole, so its size is checked first."""

import zipfile
import zlib
from collections import defaultdict
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from shopql.data.columns import Kind
from shopql.data.errors import ShopqlError
from shopql.data.files.columns import Columns, listed
from shopql.data.files.formats import cell_notes, headers
from shopql.data.files.formats.record import Record, as_cell

MAX_UNPACKED_MB = 200

_DAMAGE = (
    *(CalamineError, zipfile.BadZipFile, zlib.error, ParseError, ExpatError),
    *(EOFError, LookupError, RuntimeError, ValueError),
)


class Workbook:
    def __init__(self, path: Path, sheet_name: str | None) -> None:
        self._path = path
        self._sheet_name = sheet_name
        self._sheet = lru_cache(1)(self._load)
        with _reading(), path.open("rb") as file:
            self._is_xlsx = file.read(2) == b"PK"
            if self._is_xlsx:
                _check_archive(path)
            file.seek(0)
            self._book = CalamineWorkbook.from_filelike(file)

    def records(self, columns: Columns) -> Iterator[Record]:
        name = self._sheet_name or self._only_sheet(columns)
        index, header = self._header(name, columns)
        names = headers.column_names(header, columns)
        fields = columns.match(names)
        # An id that is shown as S-0001 is still the number 1.
        texts = {i for field, i in fields.items() if columns.kinds[field] in (Kind.TEXT, Kind.LIST)}
        starts = _merges(self._sheet(name)[0], fields.get("name"), len(names))
        above: dict[int, tuple[int, Any]] = {}  # by column, a merge's last line and its value
        for line, row in islice(enumerate(self._rows(name, texts), 1), index + 1, None):
            cells = row[: len(names)]
            # A row that has nothing of its own is just the lower part of a tall one.
            is_row = cells != header[: len(names)] and any(str(cell).strip() for cell in cells)
            merged = {column: value for column, (last, value) in above.items() if line <= last}
            for last, across in starts.get(line, ()):
                for column in across:
                    cells[column] = cells[across.start]
                    above[column] = last, cells[column]
            if is_row:
                cells = [merged.get(column, cell) for column, cell in enumerate(cells)]
                yield Record(line, names, cells, merged=merged)

    def _only_sheet(self, columns: Columns) -> str:
        """The one visible sheet, or of several, the one whose header names any field."""
        visible = [
            each.name
            for each in self._book.sheets_metadata
            if each.visible == SheetVisibleEnum.Visible and each.typ == SheetTypeEnum.WorkSheet
        ]
        if len(visible) == 1:
            return visible[0]
        tables = []
        for name in visible:
            self._sheet(name)  # one that is damaged or too large may be the one meant
            with suppress(ShopqlError):
                self._header(name, columns)
                tables.append(name)
        if len(tables) != 1:
            raise ShopqlError(
                f"The workbook has the sheets {listed(self._book.sheet_names)}. "
                "Name one with --sheet."
            )
        return tables[0]

    def _header(self, name: str, columns: Columns) -> tuple[int, list[str]]:
        top = [list(map(str, row)) for row in islice(self._rows(name), headers.HEADER_WITHIN_LINES)]
        index = headers.find_header([headers.Candidate(row, columns) for row in top])
        return index, top[index]

    def _rows(self, name: str, texts: Container[int] = ()) -> Iterator[list[Any]]:
        """From A1 on, although calamine leaves out the empty columns on the left."""
        sheet, notes = self._sheet(name)
        if sheet.start is not None:
            margin = [""] * sheet.start[1]
            rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
            for index, row in enumerate(rows):
                cells = margin + [cell if type(cell) is str else _as_cell(cell) for cell in row]
                notes.apply(index, cells, texts)
                yield cells

    def _load(self, name: str) -> tuple[CalamineSheet, cell_notes.Notes]:
        if name not in (names := self._book.sheet_names):
            raise ShopqlError(
                f"--sheet {name}: the workbook has no such sheet, only {listed(names)}."
            )
        read_notes = cell_notes.of_xlsx if self._is_xlsx else cell_notes.of_xls
        with _reading():
            notes = read_notes(self._path, name)  # first, as it checks the sheet's size
            return self._book.get_sheet_by_name(name, load_merged_cells=True), notes


def _merges(
    sheet: CalamineSheet, name: int | None, width: int
) -> dict[int, list[tuple[int, range]]]:
    """Each merged cell's last line and columns, by its first line. `name` is the names' column."""
    starts = defaultdict(list)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges:
        across = range(left, min(right + 1, width))
        # What runs across the names is a heading or a note, and is nobody's address or type.
        starts[top + 1].append((bottom + 1, across[:1] if name in across else across))
    return starts


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise ShopqlError(f"The file cannot be read as an Excel workbook: {error}") from None


def _check_archive(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in (names := archive.namelist()):
            raise ShopqlError(
                f"The file is a ZIP archive of {listed(names)}, and no .xlsx workbook. "
                "Unpack it, or if it is a spreadsheet, save it as .xlsx or CSV."
            )
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_MB * 10**6:
            raise ShopqlError(
                f"The workbook unpacks to over {MAX_UNPACKED_MB} MB. {cell_notes.SAVE_AS_CSV}"
            )
        if damaged := archive.testzip():  # which also shows up a size that is stated falsely
            raise zipfile.BadZipFile(f"{damaged} is damaged")


def _as_cell(cell: Any) -> Any:
    match cell:
        case float() if abs(cell) >= 10**15:
            return f"{cell:.14E}"  # Excel keeps 15 digits, so this must not pass for an id
        case CellError():  # A failed lookup is no value. Any other error fits no field.
            return "" if cell.value == "#N/A" else ValueError(f"is the error {cell.value}")
    return as_cell(cell)
