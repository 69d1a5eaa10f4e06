"""Ids that are read together, and their answers as they come in."""

import asyncio
from collections.abc import Mapping

from shopql.data.records import Answer

MAX_BATCH_IDS = 1000


class Batch:
    """Answers come in instalments, so that a cached shop never waits for another's SQL."""

    def __init__(self) -> None:
        self.missing: set[int] = set()
        self.answers: dict[int, Answer] = {}
        self._loop = asyncio.get_running_loop()
        self._waiters: list[asyncio.Future[None]] = []

    def answer(self, answers: Mapping[int, Answer]) -> None:
        if not answers:
            return
        self.answers.update(answers)
        self.missing.difference_update(answers)
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)
        self._waiters.clear()

    def more_answers(self) -> asyncio.Future[None]:
        # A future each: cancelling one request then cancels nothing that others share.
        waiter = self._loop.create_future()
        self._waiters.append(waiter)
        return waiter
