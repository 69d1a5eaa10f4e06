"""What becomes of work whose caller is cancelled, as happens whenever a client leaves."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Generator
from typing import Any, Generic, TypeVar

import msgspec

T = TypeVar("T")


class Tasks:
    """A set of tasks, each of which runs to its end even if whoever started it is cancelled."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()  # asyncio itself holds tasks only weakly

    def __len__(self) -> int:
        return len(self._running)

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._forget)
        return task

    async def run(
        self, work: Coroutine[Any, Any, T], release: asyncio.Semaphore | None = None
    ) -> T:
        """The result of `work`. A semaphore that the caller has acquired for it is released when
        the work ends, and not when the caller leaves.
        """
        task = self.start(work)
        if release is not None:
            task.add_done_callback(lambda _: release.release())
        return await asyncio.shield(task)

    async def finish(self, seconds: float | None = None) -> None:
        """Waits for the tasks that are running now, for at most so long."""
        if self._running:
            await asyncio.wait(self._running, timeout=seconds)

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._running.remove(task)
        give_up(task)  # it has ended, but its caller may have left without looking at its error


class SingleFlight(Generic[T]):
    """Makes one call at a time, and lets many callers share its result or its error.

    Those who ask while a call is running share the next one. So nobody is given what was read
    before they asked.
    """

    def __init__(self, call: Callable[[], Awaitable[T]]) -> None:
        self._call = call
        self._calling = asyncio.Lock()
        self._tasks = Tasks()
        self._next: asyncio.Task[T] | None = None

    async def run(self) -> T:
        self._next = self._next or self._tasks.start(self._call_next())
        return await asyncio.shield(self._next)

    async def _call_next(self) -> T:
        async with self._calling:
            self._next = None
            return await self._call()


class Later(msgspec.Struct, Generic[T]):
    """What `call` gives, which is called only when this is awaited.

    A resolver returns this in place of a coroutine, for which the executor would make a task.
    """

    call: Callable[[], Awaitable[T]]
    begun: object = None
    """What `call` will await that is already under way."""

    def __await__(self) -> Generator[Any, None, T]:
        return self.call().__await__()

    def cancel(self) -> None:
        give_up(self.begun)


def give_up(awaitable: object) -> None:
    """Cancels it if it can be, and otherwise keeps asyncio from logging its error as overlooked."""
    was_cancelled = hasattr(awaitable, "cancel") and awaitable.cancel()
    if isinstance(awaitable, asyncio.Future) and not was_cancelled and not awaitable.cancelled():
        awaitable.exception()
