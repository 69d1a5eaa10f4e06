"""Leaving a future behind."""

import asyncio


def give_up(awaitable: object) -> None:
    """Cancels it if it can be, and otherwise keeps asyncio from logging its error as overlooked."""
    was_cancelled = hasattr(awaitable, "cancel") and awaitable.cancel()
    if isinstance(awaitable, asyncio.Future) and not was_cancelled and not awaitable.cancelled():
        awaitable.exception()
