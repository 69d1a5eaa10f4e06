"""What a worker's connections share: their number, their memory, and the event loop's time."""

import asyncio
import contextvars
import heapq
import logging
import resource
from collections import deque
from time import perf_counter
from typing import TYPE_CHECKING

from shopql.data.metrics import Metrics
from shopql.data.util.clock import SYSTEM_CLOCK, Clock
from shopql.data.util.outage import SparseLog

if TYPE_CHECKING:
    from shopql.server.http.connection import Connection

MAX_CONNECTIONS = 10_000
RESERVED_FILES = 256  # for SQL, Redis and the process itself
MAX_FILES_SERVED = 8  # at once, out of those
MAX_HELD_BYTES = 80 * 10**6  # the largest reply must fit
STALL_SECONDS = 60
SWEEP_SECONDS = 0.5
TURNS_SECONDS = 0.001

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
        self.file_slots = asyncio.Semaphore(MAX_FILES_SERVED)
        self._metrics = metrics
        self._keep_alive = keep_alive
        self._max_connections = max_connections
        self._max_held_bytes = max_held_bytes
        self._held: dict[Connection, int] = {}  # every open connection, with the bytes it holds
        self._in_line: deque[Connection] = deque()
        self._turns: asyncio.Handle | None = None
        self._sweeper: asyncio.Task[None] | None = None
        self._log = SparseLog(clock)

    def __len__(self) -> int:
        return len(self._held)

    def add(self, newcomer: "Connection") -> None:
        if len(self._held) >= self._max_connections:
            self._make_room_for_connections()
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
                self._make_room_for_bytes()

    def give_turn_later(self, connection: "Connection") -> None:
        """For one that has sent more than a turn deals with. All such share a little of each round
        of the event loop, so that however many there are, other clients are hardly delayed.
        """
        self._in_line.append(connection)
        if self._turns is None:
            self._schedule_turns()

    def drop_for_fault(self, connection: "Connection", error: BaseException) -> None:
        logger.error("Answering a request failed", exc_info=error)
        connection.transport.abort()

    def _schedule_turns(self) -> None:
        # An empty context, or one request's variables would be seen by those of other clients.
        loop = asyncio.get_running_loop()
        self._turns = loop.call_soon(self._give_turns, context=contextvars.Context())

    def _give_turns(self) -> None:
        end = perf_counter() + TURNS_SECONDS
        while self._in_line and perf_counter() < end:
            connection = self._in_line.popleft()
            try:
                connection.take_turn()
            except Exception as error:
                self.drop_for_fault(connection, error)
        self._turns = None
        if self._in_line:
            self._schedule_turns()

    async def _keep_sweeping(self) -> None:
        """Enforces all deadlines, which is far cheaper than a timer for each request."""
        while self._held:
            await self.clock.sleep(SWEEP_SECONDS)
            now = self.clock.monotonic()
            for connection in list(self._held):
                if connection.is_idle:
                    if now - connection.stalled_since > self._keep_alive:
                        connection.transport.close()
                elif not connection.is_being_answered:
                    connection.note_progress()
                    if now - connection.stalled_since > STALL_SECONDS:
                        why = f"it stalled for {STALL_SECONDS} s in a request or a reply"
                        self._drop(connection, "stalled", why)
        self._sweeper = None

    # Finding whom to drop means looking at every connection. So the next two make more room than
    # is needed just now, and a flood does not have them look again for each of its connections.

    def _make_room_for_connections(self) -> None:
        why = f"a worker keeps at most {self._max_connections} open"
        count = 1 + self._max_connections // 100
        for connection in heapq.nsmallest(count, self._held, key=_longest_stalled_first):
            self._drop(connection, "connections", why)

    def _make_room_for_bytes(self) -> None:
        why = f"requests and unread replies took up over {self._max_held_bytes // 10**6} MB"
        enough = self._max_held_bytes * 0.95
        # Dropping those that hold little would free nothing, however long they have stalled.
        half_of_average = self.held_bytes / sum(map(bool, self._held.values())) / 2
        holders = [each for each, held in self._held.items() if held >= half_of_average]
        for connection in sorted(holders, key=_longest_stalled_first):
            self._drop(connection, "memory", why)
            if self.held_bytes <= enough:
                break

    def _drop(self, connection: "Connection", reason: str, why: str) -> None:
        self.remove(connection)
        connection.transport.abort()
        self._metrics.connections_dropped[reason].inc()
        self._log.error(f"Dropped a connection, because {why}")


def _longest_stalled_first(connection: "Connection") -> tuple[bool, float]:
    connection.note_progress()
    return connection.is_being_answered, connection.stalled_since
