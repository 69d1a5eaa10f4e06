"""What all the steps of one import share."""

from array import array
from collections.abc import AsyncIterator, Callable, MutableSequence, Sequence
from dataclasses import dataclass, field

from shopql.data.errors import ShopqlError
from shopql.data.files.changes.scratch import Scratch
from shopql.data.files.changes.target import Target
from shopql.data.files.changes.type_names import TypeNames
from shopql.data.files.columns import Columns
from shopql.data.files.formats.file import File
from shopql.data.files.options import Options
from shopql.data.files.rows import BadRow, Values
from shopql.data.files.summary import Summary


@dataclass
class Job:
    options: Options
    file: File
    columns: Columns
    marker: str | None
    """That of the first row, if the file is an export. See `literal`."""
    target: Target
    types: TypeNames
    only: Values
    """The column and the value of --only, as the table holds it. Without that flag it is empty."""
    on_skip: Callable[[BadRow], None]
    on_progress: Callable[[str, int], None]
    scratch: Scratch = field(default_factory=Scratch)
    summary: Summary = field(default_factory=Summary)
    missing: MutableSequence[int] = field(default_factory=lambda: array("q"))
    """The ids that --delete-missing is to delete."""
    highest: dict[str, int] = field(default_factory=dict)
    """For each identity column, the highest number that is to be written to it."""
    _first_skipped: BadRow | None = None

    @property
    def will_delete(self) -> bool:
        return self.options.delete_missing and not self.summary.skipped

    def covers(self, stored: Values) -> bool:
        # Not in SQL, where a collation could take one value for another.
        return not self.only or self.only.items() <= stored.items()

    async def scan(self, columns: Sequence[str]) -> AsyncIterator[list[Values]]:
        """The stored rows that the import may change, a page at a time."""
        async for page in self.target.scan([*columns, *self.only]):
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
