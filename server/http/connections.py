"""The limits on all of a worker's connections together: their number, memory and deadlines.

A client *stalls* while the worker waits for it to send the rest of a request, or to read a reply.
"""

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
from shopql.server.plans.pacing.pacer import Pacer

if TYPE_CHECKING:
    from shopql.server.http.connection import Connection

MAX_CONNECTIONS = 10_000
RESERVED_FILES = 256  # for SQL, Redis and the process itself
MAX_HELD_BYTES = 140 * 10**6
"""Past half of this, memory is short. The largest reply must fit in the other half."""
MIN_WORK_BYTES = 60 * 10**6
"""The work of answering may hold what is left of MAX_HELD_BYTES, and always this much."""
STALL_SECONDS = 60
SHORT_STALL_SECONDS = 2  # what is allowed while memory is short, or the worker is shutting down
GRACE_SECONDS = 10  # for its requests to finish, once the worker is shutting down
NEW_SECONDS = 1  # for this long a request counts as new, which may spare it from being dropped
SPACE_POLL_SECONDS = 0.05
SWEEP_SECONDS = 0.25
REPLIES_AT_ONCE = 64

logger = logging.getLogger("shopql")


def connections_allowed() -> int:
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if files == resource.RLIM_INFINITY:
        return MAX_CONNECTIONS
    return min(MAX_CONNECTIONS, max(files - RESERVED_FILES, files // 2))


class _Tally(dict["Connection", int]):
    """Bytes for each connection, and their sum."""

    total = 0

    def set(self, connection: "Connection", count: int) -> None:
        self.total += count - self.get(connection, 0)
        self[connection] = count

    def remove(self, connection: "Connection") -> None:
        self.total -= self.pop(connection, 0)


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
        self.line = Line()
        self._metrics = metrics
        self._keep_alive = keep_alive
        self._max_connections = max_connections
        self._max_held_bytes = max_held_bytes
        self._ample_bytes = max_held_bytes // 2  # past this, memory is short
        self._held = _Tally()  # every open connection, with its requests and unsent replies
        self._work = _Tally()  # what answering those requests is estimated to hold besides
        self._sending: list[Connection] = []  # whose small replies wait for the round to end
        self._sweeper: asyncio.Task[None] | None = None
        self._log = SparseLog(clock)

    def __len__(self) -> int:
        return len(self._held)

    @property
    def held_bytes(self) -> int:
        return self._held.total

    def new_pacer(self) -> Pacer:
        """One that has long work wait while replies pile up unread, and rest when the line does."""
        return Pacer(is_resting=lambda: self.line.is_resting, wait_for_space=self._wait_for_space)

    def add(self, newcomer: "Connection") -> None:
        if len(self._held) >= self._max_connections:
            self._free_connections()
        self._held[newcomer] = 0
        if self._sweeper is None:
            self._sweeper = asyncio.create_task(self._keep_sweeping())

    def remove(self, connection: "Connection") -> None:
        self._held.remove(connection)
        self._work.remove(connection)

    def set_bytes(self, connection: "Connection", held: int, work: int) -> None:
        """Notes what a connection holds, and drops some if all together now hold too much.

        `work` is only an estimate. It is added up apart, so that it never cuts off a download.
        """
        if connection not in self._held:
            return
        self._held.set(connection, held)
        if work:
            self._work.set(connection, work)
        else:
            self._work.remove(connection)
        if self._held.total > self._max_held_bytes:
            self._free_bytes(self._held, self._max_held_bytes, self._held)
        allowed = max(MIN_WORK_BYTES, self._max_held_bytes - self._held.total)
        if self._work.total > allowed:
            self._free_bytes(self._work, allowed, self._work)

    async def _wait_for_space(self) -> None:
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
                self._free_bytes(self._held, self._ample_bytes, stalled)
        self._sweeper = None

    # Finding whom to drop means looking at every connection. So the next two free more than
    # is needed just now, and a flood does not have them look again for each of its connections.

    def _free_connections(self) -> None:
        why = f"a worker keeps at most {self._max_connections} open"
        count = 1 + self._max_connections // 100
        for connection in heapq.nsmallest(count, self._held, key=self._drop_order(self._held)):
            self._drop(connection, "connections", why)

    def _free_bytes(self, tally: _Tally, limit: int, candidates: Collection["Connection"]) -> None:
        why = "requests and unread replies took up too much memory"
        # Dropping those that hold little would free nothing, however long they have stalled.
        half_of_average = tally.total / sum(map(bool, tally.values())) / 2
        holders = [each for each in candidates if tally.get(each, 0) >= half_of_average]
        for connection in sorted(holders, key=self._drop_order(holders)):
            self._drop(connection, "memory", why)
            if tally.total <= 0.95 * limit:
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
                return (3, since) if since > new_since and most_are_answered else (0, since)
            return (2, since) if since > new_since else (1, -since)

        return key

    def _drop(self, connection: "Connection", reason: str, why: str) -> None:
        self.remove(connection)
        connection.transport.abort()
        self._metrics.connections_dropped[reason].inc()
        self._log.error(f"Dropped a connection, because {why}")
