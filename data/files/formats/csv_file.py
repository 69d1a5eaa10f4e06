"""CSV as people save it: with any usual delimiter, and perhaps a title above the header.

Many programs just join cells with tabs or commas. A name that begins with a quote then looks like
a quoted cell, which runs on through the rows below until some other quote happens to close it.
"""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, repeat
from typing import TextIO

from shopql.data.errors import ShopqlError
from shopql.data.files.columns import Columns
from shopql.data.files.formats import headers
from shopql.data.files.formats.record import Record
from shopql.data.files.literal import MARKER

DELIMITERS = ",;\t|"
MAX_CELL = 2**24


def read(text: TextIO, columns: Columns, quotes: str | None) -> Iterator[Record]:
    csv.field_size_limit(MAX_CELL)
    lines = list(islice(text, headers.HEADER_WITHIN_LINES))
    cuts = list(_first_rows(lines, columns))
    header, delimiter, span = cuts[headers.find_header([row for row, _, _ in cuts])]
    names = headers.column_names(header.cells, columns)
    is_padded = f"{delimiter} " in lines[span.start]
    if MARKER in names:
        quotes = quotes or "standard"

    text.seek(0)
    splitter = _Splitter(delimiter, is_padded, len(header.cells), quotes)
    first_name, width = header.cells[0].strip(), len(names)
    for line, cells in splitter.rows(islice(text, span.stop, None), span.stop + 1):
        if is_padded:
            cells = [cell.strip() for cell in cells]
        if not "".join(cells).strip():
            continue
        # Files that were joined end to end repeat their header, and its byte order mark.
        if cells[0].strip('\ufeff" ') == first_name and (
            tuple(map(str.strip, cells[1:width])) == names[1:]
        ):
            continue
        fault = None
        # A cell too few or too many may have shifted the others, so neither is guessed at.
        if (count := len(cells)) != width and (count < width or "".join(cells[width:]).strip()):
            fault = f"the row has {count} cell{'s' * (count > 1)}, but the header has {width}"
        yield Record(line, names, cells, fault)


def _first_rows(
    lines: list[str], columns: Columns
) -> Iterator[tuple[headers.Candidate, str, range]]:
    """Each row and its lines, as cut by the delimiter that gives the most fields, or else cells."""
    start = 0
    while start < len(lines):
        cuts = []
        for delimiter in DELIMITERS:
            # A name may be wrapped over several lines, and a title may have a stray quote.
            rows = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
            try:
                row = headers.Candidate(next(rows), columns)
            except csv.Error:
                row = headers.Candidate([lines[start]], columns)
            line_count = rows.line_num if row.fields else 1
            cuts.append((row, delimiter, range(start, start + line_count)))
        best = max(cuts, key=lambda cut: (len(cut[0].fields), len(cut[0].cells)))
        yield best
        start = best[2].stop


@dataclass
class _Splitter:
    delimiter: str
    is_padded: bool
    width: int
    """How many cells the header has."""
    quotes: str | None
    """The value of --quotes."""

    def rows(self, lines: Iterator[str], number: int) -> Iterator[tuple[int, list[str]]]:
        """Each row's cells, with the number of its first line. `number` is that of the first."""
        if self.quotes == "text":
            yield from enumerate(map(self._cells_of_line, lines), number)
            return
        if self.quotes == "backslash":
            lines = map(_with_doubled_quotes, lines)
        taken: list[str] = []
        given_back: list[str] = []

        def next_line(_: None) -> str:
            taken.append(given_back.pop() if given_back else next(lines))
            return taken[-1]

        # In a file that is padded with spaces, a quote is still a quote after them.
        reader = csv.reader(
            map(next_line, repeat(None)),  # unlike a generator, it can go on after the last line
            delimiter=self.delimiter,
            skipinitialspace=self.is_padded,
            strict=True,
        )
        while True:
            try:
                cells = next(reader)
                is_stray = len(taken) > 1 and self._joins_rows(number, taken)
            except StopIteration:
                return
            except csv.Error as error:
                self._check_is_stray(number, taken[0], error)
                is_stray = True
            if is_stray:  # the quote was just text, so the lines that it took in are read again
                cells = self._cells_of_line(taken[0])
                given_back += reversed(taken[1:])
            yield number, cells
            number += 1 if is_stray else len(taken)
            taken.clear()

    @cached_property
    def _cell(self) -> re.Pattern[str]:
        """A cell in quotes that end where it does, or else everything up to the next delimiter."""
        mark, padding = re.escape(self.delimiter), " *" if self.is_padded else ""
        return re.compile(rf'(?:{padding}"((?:[^"]|"")*+)" *|([^{mark}]*)){mark}')

    def _cells_of_line(self, line: str) -> list[str]:
        cells = self._cell.findall(line.rstrip("\r\n") + self.delimiter)
        return [bare or quoted.replace('""', '"') for quoted, bare in cells]

    def _joins_rows(self, number: int, lines: list[str]) -> bool:
        """Whether lines that quotes have joined are rows of their own. Raises if in doubt."""
        # A comma with a space after it is more likely a part of some text.
        bare = lines if self.is_padded else [re.sub("[,;] ", " ", line) for line in lines]
        # One proves nothing, as the first or the last line of a true row may hold all its cells.
        if self.quotes or sum(len(self._cells_of_line(line)) == self.width for line in bare) < 2:
            return False
        # Text is full of commas, but does not have a whole row's tabs on each line by chance.
        if self.delimiter == "\t":
            return True
        raise ShopqlError(
            f"line {number}: a quote opens here and closes on line {number + len(lines) - 1}, but "
            "these lines look like rows of their own. If they are, add --quotes text. "
            "If they are one row with a line break in a cell, add --quotes standard."
        )

    def _check_is_stray(self, number: int, line: str, error: csv.Error) -> None:
        """Raises ShopqlError unless the line's quotes can only be a part of its text."""
        if self.quotes is None and '\\"' in line:
            raise ShopqlError(
                f'line {number}: a quote is written as \\" here. If the file writes them all so, '
                "add --quotes backslash. If the backslash is part of the text, add --quotes text."
            )
        cells = self._cells_of_line(line)
        # `"Aurora" Bar` is text. A quote that is not closed may be a file that was cut short, and
        # quotes at both ends may be those of a writer that failed to double the ones between.
        is_clear = self.delimiter == "\t" or not any(
            cell.startswith('"') and (cell.count('"') % 2 or cell.endswith('"')) for cell in cells
        )
        if self.quotes is not None or not is_clear or len(cells) != self.width:
            raise ShopqlError(
                f"line {number}: the CSV is malformed ({error}). "
                'A cell that begins with " must end with one, and double any inside it. '
                "If such quotes are part of the text, add --quotes text."
            ) from None


def _with_doubled_quotes(line: str) -> str:
    return re.sub(r'\\(["\\])', lambda escape: '""' if escape[1] == '"' else "\\", line)
