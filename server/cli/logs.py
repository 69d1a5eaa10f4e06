"""What `shopql serve` logs, and in which form."""

import json
import logging
import logging.config
from datetime import UTC, datetime

logger = logging.getLogger("shopql")


def configure(log_format: str) -> None:
    formatters = {
        "text": {"format": "%(asctime)s %(levelname)s %(message)s"},
        "json": {"()": _JsonFormatter},
    }
    logging.config.dictConfig(
        {
            "version": 1,
            "disable_existing_loggers": False,
            "formatters": formatters,
            "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": log_format}},
            "root": {"handlers": ["stderr"], "level": "WARNING"},
            "loggers": {
                "shopql": {"level": "INFO"},
                # These would log a traceback for each connection that an outage breaks.
                "redis": {"level": "CRITICAL"},
                "asyncmy": {"level": "ERROR"},
                "psycopg": {"level": "ERROR"},
            },
        }
    )
    logging.captureWarnings(True)


def announce(text: str, log_format: str) -> None:
    """Tells the person who started the server. Where a program reads the output, it is logged."""
    if log_format == "json":
        logger.info("%s", text)
    else:
        print(text, flush=True)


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
