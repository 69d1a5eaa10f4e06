"""The DataLoader for shops. Each HTTP request has its own."""

from collections.abc import Mapping
from typing import Any

from strawberry.dataloader import DataLoader

from shopql.data.batcher import Batcher
from shopql.data.errors import DatabaseFailure
from shopql.data.ids import parse_id
from shopql.data.memory import ManyIds
from shopql.data.records import Answer, LargeShop, Shop
from shopql.data.sql.reads.store import Store
from shopql.resolvers.errors import RequestOverLimit
from shopql.resolvers.large_shops import LargeShops

ShopKey = int | str | ManyIds | None
"""A shop's id, as a number or as text. None, or text that spells no id, is no shop.

shopql's own fields come as ManyIds, whose answer is a list.
"""

ShopLoader = DataLoader[ShopKey, Shop | None]


def new_loader(load: "LoadShops") -> ShopLoader:
    # Without a cache, a read that follows a mutation in the same request sees what it wrote.
    # An id that is asked for twice is still read once, because a batch is a set.
    return DataLoader(load, cache=False)


class LoadShops:
    """What a loader calls with the keys that it has gathered."""

    def __init__(self, batcher: Batcher, staffs_store: Store | None = None) -> None:
        """With `staffs_store`, it finds hidden shops too."""
        self.large_shop_bytes = 0
        """The size of the last call's shops, worked out only while large ones are expected."""
        self.large_shops: LargeShops | None = None
        """It is made when the first one is met, as nearly every request meets none."""
        self._batcher = batcher
        self._staffs_store = staffs_store

    async def __call__(self, keys: list[Any]) -> list[Any]:
        # Only true ids may enter a batch, since it is shared with other requests.
        groups: list[Any] = [k if type(k) is ManyIds else (parse_id(str(k)),) for k in keys]
        ids = set().union(*groups) - {None}
        found = await self._read(ids)
        if self._batcher.size.expects_large_shops:
            shops = (each for each in map(found.get, ids) if isinstance(each, Shop))
            self.large_shop_bytes = sum(shop.size for shop in shops)

        answers: list[Any] = []
        for key, group in zip(keys, groups, strict=True):
            answer = list(map(found.get, group)) if type(key) is ManyIds else found.get(group[0])
            # An application's resolver expects a shop.
            answers.append(await _read_now(answer) if isinstance(answer, LargeShop) else answer)
        return answers

    async def _read(self, ids: set[int]) -> Mapping[int, Answer]:
        known = self.large_shops.known if self.large_shops else {}
        wanted = ids.difference(known) if known else ids
        found = await self._batcher.read(wanted)
        if self._staffs_store and self._staffs_store.hiding_rule:
            # Other requests share `found`, so it is left as it is.
            found = {i: found[i] for i in wanted}
            found |= await _read_with_hidden(self._staffs_store, found)
        if not known and LargeShop not in map(type, map(found.get, ids)):
            return found
        self.large_shops = large = self.large_shops or LargeShops()
        return {i: large.note(i, known.get(i) or found[i]) for i in ids}


async def _read_with_hidden(store: Store, public: Mapping[int, Answer]) -> dict[int, Answer]:
    """What SQL has of the shops that the public would not be given."""
    ids = [i for i, answer in public.items() if not isinstance(answer, Shop)]
    try:
        return await store.read(ids, with_hidden=True)
    except DatabaseFailure as error:
        return dict.fromkeys(ids, error)


async def _read_now(shop: LargeShop) -> Answer | RequestOverLimit:
    try:
        return await shop.read()
    except RequestOverLimit as error:  # which the DataLoader passes on only as a value
        return error
