"""Reading shops and types for a federation's gateway.

It names each by a representation, which is JSON such as `{"__typename": "Shop", "id": "1"}`.
"""

from collections.abc import Awaitable, Sequence
from functools import partial
from typing import Any

from shopql.data.errors import BadInput
from shopql.data.ids import parse_id
from shopql.data.records import Answer
from shopql.data.util.tasks import Later
from shopql.resolvers import reads
from shopql.resolvers.context import Context
from shopql.resolvers.errors import FieldOverLimit

_RULE = 'must each have the __typename "Shop" or "ShopType", and an id that is text or an integer'

Key = tuple[str, str] | tuple[None, None]
"""A type's name and an id, or neither for a representation that breaks the rule."""


def entities(context: Context, representations: Sequence[Any]) -> list[Any] | Awaitable[list[Any]]:
    """A record, None or an error for each. All the shops among them are read as one list."""
    count = len(representations)
    if count > reads.MAX_IDS:
        context.count_shops(reads.MAX_IDS)
        limit = f"_entities takes at most {reads.MAX_IDS:,} representations"
        raise FieldOverLimit(f"{limit}, but got {count:,}.")
    # A gateway nearly always sends just shops, with ids as text, and those need no merging.
    ids = [
        each["id"]
        for each in representations
        if type(each) is dict and each.get("__typename") == "Shop" and type(each.get("id")) is str
    ]
    if len(ids) == count:
        return reads.shops(context, ids)

    keys = list(map(_key, representations))
    ids = [key[1] for key in keys if key[0] == "Shop"]
    context.count_shops(count - len(ids))
    shops = reads.shops(context, ids)
    return Later(partial(_merge, context, keys, shops), begun=shops)


def _key(representation: Any) -> Key:
    match representation:
        case {"__typename": "Shop" | "ShopType" as name, "id": id_} if type(id_) in (str, int):
            return name, str(id_)
    return None, None


async def _merge(
    context: Context, keys: list[Key], read: list[Answer] | Awaitable[list[Answer]]
) -> list[Any]:
    """Puts the shops, which are already being read, in their places among the rest."""
    shops = iter(read if isinstance(read, list) else await read)
    types: Any = {}
    if any(name == "ShopType" for name, _ in keys):
        try:
            if (types := context.catalog.types.current()) is None:
                types = await context.catalog.types.get()
        except Exception as error:  # which fails each type, and spoils no shop
            types = error

    def answer(name: str | None, id_: Any) -> Any:
        if name == "Shop":
            return next(shops)
        if name is None:
            return BadInput("representations", _RULE)
        return types if isinstance(types, Exception) else types.get(parse_id(id_))

    return [answer(*key) for key in keys]
