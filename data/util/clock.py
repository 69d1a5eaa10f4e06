"""The time, as an object that is passed in, so that a test can move it instead of sleeping."""

import asyncio
import time
from collections.abc import Callable


class Clock:
    monotonic: Callable[[], float] = staticmethod(time.monotonic)
    """Seconds that never go back. Only the difference of two readings means anything."""

    def time(self) -> float:
        """Seconds since 1970, for comparing with what other programs and hosts wrote."""
        return time.time()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def sleep_at_least(self, seconds: float) -> None:
        """For a wait that a promise rests on, as a plain sleep may end a little early."""
        done = self.monotonic() + seconds
        while (left := done - self.monotonic()) > 0:
            await self.sleep(max(left, 0.001))


SYSTEM_CLOCK = Clock()
