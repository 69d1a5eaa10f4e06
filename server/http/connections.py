"""What a worker's connections share: their number, their memory, and the event loop's time."""

import asyncio
import heapq
import logging
import resource
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from shopql.data.metrics import Metrics
from shopql.data.util.clock import SYSTEM_CLOCK, Clock
from shopql.data.util.outage import SparseLog
from shopql.server.http.line import Line

if TYPE_CHECKING:
    from shopql.server.http.connection import Connection

MAX_CONNECTIONS = 10_000
RESERVED_FILES = 256  # for SQL, Redis and the process itself
MAX_HELD_BYTES = 140 * 10**6
"""Past half of this, memory is short. The largest reply must fit in the other half."""
STALL_SECONDS = 60
SHORT_STALL_SECONDS = 2  # what is allowed while memory is short, or the worker is shutting down
NEW_SECONDS = 1
SPACE_POLL_SECONDS = 0.05
SWEEP_SECONDS = 0.25
REPLIES_AT_ONCE = 64

logger = logging.getLogger("shopql")


def connections_allowed() -> int:
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if files == resource.RLIM_INFINITY:
        return MAX_CONNECTIONS
    return min(MAX_CONNECTIONS, max(files - RESERVED_FILES, files // 2))


class Connections:
    def __init__(
        self,
        metrics: Metrics,
        keep_alive: float,
        max_connections: int,
        max_held_bytes: int = MAX_HELD_BYTES,
        clock: Clock = SYSTEM_CLOCK,
    ) -> None:
        self.clock = clock
        self.held_bytes = 0
        self.line = Line()
        self._metrics = metrics
        self._keep_alive = keep_alive
        self._max_connections = max_connections
        self._max_held_bytes = max_held_bytes
        self._ample_bytes = max_held_bytes // 2
        self._held: dict[Connection, int] = {}  # every open connection, with the bytes it holds
        self._sending: list[Connection] = []
        self._sweeper: asyncio.Task[None] | None = None
        self._log = SparseLog(clock)

    def __len__(self) -> int:
        return len(self._held)

    def add(self, newcomer: "Connection") -> None:
        if len(self._held) >= self._max_connections:
            self._free_connections()
        self._held[newcomer] = 0
        if self._sweeper is None:
            self._sweeper = asyncio.create_task(self._keep_sweeping())

    def remove(self, connection: "Connection") -> None:
        self.held_bytes -= self._held.pop(connection, 0)

    def set_held_bytes(self, connection: "Connection", count: int) -> None:
        if connection in self._held:
            self.held_bytes += count - self._held[connection]
            self._held[connection] = count
            if self.held_bytes > self._max_held_bytes:
                self._free_bytes(self._max_held_bytes * 0.95, self._held)

    async def wait_for_space(self) -> None:
        """Returns when so little is unsent that the largest reply would fit."""
        # Requests' own bytes do not count, or those that wait here could keep each other waiting.
        while self.held_bytes > self._ample_bytes and (
            sum(connection.unsent_bytes for connection in self._held) > self._ample_bytes
        ):
            await self.clock.sleep(SPACE_POLL_SECONDS)

    def send_later(self, connection: "Connection") -> bool:
        """Has its small reply sent at the end of this round of the event loop, if there is a place.

        Sending several replies one after another takes about half the system time of sending each
        between two requests, and the requests run faster for not being interrupted.
        """
        if not self._sending:
            asyncio.get_running_loop().call_soon(self._send_replies)
        elif len(self._sending) >= REPLIES_AT_ONCE:
            return False
        self._sending.append(connection)
        return True

    def drop_for_fault(self, connection: "Connection", error: BaseException) -> None:
        logger.error("Answering a request failed", exc_info=error)
        connection.transport.abort()

    def _send_replies(self) -> None:
        sending, self._sending = self._sending, []
        for connection in sending:
            try:
                connection.send_short_reply()
            except Exception as error:
                self.drop_for_fault(connection, error)

    async def _keep_sweeping(self) -> None:
        """Enforces all deadlines, which is far cheaper than a timer for each request."""
        while self._held:
            await self.clock.sleep(SWEEP_SECONDS)
            now = self.clock.monotonic()
            stalled = []
            for connection in list(self._held):
                if connection.is_idle:
                    if now - connection.stalled_since > self._keep_alive:
                        connection.transport.close()
                elif connection.is_being_answered:
                    connection.report_held_bytes()  # which grow as its request is worked on
                else:
                    connection.note_progress()
                    if now - connection.stalled_since > STALL_SECONDS:
                        why = f"it stalled for {STALL_SECONDS} s in a request or a reply"
                        self._drop(connection, "stalled", why)
                    elif now - connection.stalled_since > SHORT_STALL_SECONDS:
                        stalled.append(connection)
                        if connection.is_shutting_down:
                            connection.transport.abort()
            if self.held_bytes > self._ample_bytes:
                self._free_bytes(self._ample_bytes * 0.95, stalled)
        self._sweeper = None

    # Finding whom to drop means looking at every connection. So the next two free more than
    # is needed just now, and a flood does not have them look again for each of its connections.

    def _free_connections(self) -> None:
        why = f"a worker keeps at most {self._max_connections} open"
        count = 1 + self._max_connections // 100
        for connection in heapq.nsmallest(count, self._held, key=self._drop_order(self._held)):
            self._drop(connection, "connections", why)

    def _free_bytes(self, enough: float, candidates: Collection["Connection"]) -> None:
        why = f"requests and unread replies took up over {self._ample_bytes // 10**6} MB"
        # Dropping those that hold little would free nothing, however long they have stalled.
        half_of_average = self.held_bytes / sum(map(bool, self._held.values())) / 2
        holders = [each for each in candidates if self._held[each] >= half_of_average]
        for connection in sorted(holders, key=self._drop_order(holders)):
            self._drop(connection, "memory", why)
            if self.held_bytes <= enough:
                break

    def _drop_order(
        self, candidates: Collection["Connection"]
    ) -> Callable[["Connection"], tuple[int, float]]:
        """A sort key that puts first those that have been stalled or idle the longest.

        The rest are either being answered, or are new or moving. The more numerous kind goes next,
        as that is where a flood is. Of those being answered, the last in line go first, but a
        request that has only just come is spared, since it may be about to get its reply.
        """
        new_since = self.clock.monotonic() - NEW_SECONDS
        most_are_answered = 2 * sum(each.is_being_answered for each in candidates) > len(candidates)

        def key(connection: "Connection") -> tuple[int, float]:
            connection.note_progress()
            since = connection.stalled_since
            if not connection.is_being_answered:
                return 3 if since > new_since and most_are_answered else 0, since
            return (2, since) if since > new_since else (1, -since)

        return key

    def _drop(self, connection: "Connection", reason: str, why: str) -> None:
        self.remove(connection)
        connection.transport.abort()
        self._metrics.connections_dropped[reason].inc()
        self._log.error(f"Dropped a connection, because {why}")
