"""What the resolvers of one HTTP request share."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any

import msgspec
from sqlmodel.ext.asyncio.session import AsyncSession
from starlette.requests import HTTPConnection
from starlette.types import Scope
from strawberry.dataloader import DataLoader

from shopql.data.catalog import Catalog
from shopql.data.memory import Ids
from shopql.data.records import Answer, Shop
from shopql.data.sql.writes.hooks import Pair
from shopql.resolvers.errors import RequestOverLimit
from shopql.resolvers.loader import LargeShops, LoadShops, ManyIds, ShopKey
from shopql.resolvers.staff import Staff

MAX_SHOPS = 10_000
MAX_SEARCHES = 100

BeforeCommit = Callable[[Any, list[Pair], AsyncSession], Awaitable[object]]
"""Its first argument is the request's context."""


class Context(msgspec.Struct, dict=True):
    """A resolver finds this in `info.context`. It is a Struct, as those are quick to make.

    For the same reason, what many requests do not need is made on first use.
    """

    catalog: Catalog
    staff: Staff = Staff()
    scope: Scope = msgspec.field(default_factory=dict)
    is_staff: bool = False
    """It is settled before any resolver runs."""
    may_be_cached: bool = True
    """A resolver clears this if its answer can change without a write, as with the time."""
    before_commit: BeforeCommit | None = None
    shops_asked: int = 0
    searches_asked: int = 0
    changes_asked: int = 0
    has_written_types: bool = False
    _loader: DataLoader[ShopKey, Shop | None] | None = None
    _large_shops: LargeShops | None = None

    __repr__ = object.__repr__  # so that no log or error tracker is shown the request's headers

    @property  # `cached_property` takes a lock, which every read from Redis would feel
    def loader(self) -> DataLoader[ShopKey, Shop | None]:
        if self._loader is None:
            store = self.catalog.store if self.is_staff else None
            load = LoadShops(self.catalog.batcher, self.large_shops, store)
            # Without a cache, a read that follows a mutation in the same request sees its write.
            # An id that is asked for twice is still read once, because a batch is a set.
            self._loader = DataLoader(load, cache=False)
        return self._loader

    @property
    def large_shops(self) -> LargeShops:
        self._large_shops = self._large_shops or LargeShops()
        return self._large_shops

    @cached_property
    def long_list_lock(self) -> asyncio.Lock:
        """Held while one of the later lists of a request for very many shops is read."""
        return asyncio.Lock()

    @cached_property
    def search_lock(self) -> asyncio.Lock:
        """Held during a search, so that each request has one place in the queue that all share."""
        return asyncio.Lock()

    @property
    def request(self) -> HTTPConnection:
        """The HTTP request without its body: `headers`, `cookies`, `state` and so on."""
        return HTTPConnection(self.scope)

    def load_list(self, ids: Ids) -> Awaitable[list[Answer]]:
        return self.loader.load(ManyIds(ids))  # type: ignore[return-value]

    def count_shops(self, count: int) -> None:
        """Counts towards the limit on shops, and past it refuses the whole request."""
        self.shops_asked += count
        if self.shops_asked > MAX_SHOPS:
            raise RequestOverLimit(f"A request may ask for at most {MAX_SHOPS:,} shops.")

    def count_searches(self, count: int) -> None:
        self.searches_asked += count
        if self.searches_asked > MAX_SEARCHES:
            raise RequestOverLimit(f"A request may hold at most {MAX_SEARCHES} searches.")

    async def finish_writes(self) -> None:
        """Awaited before the reply to any mutation, so that one wait serves all of a request's."""
        if self.has_written_types:
            await self.catalog.writer.outlast_types()

    def require_staff(self) -> None:
        """Raises Unauthenticated unless the request is from staff."""
        if not self.is_staff:
            raise self.staff.refusal()

    require_writer = require_staff  # its name in 0.2.0
