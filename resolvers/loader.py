"""The DataLoader for shops. Each HTTP request has its own."""

from functools import partial
from typing import Any

from strawberry.dataloader import DataLoader

from shopql.data.batcher import Batcher
from shopql.data.ids import MAX_ID, MIN_ID, parse_id
from shopql.data.memory import DeferrableId
from shopql.data.records import Answer, LargeShop, Shop

ShopKey = int | str | None
"""A shop's id, as a number or as text. None, or text that spells no id, is no shop."""

ShopLoader = DataLoader[ShopKey, Shop | None]


def new_loader(batcher: Batcher) -> ShopLoader:
    # Without a cache, a read that follows a mutation in the same request sees what it wrote.
    # An id that is asked for twice is still read once, because a batch is a set.
    return DataLoader(partial(_load_shops, batcher), cache=False)


async def _load_shops(batcher: Batcher, keys: list[ShopKey]) -> list[Any]:
    ids = list(map(_id_of, keys))
    found = await batcher.read({each for each in ids if each is not None})
    answers = [None if each is None else found[each] for each in ids]
    if LargeShop in map(type, answers):
        for index, (key, answer) in enumerate(zip(keys, answers, strict=True)):
            if isinstance(answer, LargeShop) and not isinstance(key, DeferrableId):
                answers[index] = await _read_now(answer)
    return answers


def _id_of(key: object) -> int | None:
    """Only true ids may enter a batch, since it is shared with other requests."""
    if type(key) is DeferrableId:
        return int(key)
    return key if type(key) is int and MIN_ID <= key <= MAX_ID else parse_id(str(key))


async def _read_now(shop: LargeShop) -> Answer:
    try:
        return await shop
    except Exception as error:
        return error
