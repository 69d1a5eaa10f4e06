"""The protocol that `--access-log` uses. It is a subclass so that others pay nothing for it.

A token may be in any header, the query string or the body, so none of these is logged.
"""

import logging
from time import perf_counter
from typing import Any
from urllib.parse import quote, unquote_to_bytes

import httptools

from shopql.server.http.http_protocol import ApiProtocol
from shopql.server.http.request_reader import Request

CLIENT_LEFT = 499  # as nginx logs it
MAX_PATH_BYTES = 200

logger = logging.getLogger("shopql.access")


class LoggingProtocol(ApiProtocol):
    __slots__ = ("_unanswered", "_write_token")

    def __init__(self, *arguments: Any, write_token: bytes) -> None:
        """The token is given so that it can be kept out of the log."""
        super().__init__(*arguments)
        self._write_token = write_token
        self._unanswered: tuple[str, str, float] | None = None

    def answer(self, request: Request) -> None:
        path = _safe_path(request.url, self._write_token)
        self._unanswered = quote(request.method) or "-", path, perf_counter()
        super().answer(request)

    def connection_lost(self, exc: Exception | None) -> None:
        self._log(CLIENT_LEFT)
        super().connection_lost(exc)

    def _head(self, status: int, headers: list[tuple[bytes, bytes]]) -> list[bytes]:
        self._log(status)
        return super()._head(status, headers)

    def _log(self, status: int) -> None:
        if self._unanswered:
            (method, path, begun), self._unanswered = self._unanswered, None
            request = {
                "client": (self.transport.get_extra_info("peername") or "-")[0],
                "method": method,
                "path": path,
                "status": status,
                "ms": round(1000 * (perf_counter() - begun), 1),
            }
            line = "%(client)s %(method)s %(path)s %(status)d %(ms).1f ms"
            logger.info(line, request, extra={"request": request})


def _safe_path(url: bytes, token: bytes) -> str:
    """Percent-encoded, so that it cannot end a line, forge a field or command a terminal."""
    try:
        raw_path = httptools.parse_url(url).path or b"/"
    except httptools.HttpParserInvalidURLError:
        return "-"
    # Decoding is slow, so only what may be shown is decoded, and enough more for a whole token.
    # A byte takes three at most when it is encoded.
    raw_path = raw_path[: 3 * (MAX_PATH_BYTES + len(token))]
    path = unquote_to_bytes(raw_path)
    if token and (token in path or token in raw_path):
        return "(hidden)"
    return quote(path[:MAX_PATH_BYTES])
