"""The limits on all of a worker's connections together: their number, memory and deadlines.

A client *stalls* while the worker waits for it to send the rest of a request, or to read a reply.
"""

import resource
import time
from collections.abc import Collection

from shopql.data.metrics import Metrics
from shopql.data.util.logs import SparseLog
from shopql.server.http.connection import Connection

# Each connection takes a file, and some files must be left for SQL, Redis and the process itself.
MAX_CONNECTIONS = 10_000
RESERVED_FILES = 256
# For requests, the work on them and unread replies. Beside the worker's copies of shops and one
# large request, that keeps a worker under 500 MB.
MAX_HELD_BYTES = 160 * 10**6
# With more than this unread, memory is short and no large request begins. The largest reply must
# fit on top of it within MAX_HELD_BYTES, with some to spare for other requests.
MAX_UNREAD_BYTES = 60 * 10**6
# A stall may last as long as nginx allows, but hardly at all while others need what it holds.
STALL_SECONDS = 60
SHORT_STALL_SECONDS = 2
# Choosing whom to drop means sorting all connections. So this share of a limit is freed at once,
# and a flood does not have them sorted again for each connection that it opens.
FREED_AT_ONCE = 0.02


class Connections:
    def __init__(self, metrics: Metrics, keep_alive: float) -> None:
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self.max_connections = min(MAX_CONNECTIONS, max(files - RESERVED_FILES, files // 2))
        self.held_bytes = 0
        self.is_draining = False
        """Set when the worker is told to stop. From then on, each reply ends its connection."""
        self._metrics = metrics
        self._idle_seconds = keep_alive
        self._stall_seconds = STALL_SECONDS
        self._open: set[Connection] = set()
        self._log = SparseLog()

    def __len__(self) -> int:
        return len(self._open)

    def add(self, newcomer: Connection) -> None:
        if len(self._open) >= self.max_connections:
            why = f"a worker keeps at most {self.max_connections} open"
            count = 1 + int(self.max_connections * FREED_AT_ONCE)
            for client in self._in_order_of_dropping(self._open)[:count]:
                self._drop(client, "connections", why)
        self._open.add(newcomer)

    def remove(self, client: Connection) -> None:
        self.set_held_bytes(client, 0)
        self._open.discard(client)

    def set_held_bytes(self, client: Connection, count: int) -> None:
        """Notes what a connection holds, and drops some if all together now hold too much."""
        if client in self._open:
            self.held_bytes += count - client.held_bytes
            client.held_bytes = count
            if count and self.held_bytes > MAX_HELD_BYTES:
                self._free_memory()

    def has_memory_for_reply(self) -> bool:
        """Only unread replies count, or the requests that wait for this could block each other."""
        return (
            self.held_bytes <= MAX_UNREAD_BYTES  # which is quicker to tell
            or sum(client.unread_bytes for client in self._open) <= MAX_UNREAD_BYTES
        )

    def close_when_idle(self) -> None:
        """For shutting down: closes each connection once it is idle, or has stalled briefly."""
        self._idle_seconds, self._stall_seconds = 0, SHORT_STALL_SECONDS

    def abort(self) -> None:
        for client in list(self._open):
            client.transport.abort()

    def check_stalls(self) -> None:
        """Call it several times a second. That is far cheaper than a timer for each request."""
        now, slow_readers = time.monotonic(), []
        for client in list(self._open):
            client.credit_reading()
            waited = now - client.waiting_since
            if client.is_idle:
                if waited >= self._idle_seconds:
                    client.transport.close()
            elif client.waits_for_worker:
                client.report_held_bytes()  # which grow as its request is worked on
            elif waited > self._stall_seconds:
                why = f"it stalled for {self._stall_seconds} s in a request or a reply"
                self._drop(client, "stalled", why)
            elif waited > SHORT_STALL_SECONDS and client.unread_bytes:
                slow_readers.append(client)
        for client in sorted(slow_readers, key=lambda client: -client.unread_bytes):
            if self.has_memory_for_reply():
                break
            self._drop(client, "memory", "unread replies took up too much memory")

    def _free_memory(self) -> None:
        # Dropping those that hold little would free nothing, however long they have stalled.
        average = self.held_bytes / sum(bool(client.held_bytes) for client in self._open)
        holders = [client for client in self._open if client.held_bytes >= average / 2]
        for client in self._in_order_of_dropping(holders):
            if self.held_bytes <= MAX_HELD_BYTES * (1 - FREED_AT_ONCE):
                break
            self._drop(client, "memory", "requests and replies took up too much memory")

    def _in_order_of_dropping(self, clients: Collection[Connection]) -> list[Connection]:
        """First come those that have stalled or idled for a while, and then those of the flood.

        A flood is of clients that all wait for the worker, or that all keep it waiting, so it is
        whichever of these two kinds is more numerous. Within each group the longest wait comes
        first, which spares a newcomer and any request that is quickly answered.
        """
        stalled_before = time.monotonic() - SHORT_STALL_SECONDS
        flood_waits_for_worker = sum(each.waits_for_worker for each in clients) > len(clients) / 2

        def rank(client: Connection) -> tuple[bool, bool, float]:
            has_stalled = not client.waits_for_worker and client.waiting_since < stalled_before
            is_of_flood = client.waits_for_worker == flood_waits_for_worker
            return not has_stalled, not is_of_flood, client.waiting_since

        return sorted(clients, key=rank)

    def _drop(self, client: Connection, reason: str, why: str) -> None:
        self.remove(client)
        client.transport.abort()
        self._metrics.connections_dropped[reason].inc()
        self._log.error(f"Dropped a connection, because {why}")
