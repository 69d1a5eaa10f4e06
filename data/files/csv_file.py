"""CSV as people save it: with any usual delimiter, and perhaps a title above the header."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import TextIO

from shopql.data.errors import ShopqlError
from shopql.data.files.columns import Columns
from shopql.data.files.record import Record

DELIMITERS = ",;\t|"
HEADER_WITHIN_LINES = 50
MAX_CELL = 2**22


def read(text: TextIO, columns: Columns) -> Iterator[Record]:
    csv.field_size_limit(MAX_CELL)
    delimiter, lines_above, is_padded = _find_header(text, columns)
    text.seek(0)
    lines = islice(text, lines_above, None)
    # In a file padded with spaces, a quote is still a quote after them.
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=is_padded, strict=True)
    line = lines_above + 1
    try:
        header = next(rows)
        names = tuple(name.strip() for name in header)
        _check_header(names, columns)
        while names and not names[-1]:
            names = names[:-1]
        line = lines_above + rows.line_num + 1
        for cells in rows:
            if cells != header and any(map(str.strip, cells)):
                cells = [cell.strip() for cell in cells] if is_padded else cells
                yield Record(line, names, cells, _misfit(cells, len(names)))
            line = lines_above + rows.line_num + 1
    except csv.Error as error:
        raise ShopqlError(
            f"line {line}: the CSV is malformed ({error}). "
            'A cell that begins with " must end with one, and double any inside it.'
        ) from None


def _find_header(text: TextIO, columns: Columns) -> tuple[str, int, bool]:
    """The header is the first line that names the most fields, by whichever delimiter."""
    lines = list(islice(text, HEADER_WITHIN_LINES))
    best, most = None, 0
    for number, line in enumerate(lines):
        for delimiter in DELIMITERS:
            with suppress(csv.Error):
                rest = lines[number:]  # a name may be wrapped over several lines
                names = next(csv.reader(rest, delimiter=delimiter, skipinitialspace=True))
                if (known := columns.count_known(names)) > most:
                    best, most = (delimiter, number, f"{delimiter} " in line), known
    if best is None:
        first = next((line.strip() for line in lines if line.strip()), None)
        if first is None:
            raise ShopqlError("The file is empty.")
        raise ShopqlError(
            f"No header that names a field was found; the file begins {first[:100]!r}. "
            "Use --map name=COLUMN, or --encoding if that looks garbled."
        )
    return best


def _check_header(names: tuple[str, ...], columns: Columns) -> None:
    fields = columns.match(names)
    columns.check_mapping_was_used()
    if "name" not in fields and "id" not in fields:
        raise ShopqlError(
            f"None of the columns {', '.join(map(repr, names))} is a name. Use --map name=COLUMN."
        )


def _misfit(cells: list[str], named: int) -> str | None:
    # A cell too few or too many may have shifted the others, so neither is guessed at.
    if len(cells) == named or (len(cells) > named and not "".join(cells[named:]).strip()):
        return None
    return f"the row has {len(cells)} cells, but the header has {named}"
