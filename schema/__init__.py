"""What the API looks like, and the names that your own resolvers need (see docs/embedding.md)."""

from shopql.data.errors import BadInput, Conflict
from shopql.data.records import Shop as ShopRecord
from shopql.schema.app_context import AppContext as Context
from shopql.schema.shop import Shop, ShopType
from shopql.schema.shop_schema import ShopSchema

__all__ = ["BadInput", "Conflict", "Context", "Shop", "ShopRecord", "ShopSchema", "ShopType"]
