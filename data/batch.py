"""Ids that are read together, and their answers as they come in."""

from collections.abc import Collection, Mapping

from shopql.data.errors import Unavailable
from shopql.data.records import Answer
from shopql.data.util.notifier import Notifier


class Batch:
    """Several requests may share a batch, and each waits only for its own ids.

    The reader answers in steps: first what Redis knows, and later what SQL does. So a request for
    a cached shop never waits for another request's SQL.
    """

    def __init__(self) -> None:
        self.missing: set[int] = set()
        self.answers: dict[int, Answer] = {}
        self.fallbacks: Mapping[int, Answer] = {}
        """What to answer for some of the missing ids, should the database be unavailable."""
        self._answered = Notifier()

    def answer(self, answers: Mapping[int, Answer]) -> None:
        if answers:
            self.answers.update(answers)
            self.missing.difference_update(answers)
            self._answered.notify()

    def answer_from_sql(self, answers: Mapping[int, Answer]) -> None:
        unavailable = (i for i in self.fallbacks if isinstance(answers.get(i), Unavailable))
        self.answer({**answers, **{i: self.fallbacks[i] for i in unavailable}})

    async def wait_for(self, ids: Collection[int]) -> dict[int, Answer]:
        """All the answers so far, once these ids are among them."""
        while self.missing and not self.missing.isdisjoint(ids):
            await self._answered.wait()
        return self.answers
