"""What `shopql serve` logs, and in which form."""

import json
import logging
from datetime import UTC, datetime
from urllib.parse import quote, unquote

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


def log_request(token: str, client: str, method: bytes, path: str, status: int, ms: float) -> None:
    """For `--access-log`. The write token is given so that it can be kept out of the log.

    A token may be in any header, the query string or the body, so none of these is logged. The
    path is percent-encoded, so that it cannot end a line, forge a field or command a terminal.
    """
    has_token = token and (token in path or unquote(token) in path)
    fields = {
        "client": client,
        "method": quote(method) or "-",
        "path": "(hidden)" if has_token else quote(path.encode()[:MAX_PATH_BYTES]),
        "status": status,
        "ms": round(ms, 1),
    }
    line = "%(client)s %(method)s %(path)s %(status)d %(ms).1f ms"
    access_logger.info(line, fields, extra={"request": fields})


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
