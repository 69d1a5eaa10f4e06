"""A worker's queue of searches, which wait for a current index and for their turn in it."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from shopql.data.errors import BadInput, Unavailable
from shopql.data.hiding import require_usable
from shopql.data.metrics import Metrics
from shopql.data.search.criteria import Found, Question
from shopql.data.search.freshness import Freshness
from shopql.data.search.indexer import Build
from shopql.data.search.messages import Call
from shopql.data.search.process import IndexLost
from shopql.data.sql.reads.store import Store
from shopql.data.sync.shop_types import ShopTypes
from shopql.data.util.tasks import Tasks

MAX_WAITING = 1000
IN_PROCESS_AT_ONCE = 2
"""One is answered while the next is on its way. With more, changes would queue behind them."""

_TOO_MANY = "Too many searches are waiting."


class Search:
    def __init__(
        self, freshness: Freshness, types: ShopTypes, store: Store, metrics: Metrics
    ) -> None:
        self.has_built = freshness.indexer.has_built
        self._freshness = freshness
        self._types = types
        self._store = store
        self._metrics = metrics
        self._waiting = 0
        self._slots = asyncio.Semaphore(IN_PROCESS_AT_ONCE)
        self._questions = Tasks()

    async def find(self, question: Question, asked: float) -> Found:
        """`asked` is the monotonic time when the search arrived. Its wait is counted from then."""
        with self._metrics.searches_unavailable.count_exceptions(Unavailable):
            found = await self._find(question, asked)
        self._metrics.searches_answered.inc()
        return found

    async def _find(self, question: Question, asked: float) -> Found:
        if self._waiting >= MAX_WAITING:
            raise Unavailable(_TOO_MANY)
        self._waiting += 1
        try:
            while True:
                build = await self._freshness.index_for(asked)
                if not question.is_staff:
                    require_usable(self._store.hiding_rule)
                private = [f.attribute for f in self._store.own_fields if f.private]
                question = replace(question, private_columns=private)
                _require_columns(question, build)
                # If this index is lost meanwhile, the search waits for the next one.
                with suppress(IndexLost):
                    if question.criteria.text is not None:
                        self._send_types(build)
                    return await self._ask(build, question, asked)
        finally:
            self._waiting -= 1

    def _send_types(self, build: Build) -> None:
        """The follower reads changed types before it ends a poll, so they are as fresh as the
        index. The process takes them before the question, so there is no reply to wait for."""
        if (types := self._types.last_read) is not build.types:
            names = {each.id: each.name for each in types.values()}
            build.process.send(Call("name_types", [names]))
            build.types = types

    async def _ask(self, build: Build, question: Question, asked: float) -> Found:
        await self._slots.acquire()
        if self._freshness.is_overdue(asked):
            self._slots.release()
            raise Unavailable(_TOO_MANY)
        # The process works on a question even if its client has left, so the slot stays taken
        # until the answer comes. Otherwise clients that ask and leave could pile up questions in
        # front of the changes, until the process seemed to hang.
        found: Found = await self._questions.run(build.process.ask(question), release=self._slots)
        return found


def _require_columns(question: Question, build: Build) -> None:
    """The fields may have changed while the search waited for the index."""
    barred = [] if question.is_staff else question.private_columns
    filtered = [each.column for each in question.criteria.filters]
    for argument, columns in (("where", filtered), ("facet", list(question.facets))):
        if any(each not in build.table.columns or each in barred for each in columns):
            raise BadInput(argument, "has a field that has just been removed or made private")
