"""shopql as an ASGI application."""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from starlette.applications import Starlette
from starlette.types import ASGIApp, Receive, Scope, Send
from strawberry.extensions import SchemaExtension

from shopql.data.metrics import Metrics
from shopql.resolvers.context import BeforeCommit
from shopql.resolvers.staff import IsStaff
from shopql.server.http.headers import parse_origin
from shopql.server.http.transport import GraphQLTransport
from shopql.server.provisioning import provisioned
from shopql.server.scheduling.scheduler import Scheduler
from shopql.server.served_schema import ServedSchema
from shopql.server.settings import Settings
from shopql.server.worker import running_worker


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
    settings = settings or Settings.load()
    return App(settings, schema, origins, is_staff=is_staff, before_commit=before_commit)


class App:
    """Starts a worker with the lifespan, or if it gets none, with the first request.

    Starlette and FastAPI give no lifespan to an application that is mounted in them. Connections
    belong to one event loop, so each loop that uses the application has a worker of its own.
    """

    def __init__(
        self, settings: Settings, schema: ServedSchema, cors_origins: list[str], **hooks: Any
    ) -> None:
        self.schema = schema
        """The schema that is being served. It has the own fields once a worker has started."""
        self._declared_schema = schema
        self._settings = settings
        self._cors_origins = cors_origins
        self._hooks = hooks
        self.metrics = Metrics()
        self._workers: dict[asyncio.AbstractEventLoop, _WorkerTask] = {}
        self._serve: ASGIApp = self._pass_to_worker
        if schema.rules_for_plans is None:
            # Sentry and its like learn where a request begins and ends by patching Starlette.
            # Without that, what their extensions note of one request is reported with the next.
            self._serve = starlette = Starlette()
            starlette.router.default = self._pass_to_worker

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await Starlette(lifespan=self.lifespan)(scope, receive, send)
        return await self._serve(scope, receive, send)

    async def _pass_to_worker(self, scope: Scope, receive: Receive, send: Send) -> None:
        worker = self._workers.get(asyncio.get_running_loop()) or self._start()
        return await (worker.app or await worker.started())(scope, receive, send)

    @asynccontextmanager
    async def lifespan(self, _host: object = None) -> AsyncIterator[None]:
        """Starts now rather than at the first request, and stops when the block ends."""
        worker = self._workers.get(asyncio.get_running_loop()) or self._start()
        try:
            await worker.started()
            yield
        finally:
            await worker.stop()

    def _start(self) -> "_WorkerTask":
        loop = asyncio.get_running_loop()
        worker = self._workers[loop] = _WorkerTask(self._running)
        # If it could not start, the next request tries again.
        worker.task.add_done_callback(lambda _: self._workers.pop(loop))
        return worker

    @asynccontextmanager
    async def _running(self) -> AsyncIterator[GraphQLTransport]:
        async with (
            provisioned(self._settings),
            running_worker(
                self._settings,
                self._declared_schema,
                self.metrics,
                self._cors_origins,
                Scheduler(),
                on_schema=self._note_schema,
                **self._hooks,
            ) as transport,
        ):
            yield transport

    def _note_schema(self, schema: ServedSchema) -> None:
        self.schema = schema


class _WorkerTask:
    """Holds a worker open in a task of its own.

    An event loop that is shutting down cancels its tasks and waits for them. That is what stops
    the worker cleanly when no lifespan does.
    """

    def __init__(
        self, running: Callable[[], AbstractAsyncContextManager[GraphQLTransport]]
    ) -> None:
        self.app: GraphQLTransport | None = None
        self._failure: Exception = RuntimeError("shopql has shut down.")
        self._settled = asyncio.Event()
        # An empty context, or the first request's trace would take in all the background work.
        self.task = asyncio.create_task(self._hold(running), context=contextvars.Context())
        self.task.add_done_callback(lambda _: self._settled.set())

    async def started(self) -> GraphQLTransport:
        await self._settled.wait()
        if self.app is None:
            raise self._failure
        return self.app

    async def stop(self) -> None:
        self.task.cancel()
        await asyncio.wait([self.task])

    async def _hold(
        self, running: Callable[[], AbstractAsyncContextManager[GraphQLTransport]]
    ) -> None:
        try:
            async with running() as self.app:
                self._settled.set()
                await asyncio.Future()  # until the task is cancelled
        except Exception as error:
            if self.app is not None:
                raise
            self._failure = error
