"""The logger, and ways to log a lasting fault without a line for each request that meets it."""

import logging
import math
import re
import time
from dataclasses import dataclass

REPEAT_SECONDS = 60
MAX_LINES = 20  # in that time

logger = logging.getLogger("shopql")


@dataclass
class Outage:
    """Whether something is out of order. Logs `begun` when that begins, and `ended` at its end."""

    begun: str
    ended: str
    active: bool = False

    def begin(self, cause: str) -> None:
        if not self.active:
            self.active = True
            logger.warning("%s (%s)", self.begun, cause)

    def end(self) -> None:
        if self.active:
            self.active = False
            logger.info(self.ended)


class SparseLog:
    """Logs each message once a minute, for faults whose end cannot be seen."""

    def __init__(self) -> None:
        self._logged: set[str] = set()
        self._forget_at = -math.inf

    def error(self, message: str) -> None:
        if (now := time.monotonic()) >= self._forget_at:
            self._logged.clear()
            self._forget_at = now + REPEAT_SECONDS
        # Messages that differ only in a number, such as an id, tell of the same fault.
        fault = re.sub(r"\d+", "", message)
        if fault not in self._logged and len(self._logged) < MAX_LINES:
            self._logged.add(fault)
            logger.error("%s", message)


def one_line(error: BaseException) -> str:
    """One line on a driver's error, without the statement that SQLAlchemy appends to it."""
    error = getattr(error, "orig", None) or error
    if isinstance(error, TimeoutError):
        return "no answer in time"
    return str(error).partition("\n")[0] or type(error).__name__
