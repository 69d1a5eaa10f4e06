"""Whether something is out of order, with one log line when that begins and one when it ends."""

import logging

logger = logging.getLogger("shopql")


class Outage:
    def __init__(self, begun: str, ended: str) -> None:
        self.active = False
        self._begun = begun
        self._ended = ended

    def begin(self, cause: str) -> None:
        if not self.active:
            self.active = True
            logger.warning("%s (%s)", self._begun, cause)

    def end(self) -> None:
        if self.active:
            self.active = False
            logger.info(self._ended)


def one_line(error: BaseException) -> str:
    """One line on a driver's error, without the statement that SQLAlchemy appends."""
    error = getattr(error, "orig", None) or error
    if isinstance(error, TimeoutError):
        return "no answer in time"
    return str(error).partition("\n")[0] or type(error).__name__
