"""Creating, changing and deleting shops. Values are keyed by column, and hold what was sent."""

from typing import Any

from shopql.data.columns import field_name
from shopql.data.errors import BadInput
from shopql.data.ids import ID_RULE, parse_id
from shopql.data.records import Shop
from shopql.data.sql.write_rules import join_images
from shopql.resolvers.context import Context


async def create_shop(context: Context, values: dict[str, Any]) -> Shop:
    context.require_writer()
    return await context.catalog.create(_as_stored(values))


async def update_shop(context: Context, shop_id: str, values: dict[str, Any]) -> Shop | None:
    context.require_writer()
    parsed = parse_id(shop_id)
    return None if parsed is None else await context.catalog.update(parsed, _as_stored(values))


async def delete_shop(context: Context, shop_id: str) -> bool:
    context.require_writer()
    parsed = parse_id(shop_id)
    return parsed is not None and await context.catalog.delete(parsed)


def _as_stored(values: dict[str, Any]) -> dict[str, Any]:
    stored = dict(values)
    for column in ("id", "type_id"):
        if values.get(column) is not None:
            stored[column] = parse_id(values[column])
            if stored[column] is None:
                raise BadInput(field_name(column), ID_RULE)
    if values.get("images") is not None:
        stored["images"] = join_images(values["images"])
    return stored
