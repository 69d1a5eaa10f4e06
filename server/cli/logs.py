"""What `shopql serve` logs, and in which form."""

import json
import logging
from datetime import UTC, datetime

logger = logging.getLogger("shopql")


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
