"""Writing to the catalogue: committing a change, and then publishing it to every worker."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from shopql.data.cache.link import CacheUnavailable
from shopql.data.cache.shop_cache import ShopCache
from shopql.data.errors import Conflict, DatabaseFailure
from shopql.data.freshness import FRESH_SECONDS
from shopql.data.search.freshness import Freshness
from shopql.data.sql.writes.changes import Change, Outcome
from shopql.data.sql.writes.hooks import Terms
from shopql.data.sql.writes.shop_writes import ShopWrites
from shopql.data.sql.writes.type_writes import TypeTransaction, TypeWrites
from shopql.data.sql.writes.write_batcher import WriteBatcher
from shopql.data.sync.envelopes import Envelopes
from shopql.data.sync.relay import Relay
from shopql.data.sync.shop_types import ShopTypes
from shopql.data.sync.tracking import wait_out_leeway
from shopql.data.util.deadline import sleep_at_least
from shopql.data.util.tasks import Tasks

T = TypeVar("T")


@dataclass
class CatalogWriter:
    """A write runs to its end even if its caller is cancelled, as when a client leaves."""

    shop_writes: ShopWrites
    type_writes: TypeWrites
    types: ShopTypes
    cache: ShopCache
    relay: Relay
    envelopes: Envelopes
    search_freshness: Freshness
    _tasks: Tasks = field(default_factory=Tasks, init=False)
    _unpublished: set[int] = field(default_factory=set, init=False)
    _next_publication: asyncio.Task[None] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self._batcher = WriteBatcher(self.shop_writes)

    def make(self, change: Change, terms: Terms) -> Awaitable[Outcome]:
        """Begins the change at once. The result comes when every worker sees it.

        This is no coroutine, so that a resolver can hand it on without a task of its own.
        """

        async def write() -> Outcome:
            entry = await self._commit(self._batcher.make(change, terms))
            await self._publish([entry.shop_id])
            return entry.outcome

        return asyncio.shield(self._tasks.start(write()))

    async def make_all(self, changes: Sequence[Change], terms: Terms) -> list[Outcome]:
        """Makes all of the changes or none, and returns once every worker sees them."""

        async def write() -> list[Outcome]:
            writing = self.shop_writes.write(lambda shops: shops.make_all(changes), terms)
            entries = await self._commit(writing)
            await self._publish(entry.shop_id for entry in entries)
            return [entry.outcome for entry in entries]

        return await self._tasks.run(write())

    async def write_type(self, work: Callable[[TypeTransaction], Awaitable[T]]) -> T:
        """This worker sees a change to a type at once. For the others, see `outlast_types`."""

        async def write() -> T:
            result = await self.type_writes.write(work)
            try:
                await self.types.reload()
            except DatabaseFailure:  # the write stands, so this is no error of its own
                await self.outlast_types()
            return result

        return await self._tasks.run(write())

    async def outlast_types(self) -> None:
        """Returns once no worker can serve the types as they were before now.

        Reading a type asks neither Redis nor SQL, so no message could be sure to arrive in time.
        But no worker uses its types on the strength of a poll that is over a second old.
        """
        await sleep_at_least(FRESH_SECONDS)

    async def finish(self) -> None:
        """Waits for the writes that have begun."""
        await self._tasks.finish()

    async def _commit(self, write: Awaitable[T]) -> T:
        try:
            return await write
        except Conflict:
            # The loser will read the shop again, and must then see the write that it lost to.
            await self._publish([])
            raise

    async def _publish(self, shop_ids: Iterable[int | None]) -> None:
        """Returns once no worker can serve these shops as they were before now.

        The writes of one transaction all get here in one iteration of the event loop, and so share
        a publication. It takes no more writes once it has begun.
        """
        self._unpublished.update(each for each in shop_ids if each is not None)
        self._next_publication = self._next_publication or self._tasks.start(self._publish_all())
        await self._next_publication

    async def _publish_all(self) -> None:
        shop_ids = list(self._unpublished)
        self._unpublished, self._next_publication = set(), None
        committed = time.monotonic()
        is_invalidated = await self.relay.publish()
        if self.relay.may_change_keys:
            await self.search_freshness.note_write(committed)
            with suppress(CacheUnavailable, DatabaseFailure):
                if not is_invalidated:
                    # If it is the database that has gone, workers will go on believing Redis.
                    await self.cache.invalidate(shop_ids)
                elif self.cache.settings.keeps_envelopes:
                    # Otherwise the other service would serve the stale envelopes one more time.
                    await self.envelopes.refresh(shop_ids)
        await wait_out_leeway()
