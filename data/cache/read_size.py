"""How much may be read at once, judged by the values that a worker has lately met."""

import math
import time
from collections.abc import Collection

from shopql.data.cache.scripts import MAX_VALUE_BYTES

MAX_BATCH_IDS = 1000
BYTES_PER_READ = 3 * 10**6
TELLING_BYTES = 300_000
"""A read of less than this says little about the size of the other shops."""
REMEMBER_SECONDS = 600


class ReadSize:
    """No one knows how large shops are before they are read, so each read learns from the last."""

    def __init__(self) -> None:
        self.ids = MAX_BATCH_IDS
        """How many ids one read may have. It is fewer after a read of many large shops."""
        self._fewer_ids_until = self._oversized_until = -math.inf

    @property
    def expects_oversized(self) -> bool:
        """Whether Redis lately held a value that is too large to be fetched at all."""
        return time.monotonic() < self._oversized_until

    @property
    def expects_large_shops(self) -> bool:
        return self.ids < MAX_BATCH_IDS

    def note_oversized(self) -> None:
        self._oversized_until = time.monotonic() + REMEMBER_SECONDS

    def note(self, values: Collection[bytes]) -> None:
        """Learns from the values that one call has read from Redis, or written to it."""
        now, total = time.monotonic(), sum(map(len, values))
        if now >= self._fewer_ids_until:
            self.ids = MAX_BATCH_IDS
        if total > MAX_VALUE_BYTES and max(map(len, values)) > MAX_VALUE_BYTES:
            self.note_oversized()
        elif total > TELLING_BYTES:
            fitting = len(values) * BYTES_PER_READ // total
            if fitting <= self.ids:
                self.ids, self._fewer_ids_until = fitting, now + REMEMBER_SECONDS
