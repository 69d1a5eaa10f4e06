"""The DataLoader for shops. Each HTTP request has its own."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from shopql.data.batcher import Batcher
from shopql.data.ids import parse_id
from shopql.data.reader import select
from shopql.data.records import Answer, LargeShop, Shop
from shopql.data.sql.reads.store import Store
from shopql.resolvers.errors import RequestOverLimit

MAX_BYTES_READ = 64 * 2**20
"""As much as a reply may hold. Past this, the request is refused."""
MAX_BYTES_KEPT = 8 * 2**20
"""Past this they are let go, as many requests may run at once. One that is read again counts
towards the limit above again."""


class LargeShops:
    """The large shops of one request. Each takes a query of its own, so the request keeps them."""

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


class ManyIds(tuple[int | None, ...]):
    """The loader's key for all the ids of a built-in field. A future for each would cost more than
    its shop. The answer is a list, in which a LargeShop is left to be read later."""

    __slots__ = ()


ShopKey = int | str | ManyIds | None
"""A shop's id, as a number or as text. None, or text that spells no id, is no shop."""


@dataclass
class LoadShops:
    """What a loader calls with the keys that it has gathered."""

    batcher: Batcher
    large_shops: LargeShops
    staffs_store: Store | None
    """With this, it finds hidden shops too."""

    async def __call__(self, keys: list[Any]) -> list[Any]:
        # Only true ids may enter a batch, since it is shared with other requests.
        groups: list[Any] = [k if type(k) is ManyIds else (parse_id(str(k)),) for k in keys]
        ids = set().union(*groups) - {None}
        found = await self._read(ids)
        if self.batcher.size.expects_large_shops:
            shops = (each for each in map(found.get, ids) if isinstance(each, Shop))
            self.large_shops.bytes_in_last_load = sum(shop.size for shop in shops)

        answers: list[Any] = []
        for key, group in zip(keys, groups, strict=True):
            answer = list(map(found.get, group)) if type(key) is ManyIds else found.get(group[0])
            # An application's resolver expects a shop.
            answers.append(await _read_now(answer) if isinstance(answer, LargeShop) else answer)
        return answers

    async def _read(self, ids: set[int]) -> Mapping[int, Answer]:
        known = self.large_shops.known
        wanted = ids.difference(known) if known else ids
        found = await self.batcher.read(wanted)
        if self.staffs_store and self.staffs_store.hiding_rule:
            # Other requests share `found`, so it is left as it is.
            found = {i: found[i] for i in wanted}
            not_given = [i for i, answer in found.items() if not isinstance(answer, Shop)]
            found |= await select(self.staffs_store, not_given, with_hidden=True)
        if not known and LargeShop not in map(type, map(found.get, ids)):
            return found
        return {i: self.large_shops.note(i, known.get(i) or found[i]) for i in ids}


async def _read_now(shop: LargeShop) -> Answer | RequestOverLimit:
    try:
        return await shop.read()
    except RequestOverLimit as error:  # which the DataLoader passes on only as a value
        return error
