"""uvicorn's HTTP protocol, with a shorter way through for the usual API request.

A small POST to /graphql is handed to the transport as soon as its body is in, without ASGI's
messages, and without a task unless it has to wait. Its response goes out in one write. That halves
the time of a request that is answered from memory. Other requests go uvicorn's way.
The short way ignores `limit_concurrency` and `limit_max_requests`, which shopql does not set.

This is the one file that depends on the insides of uvicorn, which `pyproject.toml` therefore pins
to a minor version. Only `shopql serve` uses it; an embedded application has its host's server.
"""

import asyncio
from typing import Any, ClassVar

import httptools
import msgspec
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from shopql.data.util.eager import start_eagerly
from shopql.server.http.transport import TRANSPORT, GraphQLTransport, Headers

SMALL_BODY_BYTES = 2**16
MAX_HEAD_BYTES = 2**17
FIRST_REQUEST_SECONDS = 60


class ApiProtocol(HttpToolsProtocol):
    _close_at: float | None = None
    _idle_check: asyncio.TimerHandle | None = None
    _head_bytes: int | None = 0  # None while a body is read

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._api: GraphQLTransport = self.app_state[TRANSPORT]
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
        headers = dict(self.headers)
        if (
            self.url == b"/graphql"
            and parser.get_method() == b"POST"
            and parser.get_http_version() == "1.1"
            and not self.expect_100_continue
            and (self.cycle is None or self.cycle.response_complete)
            and 0 < int(headers.get(b"content-length", 0)) <= SMALL_BODY_BYTES
            and not (b"origin" in headers and self._api.has_cors)
        ):
            scope = self.scope
            scope["method"], scope["path"], scope["query_string"] = "POST", "/graphql", b""
            self.cycle = _ShortCycle(headers, parser.should_keep_alive())  # type: ignore[assignment]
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
            if task := start_eagerly(self._answer(cycle)):
                self.tasks.add(task)
                task.add_done_callback(self.tasks.discard)
        else:
            super().on_message_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._idle_check:
            self._idle_check.cancel()
        super().connection_lost(exc)

    async def _answer(self, cycle: "_ShortCycle") -> None:
        transport = self.transport
        scope: Any = self.scope
        try:
            status, headers, body = await self._api.respond(scope, cycle.headers, cycle.body)
            if self.flow.write_paused and not cycle.disconnected:
                await self.flow.drain()
            if not transport.is_closing():
                parts = [STATUS_LINE[status]]
                for name, value in (*self.server_state.default_headers, *headers):
                    parts += name, b": ", value, b"\r\n"
                closing = b"" if cycle.keep_alive else b"connection: close\r\n"
                length = sum(map(len, body)) if isinstance(body, list) else len(body)
                parts.append(b"%scontent-length: %d\r\n\r\n" % (closing, length))
                if isinstance(body, list):
                    transport.writelines([*parts, *body])
                else:
                    transport.write(b"".join([*parts, body]))
            cycle.response_complete = True
        finally:
            if not (cycle.response_complete and cycle.keep_alive):
                transport.close()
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


class _ShortCycle(msgspec.Struct, gc=False):
    """Stands in for uvicorn's RequestResponseCycle, with the attributes that uvicorn looks at."""

    headers: Headers
    keep_alive: bool
    body: bytes = b""
    disconnected: bool = False
    response_started: bool = False
    response_complete: bool = False
    message_event: ClassVar = asyncio.Event()  # set on a disconnect; nothing here waits for it
