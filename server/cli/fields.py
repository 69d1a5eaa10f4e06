"""`shopql field` and `shopql schema`."""

import argparse
import asyncio

from shopql.data.errors import ShopqlError
from shopql.data.freshness import FRESH_SECONDS
from shopql.data.own_fields import KINDS, OwnField
from shopql.data.sql import migrations
from shopql.data.sql.structure import own_fields
from shopql.server.cli.commands import opened, report
from shopql.server.settings import Settings


async def add(settings: Settings, args: argparse.Namespace) -> None:
    async with opened(settings) as database:
        await migrations.prepare(database)
        added = await own_fields.add_field(
            database,
            args.name,
            KINDS.get(args.type),
            args.description,
            searchable=args.searchable,
            private=args.private,
            report=report,
            allow_rollbacks=args.allow_rollbacks,
        )
    field = added.field
    named = f"{field.name} ({field.summary})"
    if added.needs_column:
        print(f"Added the field {named}, in the new column {field.column}.")
    elif added.listed is None:
        print(f"Added the field {named}. It publishes the existing column {field.column}.")
    elif added.listed != field:
        print(f"Changed the field {named}.")
    else:
        print(f"The field {named} is there already.")
        return
    await asyncio.sleep(FRESH_SECONDS)  # so that a script's next line finds it in every server


async def remove(settings: Settings, args: argparse.Namespace) -> None:
    async with opened(settings) as database:
        await migrations.prepare(database)
        async with database.transaction() as connection:
            field = await connection.run_sync(own_fields.remove_field, args.name)
    print(f"Removed the field {field.name}. The column {field.column} keeps its values.")
    await asyncio.sleep(FRESH_SECONDS)  # so that a script's next line finds it in no server


async def show(settings: Settings, _: argparse.Namespace) -> None:
    listed = await _listed(settings)
    if not listed:
        print("There are no own fields. Add one with: shopql field add NAME")
        return
    rows = [("FIELD", "TYPE", "COLUMN", "DESCRIPTION")]
    rows += [(f.name, f.summary, f.column, " ".join(f.description.split())) for f in listed]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    for field, fault in listed.items():
        if fault:
            print(f"{field.name} is not served, because {fault}.")


async def print_schema(settings: Settings, _: argparse.Namespace) -> None:
    from shopql.schema import ShopSchema

    try:
        listed = await _listed(settings)
    except ShopqlError as error:
        # A schema without the own fields would look right, and clients would be generated from it.
        advice = "For the schema without own fields, run this where no database is set."
        raise ShopqlError(f"{str(error).rstrip('.')}. {advice}") from error
    print(ShopSchema(own_fields=[field for field, fault in listed.items() if not fault]))


async def _listed(settings: Settings) -> dict[OwnField, str | None]:
    """It neither creates nor migrates a database. One that has no list has no own fields."""
    async with opened(settings) as database:
        if database.is_missing_file:
            return {}
        async with database.command_engine.connect() as connection:
            return await connection.run_sync(own_fields.list_fields)
