"""GraphQL over HTTP. It speaks plain ASGI: Starlette's request objects cost as much as a query."""

from asyncio import Semaphore, to_thread
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import parse_qsl

import msgspec
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import empty_receive
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from shopql.resolvers.context import Context
from shopql.server.errors import HttpError, describe
from shopql.server.http.decoding import read_body, read_url, receive_body
from shopql.server.http.encoding import encode_in_chunks, etag_of, gzipped
from shopql.server.http.headers import (
    GRAPHQL_JSON,
    JSON,
    NEVER_STORED,
    PRIVATE,
    Headers,
    accepts_gzip,
    by_name,
    is_held_by_client,
    is_host_valid,
    media_type_for,
    prefers_html,
)
from shopql.server.operations import Batch, Operations, Params
from shopql.server.plans.budget import LARGE_VALUES, MAX_REPLY_BYTES, Budget
from shopql.server.scheduling.scheduler import Scheduler

# Decoding cannot pause, so a longer body than this first waits for a time slice.
LONG_BODY_BYTES = 2**15
# Long bodies from staff that are answered at once. It is more than the database takes.
MAX_LONG_WRITES = 16
# A shorter reply fits in one packet anyway.
GZIP_FROM_BYTES = 1024
# Compressing or hashing more takes so long that it is done in a thread, beside other requests.
IN_THREAD_FROM_BYTES = 2**17

# For `RequestState.held_bytes`. They are rounded up from what floods were seen to take.
BYTES_PER_VALUE = 80
BYTES_PER_SHOP_ASKED = 100
BYTES_PER_SECOND = 80 * 10**6  # parsing and planning make objects no faster than this
BYTES_OF_LARGEST_PLAN = 15 * 10**6

Response = tuple[int, list[tuple[bytes, bytes]], list[bytes]]
"""The status, the headers, and the chunks of the body."""

T = TypeVar("T")

_METHODS = ("GET", "HEAD", "POST")
_encode = msgspec.json.Encoder().encode


class RequestState(msgspec.Struct):
    """One HTTP request while it is being answered."""

    scope: Scope
    headers: Headers
    context: Context
    budget: Budget
    json: bytes = b""
    """The body, or for a GET the query string."""
    _values: int | None = None

    def count_values(self) -> int:
        """Roughly how many `json` has. Decoded, they can take 25 times the memory of their text."""
        if self._values is None:
            # In a URL, any escaped character could be one of the others.
            marks = b",[{" if self.scope["method"] == "POST" else b",[{%"
            self._values = sum(map(self.json.count, marks))
        return self._values

    def held_bytes(self) -> int:
        """Roughly the memory that answering it takes just now, for which it may be dropped.

        Two kinds count as nothing. The large request with the lock is alone, and has its limits.
        A writer that was dropped could not tell whether its write was made.
        """
        budget, context = self.budget, self.context
        if (budget.is_large and not budget.awaits_lock) or context.is_staff:
            return 0
        # A body with more than LARGE_VALUES is not decoded until it has the lock.
        values = self.count_values()
        is_decoded = not (budget.awaits_lock and values > LARGE_VALUES)
        body = len(self.json) + values * BYTES_PER_VALUE if is_decoded else 0
        plan = min(int(budget.seconds * BYTES_PER_SECOND), BYTES_OF_LARGEST_PLAN)
        reply = MAX_REPLY_BYTES - budget.bytes - budget.borrowed_bytes
        shops = context.shops_asked * BYTES_PER_SHOP_ASKED + context.large_shops.bytes_kept
        if budget.awaits_lock:  # perhaps with a whole list that it has just read
            shops += context.large_shops.bytes_in_last_load
        return body + max(plan, reply, shops)


