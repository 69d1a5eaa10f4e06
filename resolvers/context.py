"""What the resolvers of one HTTP request share."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from sqlmodel.ext.asyncio.session import AsyncSession
from starlette.requests import HTTPConnection
from starlette.types import Scope

from shopql.data.batcher import Batcher
from shopql.data.catalog import Catalog
from shopql.data.sql.writes.hooks import Pair
from shopql.resolvers.errors import RequestOverLimit
from shopql.resolvers.loader import LoadShops, ShopLoader, new_loader
from shopql.resolvers.staff import Staff

MAX_SHOPS = 10_000
MAX_SEARCHES = 100

BeforeCommit = Callable[[Any, list[Pair], AsyncSession], Awaitable[object]]
"""Its first argument is the request's context."""


class Context(msgspec.Struct):
    """A resolver finds this in `info.context`. It is a Struct, as those are quick to make."""

    catalog: Catalog
    batcher: Batcher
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
    _loader: ShopLoader | None = None
    _load: LoadShops | None = None
    _long_list_lock: asyncio.Lock | None = None
    _search_lock: asyncio.Lock | None = None

    __repr__ = object.__repr__  # so that no log or error tracker is shown the request's headers

    @property
    def loader(self) -> ShopLoader:
        """This request's DataLoader. It is made on first use, as many requests need none."""
        if self._loader is None:
            self._load = LoadShops(self.batcher, self.catalog.store if self.is_staff else None)
            self._loader = new_loader(self._load)
        return self._loader

    @property
    def large_shop_bytes(self) -> int:
        """See LoadShops."""
        return self._load.large_shop_bytes if self._load else 0

    @property
    def kept_shop_bytes(self) -> int:
        """The size of the large shops that the request keeps, so as to read each only once."""
        large_shops = self._load and self._load.large_shops
        return large_shops.bytes_kept if large_shops else 0

    @property
    def long_list_lock(self) -> asyncio.Lock:
        """Held while one of the later lists of a request for very many shops is read."""
        self._long_list_lock = self._long_list_lock or asyncio.Lock()
        return self._long_list_lock

    @property
    def search_lock(self) -> asyncio.Lock:
        """Held during a search, so that each request has one place in the queue that all share."""
        self._search_lock = self._search_lock or asyncio.Lock()
        return self._search_lock

    @property
    def request(self) -> HTTPConnection:
        """The HTTP request without its body: `headers`, `cookies`, `state` and so on."""
        return HTTPConnection(self.scope)

    def count_shops(self, count: int) -> None:
        """Counts towards the limit on shops, and past it refuses the whole request."""
        self.shops_asked += count
        if self.shops_asked > MAX_SHOPS:
            raise RequestOverLimit(f"A request may ask for at most {MAX_SHOPS:,} shops.")

    def count_search(self) -> None:
        self.searches_asked += 1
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

    def forget_shops(self) -> None:
        """Every write begins here, as the reads that follow it must see it."""
        if self._load and self._load.large_shops:
            self._load.large_shops.forget()
