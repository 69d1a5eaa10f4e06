"""`shopql serve`: the socket, the private Redis and the workers."""

import asyncio
import gc
import multiprocessing
import os
import shutil
import signal
import socket
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import uvicorn
from starlette.types import ASGIApp

from shopql.data.errors import ShopqlError
from shopql.server import monitoring, private_redis
from shopql.server.app import App
from shopql.server.cli import demo, logs
from shopql.server.cli.shutdown import LISTEN_BACKLOG, DrainingServer
from shopql.server.cli.supervisor import supervise
from shopql.server.http.access_log import WRITE_TOKEN, LoggingProtocol
from shopql.server.http.backlog import Backlog
from shopql.server.http.connections import GRACE_SECONDS, Connections, connections_allowed
from shopql.server.http.http_protocol import (
    BACKLOG,
    CONNECTIONS,
    FILE_SLOTS,
    MAX_FILES_SERVED,
    ApiProtocol,
)
from shopql.server.provisioning import prepare_database, refuse_wrong_redis
from shopql.server.served_schema import ServedSchema
from shopql.server.settings import Settings

UNSENT_BYTES_IN_KERNEL = 2**17

# Some builds of Python lack this name in their socket module.
_TCP_NOTSENT_LOWAT = 0x201 if sys.platform == "darwin" else 25


@dataclass(frozen=True)
class Options:
    """The flags of `shopql serve` that are not settings."""

    host: str
    port: int
    workers: int
    cors_origin: list[str]
    demo: bool
    root_path: str
    access_log: bool
    log_format: str
    shutdown_delay: int


def serve(settings: Settings, options: Options) -> None:
    # On a signal, uvicorn finishes its requests and then raises the signal again. Exiting by an
    # exception then runs the clean-up below, which the default handler would skip.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit())
    announce = partial(logs.announce, log_format=options.log_format)

    with ExitStack() as stack:
        listener = stack.enter_context(_listen(options.host, options.port))
        if options.demo and demo.applies(settings):
            settings = demo.settings_for(settings)
            asyncio.run(demo.create(settings))
            command = "shopql" if shutil.which("shopql") else sys.argv[0]
            announce(f"Serving invented demo shops. Load your own with: {command} import FILE")
        asyncio.run(refuse_wrong_redis(settings))
        asyncio.run(prepare_database(settings))

        if settings.redis_url is None:
            if not private_redis.find_program():
                announce(private_redis.NOT_INSTALLED)
            redis = stack.enter_context(private_redis.PrivateRedis(settings.private_redis_link))
            settings = settings.model_copy(update={"redis_url": redis.url})

        host = f"[{options.host}]" if ":" in options.host else options.host
        announce(f"shopql is at http://{host}:{listener.getsockname()[1]}/graphql")
        run_worker = partial(_run_worker, settings, options, listener)
        if options.workers == 1:
            run_worker(None)
        else:
            directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="shopql-metrics-"))
            os.environ[monitoring.WORKERS_DIRECTORY] = directory
            logs.configure(options.log_format)
            supervise(run_worker, options.workers, listener, options.shutdown_delay)


def _run_worker(
    settings: Settings,
    options: Options,
    listener: socket.socket,
    show_life: Callable[[], None] | None,
) -> None:
    logs.configure(options.log_format)
    config = uvicorn.Config(
        partial(_start_worker, settings, options.cors_origin, listener),
        factory=True,
        workers=1,
        root_path=options.root_path,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        http=LoggingProtocol if options.access_log else ApiProtocol,
        ws="none",
        lifespan="on",
        backlog=LISTEN_BACKLOG,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    DrainingServer(config, options.shutdown_delay, show_life).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=LISTEN_BACKLOG)
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        raise ShopqlError(
            f"Cannot listen on {host} port {port}: {reason}. Choose another --host or --port."
        ) from None
    # Connections inherit this. Without it the kernel takes megabytes of a reply at a time, and a
    # client that reads slowly would seem for minutes to read nothing.
    listener.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, UNSENT_BYTES_IN_KERNEL)
    return listener


def _start_worker(settings: Settings, cors_origins: list[str], listener: socket.socket) -> ASGIApp:
    if parent := multiprocessing.parent_process():
        loop = asyncio.get_running_loop()

        def leave_with_parent() -> None:
            loop.remove_reader(parent.sentinel)
            signal.raise_signal(signal.SIGTERM)

        loop.add_reader(parent.sentinel, leave_with_parent)

    app = App(settings, ServedSchema(), cors_origins, is_provisioned=True)
    allowed = connections_allowed()
    app.state[WRITE_TOKEN] = settings.token_bytes or b""
    app.state[FILE_SLOTS] = asyncio.Semaphore(MAX_FILES_SERVED)
    app.state[CONNECTIONS] = connections = Connections(app.metrics, settings.keep_alive, allowed)
    app.new_pacer = connections.new_pacer
    app.state[BACKLOG] = Backlog(listener, allowed, connections.line)
    # Requests make many short-lived objects and few cycles, so the garbage collector can run
    # seldom. Freezing spares it from ever looking at the objects that exist by now.
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000, 5, 5)
    return app
