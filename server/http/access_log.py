"""The line that `--access-log` writes for each request.

A token may be in any header, the query string or the body, so none of these is logged.
"""

import logging
from urllib.parse import quote, unquote_to_bytes

import httptools

from shopql.server.http.request_reader import Request

MAX_PATH_BYTES = 200

logger = logging.getLogger("shopql.access")


def log_request(token: bytes, client: str, request: Request, status: int, seconds: float) -> None:
    """The write token is given so that it can be kept out of the log."""
    fields = {
        "client": client,
        "method": quote(request.method) or "-",
        "path": _safe_path(request.url, token),
        "status": status,
        "ms": round(1000 * seconds, 1),
    }
    line = "%(client)s %(method)s %(path)s %(status)d %(ms).1f ms"
    logger.info(line, fields, extra={"request": fields})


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
