"""How a worker of `shopql serve` starts and stops without losing a request that a proxy has sent.

A proxy tries another server when a connection is refused. But once it has written a POST it will
not send it again, so the request is lost if the worker closes that connection at the same moment.
That goes for a connection that was idle, and for one that the kernel had accepted but the worker
not yet. So the worker takes in all of the second kind, and lets the proxy close the first.
"""

import asyncio
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import uvicorn
from uvicorn.config import STARTUP_FAILURE

from shopql.server.cli.listener import LISTEN_BACKLOG, cannot_listen, ignore_new_connections
from shopql.server.cli.logs import logger
from shopql.server.monitoring import SHUTTING_DOWN

HANDSHAKE_SECONDS = 0.05  # for connections that are half made to reach the listener's queue
# A client whose new connection was ignored is held up for a second. It gets longer than that to
# come back to the connections that it has open.
QUIET_SECONDS = 1.5
MAX_QUIET_WAITS = 2


class DrainingServer(uvicorn.Server):
    def __init__(
        self,
        config: uvicorn.Config,
        delay: float,
        show_life: Callable[[], None],
        *,
        is_supervised: bool,
    ) -> None:
        """`show_life` is called several times a second, from when the port is open."""
        super().__init__(config)
        self._delay = delay
        self._show_life = show_life
        self._is_supervised = is_supervised

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        [listener] = sockets or []
        # The application is started first and the port is opened here, because uvloop would
        # silently go on without a port that it cannot open.
        await super().startup([])
        if self.should_exit:
            self.started = False  # or uvicorn would go on to `shutdown`, which serves for a while
            await self.lifespan.shutdown()
            return
        try:
            listener.listen(LISTEN_BACKLOG)
        except OSError as error:  # another program has opened the port since it was bound
            host, port = listener.getsockname()[:2]
            logger.error("%s", cannot_listen(host, port, error))
            await self.lifespan.shutdown()
            sys.exit(STARTUP_FAILURE)
        loop = asyncio.get_running_loop()
        server = await loop.create_server(self._new_protocol, sock=listener, backlog=LISTEN_BACKLOG)
        self.servers = [server]

    async def on_tick(self, counter: int) -> bool:
        self._show_life()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        [listener] = sockets or []
        self.lifespan.state[SHUTTING_DOWN] = True
        self.server_state.lame_duck = True  # from now on, each reply ends its connection
        await self._serve_for(self._delay, lambda: True)
        await self._stop_listening(listener)

        # A proxy's idle connections end one by one, as it sends each its last request.
        connections = self.server_state.connections
        for _ in range(MAX_QUIET_WAITS):
            before = len(connections)
            await self._serve_for(QUIET_SECONDS, lambda: bool(connections))
            if len(connections) == before:
                break  # nobody is using those that are left
        await super().shutdown(sockets)
        if self.force_exit:
            # After a second Ctrl-C uvicorn skips this, and the application ends with a traceback.
            await self.lifespan.shutdown()

    async def _serve_for(self, seconds: float, is_needed: Callable[[], bool]) -> None:
        loop = asyncio.get_running_loop()
        end = loop.time() + seconds
        while loop.time() < end and is_needed() and not self.force_exit:
            await self.on_tick(0)  # which keeps the Date header current
            await asyncio.sleep(0.02)

    async def _stop_listening(self, listener: socket.socket) -> None:
        # A shared listener is left to the supervisor, as this may be the only worker that stops.
        if not self._is_supervised:
            ignore_new_connections(listener)
        await asyncio.sleep(HANDSHAKE_SECONDS)
        queued: list[socket.socket] = []
        with suppress(OSError):  # which says that the queue is empty
            while len(queued) < LISTEN_BACKLOG:
                queued.append(listener.accept()[0])
        for server in self.servers:
            server.close()
        listener.close()

        adopt = partial(asyncio.get_running_loop().connect_accepted_socket, self._new_protocol)
        await asyncio.gather(*map(adopt, queued), return_exceptions=True)

    def _new_protocol(self) -> Any:
        protocol: Any = self.config.http_protocol_class
        return protocol(self.config, self.server_state, self.lifespan.state)
