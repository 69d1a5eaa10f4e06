"""`shopql hide`, which sets and shows the rule for hiding shops."""

import argparse
import asyncio

from sqlalchemy import case, func, select

from shopql.data.errors import ShopqlError
from shopql.data.freshness import FRESH_SECONDS
from shopql.data.hiding import describe, stop_if_faulty
from shopql.data.own_fields import spelling
from shopql.data.sql import migrations
from shopql.data.sql.structure.hiding import OFF, store_rule
from shopql.data.sql.structure.layout import Layout
from shopql.data.sql.structure.tables import shops
from shopql.data.sync.follower import TABLE_CHECK_SECONDS
from shopql.server.cli.commands import opened
from shopql.server.settings import Settings


async def hide(settings: Settings, args: argparse.Namespace) -> None:
    word = next((each for each in ("when", "unless", OFF) if getattr(args, each) is not None), None)
    async with opened(settings) as database:
        if database.is_missing_file:
            raise ShopqlError("There is no database yet. Import shops, or add a field, first.")
        await migrations.prepare(database)
        layout = await Layout.read(database)
        if word:
            column = "" if word == OFF else _column_called(getattr(args, word), layout)
            await store_rule(database, word, column)
            layout = await Layout.read(database)
        stop_if_faulty(layout.hiding_rule)
        print(describe(layout.hiding_rule))
        if layout.hiding_rule:
            counts = select(func.count(case((layout.is_hidden(), 1))), func.count(shops.c.id))
            async with database.reading() as connection:
                hidden, total = (await connection.execute(counts)).one()
            print(f"That is {hidden:,} of {total:,} shops.")
    if word:  # so that the next line of a script finds every server following the rule
        await asyncio.sleep(TABLE_CHECK_SECONDS + FRESH_SECONDS)


def _column_called(name: str, layout: Layout) -> str:
    """A column may also be named as its field is, or would be."""
    if name in layout.columns:
        return name
    alike = [each for each in layout.columns if spelling(each) == spelling(name)]
    if len(alike) == 1:
        return alike[0]
    raise ShopqlError(
        f"tb_shop has no column {name!r}, but has: {', '.join(layout.columns)}. "
        "To add one: shopql field add NAME --type bool --private"
    )
