"""Lists that leave out an item that fails, which is the one place where we depart from GraphQL.

By the specification, an item that fails and cannot be null nulls its whole list, and so on upwards.
A list field that is declared with `metadata={LEAVE_OUT_FAILED_ITEMS: True}` is instead executed
as if its items could be null. Those that came out null are then removed, and their errors stay.
"""

from collections.abc import Iterable
from itertools import accumulate
from typing import Any


def leave_out_failed_items(
    items: list[Any], path: list[Any], error_paths: Iterable[list[Any] | None]
) -> None:
    """Removes the nulls from the list at `path`, and corrects the errors' paths to match.

    The error of an item that is removed comes to point at the list itself.
    """
    kept = [item is not None for item in items]
    if all(kept):
        return
    depth, new_indexes = len(path), list(accumulate(kept, initial=0))
    for error_path in error_paths:
        if error_path and len(error_path) > depth and error_path[:depth] == path:
            if kept[error_path[depth]]:
                error_path[depth] = new_indexes[error_path[depth]]
            else:
                del error_path[depth:]
    items[:] = [item for item in items if item is not None]
