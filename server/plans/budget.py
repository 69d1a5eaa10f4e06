"""What one HTTP request may cost."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import thread_time

MAX_TOKENS = 20_000
MAX_DEPTH = 15
MAX_MUTATIONS = 20
MAX_FIELDS = 500_000
MAX_REPLY_BYTES = 64 * 2**20
MAX_SECONDS = 1.6


class OverBudget(BaseException):
    """Refuses the whole request.

    It is not an Exception, because an executor would catch that and fail just one field.
    """


class Budget:
    """What is left for one request to spend. Each method raises OverBudget past its limit."""

    __slots__ = (
        "_last_look",
        "_processor_time",
        "bytes",
        "documents",
        "fields",
        "mutations",
        "seconds",
        "tokens",
    )

    def __init__(self, processor_time: Callable[[], float] = thread_time) -> None:
        self._processor_time = processor_time
        self.tokens = MAX_TOKENS
        self.mutations = MAX_MUTATIONS
        self.fields = MAX_FIELDS
        self.bytes = MAX_REPLY_BYTES
        self.seconds = MAX_SECONDS
        self.documents: set[str] = set()
        self._last_look: float | None = None

    def spend_document(self, text: str, tokens: int) -> None:
        self.documents.add(text)
        self.tokens -= tokens
        if self.tokens < 0:
            raise too_many_tokens()

    def spend_mutations(self, count: int) -> None:
        self.mutations -= count
        if self.mutations < 0:
            raise OverBudget(f"A request may hold at most {MAX_MUTATIONS} mutations.")

    def spend_reply(self, fields: int, size: int) -> None:
        self.fields -= fields
        self.bytes -= size
        if self.fields < 0:
            raise OverBudget(f"A reply may hold at most {MAX_FIELDS:,} fields.")
        if self.bytes < 0:
            self.check_room(0)

    def check_room(self, size: int) -> None:
        if size > self.bytes:
            raise OverBudget(f"A reply may be at most {MAX_REPLY_BYTES >> 20} MiB.")

    def look_at_clock(self) -> None:
        """Spends the processor time since the last look, and raises if none is left.

        Nothing can interrupt Python safely in every thread, so all long work calls this often.
        """
        now = self._processor_time()
        if self._last_look is None:
            # Once this request gives way, the time that passes is that of other requests.
            asyncio.get_running_loop().call_soon(self._forget_look)
        else:
            self.seconds -= now - self._last_look
        self._last_look = now
        if self.seconds <= 0:
            raise OverBudget(f"A request may take at most {MAX_SECONDS} s of processor time.")

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Spends all the time that the block takes, which must not await anything."""
        was_looking = self._last_look is not None
        if not was_looking:
            self._last_look = self._processor_time()
        try:
            self.look_at_clock()
            yield
        finally:
            now = self._processor_time()
            self.seconds -= now - (self._last_look or 0)
            self._last_look = now if was_looking else None

    def _forget_look(self) -> None:
        self._last_look = None


def too_many_tokens() -> OverBudget:
    return OverBudget(f"A request's documents may hold at most {MAX_TOKENS:,} tokens in all.")
