from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def pages_of(items: Iterable[T], size: int = 1000) -> Iterator[list[T]]:
    """The usual size is well within every database's limit on the parameters of a statement."""
    remaining = iter(items)
    while page := list(islice(remaining, size)):
        yield page
