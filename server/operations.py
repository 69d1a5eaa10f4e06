"""Answering the operations of one HTTP request: a single one, or a batch."""

from itertools import groupby
from operator import attrgetter
from typing import Any

import msgspec

from shopql.resolvers.errors import RequestOverLimit
from shopql.server.errors import HttpError, Reply, describe
from shopql.server.persisted import PersistedQueries
from shopql.server.plans.budget import Budget, OverBudget
from shopql.server.plans.document import InvalidOperation
from shopql.server.plans.execution import Execution
from shopql.server.plans.nodes import Run
from shopql.server.plans.planner import Planner

MAX_OPERATIONS = 100

OVER_LIMIT = (OverBudget, RequestOverLimit)


class Params(msgspec.Struct, rename="camel", gc=False):
    """One operation as clients send it. Other keys are ignored."""

    query: str | None = None
    operation_name: str | None = None
    variables: dict[str, Any] | None = None
    extensions: dict[str, Any] | None = None


_is_mutation = attrgetter("operation.is_mutation")
_decode_params = msgspec.json.Decoder(Params).decode


class Operations:
    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._persisted = PersistedQueries()

    async def answer(self, params: Params, context: Any, *, may_mutate: bool) -> Reply:
        """A reply with no `data` means that the operation did not run. May raise HttpError."""
        budget = Budget()
        try:
            run = self._prepare(params, budget)
            if not run.operation.is_mutation:
                await Execution(context, budget, describe).run_queries((run,))
            elif may_mutate:
                await _mutate(Execution(context, budget, describe), run)
            else:
                raise HttpError(405, "A mutation must be sent by POST.")
        except InvalidOperation as invalid:
            return invalid.reply
        except OVER_LIMIT as limit:
            return _over_limit(limit).reply
        reply: Reply = run.reply
        return reply

    async def answer_batch(self, entries: list[msgspec.Raw], context: Any) -> list[Reply]:
        """A reply for each entry, in order. Raises HttpError only if nothing was written."""
        if len(entries) > MAX_OPERATIONS:
            raise _over_limit(f"A batch may hold at most {MAX_OPERATIONS} operations.")
        budget = Budget()
        try:
            prepared = [self._prepare_entry(entry, budget) for entry in entries]
        except OverBudget as limit:
            raise _over_limit(limit) from None

        # Queries run together. A mutation runs alone, after all before it and before all after.
        execution = Execution(context, budget, describe)
        runs = [each for each in prepared if type(each) is Run]
        finished, mutated = 0, False
        try:
            for are_mutations, group in groupby(runs, _is_mutation):
                if are_mutations:
                    mutated = True
                    for run in group:
                        await _mutate(execution, run)
                        finished += 1
                else:
                    queries = list(group)
                    await execution.run_queries(queries)
                    finished += len(queries)
        except OVER_LIMIT as limit:
            if not mutated:
                raise _over_limit(limit) from None
            for run in runs[finished:]:
                run.reply = _over_limit(limit).reply
        return [each.reply for each in prepared]

    def _prepare_entry(
        self, entry: msgspec.Raw, budget: Budget
    ) -> Run | HttpError | InvalidOperation:
        try:
            return self._prepare(_decode_params(entry), budget)
        except (ValueError, RecursionError) as error:
            return HttpError(400, f"This entry is not a GraphQL request: {error}")
        except (HttpError, InvalidOperation) as failure:
            return failure

    def _prepare(self, params: Params, budget: Budget) -> Run:
        text = params.query
        if params.extensions and (persisted := params.extensions.get("persistedQuery")) is not None:
            text = self._persisted.text_for(persisted, text)
        if text is None:
            raise HttpError(400, "The request has no query.")
        return self._planner.prepare(
            text, params.operation_name or None, params.variables or {}, budget
        )


async def _mutate(execution: Execution, run: Run) -> None:
    try:
        await execution.run_mutation(run)
    except OVER_LIMIT as limit:
        run.reply = {"data": None} | _over_limit(f"{limit} The writes may have been made.").reply


def _over_limit(limit: object) -> HttpError:
    return HttpError(400, str(limit), "LIMIT_EXCEEDED")
