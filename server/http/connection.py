"""One client's connection: its requests in order, what it holds, and how long it has stalled.

Only one request is answered at a time. The next begins when the kernel has taken all of the last
reply, so a client that reads nothing is owed one reply at most.
"""

import asyncio
from abc import ABC, abstractmethod
from collections import deque
from functools import partial

from shopql.server.http.connections import GRACE_SECONDS, Connections
from shopql.server.http.request_reader import Request, RequestReader

READ_AHEAD_BYTES = 2**16  # with this much not yet parsed, no more is read from the socket
MIN_BYTES_A_SECOND = 500  # a client that sends or reads more slowly comes to count as stalled
FIRST_PROBE_SECONDS = 0.01  # see `_probe_whether_client_has_left`
START_OF_ANY_REPLY = b"HTTP/1.1 "


class Connection(asyncio.Protocol, ABC):
    transport: asyncio.Transport

    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self._now = connections.clock.monotonic
        self._may_go_at_once = connections.line.may_go_at_once
        self._reader = RequestReader()
        self.stalled_since = self._now()
        """Since when the client has been waited for, less the time that its bytes have earned."""
        self.is_idle = True
        """Whether it is between requests, with nothing to read, to do or to send."""
        self.is_ending = False
        """Whether it takes no further request."""
        self._task: asyncio.Task[None] | None = None
        self._request_bytes = 0  # of the request that the task answers
        self._held_bytes = 0
        self._awaits_turn = False
        self._is_reading = True
        self.is_shutting_down = False
        self._may_still_send = False  # the rest of a request that was refused
        self._is_lingering = False  # see `_end`

        self._is_blocked = False  # the kernel has not taken all that was written
        self._blocked_bytes = 0  # the size of the write that it has not taken all of
        self._credited_bytes = 0  # of those, how many are known to have gone
        # The event loop frees nothing until it has sent all that it was given. So later writes
        # wait here, and each is freed as it leaves.
        self._queue: deque[bytes] = deque()
        self.unsent_bytes = 0
        """The size of the blocked write and of those in the queue."""

        self._short_reply: bytes | None = None  # which waits to be sent with other connections'
        self._has_half_closed = False  # the client has finished sending, but may still read
        self._reply_has_begun = False
        self._probe: asyncio.TimerHandle | None = None
        self._probed_bytes = 0

    @abstractmethod
    def answer(self, request: Request) -> asyncio.Task[None] | None:
        """Replies through `begin_reply` and `write`, either at once or in the task it returns."""

    @abstractmethod
    def weigh_work(self) -> int:
        """Roughly how many bytes the task that `answer` returned holds, besides its request."""

    def begin_reply(self, data: bytes) -> None:
        self._reply_has_begun = True
        if self._probe:
            self._probe.cancel()
            data = data[self._probed_bytes :]
            self._probe, self._probed_bytes = None, 0
        self.write(data)

    def reply_shortly(self, data: bytes) -> None:
        """For a whole, small reply. See `Connections.send_later`."""
        if self._connections.send_later(self):
            self._short_reply = data
        else:
            self.begin_reply(data)

    def write(self, data: bytes) -> None:
        """Never waits, so that every byte of a reply is counted from the moment that it exists."""
        if not self.transport.is_closing():
            if self._is_blocked:
                self._queue.append(data)
            else:
                self.transport.write(data)
            if self._is_blocked:
                self._blocked_bytes = self._blocked_bytes or len(data)
                self.unsent_bytes += len(data)
                self.report_held_bytes()

    def shutdown(self) -> None:
        """Closes, but first finishes a request whose head has arrived."""
        self.is_shutting_down = True
        asyncio.get_running_loop().call_later(GRACE_SECONDS, self.transport.abort)
        if self.is_idle or self._is_lingering:
            self.transport.close()
        elif self._task or self._is_blocked or self._short_reply:
            self.is_ending = True
        else:
            self._decide_what_is_next()

    # `Connections` uses the next four.

    @property
    def is_being_answered(self) -> bool:
        """Whether it is the client that waits for the worker, and not the other way round."""
        is_in_line = self._awaits_turn and not self._is_lingering
        return bool(self._task or self._short_reply or is_in_line) and not self._is_blocked

    def note_progress(self) -> None:
        """Gives the client credit for what it has read. Nothing else tells of part of a reply."""
        if self._is_blocked and not self.transport.is_closing():
            gone = self._blocked_bytes - self.transport.get_write_buffer_size()
            self._credit(gone - self._credited_bytes)
            self._credited_bytes = gone

    def send_short_reply(self) -> None:
        if data := self._short_reply:
            self._short_reply = None
            self.begin_reply(data)
            self._decide_what_is_next()

    def report_held_bytes(self) -> None:
        self._held_bytes = self._reader.held_bytes() + self._request_bytes + self.unsent_bytes
        self._connections.set_bytes(self, self._held_bytes, self.weigh_work() if self._task else 0)

    # The event loop calls the next six.

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self.transport = transport
        # With no allowance, `pause_writing` says exactly that some bytes are left in this process.
        transport.set_write_buffer_limits(0)
        self._connections.add(self)

    def data_received(self, data: bytes) -> None:
        self._reader.unparsed += data
        if self.is_idle:
            self.stalled_since = self._now()
        elif not (self._is_blocked or self.is_ending):
            self._credit(len(data))
        if self._awaits_turn or self._is_lingering or not self._may_go_at_once():
            self._decide_what_is_next()
        else:
            self._take_turn()

    def eof_received(self) -> bool:
        self._has_half_closed = True
        self._decide_what_is_next()
        return True  # keeps the connection open for writing

    def pause_writing(self) -> None:
        self._is_blocked = True
        self.stalled_since = self._now()

    def resume_writing(self) -> None:
        self._is_blocked = False
        self.unsent_bytes -= self._blocked_bytes
        self._blocked_bytes = self._credited_bytes = 0
        while self._queue and not self._is_blocked and not self.transport.is_closing():
            data = self._queue.popleft()
            self.transport.write(data)
            if self._is_blocked:
                self._blocked_bytes = len(data)
            else:
                self.unsent_bytes -= len(data)
        self.stalled_since = self._now()
        self._decide_what_is_next()

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.remove(self)
        self._reader.stop()
        self._reader.requests.clear()
        self._queue.clear()
        if self._probe:
            self._probe.cancel()
        if self._task:
            self._task.cancel()

    def _take_turn(self) -> None:
        """Parses a little if it must, and begins one request at most."""
        if not (self._task or self._is_blocked or self._short_reply):
            reader = self._reader
            if not reader.requests:
                reader.parse_some()
            if reader.requests and not self.is_ending and not self.transport.is_closing():
                request = reader.requests.popleft()
                self.stalled_since = self._now()
                self._reply_has_begun = False
                if not request.keep_alive or self.is_shutting_down:
                    self.is_ending, self._may_still_send = True, not request.is_whole
                if task := self.answer(request):
                    self._task, self._request_bytes = task, request.size()
                    task.add_done_callback(self._answered)
        self._decide_what_is_next()

    def _answered(self, task: asyncio.Task[None]) -> None:
        self._task, self._request_bytes = None, 0
        if task.cancelled():
            self.transport.abort()
        elif error := task.exception():
            self._connections.drop_for_fault(self, error)
        else:
            self.stalled_since = self._now()
            self._decide_what_is_next()

    def _decide_what_is_next(self) -> None:
        """Follows every event: waits, joins the line, closes or goes idle, as the state asks."""
        self.is_idle = False
        if self._short_reply or self.transport.is_closing():
            return
        reader = self._reader
        if self._task or self._is_blocked:
            is_unwatched = self._has_half_closed or len(reader.unparsed) >= READ_AHEAD_BYTES
            if is_unwatched and not (self._probe or self._reply_has_begun):
                self._probe_whether_client_has_left()
        elif self.is_ending:
            self._end()
        elif reader.requests or reader.unparsed:
            self._await_turn()
        elif self._has_half_closed:
            self.transport.close()
        elif reader.is_midway:
            if self.is_shutting_down and not reader.is_in_body:
                self.transport.close()
            elif reader.take_expectation():
                self.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        else:
            self.is_idle = True
            if not self._held_bytes:
                return
        self._pause_or_resume_reading()
        self.report_held_bytes()

    def _await_turn(self) -> None:
        if not self._awaits_turn:
            self._awaits_turn = True
            turn = partial(self._take_turn_from_line, self._now())
            self._connections.line.join(turn, self._reader.held_bytes())

    def _take_turn_from_line(self, joined: float) -> None:
        self._awaits_turn = False
        if not self._is_lingering:  # the wait was the worker's doing, and so no stall
            now = self._now()
            self.stalled_since = min(now, self.stalled_since + now - joined)
        try:
            self._take_turn()
        except Exception as error:
            self._connections.drop_for_fault(self, error)

    def _end(self) -> None:
        """Closes, or if the client may still be sending, lingers until it has finished.

        Closing a socket with unread bytes resets it, and the client could lose its reply. So it is
        closed only for writing, and what arrives is thrown away.
        """
        reader = self._reader
        is_sending = self._may_still_send or reader.is_midway or reader.unparsed or reader.requests
        if self._has_half_closed or self.is_shutting_down:
            self.transport.close()
        elif self._is_lingering or is_sending:
            if not self._is_lingering:
                self._is_lingering = True
                reader.stop()
                reader.requests.clear()
                self.transport.write_eof()
            if reader.unparsed:
                self._await_turn()
        else:
            self.transport.close()

    def _probe_whether_client_has_left(self) -> None:
        """Sends one byte of the reply ahead of time, and again after ever longer pauses.

        A client that has left looks just like one that has only finished sending, or one that is
        not being read from. But its host answers any byte with a reset, after which the next write
        fails and the connection is lost. Every reply begins alike, so a client that is still there
        notices nothing.
        """
        sent = self._probed_bytes
        if sent < len(START_OF_ANY_REPLY):
            self._probed_bytes += 1
            self._probe = asyncio.get_running_loop().call_later(
                FIRST_PROBE_SECONDS * 2**sent, self._probe_whether_client_has_left
            )
            self.write(START_OF_ANY_REPLY[sent : sent + 1])

    def _pause_or_resume_reading(self) -> None:
        # Reading goes on while a request is answered, since that is how a client is seen to leave.
        should_read = len(self._reader.unparsed) < READ_AHEAD_BYTES
        if should_read != self._is_reading and not self.transport.is_closing():
            self._is_reading = should_read
            if should_read:
                self.transport.resume_reading()
            else:
                self.transport.pause_reading()

    def _credit(self, moved_bytes: int) -> None:
        # Bytes earn time rather than reset the clock, or a trickle would hold on for ever.
        earned = moved_bytes / MIN_BYTES_A_SECOND
        self.stalled_since = min(self._now(), self.stalled_since + earned)
