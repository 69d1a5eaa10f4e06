"""A timeout and a sleep that never end too early, as asyncio's own may."""

import asyncio
import time
from typing import Any

TICK = 0.025  # seconds


class Deadline:
    """`async with Deadline(seconds)` raises TimeoutError, like `asyncio.timeout`.

    A plain timeout also runs while this process is too busy to read its sockets. It can then
    expire with the reply already waiting, and a healthy server would be taken for a dead one.

    So the time is counted in short ticks. A tick that fires on time counts in full. One that fires
    late shows that the event loop was held up, and counts as only a fifth of a tick. It has to
    count for something, or a process that is always busy would never time out.
    """

    def __init__(self, seconds: float) -> None:
        self._left = seconds
        self._timeout = asyncio.timeout(None)
        self._loop = asyncio.get_running_loop()

    async def __aenter__(self) -> None:
        await self._timeout.__aenter__()
        self._schedule()

    async def __aexit__(self, *failure: Any) -> None:
        self._timer.cancel()
        await self._timeout.__aexit__(*failure)

    def _schedule(self) -> None:
        self._timer = self._loop.call_later(TICK, self._tick, self._loop.time())

    def _tick(self, scheduled: float) -> None:
        elapsed = self._loop.time() - scheduled
        self._left -= elapsed if elapsed < 2 * TICK else TICK / 5
        if self._left > 0:
            self._schedule()
        else:
            self._timeout.reschedule(0)  # a time in the past, so it expires at once


async def sleep_at_least(seconds: float) -> None:
    """For a wait that a promise rests on, as a plain sleep may end a little early."""
    done = time.monotonic() + seconds
    while (left := done - time.monotonic()) > 0:
        await asyncio.sleep(max(left, 0.001))
