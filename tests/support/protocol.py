"""The HTTP protocol on a real socket in this process, with a manual clock and no GraphQL."""

import asyncio
import functools
import socket
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace
from unittest.mock import patch

import uvloop

from shopql.data.metrics import Metrics
from shopql.resolvers.loader import LargeShops
from shopql.server.http import connection, connections
from shopql.server.http.connections import Connections
from shopql.server.http.http_protocol import ApiProtocol
from shopql.server.http.listener import Acceptor
from shopql.server.http.transport import GraphQLTransport
from shopql.server.scheduling.scheduler import Scheduler
from support.clock import ManualClock
from support.processes import until

SHORT_WAY, LONG_WAY = b"/graphql", b"/graphql/"
KEEP_ALIVE = 75


def on_uvloop(test):
    """Runs an async test on the event loop that `shopql serve` uses."""

    @functools.wraps(test)
    def run(*arguments, **named):
        uvloop.run(asyncio.wait_for(test(*arguments, **named), 20))

    return run


def post(url, body, *headers):
    lines = [b"POST %s HTTP/1.1" % url, b"host: a", *headers, b"content-length: %d" % len(body)]
    return b"\r\n".join([*lines, b"", body])


class Echo(GraphQLTransport):
    """Replies with the body. `size N` gets N bytes instead, and `chunks N` N times 100,000.

    `wait` waits for `go_on`.
    """

    def __init__(self, scheduler):
        context = SimpleNamespace(is_staff=False, shops_asked=0, large_shops=LargeShops())
        super().__init__(None, lambda *_: context, scheduler, None, self._page, (), b"")
        self.begun, self.cancelled = [], []
        self.go_on = asyncio.Event()

    async def respond(self, state, body):
        status, chunks = await self._reply_to(body)
        return status, [(b"content-length", b"%d" % sum(map(len, chunks)))], chunks

    async def _reply_to(self, body):
        self.begun.append(body)
        if body is None:
            return 413, [b""]
        if body.startswith(b"chunks "):
            return 200, [bytes([n]) * 100_000 for n in range(int(body[7:]))]
        if body == b"wait":
            try:
                await self.go_on.wait()
            except asyncio.CancelledError:
                self.cancelled.append(body)
                raise
        return 200, [bytes(int(body[5:])) if body.startswith(b"size ") else body]

    async def _page(self, scope, receive, send):
        headers = [(b"content-length", b"0")]
        await send({"type": "http.response.start", "status": 404, "headers": headers})
        await send({"type": "http.response.body"})


class Client:
    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer
        self.send = writer.write

    async def reply(self):
        """The status and the body."""
        head = await self.reader.readuntil(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 "), head
        length = head.partition(b"content-length: ")[2].partition(b"\r")[0]
        return int(head[9:12]), await self.reader.readexactly(int(length or 0))

    async def is_cut_off(self):
        """Whether the connection ends before one more whole reply."""
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            await self.reply()
            return False
        return True


class Worker:
    def __init__(self, max_connections):
        self.clock, self.metrics = ManualClock(), Metrics()
        self.connections = Connections(self.metrics, KEEP_ALIVE)
        self.connections.max_connections = max_connections
        self.scheduler = Scheduler(has_memory_for_reply=self.connections.has_memory_for_reply)
        self.api = Echo(self.scheduler)
        self.protocols = []
        self.clients = []
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**16)
        self.address = self.listener.getsockname()
        self.acceptor = Acceptor(self.listener, self.new_protocol, max_connections)

    def new_protocol(self):
        self.protocols.append(ApiProtocol(self.api, self.connections, ""))
        return self.protocols[-1]

    async def connect(self, data=b""):
        """Returns once the worker has had time to read `data`."""
        plain = socket.socket()
        plain.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
        plain.connect(self.address)
        client = Client(*await asyncio.open_connection(sock=plain))
        self.clients.append(client)
        client.send(data)
        await self.settle()
        return client

    async def settle(self):
        for _ in range(200):
            await asyncio.sleep(0)
        await asyncio.sleep(0.002)

    async def pass_time(self, seconds):
        await self.settle()
        self.clock.advance(seconds)
        self.connections.check_stalls()
        await self.settle()

    def dropped(self, reason):
        name = "shopql_connections_dropped_total"
        return self.metrics.registry.get_sample_value(name, {"reason": reason})


@asynccontextmanager
async def running_worker(max_connections=100):
    """At the end, the clients leave, and the worker must be left with nothing."""
    worker, loop, faults = Worker(max_connections), asyncio.get_running_loop(), []
    loop.set_exception_handler(lambda _, fault: faults.append(fault))
    await worker.acceptor.open()
    try:
        with (
            patch.object(connection, "time", worker.clock),
            patch.object(connections, "time", worker.clock),
        ):
            yield worker
    finally:
        await worker.acceptor.close()
        for client in worker.clients:
            client.writer.transport.abort()
    await until(lambda: not worker.connections)
    assert (worker.connections.held_bytes, faults) == (0, [])
