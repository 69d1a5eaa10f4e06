"""GraphQL over HTTP. It speaks plain ASGI: Starlette's request objects cost as much as a query."""

import asyncio
import gzip
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from shopql.server.errors import HttpError, describe
from shopql.server.http.negotiation import GRAPHQL_JSON, JSON, accepts, is_json, media_type_for
from shopql.server.operations import Batch, Operations, Params, decode_request

TRANSPORT = "shopql.transport"
"""Its key in the state of ASGI's lifespan, where `http_protocol` finds it."""

MAX_BODY_BYTES = 2**20
GZIP_FROM_BYTES = 1024
GZIP_IN_THREAD_FROM_BYTES = 2**17

Headers = dict[bytes, bytes]
Response = tuple[int, list[tuple[bytes, bytes]], bytes]
"""The status, the headers other than Content-Length, and the body."""

_encode = msgspec.json.Encoder().encode


class GraphQLTransport:
    """Answers the API's requests to /graphql, and passes every other request to `pages`."""

    def __init__(
        self,
        operations: Operations,
        new_context: Callable[[bytes, Scope], Any],
        observe_seconds: Callable[[float], None],
        pages: ASGIApp,
        cors_origins: Sequence[str],
    ) -> None:
        self.has_cors = bool(cors_origins)
        self._app: ASGIApp = self._serve
        if cors_origins:
            self._app = CORSMiddleware(
                self._serve, cors_origins, allow_methods=("GET", "POST"), allow_headers=("*",)
            )
        self._operations = operations
        self._new_context = new_context
        self._observe_seconds = observe_seconds
        self._pages = pages

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not _is_for_the_api(scope):
            return await self._pages(scope, receive, send)
        headers: Headers = dict(scope["headers"])
        body = await _receive_body(headers, receive) if scope["method"] == "POST" else b""
        status, sent, body = await self.respond(scope, headers, body)
        sent = [*sent, (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": status, "headers": sent})
        return await send({"type": "http.response.body", "body": body})

    async def respond(self, scope: Scope, headers: Headers, body: bytes | None) -> Response:
        """Answers a request that has arrived whole. A `body` of None was too long to be read."""
        begun = perf_counter()
        # Only a single operation can get the newer media type, GRAPHQL_JSON. Apollo Client
        # misreads a refused batch that has it.
        status, media_type = 200, JSON
        context = self._new_context(headers.get(b"authorization", b""), scope)
        is_post = scope["method"] == "POST"
        try:
            request = _read_body(headers, body) if is_post else _read_url(scope)
            if isinstance(request, Params):
                if b"accept" in headers:
                    media_type = media_type_for(headers[b"accept"])
                reply = await self._operations.answer(request, context, may_mutate=is_post)
                if media_type is GRAPHQL_JSON and "data" not in reply:
                    status = 400
                body = _encode(reply)
            else:
                body = _encode(await self._operations.answer_batch(request, context))
        except HttpError as error:
            status, body = error.status, _encode(error.reply)
        except Exception as error:
            status, body = 500, _encode({"errors": [describe(error)]})

        sent = [(b"content-type", media_type)]
        if not is_post:
            sent.append((b"cache-control", b"no-store"))
        if status == 405:
            sent.append((b"allow", b"POST" if scope["method"] == "GET" else b"GET, POST"))
        if len(body) >= GZIP_FROM_BYTES and accepts(headers.get(b"accept-encoding", b""), b"gzip"):
            body = await _gzip(body)
            sent += [(b"content-encoding", b"gzip"), (b"vary", b"accept-encoding")]
        self._observe_seconds(perf_counter() - begun)
        return status, sent, body


def _is_for_the_api(scope: Scope) -> bool:
    # By the ASGI specification, `path` includes the prefix under which an application is mounted.
    path, prefix = scope["path"], scope.get("root_path")
    if prefix and path.startswith(f"{prefix}/"):
        path = path[len(prefix) :]
    return path in ("/graphql", "/graphql/") and scope["type"] == "http" and not _wants_page(scope)


def _wants_page(scope: Scope) -> bool:
    """Whether this is a browser that opens GraphiQL, rather than a query sent by GET."""
    if scope["method"] not in ("GET", "HEAD"):
        return False
    fields = dict(parse_qsl(scope["query_string"].decode("latin-1"), keep_blank_values=True))
    accept = dict(scope["headers"]).get(b"accept", b"")
    only_json = b"json" in accept and b"html" not in accept
    return not ("query" in fields or "extensions" in fields or only_json)


async def _receive_body(headers: Headers, receive: Receive) -> bytes | None:
    """None if it is too long, in which case no more of it is read."""
    stated, received, parts = int(headers.get(b"content-length", 0)), 0, []
    while stated <= MAX_BODY_BYTES and received <= MAX_BODY_BYTES:
        message = await receive()
        parts.append(message.get("body", b""))
        received += len(parts[-1])
        if not message.get("more_body"):
            break
    return b"".join(parts) if max(stated, received) <= MAX_BODY_BYTES else None


def _read_body(headers: Headers, body: bytes | None) -> Params | Batch:
    # A page on another site can make a browser send other types without asking us first.
    if not is_json(headers.get(b"content-type", b"")):
        raise HttpError(415, "A POST must have the Content-Type application/json, in UTF-8.")
    if body is None:
        raise HttpError(413, "A request body may be at most 1 MiB.", "LIMIT_EXCEEDED")
    try:
        return decode_request(body)
    except (ValueError, RecursionError) as error:
        raise HttpError(400, f"The body is not a GraphQL request: {error}") from None


def _read_url(scope: Scope) -> Params:
    if scope["method"] != "GET":
        raise HttpError(405, "GraphQL is sent by GET or POST.")
    try:
        fields: dict[str, Any] = dict(parse_qsl(scope["query_string"].decode(), errors="strict"))
        for name in fields.keys() & {"variables", "extensions"}:
            fields[name] = msgspec.json.decode(fields[name])
        return msgspec.convert(fields, Params)
    except (ValueError, RecursionError) as error:
        raise HttpError(400, f"The URL is not a GraphQL request: {error}") from None


async def _gzip(body: bytes) -> bytes:
    if len(body) < GZIP_IN_THREAD_FROM_BYTES:
        return gzip.compress(body, 1, mtime=0)
    return await asyncio.to_thread(gzip.compress, body, 1, mtime=0)
