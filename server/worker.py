"""A worker: the catalogue with its connections and background work, and the routes to it."""

import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from starlette.applications import Starlette
from starlette.types import Scope

from shopql.data.cache.link import RedisLink
from shopql.data.catalog import Catalog
from shopql.data.metrics import Metrics
from shopql.data.own_fields import OwnField
from shopql.data.sql.connections.database import Database
from shopql.data.util.logs import logger
from shopql.resolvers.context import BeforeCommit
from shopql.resolvers.staff import IsStaff, Staff
from shopql.schema import Context
from shopql.server import graphiql, monitoring, private_redis
from shopql.server.http.headers import PRIVATE, shared_for
from shopql.server.http.transport import GraphQLTransport
from shopql.server.operations import Operations
from shopql.server.scheduling.scheduler import Scheduler
from shopql.server.served_schema import ServedSchema
from shopql.server.settings import Settings

# SQLAlchemy logs a traceback for each connection that an outage breaks, or that is in use when the
# event loop shuts down. This quietens shopql's own pools, and leaves those of a host alone.
logging.getLogger("sqlalchemy.pool.impl.AsyncAdaptedQueuePool.shopql").setLevel(logging.CRITICAL)


@dataclass
class Worker:
    """Its settings and hooks are those of `create_app`. It connects to nothing until it runs."""

    settings: Settings
    schema: ServedSchema
    """It is replaced whenever the catalogue's own fields change."""
    cors_origins: Sequence[str]
    is_staff: IsStaff | None = None
    before_commit: BeforeCommit | None = None
    metrics: Metrics = field(default_factory=Metrics)

    @asynccontextmanager
    async def running(
        self, scheduler: Scheduler, is_stopping: Callable[[], bool] = lambda: False
    ) -> AsyncIterator[GraphQLTransport]:
        settings = self.settings
        if not settings.redis_url:
            await private_redis.wait_until_started(settings.private_redis_link)
        database, link = Database(settings.database, self.metrics), RedisLink(settings.redis)
        catalog = Catalog(database, link, settings.cache, self.metrics)
        staff = Staff(settings.token_bytes, self.is_staff)
        operations = Operations(self.schema)
        hook, get_schema = self.before_commit, lambda: self.schema

        def serve_own_fields(fields: tuple[OwnField, ...], _rule: object) -> None:
            if fields == self.schema.own_fields:
                return
            self.schema = self.schema.with_own_fields(fields)
            operations.use_schema(self.schema)
            for own in self.schema.shadowed:
                logger.warning(
                    "The own field %s is not served, as this application has that name", own.name
                )

        def new_context(scope: Scope) -> Context:
            return Context(catalog, staff, scope, before_commit=hook, current_schema=get_schema)

        catalog.store.listeners.append(serve_own_fields)
        is_personal = self.schema.runs_hosts_code or self.is_staff is not None
        transport = GraphQLTransport(
            operations,
            new_context,
            scheduler,
            observe_seconds=self.metrics.request_seconds.observe,
            pages=Starlette(routes=[*monitoring.routes(catalog, is_stopping), *graphiql.routes()]),
            cors_origins=self.cors_origins,
            cache_control=PRIVATE if is_personal else shared_for(settings.max_age),
        )
        async with database, link, catalog.running():
            await link.outlast_earlier_master()
            yield transport
