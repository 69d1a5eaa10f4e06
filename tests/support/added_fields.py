"""A field that an embedding application might add to Shop."""

import strawberry

from shopql.schema import ShopRecord


@strawberry.type
class Stars:
    @strawberry.field
    @staticmethod
    def stars(shop: strawberry.Parent[ShopRecord]) -> float:
        return shop.score / 10
