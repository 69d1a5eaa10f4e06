"""Creating, changing and deleting shops. Values are keyed by column, and hold what was sent."""

from typing import Any

from shopql.data.columns import Kind, field_name
from shopql.data.errors import BadInput
from shopql.data.ids import ID_RULE, parse_id
from shopql.data.records import SHOP_COLUMNS, Shop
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
    return {column: _stored_value(column, value) for column, value in values.items()}


def _stored_value(column: str, value: Any) -> Any:
    kind = SHOP_COLUMNS[column].kind
    if value is None:
        return None
    if kind is Kind.ID:
        if (parsed := parse_id(value)) is None:
            raise BadInput(field_name(column), ID_RULE)
        return parsed
    if kind is Kind.TEXT_LIST:
        try:
            return join_images(value)
        except BadInput as error:
            raise BadInput(field_name(column), error.reason) from None
    return value
