"""CSV as people save it: with any usual delimiter, and perhaps a title above the header."""

import csv
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple, TextIO

from shopql.data.files.columns import Columns
from shopql.data.files.formats.header import (
    HEADER_WITHIN_LINES,
    Candidate,
    column_names,
    find_header,
    misfit,
)
from shopql.data.files.formats.quoting import Splitter
from shopql.data.files.formats.record import Record
from shopql.data.files.literal import MARKER

DELIMITERS = ",;\t|"
MAX_CELL = 2**24


class _Cut(NamedTuple):
    """One of the first rows, as one delimiter cuts it. It spans `lines[start:end]`."""

    row: Candidate
    delimiter: str
    start: int
    end: int


def read(text: TextIO, columns: Columns, quotes: str | None) -> Iterator[Record]:
    csv.field_size_limit(MAX_CELL)
    lines = list(islice(text, HEADER_WITHIN_LINES))
    cuts = list(_first_rows(lines, columns))
    header, delimiter, start, end = cuts[find_header([cut.row for cut in cuts])]
    names = column_names(header.cells, columns)
    is_padded = f"{delimiter} " in lines[start]
    if MARKER in names:
        quotes = quotes or "standard"

    text.seek(0)
    splitter = Splitter(delimiter, is_padded, len(header.cells), quotes)
    first_name, width = header.cells[0].strip(), len(names)
    for line, cells in splitter.rows(islice(text, end, None), end + 1):
        if is_padded:
            cells = [cell.strip() for cell in cells]
        if not (cells and cells[0].strip()) and not any(map(str.strip, cells)):
            continue
        # Files that were joined end to end repeat their header, and its byte order mark.
        if cells[0].strip('\ufeff" ') == first_name and _repeats(cells, names):
            continue
        yield Record(line, names, cells, None if len(cells) == width else misfit(cells, width))


def _first_rows(lines: list[str], columns: Columns) -> Iterator[_Cut]:
    """Each row, as cut by the delimiter that gives the most fields, or else the most cells."""
    start = 0
    while start < len(lines):
        cuts = []
        for delimiter in DELIMITERS:
            # A name may be wrapped over several lines, and a title may have a stray quote.
            rows = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
            try:
                row = Candidate(next(rows), columns)
            except csv.Error:
                row = Candidate([lines[start]], columns)
            cuts.append(_Cut(row, delimiter, start, start + (rows.line_num if row.fields else 1)))
        best = max(cuts, key=lambda cut: (len(cut.row.fields), len(cut.row.cells)))
        yield best
        start = best.end


def _repeats(cells: list[str], names: tuple[str, ...]) -> bool:
    return tuple(cell.strip() for cell in cells[1 : len(names)]) == names[1:]
