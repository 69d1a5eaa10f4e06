"""The DataLoader for shops. Each HTTP request has its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from shopql.data.batcher import Batcher
from shopql.data.ids import parse_id
from shopql.data.reader import select
from shopql.data.records import Answer, LargeShop, Shop
from shopql.data.sql.reads.store import Store
from shopql.resolvers.errors import RequestOverLimit
from shopql.resolvers.large_shops import LargeShops


class ManyIds(tuple[int | None, ...]):
    """The loader's key for one of shopql's own fields. A future for each id would cost more than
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
