"""Cutting delimited lines into cells, whether or not their writer followed CSV's rules for quotes.

Many programs just join cells with tabs or commas. A name that begins with a quote then looks like
a quoted cell, which runs on through the rows below until some other quote happens to close it.
"""

import csv
import re
from collections import deque
from collections.abc import Iterator

from shopql.data.errors import ShopqlError

_BACKSLASHED = re.compile(r'\\(["\\])')


class Splitter:
    def __init__(self, delimiter: str, is_padded: bool, width: int, quotes: str | None) -> None:
        """`width` is how many cells the header has, and `quotes` is the value of --quotes."""
        self._delimiter = delimiter
        self._is_padded = is_padded
        self._width = width
        self._quotes = quotes
        # A cell in quotes that end where it does, or else everything up to the next delimiter.
        mark = re.escape(delimiter)
        self._cell = re.compile(
            rf'(?:{" *" if is_padded else ""}"((?:[^"]|"")*+)" *|([^{mark}]*)){mark}'
        )

    def rows(self, lines: Iterator[str], number: int) -> Iterator[tuple[int, list[str]]]:
        """Each row's cells, with the number of its first line. `number` is that of the first."""
        if self._quotes == "text":
            yield from enumerate(map(self._cells_of_line, lines), number)
            return
        if self._quotes == "backslash":
            lines = map(_with_doubled_quotes, lines)
        taken: list[str] = []
        given_back: deque[str] = deque()

        def feed() -> Iterator[str]:
            while given_back:
                taken.append(line := given_back.popleft())
                yield line
            for line in lines:
                taken.append(line)
                yield line

        while True:
            # In a file that is padded with spaces, a quote is still a quote after them.
            reader = csv.reader(
                feed(), delimiter=self._delimiter, skipinitialspace=self._is_padded, strict=True
            )
            try:
                for cells in reader:
                    if len(taken) > 1 and self._quotes is None and self._are_rows(taken):
                        self._check_may_separate(number, len(taken))
                        break
                    yield number, cells
                    number += len(taken)
                    taken.clear()
                else:
                    return
            except csv.Error as error:
                self._check_is_stray(number, taken[0], error)
            # The first line's quote was just text, so the lines that it took in are read again.
            yield number, self._cells_of_line(taken[0])
            number += 1
            given_back.extendleft(reversed(taken[1:]))
            taken.clear()

    def _cells_of_line(self, line: str) -> list[str]:
        cells = self._cell.findall(line.rstrip("\r\n") + self._delimiter)
        return [bare or quoted.replace('""', '"') for quoted, bare in cells]

    def _are_rows(self, lines: list[str]) -> bool:
        """Whether lines that quotes have joined into one row could as well be rows of their own."""

        def is_row(line: str) -> bool:
            # A comma with a space after it is more likely a part of some text.
            in_prose = line if self._is_padded else re.sub("[,;] ", " ", line)
            return len(self._cells_of_line(in_prose)) == self._width

        # One proves nothing, as the first or the last line of a true row may hold all its cells.
        return sum(map(is_row, lines)) > 1

    def _check_may_separate(self, number: int, count: int) -> None:
        # Text is full of commas, but does not have a whole row's tabs on each line by chance.
        if self._delimiter != "\t":
            raise ShopqlError(
                f"line {number}: a quote opens here and closes on line {number + count - 1}, but "
                "these lines look like rows of their own. If they are, add --quotes text. "
                "If they are one row with a line break in a cell, add --quotes standard."
            )

    def _check_is_stray(self, number: int, line: str, error: csv.Error) -> None:
        """Raises ShopqlError unless the line's quotes can only be a part of its text."""
        if self._quotes is None and '\\"' in line:
            raise ShopqlError(
                f'line {number}: a quote is written as \\" here. If the file writes them all so, '
                "add --quotes backslash. If the backslash is part of the text, add --quotes text."
            )
        cells = self._cells_of_line(line)
        # `"Aurora" Bar` is text. A quote that is not closed may be a file that was cut short, and
        # quotes at both ends may be those of a writer that failed to double the ones between.
        is_clear = self._delimiter == "\t" or not any(
            cell.startswith('"') and (cell.count('"') % 2 or cell.endswith('"')) for cell in cells
        )
        if self._quotes is not None or not is_clear or len(cells) != self._width:
            raise ShopqlError(
                f"line {number}: the CSV is malformed ({error}). "
                'A cell that begins with " must end with one, and double any inside it. '
                "If such quotes are part of the text, add --quotes text."
            ) from None


def _with_doubled_quotes(line: str) -> str:
    return _BACKSLASHED.sub(lambda escape: '""' if escape[1] == '"' else "\\", line)
