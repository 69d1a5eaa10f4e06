"""Reading shops and their types from SQL. A hidden shop is read as none, unless `with_hidden`."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from datetime import tzinfo
from functools import partial
from typing import Any

from sqlalchemy import Executable, select

from shopql.data.errors import StatementRefused
from shopql.data.hiding import HidingRule, require_usable
from shopql.data.ids import MAX_ID, MIN_ID
from shopql.data.own_fields import OwnField
from shopql.data.records import (
    BYTES_PER_LIST,
    CACHED_SHOP_BYTES,
    SHOP_TYPE_FIELDS,
    SMALL_SHOP_BYTES,
    Answer,
    LargeShop,
    Shop,
    ShopType,
)
from shopql.data.sql.connections.database import Database
from shopql.data.sql.connections.query_queue import QueryQueue
from shopql.data.sql.reads.shop_rows import ShopRows
from shopql.data.sql.structure.layout import Layout
from shopql.data.sql.structure.tables import shop_types, shops
from shopql.data.util.logs import logger
from shopql.data.util.tasks import SingleFlight

IDS_PER_SCAN = 5000
LARGE_READS_AT_ONCE = 2
SELECT_TYPES = select(*(shop_types.c[name] for name in SHOP_TYPE_FIELDS))


class Store:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.own_fields: tuple[OwnField, ...] = ()
        """Those that can be served. There are none until the database is first read."""
        self.hiding_rule: HidingRule | None = None
        self.listeners: list[Callable[[tuple[OwnField, ...], HidingRule | None], None]] = []
        """Each is given the fields and the rule of a new layout, before any request can see it."""
        self._rows: ShopRows | None = None
        # One read at a time, so that an older layout never replaces a newer.
        self._layouts = SingleFlight(self._read_layout)
        self._reading_large = asyncio.Semaphore(LARGE_READS_AT_ONCE)

    @property
    def layout(self) -> Layout:
        """It is known once any read has succeeded."""
        assert self._rows is not None
        return self._rows.layout

    def zone(self) -> tzinfo:
        """The database's default zone."""
        return self.layout.zone

    async def read_layout(self) -> Layout:
        """Looks at the table's columns again. Later reads select the ones that it has now."""
        return await self._layouts.run()

    async def _read_layout(self) -> Layout:
        zone = self.zone() if self._rows else None
        layout = await Layout.read(self._database, shops, zone)
        if self._rows is None or self._rows.layout != layout:
            for name, reason in layout.withheld.items():
                logger.warning("The own field %s is not served, because %s", name, reason)
            self._rows = ShopRows(layout)
            self.own_fields, self.hiding_rule = layout.own_fields, layout.hiding_rule
            for listener in self.listeners:
                listener(layout.own_fields, layout.hiding_rule)
        return layout

    async def read(
        self, ids: Collection[int], queue: QueryQueue | None = None, *, with_hidden: bool = False
    ) -> dict[int, Answer]:
        """An answer for every id. The query goes in the queue for reads by default.

        Nobody knows the rows' sizes beforehand, so the more ids there are, the smaller each row
        must be. A second query reads as many of the rows that were passed over as a list may hold.
        """
        answers: dict[int, Answer] = {}
        read_large = partial(self.read_large, queue=queue, with_hidden=with_hidden)

        async def read_within(max_bytes: int, some: list[int]) -> None:
            rows, found = await self._select(
                lambda rows: rows.batch, queue, with_hidden, ids=some, max_bytes=max_bytes
            )
            answers.update(dict.fromkeys(some))
            for row in found:
                if row.id is None:
                    answers[row.wanted_id] = LargeShop(partial(read_large, row.wanted_id))
                else:
                    answers[row.wanted_id] = _shop_or_error(rows, row)

        most, left = BYTES_PER_LIST // CACHED_SHOP_BYTES, list(ids)
        if len(left) > most:
            await read_within(SMALL_SHOP_BYTES, left)
            left = [i for i, answer in answers.items() if isinstance(answer, LargeShop)][:most]
        if left:
            await read_within(CACHED_SHOP_BYTES, left)
        return answers

    async def read_in_parts(
        self, ids: Collection[int], queue: QueryQueue | None = None, *, with_hidden: bool = False
    ) -> AsyncIterator[dict[int, Shop | Exception | None]]:
        """The answers of `read`, and then the large shops among them, one at a time."""
        answers = (await self.read(ids, queue, with_hidden=with_hidden)).items()
        yield {i: answer for i, answer in answers if not isinstance(answer, LargeShop)}
        for shop_id, answer in answers:
            if isinstance(answer, LargeShop):
                yield {shop_id: await answer.read()}

    async def read_types(self) -> list[ShopType]:
        """By sort, then id. Those without a sort come last."""
        sort = shop_types.c.sort
        query = SELECT_TYPES.order_by(sort.is_(None), sort, shop_types.c.id)
        found = await self._database.read(self._database.upkeep, query)
        return [ShopType(**row._asdict()) for row in found]

    async def scan_ids(self) -> AsyncIterator[list[int]]:
        """The ids of all shops in order, a page at a time, less those known to be hidden."""
        shop_id, start = shops.c.id, MIN_ID
        while start <= MAX_ID:
            query = select(shop_id).where(shop_id.between(start, MAX_ID))
            if self.hiding_rule and not self.hiding_rule.fault:
                query = query.where(~self.layout.is_hidden())
            query = query.order_by(shop_id).limit(IDS_PER_SCAN)
            ids = [row[0] for row in await self._database.read(self._database.upkeep, query)]
            yield ids
            if len(ids) < IDS_PER_SCAN:
                return
            start = ids[-1] + 1

    async def read_large(
        self, shop_id: int, queue: QueryQueue | None = None, *, with_hidden: bool = False
    ) -> Shop | Exception | None:
        """One shop, however large it is. Only a few such reads run at once."""
        async with self._reading_large:
            rows, found = await self._select(lambda rows: rows.one, queue, with_hidden, id=shop_id)
            return _shop_or_error(rows, found[0]) if found else None

    async def _select(
        self,
        query: Callable[[ShopRows], Executable],
        queue: QueryQueue | None,
        with_hidden: bool,
        **parameters: Any,
    ) -> tuple[ShopRows, Sequence[Any]]:
        rows, queue = await self.shop_rows(), queue or self._database.reads
        if not with_hidden:
            require_usable(rows.layout.hiding_rule)
            rows = rows.shown
        try:
            return rows, await self._database.read(queue, query(rows), **parameters)
        except StatementRefused:
            if await self.read_layout() == rows.layout:
                raise
            # A column has been dropped.
            return await self._select(query, queue, with_hidden, **parameters)

    async def shop_rows(self) -> ShopRows:
        """The queries for the table as it was last seen."""
        while self._rows is None:
            await self.read_layout()
        return self._rows


def _shop_or_error(rows: ShopRows, row: Any) -> Shop | Exception:
    try:
        return rows.shop(row)
    except ValueError as error:
        return ValueError(f"Row {row.id} of tb_shop is malformed: {error}")
