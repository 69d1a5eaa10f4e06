"""Turns the bytes from one connection into whole requests, within limits.

A request's head is its first line and its headers. Trailers are headers that follow a body sent in
chunks. They are held to the limits of a head, and then ignored.
"""

from collections import deque

import httptools
import msgspec

from shopql.server.http.decoding import MAX_BODY_BYTES
from shopql.server.http.headers import Headers, by_name

MAX_HEAD_BYTES = 2**17
MAX_HEADERS = 200
PIECE_BYTES = 2**12
"""The parser cannot be paused, so it is given only this much at once. That bounds the time it
takes, and how many requests come out of it together."""

# Roughly what Python's objects take up, beyond the bytes that were sent.
_REQUEST_OVERHEAD = 1000
_HEADER_OVERHEAD = 200


class Request(msgspec.Struct, gc=False):
    method: bytes
    url: bytes
    http_version: str
    headers: Headers
    keep_alive: bool
    head_bytes: int
    body: bytes | None = None
    """None if reading stopped early, at a body that is too long or for a `refusal`."""
    refusal: str = ""
    """Why what was sent is no request that can be answered."""

    def size(self) -> int:
        overhead = _REQUEST_OVERHEAD + _HEADER_OVERHEAD * len(self.headers)
        return overhead + self.head_bytes + len(self.body or b"")


class _StopParsing(Exception):
    """Raising from one of its callbacks is the only way to stop the parser."""


class RequestReader:
    """Add bytes to `unparsed`, and whenever `requests` is empty, call `parse_some`."""

    def __init__(self) -> None:
        self.unparsed = b""
        self.requests: deque[Request] = deque()
        self.is_midway = False
        """Whether a request has begun and has not all arrived."""
        self.has_stopped = False
        """Whether it throws away all that comes, as it does after a request past a limit."""
        self._parser = httptools.HttpRequestParser(self)
        self._url = b""
        self._header_list: list[tuple[bytes, bytes]] = []
        self._request: Request | None = None  # whose body is being read
        self._body = bytearray()
        self._stated_length = 0
        self._head_bytes = 0  # parsed since the end of the last head, or the last byte of a body

    def parse_some(self) -> None:
        data = self.unparsed
        if self.has_stopped:
            self.unparsed = b""
        elif len(data) <= PIECE_BYTES and not self._head_bytes:
            self.unparsed = b""
            self._parse(data)
        else:
            self._parse_next(min(PIECE_BYTES, MAX_HEAD_BYTES - self._head_bytes))
            # A body of a stated length takes the parser no time, however long it is.
            if self._request and self._stated_length:
                self._parse_next(self._stated_length - len(self._body))

    def take_expectation(self) -> bool:
        """Whether the client awaits a "100 Continue" for its body. True once for a request."""
        request = self._request
        if request is None or request.http_version != "1.1":
            return False
        return b"100-continue" in request.headers.pop(b"expect", b"").lower()

    def held_bytes(self) -> int:
        held = len(self.unparsed) + sum(map(Request.size, self.requests))
        if self.is_midway:
            held += self._head_bytes + _HEADER_OVERHEAD * len(self._header_list) + len(self._body)
        return held + (self._request.size() if self._request else 0)

    def stop(self) -> None:
        """Lets go of all but the requests that are ready. Whatever comes later is thrown away."""
        if not self.has_stopped:
            self.has_stopped = True
            del self._parser
            self.unparsed = self._url = b""
            self._header_list, self._body, self._request = [], bytearray(), None
            self._head_bytes = 0

    def _parse_next(self, count: int) -> None:
        piece, self.unparsed = self.unparsed[:count], self.unparsed[count:]
        self._parse(piece)

    def _parse(self, piece: bytes) -> None:
        self._head_bytes += len(piece)
        try:
            self._parser.feed_data(piece)
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(piece[upgrade.args[0] :])
        except httptools.HttpParserError:
            self._refuse("Invalid HTTP request.")
        if self._head_bytes >= MAX_HEAD_BYTES:
            self._refuse(f"A request's headers may be at most {MAX_HEAD_BYTES >> 10} KiB.")

    def _refuse(self, reason: str) -> None:
        # It is queued like a request, so that those before it get their replies first.
        if not self.has_stopped:
            self.requests.append(Request(b"", b"", "1.1", {}, False, 0, refusal=reason))
            self.stop()

    def _cut_body_short(self, request: Request) -> None:
        """Passes the request on with no body. The transport then says that it was too long."""
        request.keep_alive = False
        self.requests.append(request)
        self.stop()
        raise _StopParsing

    def _decline_upgrade(self, rest: bytes) -> None:
        """Has the request parsed again without its Upgrade header.

        Java's HttpClient offers HTTP/2 in each request, and httptools would then skip the body.
        """
        parser = self._parser
        headers = [b"%s:%s" % header for header in self._header_list if header[0] != b"upgrade"]
        if len(headers) == len(self._header_list):
            return self._refuse("CONNECT is not supported.")
        version = parser.get_http_version().encode()
        start = b"%s %s HTTP/%s" % (parser.get_method(), self._url, version)
        self.unparsed = b"\r\n".join([start, *headers, b"", rest + self.unparsed])
        self._parser = httptools.HttpRequestParser(self)
        self._url, self._header_list, self._head_bytes = b"", [], 0
        return None

    # The parser calls the methods below.

    def on_message_begin(self) -> None:
        self.is_midway = True

    def on_url(self, part: bytes) -> None:
        self._url += part

    def on_header(self, name: bytes, value: bytes) -> None:
        self._header_list.append((name.lower(), value.rstrip(b" \t")))
        if len(self._header_list) > MAX_HEADERS:
            self._refuse(f"A request may have at most {MAX_HEADERS} headers.")
            raise _StopParsing

    def on_headers_complete(self) -> None:
        parser = self._parser
        if parser.should_upgrade():
            return
        headers, version = by_name(self._header_list), parser.get_http_version()
        keep_alive = version == "1.1" and parser.should_keep_alive()
        self._request = Request(
            parser.get_method(), self._url, version, headers, keep_alive, self._head_bytes
        )
        self._url, self._header_list, self._head_bytes = b"", [], 0
        self._stated_length = int(headers.get(b"content-length", 0))
        if self._stated_length > MAX_BODY_BYTES:
            self._cut_body_short(self._request)

    def on_body(self, part: bytes) -> None:
        self._head_bytes = 0
        self._body += part
        if len(self._body) > MAX_BODY_BYTES and self._request:
            self._cut_body_short(self._request)

    def on_message_complete(self) -> None:
        request = self._request
        if request is None:  # it offers an upgrade
            return
        self._header_list.clear()  # of its trailers
        request.body = bytes(self._body)
        self._body.clear()
        self.requests.append(request)
        self._request, self._head_bytes, self.is_midway = None, 0, False
