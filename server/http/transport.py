"""GraphQL over HTTP. It speaks plain ASGI: Starlette's request objects cost as much as a query."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from shopql.server.errors import HttpError, describe
from shopql.server.http.caching import NEVER_STORED, CachePolicy, etag_of, is_held_by_client
from shopql.server.http.decoding import Headers, read_body, read_long_body, read_url, receive_body
from shopql.server.http.encoding import encode_in_chunks, gzipped
from shopql.server.http.negotiation import (
    GRAPHQL_JSON,
    JSON,
    accepts,
    media_type_for,
    prefers_html,
)
from shopql.server.http.weight import MANY_VALUES, UNDER_WAY, count_values
from shopql.server.operations import Batch, Operations, Params
from shopql.server.plans.budget import Budget
from shopql.server.plans.pacing.pacer import Pacer

TRANSPORT = "shopql.transport"
"""Its key in the state of ASGI's lifespan, where `http_protocol` finds it."""

SHORT_BODY_BYTES = 2**10
"""A request with a longer body waits for a slice of time even for its first paced work."""
LONG_BODY_BYTES = 2**15
"""A longer body waits for a slice even to be decoded."""
PERMITS_FOR_MANY_VALUES = 16
GZIP_FROM_BYTES = 1024

Response = tuple[int, list[tuple[bytes, bytes]], bytes | list[bytes]]
"""The status, the headers other than Content-Length, and the body, which is in chunks if large."""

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
        pacer: Pacer | None = None,
        cache_policy: CachePolicy | None = None,
    ) -> None:
        self.has_cors = bool(cors_origins)
        self._app: ASGIApp = self._serve
        if cors_origins:
            self._app = CORSMiddleware(
                self._serve, cors_origins, allow_methods=("GET", "POST"), allow_headers=("*",)
            )
        self._operations = operations
        self._pacer = pacer or Pacer()
        self._new_context = new_context
        self._observe_seconds = observe_seconds
        self._pages = pages
        # Decoding multiplies a body's size, so only a few with many values are answered at once.
        # Writers have their own permits, which no reader can use up.
        self._readers_permits = asyncio.Semaphore(PERMITS_FOR_MANY_VALUES)
        self._writers_permits = asyncio.Semaphore(PERMITS_FOR_MANY_VALUES)
        self._cache_policy = cache_policy or CachePolicy()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not _is_for_the_api(scope):
            return await self._pages(scope, receive, send)
        headers: Headers = dict(scope["headers"])
        body = await receive_body(headers, receive) if scope["method"] == "POST" else b""
        status, sent, reply = await self.respond(scope, headers, body)
        chunks = reply if isinstance(reply, list) else [reply]
        if status != 304:  # whose length would be taken for that of the client's copy
            sent = [*sent, (b"content-length", b"%d" % sum(map(len, chunks)))]
        await send({"type": "http.response.start", "status": status, "headers": sent})
        chunks.reverse()
        while len(chunks) > 1:
            await send({"type": "http.response.body", "body": chunks.pop(), "more_body": True})
        return await send({"type": "http.response.body", "body": chunks.pop()})

    async def respond(self, scope: Scope, headers: Headers, body: bytes | None) -> Response:
        """Answers a request that has arrived whole. A `body` of None was too long to be read.

        Every request passes through here, so it is kept as one function to save calls.
        """
        # Only a single operation can get the newer media type, GRAPHQL_JSON. Apollo Client
        # misreads a refused batch that has it.
        status, media_type, may_be_cached = 200, JSON, False
        context = self._new_context(headers.get(b"authorization", b""), scope)
        is_post = scope["method"] == "POST"
        budget = Budget(self._pacer)
        scope[UNDER_WAY] = budget, context
        held_permit: asyncio.Semaphore | None = None
        request: Params | Batch
        reply: Any
        encoded: bytes | list[bytes]
        try:
            if not is_post:
                request = read_url(scope)
            elif body and len(body) > SHORT_BODY_BYTES:
                budget.body_bytes = len(body)
                values = count_values(scope, body) if len(body) > MANY_VALUES else 0
                if values > MANY_VALUES:
                    permits = self._writers_permits if context.is_writer else self._readers_permits
                    await permits.acquire()
                    held_permit = permits
                if len(body) > LONG_BODY_BYTES:
                    request = await budget.run(read_long_body, headers, body, values, budget)
                else:
                    request = read_body(headers, body)
            else:
                request = read_body(headers, body)
            if isinstance(request, Params):
                if b"accept" in headers:
                    media_type = media_type_for(headers[b"accept"])
                reply = await self._operations.answer(request, context, budget, may_mutate=is_post)
                if media_type is GRAPHQL_JSON and "data" not in reply:
                    status = 400
                may_be_cached = not is_post and "errors" not in reply
            else:
                reply = await self._operations.answer_batch(request, context, budget)
            if budget.is_large:
                # With no other reference to the reply, each part is freed once it is encoded.
                holder, reply = [reply], None
                as_gzip = _accepts_gzip(headers)
                encoded = await budget.run(encode_in_chunks, holder, budget.pause_if_due, as_gzip)
            else:
                encoded = _encode(reply)
        except HttpError as error:
            status, encoded = error.status, _encode(error.reply)
        except Exception as error:
            status, encoded = 500, _encode({"errors": [describe(error)]})
        finally:
            del scope[UNDER_WAY]
            if held_permit:
                held_permit.release()
            if budget.is_large:
                budget.leave_room()

        sent = [(b"content-type", media_type)]
        if may_be_cached and status == 200:
            etag = await etag_of(media_type, encoded)
            if is_held_by_client(headers, etag):
                status, sent, encoded = 304, [], b""
            sent += self._cache_policy.headers(headers, etag)
        elif not is_post:
            sent.append(NEVER_STORED)
        if status == 405:
            sent.append((b"allow", b"POST" if scope["method"] == "GET" else b"GET, POST"))
        if (type(encoded) is list or len(encoded) >= GZIP_FROM_BYTES) and _accepts_gzip(headers):
            if isinstance(encoded, bytes):  # chunks are compressed as they are made
                encoded = await gzipped(encoded)
            sent.append((b"content-encoding", b"gzip"))
            if not may_be_cached:  # or else it has a Vary already
                sent.append((b"vary", b"accept-encoding"))
        self._observe_seconds(budget.now() - budget.begun)
        return status, sent, encoded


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
    if "extensions" in fields:
        return False
    if "query" in fields:
        return prefers_html(accept)
    return b"html" in accept or b"json" not in accept


def _accepts_gzip(headers: Headers) -> bool:
    return accepts(headers.get(b"accept-encoding", b""), b"gzip")
