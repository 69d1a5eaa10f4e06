"""The plain pattern: Strawberry with its caches, a DataLoader, MGET, SQL, and "" for absent."""

import json
import os
from datetime import UTC, datetime

import msgspec
import strawberry
import uvicorn
from redis.asyncio import Redis
from sqlalchemy.ext.asyncio import create_async_engine
from sqlmodel import select
from strawberry.asgi import GraphQL
from strawberry.dataloader import DataLoader
from strawberry.extensions import ParserCache, ValidationCache
from strawberry.schema.config import StrawberryConfig

from shopql.data import records
from shopql.data.sql.connections.urls import parse_database_url
from shopql.data.sql.reads.shop_rows import ShopRows
from shopql.data.sql.structure.layout import Layout
from shopql.data.sql.structure.tables import shops as table

redis = Redis.from_url(os.environ["REDIS_URL"])
# Only shopql's own way of connecting to MySQL knows the option ssl_mode.
url = parse_database_url(os.environ["DATABASE_URL"]).difference_update_query(["ssl_mode"])
engine = create_async_engine(url)
decode = msgspec.json.Decoder(records.Shop).decode
shop_rows = ShopRows(Layout("sqlite", UTC, {}))


async def load_shops(ids):
    values = await redis.mget([f"cache:shop:{i}" for i in ids])
    shops = {
        i: decode(value) if value else None
        for i, value in zip(ids, values, strict=True)
        if value is not None
    }
    if missing := [i for i in ids if i not in shops]:
        async with engine.connect() as connection:
            rows = await connection.execute(select(table).where(table.c.id.in_(missing)))
        shops |= {row.id: shop_rows.shop(row) for row in rows}
        pipeline = redis.pipeline(transaction=False)
        for i in missing:
            value, ttl = (msgspec.json.encode(shops[i]), 1800) if i in shops else ("", 120)
            pipeline.set(f"cache:shop:{i}", value, ex=ttl)
        await pipeline.execute()
    return [shops.get(i) for i in ids]


@strawberry.type
class ShopType:
    id: strawberry.ID
    name: str | None


TYPES = {each["id"]: ShopType(**each) for each in json.loads(os.environ["SHOP_TYPES"])}


@strawberry.type
class Shop:
    id: strawberry.ID
    name: str
    type_id: strawberry.ID | None
    image_list: list[str] = strawberry.field(name="images")
    area: str | None
    address: str | None
    x: float | None
    y: float | None
    avg_price: int | None
    sold: int
    comments: int
    score: int
    open_hours: str | None
    created_at: datetime | None = strawberry.field(name="createTime")

    @strawberry.field
    def type(self) -> ShopType | None:
        return TYPES.get(self.type_id)


@strawberry.type
class Query:
    @strawberry.field
    async def shop(self, info: strawberry.Info, id: strawberry.ID) -> Shop | None:
        return await info.context["loader"].load(int(id))

    @strawberry.field
    async def shops(self, info: strawberry.Info, ids: list[strawberry.ID]) -> list[Shop | None]:
        return await info.context["loader"].load_many(map(int, ids))


class App(GraphQL):
    async def get_context(self, request, response):
        return {"loader": DataLoader(load_shops)}


schema = strawberry.Schema(
    Query,
    extensions=[lambda: ParserCache(maxsize=1000), lambda: ValidationCache(maxsize=1000)],
    config=StrawberryConfig(batching_config={"max_operations": 100}),
)
uvicorn.run(App(schema), port=int(os.environ["PORT"]), log_level="warning", lifespan="off")
