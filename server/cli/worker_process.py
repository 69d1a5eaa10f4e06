"""One worker of `shopql serve`: how it starts, and stops without losing a request.

A proxy tries another server when a connection is refused. But once it has written a POST it will
not send it again, so the request is lost if the worker closes that connection at the same moment.
That goes for a connection that was idle, and for one that the kernel had accepted but the worker
not yet. So the worker takes in all of the second kind, and lets the proxy close the first.
"""

import asyncio
import gc
import multiprocessing
import socket
import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from math import inf

import uvloop

from shopql.data.errors import ShopqlError
from shopql.server.cli import logs
from shopql.server.cli.supervisor import POLL_SECONDS, STARTUP_FAILURE, Signals
from shopql.server.http.connections import Connections
from shopql.server.http.http_protocol import ApiProtocol
from shopql.server.http.listener import Acceptor, ignore_new_connections
from shopql.server.scheduling.scheduler import Scheduler
from shopql.server.served_schema import ServedSchema
from shopql.server.settings import Settings
from shopql.server.worker import Worker

# A client whose new connection was ignored is held up for a second. It gets longer than that to
# come back to the connections that it has open, and as long again if any of those has ended.
QUIET_SECONDS = 1.5
# For the last requests to finish. It is longer than a write may take.
GRACE_SECONDS = 10


def run_worker(
    settings: Settings, args: Namespace, listener: socket.socket, show_life: Callable[[], None]
) -> None:
    """`show_life` is called several times a second, from when the port is open."""
    logs.configure(args.log_format)
    try:
        uvloop.run(_serve(settings, args, listener, show_life))
    except Exception as error:
        logs.logger.error("%s", error, exc_info=not isinstance(error, ShopqlError))
        sys.exit(STARTUP_FAILURE)


async def _serve(
    settings: Settings, args: Namespace, listener: socket.socket, show_life: Callable[[], None]
) -> None:
    signals, supervisor = Signals(), multiprocessing.parent_process()
    worker = Worker(settings, ServedSchema(), args.cors_origin)
    connections = Connections(worker.metrics, settings.keep_alive)
    scheduler = Scheduler(has_memory_for_reply=connections.has_memory_for_reply)

    def must_stop() -> bool:
        return bool(signals.received or (supervisor and not supervisor.is_alive()))

    async def serve_for(seconds: float, until: Callable[[], bool]) -> None:
        now = asyncio.get_running_loop().time
        end = now() + seconds
        while now() < end and not until() and not signals.has_second_ctrl_c:
            show_life()
            connections.check_stalls()
            await asyncio.sleep(POLL_SECONDS)

    # Requests make many short-lived objects and few cycles, so the garbage collector can run
    # seldom. Freezing spares it from ever looking at the objects that exist by now.
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000, 5, 5)
    async with worker.running(scheduler, is_stopping=lambda: connections.is_draining) as api:
        if must_stop():
            return
        log = partial(logs.log_request, settings.token_bytes.decode()) if args.access_log else None
        new_protocol = partial(ApiProtocol, api, connections, args.root_path, log)
        acceptor = Acceptor(listener, new_protocol, connections.max_connections)
        await acceptor.open()
        await serve_for(inf, until=must_stop)

        connections.is_draining = True
        await serve_for(args.shutdown_delay, until=lambda: False)
        if not supervisor:  # which otherwise does this, as this may be the only worker that stops
            ignore_new_connections(listener)
        await acceptor.close()

        # A proxy's idle connections end one by one, as it sends each its last request.
        open_before = len(connections)
        await serve_for(QUIET_SECONDS, until=lambda: not connections)
        if len(connections) < open_before:
            await serve_for(QUIET_SECONDS, until=lambda: not connections)
        connections.close_when_idle()
        await serve_for(GRACE_SECONDS, until=lambda: not connections)
        connections.abort()