@dataclass
class GraphQLTransport:
    """Answers the API's requests to /graphql, and passes every other request to `pages`."""

    operations: Operations
    new_context: Callable[[Scope], Context]
    scheduler: Scheduler
    observe_seconds: Callable[[float], None]
    pages: ASGIApp
    cors_origins: Sequence[str]
    cache_control: bytes
    """For the reply to a GET that has no credentials and no errors."""
    # Writers are not dropped for the memory of their decoded bodies, so this bounds it.
    _long_writes: Semaphore = field(default_factory=lambda: Semaphore(MAX_LONG_WRITES))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.pages(scope, receive, send)
        state = self.new_state(scope, by_name(list(scope["headers"])))
        body = await receive_body(state.headers, receive) if scope["method"] == "POST" else b""
        return await self.serve(state, body, send)

    def new_state(self, scope: Scope, headers: Headers) -> RequestState:
        return RequestState(scope, headers, self.new_context(scope), Budget(self.scheduler))

    async def serve(self, state: RequestState, body: bytes | None, send: Send) -> None:
        """Answers any request, through ASGI's messages. For a HEAD, the server drops the body."""

        async def api(_: Scope, __: Receive, send: Send) -> None:
            status, headers, chunks = await self.respond(state, body)
            await send({"type": "http.response.start", "status": status, "headers": headers})
            while chunks:  # each is freed once it is sent
                chunk = chunks.pop(0)
                await send({"type": "http.response.body", "body": chunk, "more_body": bool(chunks)})

        app: ASGIApp = api if _is_for_the_api(state.scope, state.headers) else self.pages
        if not is_host_valid(state.headers, state.scope["http_version"]):
            app = PlainTextResponse("A request must have one Host header.", 400)
        if self.cors_origins:
            app = CORSMiddleware(app, self.cors_origins, _METHODS, allow_headers=("*",))
        await app(state.scope, empty_receive, send)

    async def respond(self, state: RequestState, body: bytes | None) -> Response:
        """Answers a request that has arrived whole. A `body` of None was too long to be read.

        Every request passes through here, so it is kept as one function to save calls.
        """
        # Only a single operation can get the newer media type, GRAPHQL_JSON. Apollo Client
        # misreads a refused batch that has it.
        status, media_type, may_be_cached = 200, JSON, False
        scope, headers, context, budget = state.scope, state.headers, state.context, state.budget
        is_post = scope["method"] == "POST"
        is_long_write = is_gzipped = False
        request: Params | Batch
        reply: Any
        chunks: list[bytes]
        if b"authorization" in headers or context.staff.is_staff:  # most requests have neither
            authorization = headers.get(b"authorization", b"")
            context.is_staff = await context.staff.recognises(scope, authorization)
        try:
            if not is_post:
                state.json = scope["query_string"]
                request = read_url(scope)
            else:
                state.json = body or b""
                budget.body_bytes = len(state.json)
                if budget.body_bytes > LONG_BODY_BYTES:
                    is_long_write = context.is_staff and await self._long_writes.acquire()
                    if state.count_values() > LARGE_VALUES:
                        budget.become_large()
                    await budget.give_way()
                    budget.stop_charging()
                request = read_body(headers, body)
            if isinstance(request, Params):
                if b"accept" in headers:
                    media_type = media_type_for(headers[b"accept"])
                reply = await self.operations.answer(request, context, budget, may_mutate=is_post)
                if media_type is GRAPHQL_JSON and "data" not in reply:
                    status = 400
                if not is_post and "errors" not in reply:
                    may_be_cached = context.may_be_cached and not context.is_staff
            else:
                reply = await self.operations.answer_batch(request, context, budget)
            if budget.is_large:
                encoding = encode_in_chunks([reply], budget.pause_if_due)
                del reply  # so that each part is freed once it is encoded
                is_gzipped = accepts_gzip(headers)
                chunks = await budget.run(gzipped if is_gzipped else list[bytes], encoding)
            else:
                chunks = [_encode(reply)]
        except HttpError as error:
            status, chunks = error.status, [_encode(error.reply)]
        except Exception as error:
            status, chunks, is_gzipped = 500, [_encode({"errors": [describe(error)]})], False
        finally:
            if is_long_write:
                self._long_writes.release()
            if budget.is_large:
                budget.release_lock()

        sent = [(b"content-type", media_type)]
        if may_be_cached and status == 200:
            etag = await _beside_others(etag_of, [media_type, *chunks])
            if is_held_by_client(headers, etag):
                status, sent, chunks, is_gzipped = 304, [], [b""], False
            sent += self._headers_for_caches(headers, etag)
        elif not is_post:
            sent.append((b"cache-control", NEVER_STORED))
        if status == 405:
            is_mutation = scope["method"] in _METHODS
            sent.append((b"allow", b"POST" if is_mutation else ", ".join(_METHODS).encode()))
        if len(chunks[0]) >= GZIP_FROM_BYTES and not is_gzipped and accepts_gzip(headers):
            chunks, is_gzipped = await _beside_others(gzipped, chunks), True
        if is_gzipped:
            sent.append((b"content-encoding", b"gzip"))
        if status != 304:  # whose length would be taken for that of the client's copy
            sent.append((b"content-length", b"%d" % sum(map(len, chunks))))
        self.observe_seconds(budget.now() - budget.begun)
        return status, sent, chunks

    def _headers_for_caches(self, request: Headers, etag: bytes) -> list[tuple[bytes, bytes]]:
        has_credentials = b"authorization" in request or b"cookie" in request
        control = PRIVATE if has_credentials else self.cache_control
        # With `authorization` here, a writer is never given a copy from before its write.
        vary = b"accept, accept-encoding, authorization"
        return [(b"etag", etag), (b"cache-control", control), (b"vary", vary)]


async def _beside_others(function: Callable[[list[bytes]], T], chunks: list[bytes]) -> T:
    is_long = sum(map(len, chunks)) >= IN_THREAD_FROM_BYTES
    return await to_thread(function, chunks) if is_long else function(chunks)


def _is_for_the_api(scope: Scope, headers: Headers) -> bool:
    # By the ASGI specification, `path` includes the prefix under which an application is mounted.
    path, prefix = scope["path"], scope.get("root_path")
    if prefix and path.startswith(f"{prefix}/"):
        path = path[len(prefix) :]
    return path in ("/graphql", "/graphql/") and not _wants_page(scope, headers)


def _wants_page(scope: Scope, headers: Headers) -> bool:
    """Whether this is a browser that opens GraphiQL, rather than a query sent by GET."""
    if scope["method"] not in ("GET", "HEAD"):
        return False
    fields = dict(parse_qsl(scope["query_string"].decode("latin-1"), keep_blank_values=True))
    accept = headers.get(b"accept", b"")
    if "extensions" in fields:
        return False
    if "query" in fields:
        return prefers_html(accept)
    return b"html" in accept or b"json" not in accept
