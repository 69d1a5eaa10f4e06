"""Writing to the catalogue: committing a change, and then publishing it to every worker."""

import asyncio
from collections.abc import Awaitable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from shopql.data.cache.link import CacheUnavailable
from shopql.data.cache.shop_cache import ShopCache
from shopql.data.cache.tracking import wait_out_leeway
from shopql.data.errors import Conflict, DatabaseFailure
from shopql.data.freshness import FRESH_SECONDS
from shopql.data.records import Shop, ShopType
from shopql.data.search.finder import Search
from shopql.data.sql.writes.changes import Change, Fields, Outcome, shop_id_of
from shopql.data.sql.writes.hooks import USUAL_TERMS, Terms
from shopql.data.sql.writes.shop_writes import ShopWrites
from shopql.data.sql.writes.type_writes import TypeWrites
from shopql.data.sql.writes.write_batcher import WriteBatcher
from shopql.data.sync.envelopes import Envelopes
from shopql.data.sync.relay import Relay
from shopql.data.sync.shop_types import ShopTypes
from shopql.data.util.clock import Clock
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
    search: Search
    clock: Clock
    _tasks: Tasks = field(default_factory=Tasks, init=False)
    _unpublished: set[int] = field(default_factory=set, init=False)
    _next_publication: asyncio.Task[None] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self._batcher = WriteBatcher(self.shop_writes)

    def make(self, change: Change, terms: Terms = USUAL_TERMS) -> Awaitable[Outcome]:
        """Begins the change at once. The result comes when every worker sees it.

        This is no coroutine, so that a resolver can hand it on without a task of its own.
        """

        async def write() -> Outcome:
            outcome = await self._commit(self._batcher.make(change, self.types.known_ids, terms))
            await self._publish([outcome.id if isinstance(outcome, Shop) else shop_id_of(change)])
            return outcome

        return asyncio.shield(self._tasks.start(write()))

    async def make_all(
        self, changes: Sequence[Change], terms: Terms = USUAL_TERMS
    ) -> list[Outcome]:
        """Makes all of the changes or none, and returns once every worker sees them."""

        async def write() -> list[Outcome]:
            writing = self.shop_writes.make_all(changes, self.types.known_ids, terms)
            outcomes, picked_ids = await self._commit(writing)
            await self._publish([*map(shop_id_of, changes), *picked_ids])
            return outcomes

        return await self._tasks.run(write())

    async def create_type(self, values: Fields) -> ShopType | None:
        """This worker sees a change to a type at once. For the others, see `outlast_types`."""
        return await self._tasks.run(self._write_type(self.type_writes.create(values)))

    async def update_type(self, type_id: int, values: Fields) -> ShopType | None:
        return await self._tasks.run(self._write_type(self.type_writes.update(type_id, values)))

    async def delete_type(self, type_id: int) -> bool:
        return await self._tasks.run(self._write_type(self.type_writes.delete(type_id)))

    async def outlast_types(self) -> None:
        """Returns once no worker can serve the types as they were before now.

        Reading a type asks neither Redis nor SQL, so no message could be sure to arrive in time.
        But no worker uses its types on the strength of a poll that is over a second old.
        """
        await self.clock.sleep_at_least(FRESH_SECONDS)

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

    async def _write_type(self, write: Awaitable[T]) -> T:
        result = await write
        try:
            await self.types.reload()
        except DatabaseFailure:  # the write stands, so this is no error of its own
            await self.outlast_types()
        return result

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
        committed = self.clock.monotonic()
        is_invalidated = await self.relay.publish()
        if self.relay.may_change_keys:
            await self.search.note_write(committed)
            with suppress(CacheUnavailable, DatabaseFailure):
                if not is_invalidated:
                    # If it is the database that has gone, workers will go on believing Redis.
                    await self.cache.invalidate(shop_ids)
                elif self.cache.settings.keeps_envelopes:
                    # Otherwise the other service would serve the stale envelopes one more time.
                    await self.envelopes.refresh(shop_ids)
        await wait_out_leeway(self.clock)
