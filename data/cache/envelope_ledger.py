"""What a process has seen of envelopes, and done to them. `sync/envelopes.py` acts on it."""

import asyncio
from collections import OrderedDict
from collections.abc import Iterable

MAX_DELETED = 200_000


class EnvelopeLedger:
    def __init__(self) -> None:
        self.any_seen = False
        """Whether a service keeps envelopes here. If so, cold keys are filled in both forms."""
        self.to_refresh: asyncio.Queue[list[int]] = asyncio.Queue()
        """The ids of envelopes that may have to be filled again."""
        self.deleted: OrderedDict[int, None] = OrderedDict()
        """The latest ids whose envelopes this process deleted, because their rows were gone."""

    def note_marked_stale(self, ids: list[int]) -> None:
        if ids:
            self.any_seen = True
            self.to_refresh.put_nowait(ids)

    def note_deleted(self, ids: Iterable[int]) -> None:
        if new := [i for i in ids if i not in self.deleted]:
            self.deleted.update(dict.fromkeys(new))
            while len(self.deleted) > MAX_DELETED:
                self.deleted.popitem(last=False)
            # They get one more look, as a row may have come back since it was found missing.
            self.to_refresh.put_nowait(new)
