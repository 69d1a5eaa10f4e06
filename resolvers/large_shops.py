"""The large shops of one request. Each takes a query of its own, so the request keeps them."""

import asyncio
from functools import partial

from shopql.data.records import Answer, LargeShop, Shop
from shopql.resolvers.errors import RequestOverLimit

MAX_BYTES_READ = 64 * 2**20
"""As much as a reply may hold. Past this, the request is refused."""
MAX_BYTES_KEPT = 8 * 2**20
"""Past this they are let go, as many requests may run at once. One that is read again counts
towards the limit above again."""


class LargeShops:
    def __init__(self) -> None:
        self.known: dict[int, LargeShop] = {}
        """The shops that were found to be large, which need not be asked for again."""
        self.bytes_kept = 0
        self.bytes_in_last_load = 0
        """The size of the loader's last shops, worked out only while large ones are expected."""
        self._bytes_read = 0
        self._kept: dict[int, Shop | Exception | None] = {}
        self._reading = asyncio.Lock()

    def note(self, shop_id: int, answer: Answer) -> Answer:
        """Returns the answer, or for a LargeShop, one that keeps what it reads."""
        if not isinstance(answer, LargeShop):
            return answer
        # What is returned refers to this object, so keeping it here would make a cycle, and all
        # the shops would stay in memory until the garbage collector came.
        self.known[shop_id] = answer
        return LargeShop(partial(self._read_once, shop_id, answer))

    def forget(self) -> None:
        """Every write begins here, as the reads that follow it must see it."""
        self.known, self._kept, self.bytes_kept = {}, {}, 0

    async def _read_once(self, shop_id: int, shop: LargeShop) -> Shop | Exception | None:
        async with self._reading:
            if shop_id in self._kept:
                return self._kept[shop_id]
            if self._bytes_read > MAX_BYTES_READ:
                self.forget()
                raise RequestOverLimit(
                    f"A request may read at most {MAX_BYTES_READ >> 20} MiB of large shops."
                )
            if self.bytes_kept > MAX_BYTES_KEPT:
                self._kept, self.bytes_kept = {}, 0
            try:
                answer = await shop.read()
            except Exception as error:
                answer = error
            size = answer.size if isinstance(answer, Shop) else 0
            self._kept[shop_id] = answer
            self.bytes_kept += size
            self._bytes_read += size
            return answer
