"""Reading the operations out of a request's body or URL. What is no request raises HttpError."""

from typing import Any
from urllib.parse import parse_qsl

import msgspec
from starlette.types import Receive, Scope

from shopql.server.errors import HttpError
from shopql.server.http.headers import Headers, is_json
from shopql.server.operations import Batch, Params, decode_request

MAX_BODY_BYTES = 2**20


async def receive_body(headers: Headers, receive: Receive) -> bytes | None:
    """None if it is too long, in which case no more of it is read."""
    stated, received, parts = int(headers.get(b"content-length", 0)), 0, []
    while stated <= MAX_BODY_BYTES and received <= MAX_BODY_BYTES:
        message = await receive()
        parts.append(message.get("body", b""))
        received += len(parts[-1])
        if not message.get("more_body"):
            break
    return b"".join(parts) if max(stated, received) <= MAX_BODY_BYTES else None


def read_body(headers: Headers, body: bytes | None) -> Params | Batch:
    # A page on another site can make a browser send other types without asking us first.
    if not is_json(headers.get(b"content-type", b"")):
        raise HttpError(415, "A POST must have the Content-Type application/json, in UTF-8.")
    if body is None:
        raise HttpError(413, "A request body may be at most 1 MiB.", "LIMIT_EXCEEDED")
    try:
        return decode_request(body)
    except (ValueError, RecursionError) as error:
        raise HttpError(400, f"The body is not a GraphQL request: {error}") from None


def read_url(scope: Scope) -> Params:
    if scope["method"] not in ("GET", "HEAD"):
        raise HttpError(405, "GraphQL is sent by GET or POST.")
    try:
        fields: dict[str, Any] = dict(parse_qsl(scope["query_string"].decode(), errors="strict"))
        for name in fields.keys() & {"variables", "extensions"}:
            fields[name] = msgspec.json.decode(fields[name])
        return msgspec.convert(fields, Params)
    except (ValueError, RecursionError) as error:
        raise HttpError(400, f"The URL is not a GraphQL request: {error}") from None
