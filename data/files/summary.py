"""What an import did, or in a dry run, what it would do, and the words in which it is told."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from shopql.data.files.columns import listed
from shopql.data.files.options import Options
from shopql.data.own_fields import OwnField

EXAMPLES = 3
"""How many rows of each kind are kept to be shown."""
MAX_SHOWN = 60
"""Characters of one text."""

Examples = list[tuple[int, str]]
"""Rows in words, each after its line, or if it is deleted, after its id."""


@dataclass
class Summary:
    added: int = 0
    updated: int = 0
    unchanged: int = 0
    skipped: int = 0
    deleted: int = 0

    first_rows: Examples = field(default_factory=list)
    additions: Examples = field(default_factory=list)
    updates: Examples = field(default_factory=list)
    deletions: Examples = field(default_factory=list)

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
            examples[:] = [(number, text) for number, text in examples if number != line]


def lines_of(summary: Summary, options: Options) -> Iterator[str]:
    deleted = f", {summary.deleted} deleted" if options.delete_missing else ""
    yield (
        f"{'Types' if options.types else 'Shops'}: {summary.added} added, {summary.updated} "
        f"updated, {summary.skipped} skipped, {summary.unchanged} unchanged{deleted}."
    )
    if options.delete_missing and summary.skipped:
        yield "--delete-missing deleted nothing, because rows were skipped."
    yield from _section("The first rows, as stored:", "line {}: {}", summary.first_rows)
    if summary.updated or summary.unchanged:  # or else the first rows are the examples
        yield from _section("Added, for example:", "line {}: {}", summary.additions)
    yield from _section("Updated, for example:", "line {}: {}", summary.updates)
    yield from _section("Deleted, for example:", "id {}, name {}", summary.deletions)
    if summary.at_zero_zero:
        yield f"Rows at 0, 0, stored with no coordinates: {summary.at_zero_zero}."
    if summary.new_types:
        yield f"New types ({len(summary.new_types)}): {listed(summary.new_types)}."
    if summary.new_fields:
        fields = (f"{each.name} ({each.summary})" for each in summary.new_fields)
        yield f"New fields: {', '.join(fields)}."
    if summary.ignored_columns:
        yield f"Ignored columns: {listed(summary.ignored_columns)}."
    if summary.flags_for_place:
        flags = " or ".join(summary.flags_for_place)
        yield (
            f"No shop in the file has coordinates. To load them, with x as the longitude: {flags}. "
            "For shops that are stored already, add --key name or --key name,address."
        )
    if summary.computed_fields:
        yield f"Ignored, as the database computes them: {', '.join(summary.computed_fields)}."
    if options.dry_run:
        yield "This was a dry run, so nothing was changed."


def _section(heading: str, form: str, examples: Examples) -> list[str]:
    lines = [f"  {form.format(number, text)}" for number, text in examples]
    return [heading, *lines] if lines else []


def shown(value: Any) -> str:
    match value:
        case str():
            return repr(value[:MAX_SHOWN]) + ("..." if len(value) > MAX_SHOWN else "")
        case datetime():
            return f"{value.astimezone(UTC).replace(tzinfo=None)} UTC"
        case bool():
            return str(value).lower()
    return "none" if value is None else str(value)
