"""Waiting for something that happens again and again."""

import asyncio
from collections.abc import Callable
from contextlib import suppress


class Pulse:
    def __init__(self) -> None:
        self._next = asyncio.Event()

    def fire(self) -> None:
        self._next.set()
        self._next = asyncio.Event()

    async def until(self, condition: Callable[[], bool], seconds: float) -> bool:
        """Tests `condition` at each pulse, for at most `seconds`, and returns how it ended."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():
                    await self._next.wait()
        return condition()
