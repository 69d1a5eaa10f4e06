"""What one HTTP request may cost."""

import asyncio
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from time import thread_time

MAX_TOKENS = 20_000
MAX_DEPTH = 15
MAX_MUTATIONS = 20
MAX_FIELDS = 500_000
MAX_REPLY_BYTES = 64 * 2**20
MAX_SECONDS = 1.6


class OverBudget(BaseException):
    """Refuses the whole request. Not an Exception, which would fail just one field."""


class Budget:
    __slots__ = ("_last_look", "bytes", "documents", "fields", "mutations", "seconds", "tokens")

    def __init__(self) -> None:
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
        """Spends the processor time since the last look, unless other requests ran in between."""
        now = thread_time()
        if self._last_look is None:
            asyncio.get_running_loop().call_soon(self._forget_look)
        else:
            self.seconds -= now - self._last_look
        self._last_look = now
        if self.seconds <= 0:
            raise _too_slow()

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Interrupts the block when the time is spent. For pure work, in the main thread.

        Some of graphql-core's validation rules take quadratic time, and it has no hook to stop one.
        """

        def interrupt(*_: object) -> None:
            if running:
                raise _too_slow()

        if self.seconds <= 0:
            raise _too_slow()
        running, begun = True, thread_time()
        signal.signal(signal.SIGVTALRM, interrupt)
        signal.setitimer(signal.ITIMER_VIRTUAL, self.seconds, 0.05)
        try:
            yield
        finally:
            running = False
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            self.seconds -= thread_time() - begun

    def _forget_look(self) -> None:
        self._last_look = None


def too_many_tokens() -> OverBudget:
    return OverBudget(f"A request's documents may hold at most {MAX_TOKENS:,} tokens in all.")


def _too_slow() -> OverBudget:
    return OverBudget(f"A request may take at most {MAX_SECONDS} s of processor time.")
