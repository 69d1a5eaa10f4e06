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


SYSTEM_CLOCK = Clock()
