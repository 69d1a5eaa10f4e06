"""What the resolvers of one HTTP request share."""

import hmac
from dataclasses import dataclass

from shopql.data.catalog import Catalog
from shopql.resolvers.errors import RequestOverLimit, Unauthenticated
from shopql.resolvers.loader import ShopLoader

MAX_SHOPS = 10_000
MAX_SEARCHES = 20


@dataclass(slots=True)
class Context:
    catalog: Catalog
    loader: ShopLoader
    write_token: bytes | None = None
    authorization: bytes = b""
    shops_asked: int = 0
    searches_asked: int = 0

    def count_shops(self, count: int) -> None:
        self.shops_asked += count
        if self.shops_asked > MAX_SHOPS:
            raise RequestOverLimit(f"A request may ask for at most {MAX_SHOPS:,} shops.")

    def count_search(self) -> None:
        self.searches_asked += 1
        if self.searches_asked > MAX_SEARCHES:
            raise RequestOverLimit(f"A request may hold at most {MAX_SEARCHES} searches.")

    def require_writer(self) -> None:
        if self.write_token is None:
            raise Unauthenticated(
                "Mutations are off. To allow them, start shopql with SHOPQL_WRITE_TOKEN set, "
                "and send the header 'Authorization: Bearer <token>'."
            )
        scheme, _, token = self.authorization.partition(b" ")
        if scheme.lower() != b"bearer" or not hmac.compare_digest(token.strip(), self.write_token):
            raise Unauthenticated(
                "Mutations need the header 'Authorization: Bearer <token>', with the right token."
            )
