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
from contextlib import ExitStack, suppress
from functools import partial

import uvicorn
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from shopql.data.errors import ShopqlError, Unavailable
from shopql.data.sql.database import Database
from shopql.data.sql.migrations import prepare
from shopql.server import monitoring, private_redis
from shopql.server.app import create_app
from shopql.server.cli import demo
from shopql.server.http.http_protocol import ApiProtocol
from shopql.server.settings import Settings

_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "shopql": {"level": "INFO"},
        # It logs a traceback for each connection that an outage breaks.
        "sqlalchemy.pool": {"level": "CRITICAL"},
        "redis": {"level": "CRITICAL"},
        "asyncmy": {"level": "ERROR"},
    },
}


def serve(
    settings: Settings, host: str, port: int, workers: int, cors_origins: list[str], use_demo: bool
) -> None:
    # uvicorn finishes its requests and then raises the signal again. This unwinds the stack.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit())

    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        if use_demo and demo.applies(settings):
            settings = demo.settings_for(settings)
            asyncio.run(demo.create(settings))
            command = "shopql" if shutil.which("shopql") else sys.argv[0]
            print(f"Serving invented demo shops. Load your own with: {command} import FILE")
        asyncio.run(_prepare_database(settings))

        if settings.redis_url is None:
            if not private_redis.find_program():
                print("No Redis is installed, so reads go to SQL. Install redis-server or valkey.")
            url = stack.enter_context(private_redis.private_redis(settings.private_redis_link))
            settings = settings.model_copy(update={"redis_url": url})
        if workers > 1:
            directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="shopql-metrics-"))
            os.environ[monitoring.WORKERS_DIRECTORY] = directory

        config = uvicorn.Config(
            partial(_start_worker, settings, cors_origins),
            factory=True,
            workers=workers,
            log_config=_LOGGING,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            http=ApiProtocol,
            ws="none",
            lifespan="on",
            timeout_graceful_shutdown=10,
            timeout_worker_healthcheck=30,
        )
        address = f"[{host}]" if ":" in host else host
        print(f"shopql is at http://{address}:{listener.getsockname()[1]}/graphql", flush=True)
        if workers > 1:
            Multiprocess(config, [listener]).run()
        else:
            uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        raise ShopqlError(
            f"Cannot listen on {host} port {port}: {reason}. Choose another --host or --port."
        ) from None


async def _prepare_database(settings: Settings) -> None:
    async with Database(settings.database, lock_wait=30) as database:
        with suppress(Unavailable):  # the workers say so, and wait for it
            await prepare(database)


def _start_worker(settings: Settings, cors_origins: list[str]) -> ASGIApp:
    if parent := multiprocessing.parent_process():
        loop = asyncio.get_running_loop()

        def leave_with_parent() -> None:
            loop.remove_reader(parent.sentinel)
            signal.raise_signal(signal.SIGTERM)

        loop.add_reader(parent.sentinel, leave_with_parent)

    app = create_app(settings, cors_origins)
    # Requests make many short-lived objects and few cycles, so collect seldom, and never these.
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000, 5, 5)
    return app
