"""What an import did, or in a dry run, what it would do."""

from dataclasses import dataclass, field
from typing import Any

from shopql.data.own_fields import OwnField

EXAMPLES = 3
"""How many rows of each kind are kept to be shown."""


@dataclass(frozen=True)
class Example:
    """A row as the table holds it after the import, by the fields' names in the API."""

    line: int
    values: dict[str, Any]
    before: dict[str, Any] = field(default_factory=dict)
    """The old values of the fields that change."""


@dataclass
class Summary:
    added: int = 0
    updated: int = 0
    unchanged: int = 0
    skipped: int = 0
    deleted: int = 0

    first_rows: list[Example] = field(default_factory=list)
    additions: list[Example] = field(default_factory=list)
    updates: list[Example] = field(default_factory=list)
    deletions: list[dict[str, Any]] = field(default_factory=list)

    new_types: list[str] = field(default_factory=list)
    new_fields: list[OwnField] = field(default_factory=list)
    ignored_columns: list[str] = field(default_factory=list)
    computed_fields: list[str] = field(default_factory=list)
    """Those that the file gives, but the database works out by a formula."""
    at_zero_zero: int = 0
    flags_for_place: list[str] = field(default_factory=list)
    """If no column gives coordinates, the ways in which the ignored ones might."""

    @property
    def good(self) -> int:
        return self.added + self.updated + self.unchanged

    def forget_row(self, line: int) -> None:
        """For a row that the database refused in the end."""
        for examples in (self.first_rows, self.additions, self.updates):
            examples[:] = [each for each in examples if each.line != line]
