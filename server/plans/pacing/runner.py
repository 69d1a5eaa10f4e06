"""The greenlet in which a checkpoint can pause."""

from collections.abc import Callable
from typing import Any

from greenlet import getcurrent, greenlet  # type: ignore[import-untyped]


class Runner(greenlet):  # type: ignore[misc]
    """Makes one call each time that it is switched to. It is used again, as making one is slow."""

    step: tuple[Callable[[Any], Any], Any] | None = None
    """The function that it is calling, and the argument. None once that call has ended."""
    outcome: Any = None
    """What the call returned or raised. A coroutine's end is a StopIteration."""

    @staticmethod
    def run(_: None) -> None:
        # No variable here refers to the runner, which could then never be freed.
        while True:
            getcurrent().take_step()
            getcurrent().parent.switch()

    def take_step(self) -> None:
        assert self.step is not None
        try:
            self.outcome = self.step[0](self.step[1])
        except BaseException as error:
            self.outcome = error
        self.step = None
