"""What one HTTP request may cost."""

from dataclasses import dataclass

from shopql.server.plans.pacing.room import MAX_IDLE_IN_ROOM_SECONDS
from shopql.server.plans.pacing.work import Work

MAX_TOKENS = 20_000
MAX_LINES = 30_000
MAX_DEPTH = 15
MAX_MUTATIONS = 100
MAX_FIELDS = 500_000
MAX_REPLY_BYTES = 64 * 2**20
MAX_SECONDS = 1.6

# Past either of these a request is large, and goes on only in the room. See `pacing/`.
LARGE_VALUES = 30_000
LARGE_BYTES = 2**20
# While this many large requests wait, each holding that much, the next two count as large already.
MANY_LARGE_REQUESTS = 32
SMALL_VALUES = 2000
SMALL_BYTES = 2**16


class OverBudget(BaseException):
    """Refuses the whole request.

    It is not an Exception, because an executor would catch that and fail just one field.
    """


@dataclass(slots=True, eq=False)
class Budget(Work):
    """What is left for one request to spend. Each method raises OverBudget past its limit."""

    tokens: int = MAX_TOKENS
    mutations: int = MAX_MUTATIONS
    fields: int = MAX_FIELDS
    bytes: int = MAX_REPLY_BYTES
    borrowed_bytes: int = 0
    """Of those spent, the bytes that the reply so far only refers to, as others keep them."""
    documents: tuple[str, ...] = ()
    """Those whose tokens are paid for. A batch pays only once for a document that it repeats."""
    # The reply's size needs no closer look until what is left falls below one of these.
    _fields_mark: int = MAX_FIELDS - SMALL_VALUES
    _bytes_mark: int = MAX_REPLY_BYTES - SMALL_BYTES

    def spend_document(self, text: str, tokens: int) -> None:
        self.documents += (text,)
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
        if self.fields < self._fields_mark or self.bytes < self._bytes_mark:
            self._check_reply()

    def hold(self, values: int, size: int) -> None:
        """Notes that the request holds so many values and bytes, which may make it large."""
        is_crowded = self.pacer.room.large_requests >= MANY_LARGE_REQUESTS
        most_values = SMALL_VALUES if is_crowded else LARGE_VALUES
        most_bytes = SMALL_BYTES if is_crowded else LARGE_BYTES
        if values > most_values or size > most_bytes:
            self.become_large()

    def check_bytes_left(self, size: int) -> None:
        if size > self.bytes:
            raise OverBudget(f"A reply may be at most {MAX_REPLY_BYTES >> 20} MiB.")

    def check_time(self) -> None:
        if self.seconds >= MAX_SECONDS:
            raise OverBudget(f"A request may take at most {MAX_SECONDS} s of processor time.")
        if self.is_evicted:
            raise OverBudget(
                f"A large request may wait for data for at most {MAX_IDLE_IN_ROOM_SECONDS} s "
                "while other large requests wait for it."
            )

    def _check_reply(self) -> None:
        if self.fields < 0:
            raise OverBudget(f"A reply may hold at most {MAX_FIELDS:,} fields.")
        self.check_bytes_left(0)
        self.hold(MAX_FIELDS - self.fields, MAX_REPLY_BYTES - self.bytes)
        self._fields_mark = max(0, self.fields - SMALL_VALUES)
        self._bytes_mark = max(0, self.bytes - SMALL_BYTES)


def too_many_tokens() -> OverBudget:
    return OverBudget(f"A request's documents may hold at most {MAX_TOKENS:,} tokens in all.")
