"""How a file writes numbers and times: as the flags say, or else as its own values prove."""

from collections.abc import Iterator
from datetime import tzinfo
from typing import Any

from shopql.data.errors import ShopqlError
from shopql.data.files.columns import Columns
from shopql.data.files.formats.file import File
from shopql.data.files.options import Options
from shopql.data.util.zones import parse_zone


class Conventions:
    """The file is searched for proof, through `cells`, only if a value is ambiguous."""

    def __init__(
        self, file: File, columns: Columns, options: Options, zone: tzinfo, is_literal: bool
    ) -> None:
        """`zone` is the database's, in which a plain dump of its table shows the times."""
        try:
            self.zone = parse_zone(options.timezone) if options.timezone else zone
        except ValueError as error:
            raise ShopqlError(f"--timezone {options.timezone} is unknown; it {error}.") from None
        self.file = file
        self.columns = columns
        self.options = options
        self.is_literal = is_literal
        """Whether the file is an export. See `literal`."""

    def cells(self, *fields: str) -> Iterator[Any]:
        """Every cell that fills one of these fields, from the start of the file."""
        names, indexes = None, []
        for record in self.file.records(self.columns):
            if record.names != names:
                names = record.names
                indexes = [i for field, i in self.columns.match(names).items() if field in fields]
            if record.fault is None:
                yield from (record.cells[i] for i in indexes)

    def texts(self, *fields: str) -> Iterator[str]:
        return (cell for cell in self.cells(*fields) if isinstance(cell, str))
