"""Starting a coroutine at once, and making a task for it only if it has to wait.

Python has this from 3.12 on, as `asyncio.Task(eager_start=True)`, but still makes the task.
"""

import asyncio
from collections.abc import Coroutine
from typing import Any


def start_eagerly(coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None] | None:
    """Returns None if it ran to its end. Until it first waits, it has no current task."""
    try:
        waiting_for = coroutine.send(None)
    except StopIteration:
        return None
    return asyncio.create_task(_Begun(coroutine, waiting_for))


class _Begun(Coroutine[Any, Any, None]):
    """A coroutine that has had its first step. The task's own first step gets what that gave."""

    def __init__(self, coroutine: Coroutine[Any, Any, None], waiting_for: Any) -> None:
        self._coroutine = coroutine
        self._first = [waiting_for]

    def send(self, value: Any) -> Any:
        if not self._first:
            return self._coroutine.send(value)
        return self._first.pop()

    def throw(self, error: Any, *_: Any) -> Any:
        self._first.clear()
        try:
            return self._coroutine.throw(error)
        finally:
            del error  # a cycle through its traceback would keep all that the coroutine held

    def close(self) -> None:
        self._coroutine.close()

    def __await__(self) -> Any:
        raise TypeError("Only a task can run it.")
