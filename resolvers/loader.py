"""The DataLoader for shops. Each HTTP request has its own."""

import asyncio
from collections.abc import Iterable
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


async def load_each(loader: ShopLoader, keys: Iterable[ShopKey]) -> list[Answer]:
    """Like `load_many`, but an id that fails has its exception in the list and spoils no other."""
    # The loads are all answered at once, so this loop waits only for the first of them.
    # `asyncio.gather` would schedule a callback for each.
    answers: list[Answer] = []
    loads = list(map(loader.load, keys))
    try:
        for load in loads:
            try:
                answers.append(await load)
            except Exception as error:
                answers.append(error)
    except asyncio.CancelledError:
        for load in loads:
            asyncio.ensure_future(load).cancel()
        raise
    return answers


async def _load_shops(batcher: Batcher, keys: list[ShopKey]) -> list[Answer]:
    # Only true ids may enter a batch, since it is shared with other requests.
    ids = [k if type(k) is int and MIN_ID <= k <= MAX_ID else parse_id(str(k)) for k in keys]
    answers = await batcher.read({each for each in ids if each is not None})
    return [None if each is None else answers[each] for each in ids]
