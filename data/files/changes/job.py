"""What all the steps of one import share."""

from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from shopql.data.errors import ShopqlError
from shopql.data.files.changes.scratch import Scratch
from shopql.data.files.changes.target import Target
from shopql.data.files.changes.type_names import TypeNames
from shopql.data.files.columns import Columns
from shopql.data.files.options import Options
from shopql.data.files.rows import BadRow, Values
from shopql.data.files.summary import Summary


class Only(NamedTuple):
    """The value of --only, as the table holds it."""

    column: str
    value: Any


@dataclass
class Job:
    options: Options
    target: Target
    columns: Columns
    types: TypeNames
    only: Only | None
    is_literal: bool
    """Whether the file is an export, whose values are taken as they stand. See `literal`."""
    file_format: str
    on_skip: Callable[[BadRow], None]
    on_progress: Callable[[str, int], None]
    scratch: Scratch = field(default_factory=Scratch)
    summary: Summary = field(default_factory=Summary)
    _first_skipped: BadRow | None = None

    def covers(self, stored: Values) -> bool:
        # Not in SQL, where a collation could take one value for another.
        return self.only is None or stored[self.only.column] == self.only.value

    async def scan(self, columns: Sequence[str]) -> AsyncIterator[list[Values]]:
        """The stored rows that the import may change, a page at a time."""
        async for page in self.target.scan([*columns, self.only.column if self.only else "id"]):
            yield list(filter(self.covers, page))

    def reject(self, bad: BadRow) -> None:
        if not self.options.skip_bad:
            raise ShopqlError(
                f"{bad}. Nothing was imported. {bad.fix}--skip-bad loads the other rows."
            )
        self.summary.skipped += 1
        self._first_skipped = self._first_skipped or bad
        self.on_skip(bad)

    def check_something_is_left(self) -> None:
        if (bad := self._first_skipped) and not self.summary.good:
            raise ShopqlError(
                f"Every row was skipped, so nothing was imported. {bad.fix}See {bad}."
            )
