"""One worker's ASGI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from starlette.applications import Starlette
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from shopql.data.batcher import Batcher
from shopql.data.cache.link import RedisLink
from shopql.data.catalog import Catalog
from shopql.data.metrics import Metrics
from shopql.data.sql.database import Database
from shopql.resolvers.context import Context
from shopql.schema import schema
from shopql.server import graphiql, monitoring
from shopql.server.http.transport import GraphQLTransport
from shopql.server.operations import Operations
from shopql.server.plans.planner import Planner
from shopql.server.settings import Settings


def create_app(settings: Settings, cors_origins: list[str]) -> ASGIApp:
    metrics = Metrics()
    database = Database(settings.database, metrics)
    link = RedisLink(settings.redis)
    catalog = Catalog(database, link, settings.cache, metrics)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with database, link, catalog.running():
            yield

    async def home(_: Request) -> Response:
        return RedirectResponse("/graphql")

    async def health(_: Request) -> Response:
        return monitoring.health(catalog)

    async def report(_: Request) -> Response:
        return monitoring.metrics(catalog)

    routes = [Route("/", home), Route("/healthz", health), Route("/metrics", report)]
    token = settings.write_token.get_secret_value().encode() if settings.write_token else None
    app = GraphQLTransport(
        Operations(Planner(schema)),
        new_context=partial(Context, catalog, Batcher(catalog.reader), token),
        observe_seconds=metrics.request_seconds.observe,
        pages=Starlette(routes=[*routes, *graphiql.routes()], lifespan=lifespan),
    )
    if not cors_origins:
        return app
    return CORSMiddleware(app, cors_origins, allow_methods=("GET", "POST"), allow_headers=("*",))
