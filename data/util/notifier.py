"""Waiting until a condition holds, without asking again and again."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress


class Notifier:
    """Whoever changes some state calls `notify`, and those who wait then look at it again."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def notify(self) -> None:
        self._event.set()
        self._event.clear()

    def wait(self) -> Awaitable[object]:
        """Until the next `notify`."""
        return self._event.wait()

    async def wait_until(self, condition: Callable[[], bool], seconds: float | None) -> bool:
        """Returns whether `condition` holds after at most `seconds`, which None makes endless."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():
                    await self.wait()
        return condition()
