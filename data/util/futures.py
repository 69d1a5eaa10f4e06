"""Awaiting work without a task for it, and leaving a future behind."""

import asyncio
from collections.abc import Awaitable, Callable, Generator
from typing import Any, Generic, TypeVar

import msgspec

T = TypeVar("T")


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
