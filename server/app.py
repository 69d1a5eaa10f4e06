"""shopql as an ASGI application."""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

from starlette.applications import Starlette
from starlette.types import Receive, Scope, Send
from strawberry.extensions import SchemaExtension

from shopql.resolvers.context import BeforeCommit
from shopql.resolvers.staff import IsStaff
from shopql.server.http.headers import parse_origin
from shopql.server.http.transport import GraphQLTransport
from shopql.server.provisioning import prepare_to_serve, private_redis_if_needed
from shopql.server.scheduling.scheduler import Scheduler
from shopql.server.served_schema import ServedSchema
from shopql.server.settings import Settings
from shopql.server.worker import Worker

# The task that holds a worker open, and the worker's transport once it has started.
_Running = tuple[asyncio.Task[None], asyncio.Future[GraphQLTransport]]


def create_app(
    settings: Settings | None = None,
    cors_origins: Sequence[str] = (),
    *,
    extensions: Iterable[type[SchemaExtension] | Callable[[], SchemaExtension]] = (),
    query_fields: Iterable[type] = (),
    shop_fields: Iterable[type] = (),
    mutation_fields: Iterable[type] = (),
    is_staff: IsStaff | None = None,
    before_commit: BeforeCommit | None = None,
) -> "App":
    """What `shopql serve` serves, for any ASGI server. It connects to nothing until it is started.

    `extensions` are Strawberry's schema extensions. The three kinds of fields are classes decorated
    with `@strawberry.type`, whose fields are added to Query, Shop and Mutation.
    `is_staff(request)`, plain or async, says who is staff, in place of the write token.
    `before_commit(context, changes, session)` is awaited inside each mutation of shops.
    """
    if isinstance(cors_origins, str):
        raise TypeError(f"cors_origins must be a list, such as [{cors_origins!r}].")
    schema = ServedSchema(
        extensions=list(extensions),
        query_fields=list(query_fields),
        shop_fields=list(shop_fields),
        mutation_fields=list(mutation_fields),
    )
    origins = list(map(parse_origin, cors_origins))
    return App(Worker(settings or Settings.load(), schema, origins, is_staff, before_commit))


class App:
    """Starts a worker with the lifespan, or if it gets none, with the first request.

    Starlette and FastAPI give no lifespan to an application that is mounted in them. Connections
    belong to one event loop, so each loop that uses the application has a worker of its own.
    """

    def __init__(self, worker: Worker) -> None:
        self._unstarted = self._latest = worker
        self._running: dict[asyncio.AbstractEventLoop, _Running] = {}
        self._has_hooks = worker.schema.has_hooks
        self._starlette = Starlette(lifespan=self.lifespan)
        self._starlette.router.default = self._pass_to_worker

    @property
    def schema(self) -> ServedSchema:
        """The schema that is being served. It has the own fields once a worker has started."""
        return self._latest.schema

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Sentry and its like learn where a request begins and ends by patching Starlette. Without
        # that, what their extensions' hooks note of one request is reported with the next.
        if self._has_hooks or scope["type"] == "lifespan":
            return await self._starlette(scope, receive, send)
        return await self._pass_to_worker(scope, receive, send)

    async def _pass_to_worker(self, scope: Scope, receive: Receive, send: Send) -> None:
        _, started = self._start_once()
        transport = started.result() if started.done() else await asyncio.shield(started)
        return await transport(scope, receive, send)

    @asynccontextmanager
    async def lifespan(self, _host: object = None) -> AsyncIterator[None]:
        """Starts now rather than at the first request, and stops when the block ends."""
        task, started = self._start_once()
        try:
            await asyncio.shield(started)
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])

    def _start_once(self) -> _Running:
        loop = asyncio.get_running_loop()
        if loop not in self._running:
            started = loop.create_future()
            # An empty context, or the first request's trace would take in all the background work.
            task = loop.create_task(self._hold_worker(started), context=contextvars.Context())
            self._running[loop] = task, started
            task.add_done_callback(lambda _: started.cancel())  # if it was stopped before that
            # If it could not start, the next request tries again.
            task.add_done_callback(lambda _: self._running.pop(loop))
        return self._running[loop]

    async def _hold_worker(self, started: asyncio.Future[GraphQLTransport]) -> None:
        """Runs until it is cancelled. Where no lifespan does that, an event loop that ends does."""
        self._latest = worker = replace(self._unstarted)
        try:
            await prepare_to_serve(worker.settings)
            with private_redis_if_needed(worker.settings):
                async with worker.running(Scheduler()) as transport:
                    started.set_result(transport)
                    await asyncio.Future()
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)
