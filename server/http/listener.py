"""The socket on which `shopql serve` takes connections. All of its workers share it."""

import asyncio
import ctypes
import socket
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from time import perf_counter

from shopql.data.errors import ShopqlError
from shopql.data.util.tasks import Tasks

# Connections that may wait in the kernel to be accepted, which is enough for a burst.
LISTEN_BACKLOG = 2048
# Left alone, the kernel takes megabytes of a reply at a time, and a client that reads slowly would
# seem for minutes to read nothing.
UNSENT_BYTES_IN_KERNEL = 2**17
# After an iteration of the event loop this slow, so many more connections are accepted. Each holds
# a file for a moment before another is dropped, so they must fit in `connections.RESERVED_FILES`.
SLOW_ITERATION_SECONDS = 0.001
ACCEPTED_AT_ONCE = 64
# For connections that are half made to reach the backlog, when the listener closes.
HANDSHAKE_SECONDS = 0.05

# Python's socket module lacks these two names, in some builds or in all.
_TCP_NOTSENT_LOWAT = 0x201 if sys.platform == "darwin" else 25
_SO_ATTACH_FILTER = 26

# A program for Linux's packet filter. Each step is an operation, two jumps and an operand.
_DROP_FIRST_PACKETS = [
    (0x30, 0, 0, 13),  # load the byte of TCP's header that has the flags
    (0x54, 0, 0, 0x12),  # keep just SYN and ACK
    (0x15, 0, 1, 0x02),  # if SYN alone is set, this packet asks for a new connection,
    (0x06, 0, 0, 0),  # so drop it,
    (0x06, 0, 0, 0xFFFFFFFF),  # and otherwise keep all of it
]


def bind(host: str, port: int) -> socket.socket:
    """Fails early if the port is in use, but leaves it closed until a worker has started.

    Until then a probe fails at once, and a proxy goes to another server. An open port would keep
    their requests waiting, and lose them if the start failed. On Linux, another program can still
    take the port meanwhile.
    """
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
    if listener.family == socket.AF_INET6:
        listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, True)
    # Its connections inherit this option.
    listener.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, UNSENT_BYTES_IN_KERNEL)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise _cannot_listen(host, port, error) from None
    return listener


def _cannot_listen(host: str, port: int, error: OSError) -> ShopqlError:
    return ShopqlError(
        f"Cannot listen on {host} port {port}: {error.strerror}. Choose another --host or --port."
    )


@dataclass
class Acceptor:
    """Accepts connections for one worker.

    The event loop accepts one in each iteration, which spreads them well over idle workers. But
    while long work makes each iteration take milliseconds, a newcomer would wait for seconds behind
    a flood of connections. So after a slow iteration, this accepts several more.
    """

    listener: socket.socket
    new_protocol: Callable[[], asyncio.Protocol]
    max_connections: int
    _will_catch_up: bool = False

    async def open(self) -> None:
        self._loop, self._arriving = asyncio.get_running_loop(), Tasks()
        try:  # here, because uvloop would silently go on without a port that it cannot open
            self.listener.listen(LISTEN_BACKLOG)
        except OSError as error:  # another program has opened the port since it was bound
            host, port = self.listener.getsockname()[:2]
            raise _cannot_listen(host, port, error) from None
        self._server = await self._loop.create_server(
            self._on_connection, sock=self.listener, backlog=LISTEN_BACKLOG
        )

    async def close(self) -> None:
        """First takes in the whole backlog, as closing would reset those connections."""
        await asyncio.sleep(HANDSHAKE_SECONDS)
        self._accept(LISTEN_BACKLOG)
        self._server.close()
        self.listener.close()
        await self._arriving.finish()

    def _on_connection(self) -> asyncio.Protocol:
        if not self._will_catch_up:
            self._will_catch_up = True
            self._loop.call_soon(self._catch_up, perf_counter())
        return self.new_protocol()

    def _catch_up(self, iteration_began: float) -> None:
        self._will_catch_up = False
        if perf_counter() - iteration_began > SLOW_ITERATION_SECONDS:
            self._accept(min(ACCEPTED_AT_ONCE, self.max_connections // 8))

    def _accept(self, most: int) -> None:
        with suppress(OSError):  # which says that none is waiting, or that the listener is closed
            for _ in range(most):
                accepted, _ = self.listener.accept()
                adopting = self._loop.connect_accepted_socket(self._on_connection, accepted)
                self._arriving.start(adopting)


def ignore_new_connections(listener: socket.socket) -> None:
    """Lets the handshakes that have begun finish, and no other begin. It does so only on Linux.

    Closing a listener resets the connections that are in its backlog. After this the backlog can
    be emptied for good. A client that is ignored asks again a second later, and is then refused.
    """
    if sys.platform == "linux":
        steps = b"".join(struct.pack("HBBI", *step) for step in _DROP_FIRST_PACKETS)
        memory = ctypes.create_string_buffer(steps)
        program = struct.pack("HP", len(_DROP_FIRST_PACKETS), ctypes.addressof(memory))
        with suppress(OSError):  # a sandbox may forbid it, which is no reason not to shut down
            listener.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, program)
