"""A running count on standard error: rewritten in place on a terminal, seldom in a log."""

import sys
from time import monotonic
from typing import Self


class Progress:
    def __init__(self, unit: str) -> None:
        self._unit = unit
        self._in_place = sys.stderr.isatty()
        self._pause = 0.1 if self._in_place else 2
        self._next = monotonic() + self._pause

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._in_place:
            print("\x1b[K", end="", file=sys.stderr, flush=True)

    def show(self, count: int, unit: str | None = None) -> None:
        if monotonic() >= self._next:
            self._next = monotonic() + self._pause
            end = "\x1b[K\r" if self._in_place else "\n"
            print(f"{count:,} {unit or self._unit} so far", end=end, file=sys.stderr, flush=True)
