import asyncio
import time

from shopql.data.util.clock import Clock


class ManualClock(Clock):
    """Stands still until a test calls `advance`."""

    def __init__(self):
        self._elapsed = 1000.0
        self._started = time.time()
        self._moved = asyncio.Event()
        self._asleep = asyncio.Event()

    def monotonic(self):
        return self._elapsed

    def time(self):
        return self._started + self._elapsed - 1000

    async def sleep(self, seconds):
        wake_at = self._elapsed + seconds
        while self._elapsed < wake_at:
            self._asleep.set()
            await self._moved.wait()

    async def until_asleep(self):
        """Returns once something sleeps on this clock, and so has done its work for now."""
        await self._asleep.wait()

    def advance(self, seconds):
        self._elapsed += seconds
        self._asleep.clear()
        self._moved.set()
        self._moved = asyncio.Event()
