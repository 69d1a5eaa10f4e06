"""A worker: the catalogue with its connections and background work, and the routes to it."""

import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.types import Scope

from shopql.data.batcher import Batcher
from shopql.data.cache.link import RedisLink
from shopql.data.catalog import Catalog
from shopql.data.metrics import Metrics
from shopql.data.own_fields import OwnField
from shopql.data.sql.connections.database import Database
from shopql.resolvers.context import BeforeCommit
from shopql.resolvers.staff import IsStaff, Staff
from shopql.schema import Context
from shopql.server import graphiql, monitoring
from shopql.server.http.headers import CachePolicy
from shopql.server.http.transport import GraphQLTransport
from shopql.server.operations import Operations
from shopql.server.scheduling.scheduler import Scheduler
from shopql.server.served_schema import ServedSchema
from shopql.server.settings import Settings

logger = logging.getLogger("shopql")

# SQLAlchemy logs a traceback for each connection that an outage breaks, or that is in use when the
# event loop shuts down. This quietens shopql's own pools, and leaves those of a host alone.
logging.getLogger("sqlalchemy.pool.impl.AsyncAdaptedQueuePool.shopql").setLevel(logging.CRITICAL)


@asynccontextmanager
async def running_worker(
    settings: Settings,
    schema: ServedSchema,
    metrics: Metrics,
    cors_origins: Sequence[str],
    scheduler: Scheduler,
    is_stopping: Callable[[], bool] = lambda: False,
    on_schema: Callable[[ServedSchema], None] = lambda _: None,
    is_staff: IsStaff | None = None,
    before_commit: BeforeCommit | None = None,
) -> AsyncIterator[GraphQLTransport]:
    """`schema` has no own fields. `on_schema` is given each schema that the worker serves."""
    database = Database(settings.database, metrics)
    link = RedisLink(settings.redis)
    catalog = Catalog(database, link, settings.cache, metrics)

    operations = Operations(schema)
    on_schema(schema)

    def serve_own_fields(fields: tuple[OwnField, ...]) -> None:
        nonlocal schema
        schema = schema.with_own_fields(fields)
        for field in schema.shadowed:
            logger.warning(
                "The own field %s is not served, as this application has that name",
                field.name,
            )
        operations.use_schema(schema)
        on_schema(schema)

    catalog.own_fields.listeners.append(serve_own_fields)

    batcher, staff = Batcher(catalog.reader), Staff(settings.token_bytes, is_staff)

    def current_schema() -> ServedSchema:
        return schema

    def new_context(scope: Scope) -> Context:
        return Context(
            catalog,
            batcher,
            staff,
            scope,
            before_commit=before_commit,
            current_schema=current_schema,
        )

    transport = GraphQLTransport(
        operations,
        new_context=new_context,
        observe_seconds=metrics.request_seconds.observe,
        pages=Starlette(routes=[*monitoring.routes(catalog, is_stopping), *graphiql.routes()]),
        cors_origins=cors_origins,
        scheduler=scheduler,
        cache_policy=CachePolicy(
            settings.max_age,
            is_personal=schema.runs_hosts_code or is_staff is not None,
            has_cors=bool(cors_origins),
        ),
    )
    async with database, link, catalog.running():
        await link.outlast_earlier_master()
        yield transport
