"""The socket on which `shopql serve` takes connections. All of its workers share it."""

import ctypes
import socket
import struct
import sys
from contextlib import suppress

from shopql.data.errors import ShopqlError

LISTEN_BACKLOG = 2048
UNSENT_BYTES_IN_KERNEL = 2**17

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
    # Connections inherit this. Without it the kernel takes megabytes of a reply at a time, and a
    # client that reads slowly would seem for minutes to read nothing.
    listener.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, UNSENT_BYTES_IN_KERNEL)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise ShopqlError(cannot_listen(host, port, error)) from None
    return listener


def cannot_listen(host: str, port: int, error: OSError) -> str:
    return (
        f"Cannot listen on {host} port {port}: {error.strerror}. Choose another --host or --port."
    )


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
