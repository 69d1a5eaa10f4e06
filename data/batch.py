"""Ids that are read together, and their answers as they come in."""

from collections.abc import Collection, Mapping

from shopql.data.records import Answer, Shop
from shopql.data.util.notifier import Notifier


class Batch:
    """Several requests may share a batch, and each waits only for its own ids.

    The reader answers in steps: first what Redis knows, and later what SQL does. So a request for
    a cached shop never waits for another request's SQL.
    """

    def __init__(self) -> None:
        self.missing: set[int] = set()
        self.answers: dict[int, Answer] = {}
        self.fallbacks: Mapping[int, Shop | None] = {}
        """What to answer for some of the missing ids, should the database be unavailable."""
        self._answered = Notifier()

    def answer(self, answers: Mapping[int, Answer]) -> None:
        if answers:
            self.answers.update(answers)
            self.missing.difference_update(answers)
            self._answered.notify()

    async def wait_for(self, ids: Collection[int]) -> dict[int, Answer]:
        """All the answers so far, once these ids are among them."""
        while self.missing and not self.missing.isdisjoint(ids):
            await self._answered.wait()
        return self.answers
