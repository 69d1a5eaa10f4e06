"""One client's connection: its requests in order, what it holds, and how long it has stalled.

Only one request is answered at a time. The next begins when the kernel has taken all of the last
reply, so a client that reads nothing is owed one reply at most.
"""

import asyncio
import time
from abc import ABC, abstractmethod

from shopql.data.util.eager import start_eagerly
from shopql.data.util.logs import logger
from shopql.server.http.request_reader import Request, RequestReader
from shopql.server.scheduling.scheduler import Scheduler

# With this much not yet parsed, no more is read, and the client is held back by its own kernel.
READ_AHEAD_BYTES = 2**16
# Slower than any real network. A client that sends or reads more slowly comes to count as stalled.
MIN_BYTES_A_SECOND = 500
# Doubling from this, the probes span about a second. See `_probe_whether_client_has_left`.
FIRST_PROBE_SECONDS = 0.01

START_OF_ANY_REPLY = b"HTTP/1.1 "


class Connection(asyncio.Protocol, ABC):
    transport: asyncio.Transport

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._loop = asyncio.get_running_loop()
        self._reader = RequestReader()
        self.waiting_since = time.monotonic()
        """When the present wait began, for either side. Bytes that the client moves shorten it."""
        self.is_idle = True
        """Whether it is between requests, with nothing to read, to do or to send."""
        self.is_ending = False
        """Whether it takes no further request."""
        self.unread_bytes = 0
        """The size of the writes that the kernel has not taken in full. They are freed together."""
        self.held_bytes = 0
        """Roughly all the memory that it held when that was last reported."""
        self._unread_at_last_credit = 0
        self._task: asyncio.Task[None] | None = None
        self._short_reply: bytes | None = None  # see `reply_soon`
        self._is_queued = False  # with the scheduler
        self._is_blocked = False  # the kernel has not taken all that was written
        self._is_lingering = False  # see `_end`
        self._has_half_closed = False  # the client has finished sending, but may still read
        self._unsent_start = b""  # of START_OF_ANY_REPLY, while a reply is owed
        self._is_probing = False

    @abstractmethod
    async def answer(self, request: Request) -> None:
        """Replies by `write` or `reply_soon`, leaving out START_OF_ANY_REPLY, which those add."""

    @abstractmethod
    def report_held_bytes(self) -> None:
        """Brings `held_bytes` up to date."""

    def reply_soon(self, head: bytes, body: bytes) -> None:
        """Sends a whole, small reply once the other connections have been read.

        Sending several replies one after another takes about half the system time of sending each
        between two requests, and the requests run faster for not being interrupted.
        """
        self._short_reply = data = b"".join((self._unsent_start, head, body))
        self._unsent_start = b""
        self._loop.call_soon(self._send_short_reply, data)

    def write(self, data: bytes) -> None:
        """Never waits, so that every byte of a reply is counted from the moment that it exists."""
        data, self._unsent_start = self._unsent_start + data, b""
        if not self.transport.is_closing():
            self.transport.write(data)
            if self._is_blocked:
                self.unread_bytes += len(data)
                self._unread_at_last_credit += len(data)
                self.report_held_bytes()

    # `Connections` uses the next two.

    @property
    def waits_for_worker(self) -> bool:
        """Whether it is the client that waits for the worker, and not the other way round."""
        has_request = self._task or self._short_reply or self._is_queued
        return bool(has_request) and not (self._is_blocked or self._is_lingering)

    def credit_reading(self) -> None:
        """No event tells that the client has read a part of its reply, so this looks."""
        if self._is_blocked and not self.transport.is_closing():
            unread = self.transport.get_write_buffer_size()
            self._credit(self._unread_at_last_credit - unread)
            self._unread_at_last_credit = unread

    # The event loop calls the next six.

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self.transport = transport
        # With no allowance, `pause_writing` says exactly that some bytes are left in this process.
        transport.set_write_buffer_limits(0)

    def data_received(self, data: bytes) -> None:
        self._reader.unparsed += data
        if len(self._reader.unparsed) >= READ_AHEAD_BYTES:
            self.transport.pause_reading()
        if self.is_idle:
            self.waiting_since = time.monotonic()
        elif not (self._is_blocked or self.is_ending):
            self._credit(len(data))
        if self._is_queued or self._is_lingering or not self._scheduler.has_time_for_connection():
            self._decide_what_is_next()
        else:
            self._proceed()

    def eof_received(self) -> bool:
        self._has_half_closed = True
        self._decide_what_is_next()
        return True  # keeps the connection open for writing

    def pause_writing(self) -> None:
        self._is_blocked = True
        self.waiting_since = time.monotonic()

    def resume_writing(self) -> None:
        self._is_blocked = False
        self.unread_bytes = self._unread_at_last_credit = 0
        self.waiting_since = time.monotonic()
        self._decide_what_is_next()

    def connection_lost(self, exc: Exception | None) -> None:
        self._reader.stop()
        self._reader.requests.clear()
        if self._task:
            self._task.cancel()

    def _proceed(self) -> None:
        """Parses a little if it must, and begins one request at most."""
        if not (self._task or self._is_blocked or self._short_reply):
            reader = self._reader
            if not reader.requests:
                reader.parse_some()
            if reader.requests and not self.is_ending and not self.transport.is_closing():
                request = reader.requests.popleft()
                self.waiting_since = time.monotonic()
                self._unsent_start = START_OF_ANY_REPLY
                self.is_ending = not request.keep_alive
                self._task = start_eagerly(self.answer(request))
                if self._task:
                    self._task.add_done_callback(self._answered)
        self._decide_what_is_next()

    def _proceed_from_queue(self) -> None:
        self._is_queued = False
        try:
            self._proceed()
        except Exception as error:
            self._abort_for_fault(error)

    def _send_short_reply(self, data: bytes) -> None:
        self._short_reply = None
        self.write(data)
        self._decide_what_is_next()

    def _answered(self, task: asyncio.Task[None]) -> None:
        self._task = None
        if task.cancelled():
            self.transport.abort()
        elif error := task.exception():
            self._abort_for_fault(error)
        else:
            self.waiting_since = time.monotonic()
            self._decide_what_is_next()

    def _abort_for_fault(self, error: BaseException) -> None:
        logger.error("Answering a request failed", exc_info=error)
        self.transport.abort()

    def _decide_what_is_next(self) -> None:
        """Follows every event: waits, queues, closes or goes idle, as the state asks."""
        self.is_idle = False
        if self._short_reply or self.transport.is_closing():
            return
        reader = self._reader
        if self._task or self._is_blocked:
            could_leave_unseen = self._has_half_closed or len(reader.unparsed) >= READ_AHEAD_BYTES
            if could_leave_unseen and not self._is_probing:
                self._probe_whether_client_has_left()
        elif self.is_ending:
            self._end()
        elif reader.requests or reader.unparsed:
            self._queue()
        elif self._has_half_closed:
            self.transport.close()
        elif reader.is_midway:
            if reader.take_expectation():
                self.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        else:
            self.is_idle = True
            if not self.held_bytes:
                return
        # Reading goes on while a request is answered, since that is how a client is seen to leave.
        if len(reader.unparsed) < READ_AHEAD_BYTES and not self._has_half_closed:
            self.transport.resume_reading()
        self.report_held_bytes()

    def _queue(self) -> None:
        if not self._is_queued:
            self._is_queued = True
            self._scheduler.queue_connection(self._proceed_from_queue, self._reader.held_bytes())

    def _end(self) -> None:
        """Closes, or if the client may still be sending, lingers until it has finished.

        Closing a socket with unread bytes resets it, and the client could lose its reply. So it is
        closed only for writing, and what arrives is thrown away.
        """
        reader = self._reader
        may_be_sending = reader.has_stopped or reader.is_midway or reader.held_bytes()
        if self._has_half_closed or not may_be_sending:
            self.transport.close()
        elif not self._is_lingering:
            self._is_lingering = True
            reader.stop()
            reader.requests.clear()
            self.transport.write_eof()
        if reader.unparsed:
            self._queue()

    def _probe_whether_client_has_left(self) -> None:
        """Sends one byte of the reply ahead of time, and again after ever longer pauses.

        A client that has left looks just like one that has only finished sending, or one that is
        not being read from. But its host answers any byte with a reset, after which the next write
        fails and the connection is lost. Every reply begins alike, so a client that is still there
        notices nothing.
        """
        unsent = self._unsent_start
        self._is_probing = bool(unsent) and not self.transport.is_closing()
        if self._is_probing:
            pause = FIRST_PROBE_SECONDS * 2 ** (len(START_OF_ANY_REPLY) - len(unsent))
            self._loop.call_later(pause, self._probe_whether_client_has_left)
            self._unsent_start = unsent[1:]
            self.transport.write(unsent[:1])

    def _credit(self, moved_bytes: int) -> None:
        # Bytes earn time rather than reset the clock, or a trickle would hold on for ever.
        earned = moved_bytes / MIN_BYTES_A_SECOND
        self.waiting_since = min(time.monotonic(), self.waiting_since + earned)
