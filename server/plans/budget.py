"""What one HTTP request may cost."""

from dataclasses import dataclass

from shopql.resolvers.errors import RequestOverLimit
from shopql.server.scheduling.job import MAX_IDLE_SECONDS, Job

# These are the limits that docs/api.md gives.
MAX_TOKENS = 20_000
MAX_LINES = 30_000
MAX_DEPTH = 15
MAX_MUTATIONS = 100
MAX_FIELDS = 500_000
MAX_REPLY_BYTES = 64 * 2**20
MAX_SECONDS = 1.6

# Past either of these a request is large, and needs the lock for large jobs. See `scheduling/`.
LARGE_VALUES = 30_000
LARGE_BYTES = 2**20


@dataclass(slots=True, eq=False)
class Budget(Job):
    """What is left for one request to spend. Each method raises RequestOverLimit past its limit."""

    tokens: int = MAX_TOKENS
    mutations: int = MAX_MUTATIONS
    fields: int = MAX_FIELDS
    bytes: int = MAX_REPLY_BYTES
    borrowed_bytes: int = 0
    """Of those spent, the bytes that the reply so far only refers to, as others keep them."""
    documents: tuple[str, ...] = ()
    """Those whose tokens are paid for. A batch pays only once for a document that it repeats."""

    def spend_document(self, text: str, tokens: int) -> None:
        self.documents += (text,)
        self.tokens -= tokens
        if self.tokens < 0:
            raise RequestOverLimit(
                f"A request's documents may hold at most {MAX_TOKENS:,} tokens in all."
            )

    def spend_mutations(self, count: int) -> None:
        self.mutations -= count
        if self.mutations < 0:
            raise RequestOverLimit(f"A request may hold at most {MAX_MUTATIONS} mutations.")

    def spend_reply(self, fields: int, size: int) -> None:
        self.fields -= fields
        self.bytes -= size
        if self.fields < MAX_FIELDS - LARGE_VALUES or self.bytes < MAX_REPLY_BYTES - LARGE_BYTES:
            if self.fields < 0:
                raise RequestOverLimit(f"A reply may hold at most {MAX_FIELDS:,} fields.")
            self.check_bytes_left(0)
            self.become_large()

    def check_bytes_left(self, size: int) -> None:
        if size > self.bytes:
            raise RequestOverLimit(f"A reply may be at most {MAX_REPLY_BYTES >> 20} MiB.")

    def check_time(self) -> None:
        if self.seconds >= MAX_SECONDS:
            raise RequestOverLimit(f"A request may take at most {MAX_SECONDS} s of processor time.")
        if self.is_evicted:
            raise RequestOverLimit(
                f"A large request may wait for data for at most {MAX_IDLE_SECONDS} s "
                "while other large requests wait for it."
            )
