"""What `shopql serve` logs, and in which form."""

import json
import logging
from datetime import UTC, datetime
from urllib.parse import quote, unquote_to_bytes

import httptools

MAX_PATH_BYTES = 200  # in the access log

logger = logging.getLogger("shopql")
access_logger = logging.getLogger("shopql.access")


def configure(log_format: str) -> None:
    handler = logging.StreamHandler()
    as_text = logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    handler.setFormatter(_JsonFormatter() if log_format == "json" else as_text)
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logger.setLevel(logging.INFO)
    # These would log a traceback for each connection that an outage breaks.
    for name, level in {"redis": "CRITICAL", "asyncmy": "ERROR", "psycopg": "ERROR"}.items():
        logging.getLogger(name).setLevel(level)
    logging.captureWarnings(True)


def log_request(
    token: bytes, client: str, method: bytes, url: bytes, status: int, seconds: float
) -> None:
    """For `--access-log`. The write token is given so that it can be kept out of the log.

    A token may be in any header, the query string or the body, so none of these is logged.
    """
    fields = {
        "client": client,
        "method": quote(method) or "-",
        "path": _safe_path(url, token),
        "status": status,
        "ms": round(1000 * seconds, 1),
    }
    line = "%(client)s %(method)s %(path)s %(status)d %(ms).1f ms"
    access_logger.info(line, fields, extra={"request": fields})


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


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
            **getattr(record, "request", {}),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)
