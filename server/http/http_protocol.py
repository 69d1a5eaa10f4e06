"""Handing a connection's requests to the transport, with a short way for the usual one.

A POST to /graphql is handed over without ASGI's messages, which is much quicker. Other requests go
the long way, through ASGI. Both begin with a whole request and end in the same writes, so the
guards in `request_reader`, `connection` and `connections` hold for both.
"""

import asyncio
from collections.abc import Callable
from email.utils import formatdate
from functools import lru_cache
from http import HTTPStatus
from time import time
from urllib.parse import unquote

import httptools
from starlette.requests import empty_receive
from starlette.responses import PlainTextResponse
from starlette.types import Message

from shopql.server.http.connection import Connection
from shopql.server.http.connections import Connections
from shopql.server.http.headers import is_host_valid
from shopql.server.http.request_reader import Request
from shopql.server.http.transport import GraphQLTransport, RequestState

# Up to this size, copying a body onto its head costs less than a second write.
SMALL_REPLY_BYTES = 2**16
CLIENT_LEFT = 499  # the status that is logged for a request with no reply, as nginx has it


class ApiProtocol(Connection):
    def __init__(
        self,
        api: GraphQLTransport,
        connections: Connections,
        root_path: str,
        log_request: Callable[[str, bytes, str, int, float], None] | None = None,
    ) -> None:
        super().__init__(api.scheduler)
        self._api = api
        self._connections = connections
        self._root_path = root_path
        self._log_request = log_request
        self._answering: tuple[Request, RequestState] | None = None
        self._path, self._status = "-", CLIENT_LEFT  # of the latest request, for the access log

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._connections.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.remove(self)
        super().connection_lost(exc)

    def report_held_bytes(self) -> None:
        count = self._reader.held_bytes() + self.unread_bytes
        if self._answering:
            request, state = self._answering
            count += request.size() + state.held_bytes()
        self._connections.set_held_bytes(self, count)

    async def answer(self, request: Request) -> None:
        # The short way needs no more of ASGI's scope than this.
        scope = {"type": "http", "method": "POST", "headers": request.headers.items()}
        state = self._api.new_state(scope, request.headers)
        self._answering = request, state
        self._path, self._status = "/graphql", CLIENT_LEFT
        try:
            if (
                request.url == b"/graphql"
                and request.method == b"POST"
                and is_host_valid(request.headers, request.http_version)
                and not (self._api.cors_origins and b"origin" in request.headers)
            ):
                status, headers, chunks = await self._api.respond(state, request.body)
                head = self._head(status, headers)
                if len(chunks) == 1 and len(chunks[0]) <= SMALL_REPLY_BYTES:
                    self.reply_soon(head, chunks[0])
                else:
                    for part in (head, *chunks):
                        self.write(part)
            else:
                await self._answer_the_long_way(request, state)
        finally:
            self._answering = None
            if self._log_request:
                client = (self.transport.get_extra_info("peername") or "-")[0]
                ms = 1000 * (state.budget.now() - state.budget.begun)
                self._log_request(client, request.method, self._path, self._status, ms)

    async def _answer_the_long_way(self, request: Request, state: RequestState) -> None:
        async def send(message: Message) -> None:
            # Every page states its length, so a body needs no framing.
            if message["type"] == "http.response.start":
                self.write(self._head(message["status"], message["headers"]))
            elif request.method != b"HEAD":
                self.write(message.get("body", b""))

        scope = state.scope
        try:
            url = httptools.parse_url(request.url)
            self._path = path = unquote((url.path or b"/").decode("ascii"))
        except (httptools.HttpParserInvalidURLError, UnicodeDecodeError):
            self._path = "-"
            reason = request.refusal or "Invalid URL."  # a refused request has no URL
            return await PlainTextResponse(reason, 400)(scope, empty_receive, send)
        # In ASGI a path includes the root path. A proxy may have taken that off, or left it on.
        if not path.startswith(f"{self._root_path}/"):
            path = self._root_path + path
        scope.update(method=request.method.decode(), http_version=request.http_version)
        scope.update(root_path=self._root_path, path=path, query_string=url.query or b"")
        return await self._api.serve(state, request.body, send)

    def _head(self, status: int, headers: list[tuple[bytes, bytes]]) -> bytes:
        self._status = status
        self.is_ending |= self._connections.is_draining
        end = b"connection: close\r\n\r\n" if self.is_ending else b"\r\n"
        return b"\r\n".join([_status_and_date(status, time() // 1), *map(b": ".join, headers), end])


@lru_cache(maxsize=16)
def _status_and_date(status: int, second: float) -> bytes:
    date = formatdate(second, usegmt=True)
    return f"{status} {HTTPStatus(status).phrase}\r\ndate: {date}".encode()
