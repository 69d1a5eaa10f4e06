"""uvicorn's HTTP protocol, with a shorter way through for the usual API request.

For a small POST to /graphql, the application starts once the body is in, and its response goes
out in one write. That saves about a fifth of a warm request's time. Other requests go uvicorn's
way. The short way ignores `limit_concurrency` and `limit_max_requests`, which shopql does not set.

This is the one file that depends on the insides of uvicorn, which `pyproject.toml` therefore pins
to a minor version. Only `shopql serve` uses it; an embedded application has its host's server.
"""

import asyncio
from typing import Any

import httptools
from starlette.types import Message
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

SMALL_BODY_BYTES = 2**16
MAX_HEAD_BYTES = 2**17
FIRST_REQUEST_SECONDS = 60


class ApiProtocol(HttpToolsProtocol):
    _close_at: float | None = None
    _idle_check: asyncio.TimerHandle | None = None
    _head_bytes: int | None = 0  # None while a body is read

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._close_unless_used(FIRST_REQUEST_SECONDS)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        if self._head_bytes is not None:
            self._head_bytes += len(data)
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError:
            self.send_400_response("Invalid HTTP request.")
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
        if (self._head_bytes or 0) > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response("A request's headers may be at most 128 KiB.")

    def _decline_upgrade(self, rest: bytes) -> None:
        """Parses the request again without its Upgrade header.

        Java's HttpClient offers HTTP/2 in each request, and httptools would then skip the body.
        """
        headers = [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        if len(headers) == len(self.headers):
            return self.send_400_response("CONNECT is not supported.")
        start = b"%s %s HTTP/1.1" % (self.parser.get_method(), self.url)
        self.parser = httptools.HttpRequestParser(self)
        return self.data_received(b"\r\n".join([start, *headers, b"", rest]))

    def on_headers_complete(self) -> None:
        parser = self.parser
        self._close_at = self._head_bytes = None
        if parser.should_upgrade():
            return
        if (
            self.url == b"/graphql"
            and parser.get_method() == b"POST"
            and parser.get_http_version() == "1.1"
            and not self.expect_100_continue
            and (self.cycle is None or self.cycle.response_complete)
            and 0 < int(dict(self.headers).get(b"content-length", 0)) <= SMALL_BODY_BYTES
        ):
            scope = self.scope
            scope["method"], scope["path"], scope["query_string"] = "POST", "/graphql", b""
            self.cycle = _ShortCycle(self, parser.should_keep_alive())  # type: ignore[assignment]
        else:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        cycle: Any = self.cycle
        if type(cycle) is _ShortCycle:
            cycle.body += body
        else:
            super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        if self.parser.should_upgrade():
            return
        cycle: Any = self.cycle
        if type(cycle) is _ShortCycle:
            cycle.task = self.loop.create_task(cycle.run(self.scope))
            self.tasks.add(cycle.task)
        else:
            super().on_message_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._idle_check:
            self._idle_check.cancel()
        super().connection_lost(exc)

    def on_short_response_complete(self) -> None:
        if self.pipeline:
            self.on_response_complete()
        else:
            self._close_unless_used(self.timeout_keep_alive)

    def _close_unless_used(self, seconds: float) -> None:
        # uvicorn sets and cancels a timer for each request. It is cheaper to keep one timer, which
        # looks at `_close_at` when it fires and sets itself again if that has moved.
        self._close_at = self.loop.time() + seconds
        if self._idle_check is None:
            self._check_idle()

    def _check_idle(self) -> None:
        self._idle_check = None
        if self._close_at is not None and not self.transport.is_closing():
            left = self._close_at - self.loop.time()
            if left > 0:
                self._idle_check = self.loop.call_later(
                    min(left, self.timeout_keep_alive), self._check_idle
                )
            else:
                self.transport.close()


class _ShortCycle:
    """Stands in for uvicorn's RequestResponseCycle, for a response with a single body."""

    message_event = asyncio.Event()  # uvicorn sets it on a disconnect; nothing here waits for it
    task: asyncio.Task[None]
    disconnected = response_started = response_complete = False
    body = b""

    def __init__(self, protocol: ApiProtocol, keep_alive: bool) -> None:
        self.protocol = protocol
        self.keep_alive = keep_alive

    async def run(self, scope: Any) -> None:
        protocol = self.protocol
        try:
            await protocol.app(scope, self.receive, self.send)
        finally:
            protocol.tasks.discard(self.task)
            del self.task
            if not (self.response_complete and self.keep_alive):
                protocol.transport.close()
        protocol.on_short_response_complete()

    async def receive(self) -> Message:
        return {"type": "http.request", "body": self.body}

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._start = message
            return
        protocol = self.protocol
        if protocol.flow.write_paused and not self.disconnected:
            await protocol.flow.drain()
        if not protocol.transport.is_closing():
            parts = [STATUS_LINE[self._start["status"]]]
            for name, value in (*protocol.server_state.default_headers, *self._start["headers"]):
                parts += name, b": ", value, b"\r\n"
            parts += b"\r\n" if self.keep_alive else b"connection: close\r\n\r\n", message["body"]
            protocol.transport.write(b"".join(parts))
        self.response_complete = True
