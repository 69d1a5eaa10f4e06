"""Handing a connection's requests to the transport, with a short way for the usual one.

A POST to /graphql is handed over without ASGI's messages, and without a task unless it has to
wait. That halves the time of a request that is answered from memory. Other requests go the long
way, through ASGI. Both begin with a whole request and end in the same writes, so the guards in
`request_reader`, `connection` and `connections` hold for both.
"""

import asyncio
from contextlib import nullcontext
from email.utils import formatdate
from functools import lru_cache, partial
from http import HTTPStatus
from time import time
from urllib.parse import unquote

import httptools
from starlette.responses import PlainTextResponse
from starlette.types import Message, Scope

from shopql.data.util.eager import start_eagerly
from shopql.server.http.connection import Connection
from shopql.server.http.connections import Connections
from shopql.server.http.headers import is_host_valid
from shopql.server.http.request_reader import Request
from shopql.server.http.transport import GraphQLTransport, RequestState
from shopql.server.scheduling.scheduler import Scheduler

# Up to this size, copying a body onto its head costs less than a second write.
SMALL_REPLY_BYTES = 2**16
# GraphiQL's files that may be open at once. They come out of `connections.RESERVED_FILES`.
MAX_FILES_SERVED = 8

_open_files = asyncio.Semaphore(MAX_FILES_SERVED)


class ApiProtocol(Connection):
    # Python reads all of an object's attributes more slowly once its dictionary has 30 of them.
    __slots__ = ("_api", "_root_path", "_usual_scope")

    def __init__(
        self, api: GraphQLTransport, connections: Connections, scheduler: Scheduler, root_path: str
    ) -> None:
        super().__init__(connections, scheduler)
        self._api = api
        self._root_path = root_path

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._usual_scope: dict[str, object] = {
            "type": "http",
            "asgi": {"version": "3.0", "spec_version": "2.3"},
            # A host and a port, or None if the client has already left.
            "server": (transport.get_extra_info("sockname") or ())[:2] or None,
            "client": (transport.get_extra_info("peername") or ())[:2] or None,
            "scheme": "http",
            "method": "POST",
            "root_path": self._root_path,
            "path": f"{self._root_path}/graphql",
            "raw_path": f"{self._root_path}/graphql".encode(),
            "query_string": b"",
            "http_version": "1.1",
            "headers": None,
        }

    def answer(self, request: Request) -> None:
        scope = self._usual_scope.copy()
        scope["http_version"] = request.http_version
        scope["headers"] = request.header_list
        state = self._api.new_state(scope, request.headers)
        if (
            request.url == b"/graphql"
            and request.method == b"POST"
            and request.is_whole
            and is_host_valid(request.headers, request.http_version)
            and not (self._api.cors_origins and b"origin" in request.headers)
        ):
            task = start_eagerly(self._answer_the_short_way(request, state))
        else:
            task = asyncio.create_task(self._answer_the_long_way(request, scope, state))
            self._loop.call_soon(self.report_held_bytes)  # by when the task has decoded it
        if task:
            self.wait_for(task, partial(_held_bytes, request.size(), state))

    async def _answer_the_short_way(self, request: Request, state: RequestState) -> None:
        status, headers, body = await self._api.respond(state, request.body)
        parts = self._head(status, headers)
        if isinstance(body, bytes) and len(body) <= SMALL_REPLY_BYTES:
            parts += b"content-length: %d\r\n\r\n" % len(body), body
            self.reply_soon(b"".join(parts))
        else:
            chunks = body if isinstance(body, list) else [body]
            parts.append(b"content-length: %d\r\n\r\n" % sum(map(len, chunks)))
            self.begin_reply(b"".join(parts))
            for chunk in chunks:
                self.write(chunk)

    async def _answer_the_long_way(
        self, request: Request, scope: Scope, state: RequestState
    ) -> None:
        messages = [{"type": "http.request", "body": request.body}]

        async def receive() -> Message:
            # No message tells that the client has left. This task is cancelled instead.
            return messages.pop() if messages else await asyncio.Future()

        async def send(message: Message) -> None:
            # Every page states its length, so a body needs no framing.
            if message["type"] == "http.response.start":
                head = self._head(message["status"], message["headers"])
                self.begin_reply(b"".join([*head, b"\r\n"]))
            elif request.method != b"HEAD":
                self.write(message.get("body", b""))

        if request.refusal:
            return await PlainTextResponse(request.refusal, 400)(scope, receive, send)
        try:
            url = httptools.parse_url(request.url)
            raw_path = url.path or b"/"
            path = unquote(raw_path.decode("ascii"))
        except (httptools.HttpParserInvalidURLError, UnicodeDecodeError):
            return await PlainTextResponse("Invalid URL.", 400)(scope, receive, send)
        # In ASGI a path includes the root path. A proxy may have taken that off, or left it on.
        root_path = self._root_path
        if root_path and not path.startswith(f"{root_path}/"):
            path, raw_path = root_path + path, root_path.encode() + raw_path
        scope.update(path=path, raw_path=raw_path, query_string=url.query or b"")
        scope["method"] = request.method.decode()
        async with _open_files if path.startswith(f"{root_path}/graphiql/") else nullcontext():
            return await self._api.serve(state, receive, send)

    def _head(self, status: int, headers: list[tuple[bytes, bytes]]) -> list[bytes]:
        parts = [_status_and_date(status, time() // 1)]
        for name, value in headers:
            parts += name, b": ", value, b"\r\n"
        if self.is_ending or self._connections.is_draining:
            self.is_ending = True
            parts.append(b"connection: close\r\n")
        return parts


@lru_cache(maxsize=16)
def _status_and_date(status: int, second: float) -> bytes:
    date = formatdate(second, usegmt=True)
    return f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\ndate: {date}\r\n".encode()


def _held_bytes(request_bytes: int, state: RequestState) -> int:
    return request_bytes + state.held_bytes()
