"""How a worker of `shopql serve` stops without losing a request that a proxy has sent.

A proxy tries another server when a connection is refused. But once it has written a POST it will
not send it again, so the request is lost if the worker closes that connection at the same moment.
That goes for a connection that was idle, and for one that the kernel had accepted but the worker
not yet. So the worker takes in all of the second kind, and lets the proxy close the first.
"""

import asyncio
import ctypes
import socket
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import uvicorn

from shopql.server.monitoring import SHUTTING_DOWN

LISTEN_BACKLOG = 2048
HANDSHAKE_SECONDS = 0.05
QUIET_SECONDS = 1.5  # longer than the second for which an ignored newcomer holds its client up
MAX_QUIET_WAITS = 2

_SO_ATTACH_FILTER = 26
# A program for Linux's packet filter. Each step is an operation, two jumps and an operand.
_DROP_FIRST_PACKETS = [
    (0x30, 0, 0, 13),  # load the byte of TCP's header that has the flags
    (0x54, 0, 0, 0x12),  # keep just SYN and ACK
    (0x15, 0, 1, 0x02),  # if SYN alone is set, this packet asks for a new connection,
    (0x06, 0, 0, 0),  # so drop it,
    (0x06, 0, 0, 0xFFFFFFFF),  # and otherwise keep all of it
]


def ignore_new_connections(listener: socket.socket) -> None:
    """Lets the handshakes that have begun finish, and no other begin. It does so only on Linux.

    Closing a listener resets the connections that are still in its queue. After this the queue can
    be emptied for good. A client that is ignored asks again a second later, and is then refused.
    """
    if sys.platform == "linux":
        steps = b"".join(struct.pack("HBBI", *step) for step in _DROP_FIRST_PACKETS)
        memory = ctypes.create_string_buffer(steps)
        program = struct.pack("HP", len(_DROP_FIRST_PACKETS), ctypes.addressof(memory))
        with suppress(OSError):  # a sandbox may forbid it, which is no reason not to shut down
            listener.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, program)


class DrainingServer(uvicorn.Server):
    def __init__(
        self, config: uvicorn.Config, delay: float, show_life: Callable[[], None] | None
    ) -> None:
        """A worker that has a supervisor is given `show_life`, and shares its listener."""
        super().__init__(config)
        self._delay = delay
        self._show_life = show_life

    async def on_tick(self, counter: int) -> bool:
        if self._show_life:
            self._show_life()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        [listener] = sockets or []
        self.lifespan.state[SHUTTING_DOWN] = True
        self.server_state.lame_duck = True  # from now on, each reply ends its connection
        await self._serve_for(self._delay, lambda: True)
        await self._stop_listening(listener)

        connections = self.server_state.connections
        for _ in range(MAX_QUIET_WAITS):
            before = len(connections)
            await self._serve_for(QUIET_SECONDS, lambda: bool(connections))
            if len(connections) == before:
                break  # nobody is using those that are left
        await super().shutdown(sockets)

    async def _serve_for(self, seconds: float, is_needed: Callable[[], bool]) -> None:
        loop = asyncio.get_running_loop()
        end = loop.time() + seconds
        while loop.time() < end and is_needed() and not self.force_exit:
            await self.on_tick(0)  # which keeps the Date header current
            await asyncio.sleep(0.02)

    async def _stop_listening(self, listener: socket.socket) -> None:
        # A shared listener is left to the supervisor, as this may be the only worker that stops.
        if not self._show_life:
            ignore_new_connections(listener)
        await asyncio.sleep(HANDSHAKE_SECONDS)
        queued: list[socket.socket] = []
        with suppress(OSError):  # which says that the queue is empty
            while len(queued) < LISTEN_BACKLOG:
                queued.append(listener.accept()[0])
        for server in self.servers:
            server.close()
        listener.close()

        protocol: Any = self.config.http_protocol_class
        new_protocol = partial(protocol, self.config, self.server_state, self.lifespan.state)
        adopt = partial(asyncio.get_running_loop().connect_accepted_socket, new_protocol)
        await asyncio.gather(*map(adopt, queued), return_exceptions=True)
