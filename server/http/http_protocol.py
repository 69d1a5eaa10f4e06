"""The HTTP protocol that `shopql serve` gives to uvicorn, with a short way for the usual request.

A POST to /graphql is handed to the transport without ASGI's messages, and without a task unless it
has to wait. That halves the time of a request that is answered from memory. Other requests go the
long way, through ASGI. Both begin with a whole request and end in the same writes, so the guards
in `request_reader`, `connection` and `connections` hold for both.

This file depends on the insides of uvicorn, which `pyproject.toml` therefore pins to a minor
version. None of uvicorn's options for connections applies, such as `limit_concurrency`. An embedded
application has its host's server instead.
"""

import asyncio
from contextlib import nullcontext
from functools import partial
from typing import Any
from urllib.parse import unquote

import httptools
import uvicorn
from starlette.types import Message, Scope
from uvicorn.protocols.http.httptools_impl import STATUS_LINE
from uvicorn.protocols.utils import get_local_addr, get_remote_addr
from uvicorn.server import ServerState

from shopql.data.util.eager import start_eagerly
from shopql.server.http.connection import Connection
from shopql.server.http.request_reader import Request
from shopql.server.http.transport import TRANSPORT, GraphQLTransport
from shopql.server.http.weight import decoded_bytes, weight_of

# The keys of the worker's `Backlog`, `Connections` and file slots in the state of ASGI's lifespan.
BACKLOG = "shopql.backlog"
CONNECTIONS = "shopql.connections"
FILE_SLOTS = "shopql.file_slots"

MAX_FILES_SERVED = 8  # at once, out of `connections.RESERVED_FILES`
SMALL_REPLY_BYTES = 2**16


class ApiProtocol(Connection):
    # Python reads all of an object's attributes more slowly once its dictionary has 30 of them.
    __slots__ = (
        "_api",
        "_app_state",
        "_config",
        "_decoded_bytes",
        "_scope",
        "_server",
        "_usual_scope",
    )

    def __init__(
        self,
        config: uvicorn.Config,
        server_state: ServerState,
        app_state: dict[str, Any],
        _loop: object = None,
    ) -> None:
        super().__init__(app_state[CONNECTIONS])
        self._config = config
        self._api: GraphQLTransport = app_state[TRANSPORT]
        self._app_state = app_state
        # When it shuts down, uvicorn calls `shutdown` on the connections here, and then waits for
        # them and for the tasks.
        self._server: Any = server_state
        # These two are of the request that a task is answering.
        self._scope: Scope = {}
        self._decoded_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._server.connections.add(self)
        new_protocol = partial(type(self), self._config, self._server, self._app_state)
        self._app_state[BACKLOG].note_arrival(new_protocol)
        root_path = self._config.root_path
        self._usual_scope: dict[str, Any] = {
            "type": "http",
            "asgi": {"version": "3.0", "spec_version": "2.3"},
            "server": get_local_addr(transport),
            "client": get_remote_addr(transport),
            "scheme": "http",
            "method": "POST",
            "root_path": root_path,
            "path": f"{root_path}/graphql",
            "raw_path": f"{root_path}/graphql".encode(),
            "query_string": b"",
            "http_version": "1.1",
            "headers": None,
            "state": None,
        }

    def connection_lost(self, exc: Exception | None) -> None:
        self._server.connections.discard(self)
        super().connection_lost(exc)

    def answer(self, request: Request) -> asyncio.Task[None] | None:
        scope = self._usual_scope.copy()
        scope["http_version"] = request.http_version
        scope["headers"] = request.header_list
        scope["state"] = self._app_state.copy()
        if (
            request.url == b"/graphql"
            and request.method == b"POST"
            and request.is_whole
            and not (self._api.has_cors and b"origin" in request.headers)
        ):
            task = start_eagerly(self._answer_the_short_way(request, scope))
        else:
            task = asyncio.create_task(self._answer_the_long_way(request, scope))
        if task:
            self._scope = scope
            self._decoded_bytes = decoded_bytes(scope, request.url, request.body)
            self._server.tasks.add(task)
            task.add_done_callback(self._forget)
        return task

    def weigh_work(self) -> int:
        return weight_of(self._scope, self._decoded_bytes)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._server.tasks.discard(task)
        self._scope = {}

    async def _answer_the_short_way(self, request: Request, scope: Scope) -> None:
        status, headers, body = await self._api.respond(scope, request.headers, request.body)
        parts = self._head(status, headers)
        if isinstance(body, bytes) and len(body) <= SMALL_REPLY_BYTES:
            # Copying a small body costs less than a second write.
            parts += b"content-length: %d\r\n\r\n" % len(body), body
            self.reply_shortly(b"".join(parts))
        else:
            chunks = body if isinstance(body, list) else [body]
            parts.append(b"content-length: %d\r\n\r\n" % sum(map(len, chunks)))
            self.begin_reply(b"".join(parts))
            for chunk in chunks:
                self.write(chunk)

    async def _answer_the_long_way(self, request: Request, scope: Scope) -> None:
        if request.refusal:
            return self._refuse(request.refusal)
        try:
            url = httptools.parse_url(request.url)
            raw_path = url.path or b"/"
            path = unquote(raw_path.decode("ascii"))
        except (httptools.HttpParserInvalidURLError, UnicodeDecodeError):
            return self._refuse("Invalid URL.")
        # In ASGI a path includes the root path. A proxy may have taken that off, or left it on.
        root_path = scope["root_path"]
        if root_path and not path.startswith(f"{root_path}/"):
            path, raw_path = root_path + path, root_path.encode() + raw_path
        scope.update(path=path, raw_path=raw_path, query_string=url.query or b"")
        scope["method"] = request.method.decode()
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

        opens_file = path.startswith(f"{root_path}/graphiql/")
        async with self._app_state[FILE_SLOTS] if opens_file else nullcontext():
            await self._config.loaded_app(scope, receive, send)
        return None

    def _refuse(self, reason: str) -> None:
        head = self._head(400, [(b"content-type", b"text/plain; charset=utf-8")])
        head.append(b"content-length: %d\r\n\r\n" % len(reason))
        self.begin_reply(b"".join(head) + reason.encode("ascii"))

    def _head(self, status: int, headers: list[tuple[bytes, bytes]]) -> list[bytes]:
        parts = [STATUS_LINE[status]]
        for name, value in self._server.default_headers + headers:
            parts += name, b": ", value, b"\r\n"
        if self.is_ending or self._server.lame_duck:  # the second is set as shutdown begins
            self.is_ending = True
            parts.append(b"connection: close\r\n")
        return parts
