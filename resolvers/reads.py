"""Reading shops and their types.

These are plain functions that return a value if it is at hand, and otherwise something to await.
An `async` resolver would cost a task for each field, even when it has nothing to wait for.
"""

from collections.abc import Awaitable, Sequence
from functools import partial

from shopql.data.ids import parse_id, parse_ids
from shopql.data.memory import Answers, Ids, only_shop_of
from shopql.data.records import Answer, Shop, ShopType
from shopql.data.util.tasks import Later
from shopql.resolvers.context import Context
from shopql.resolvers.errors import FieldOverLimit

MAX_IDS = 1000
BATCHES_AT_ONCE = 2  # past this many in one request, its further lists are read in turn


def shop(context: Context, shop_id: str) -> Shop | Awaitable[Shop | None] | None:
    context.count_shops(1)
    if context.is_staff and context.catalog.store.hiding_rule:
        # Memory would call a hidden shop absent.
        return only_shop_of(context.load_list([parse_id(shop_id)]))
    return context.catalog.memory.shop(parse_id(shop_id), context.load_list)


def shops(context: Context, ids: Sequence[str]) -> Answers:
    context.count_shops(min(len(ids), MAX_IDS))
    if len(ids) > MAX_IDS:
        raise FieldOverLimit(f"shops takes at most {MAX_IDS:,} ids, but got {len(ids):,}.")
    if context.shops_asked > BATCHES_AT_ONCE * context.catalog.batcher.size.ids:
        return Later(partial(_load_in_turn, context, ids))
    return load_shops(context, parse_ids(ids))


def load_shops(context: Context, ids: Ids) -> Answers:
    """The same for ids that have been counted towards the limits."""
    if context.is_staff and context.catalog.store.hiding_rule:
        return context.load_list(ids)
    return context.catalog.memory.shops(ids, context.load_list)


async def _load_in_turn(context: Context, ids: Sequence[str]) -> list[Answer]:
    """Reads a list only when it is awaited, and when no other such list is being read.

    The executor renders each before it awaits the next. So a request for many thousands of shops
    holds only a part of them at any time.
    """
    async with context.long_list_lock:
        shops = load_shops(context, parse_ids(ids))
        return shops if isinstance(shops, list) else await shops


def shop_type(
    context: Context, type_id: int | None
) -> ShopType | Awaitable[ShopType | None] | None:
    if type_id is None:
        return None
    types = context.catalog.types.current()
    return _load_type(context, type_id) if types is None else types.get(type_id)


def shop_types(context: Context) -> list[ShopType] | Awaitable[list[ShopType]]:
    types = context.catalog.types.current()
    return _load_types(context) if types is None else list(types.values())


async def _load_type(context: Context, type_id: int) -> ShopType | None:
    return (await context.catalog.types.get()).get(type_id)


async def _load_types(context: Context) -> list[ShopType]:
    return list((await context.catalog.types.get()).values())
