"""The words in which `shopql import` tells what it did."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from shopql.data.files.columns import listed
from shopql.data.files.options import Options
from shopql.data.files.summary import Example, Summary

MAX_SHOWN = 60
"""Characters of one text."""


def lines_of(summary: Summary, options: Options) -> Iterator[str]:
    deleted = f", {summary.deleted} deleted" if options.delete_missing else ""
    yield (
        f"{'Types' if options.types else 'Shops'}: {summary.added} added, {summary.updated} "
        f"updated, {summary.skipped} skipped, {summary.unchanged} unchanged{deleted}."
    )
    if options.delete_missing and summary.skipped:
        yield "--delete-missing deleted nothing, because rows were skipped."
    if summary.first_rows:
        yield "The first rows, as stored:"
        for each in summary.first_rows:
            given = {name: value for name, value in each.values.items() if value is not None}
            yield f"  line {each.line}: {_pairs(given)}"
    if summary.additions and summary.additions != summary.first_rows:
        yield "Added, for example:"
        yield from (f"  line {e.line}: {_shown(e.values.get('name'))}" for e in summary.additions)
    if summary.updates:
        yield "Updated, for example:"
        yield from (f"  line {each.line}: {_changes(each)}" for each in summary.updates)
    if summary.deletions:
        yield "Deleted, for example:"
        yield from (f"  {_pairs(each)}" for each in summary.deletions)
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


def printable(line: str) -> str:
    """The line with whatever a terminal could take for a command spelt out as an escape."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in line)


def _changes(example: Example) -> str:
    now = example.values
    # A type is shown by its name if it has one, so its two sides may go by different labels.
    new_type = now.get("type", now.get("typeId"))
    changes = (
        f"{'type' if name == 'typeId' else name} {_shown(old)} -> {_shown(now.get(name, new_type))}"
        for name, old in example.before.items()
    )
    return f"id {now['id']}, {_shown(now['name'])}: {', '.join(changes)}"


def _pairs(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} {_shown(value)}" for name, value in values.items())


def _shown(value: Any) -> str:
    match value:
        case str():
            return repr(value[:MAX_SHOWN]) + ("..." if len(value) > MAX_SHOWN else "")
        case datetime():
            return f"{value.astimezone(UTC).replace(tzinfo=None)} UTC"
        case bool():
            return str(value).lower()
    return "none" if value is None else str(value)
