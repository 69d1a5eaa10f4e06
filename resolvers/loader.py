"""The DataLoader for shops. Each HTTP request has its own."""

from functools import partial

from strawberry.dataloader import DataLoader

from shopql.data.batcher import Batcher
from shopql.data.ids import MAX_ID, MIN_ID, parse_id
from shopql.data.records import Answer, Shop

ShopKey = int | str | None
"""A shop's id, as a number or as text. None, or text that spells no id, is no shop."""

ShopLoader = DataLoader[ShopKey, Shop | None]


def new_loader(batcher: Batcher) -> ShopLoader:
    # Without a cache, a read that follows a mutation in the same request sees what it wrote.
    # An id that is asked for twice is still read once, because a batch is a set.
    return DataLoader(partial(_load_shops, batcher), cache=False)


async def _load_shops(batcher: Batcher, keys: list[ShopKey]) -> list[Answer]:
    # Only true ids may enter a batch, since it is shared with other requests.
    ids = [k if type(k) is int and MIN_ID <= k <= MAX_ID else parse_id(str(k)) for k in keys]
    answers = await batcher.read({each for each in ids if each is not None})
    return [None if each is None else answers[each] for each in ids]
