"""Answering the operations of one HTTP request: a single one, or a batch."""

import hashlib
import sys
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

import msgspec
from graphql import NoSchemaIntrospectionCustomRule

from shopql.data.util.memo import Memo
from shopql.resolvers.errors import RequestOverLimit
from shopql.server.errors import Describer, HttpError, Reply
from shopql.server.extensions import HookedExecution, HookedOperation
from shopql.server.plans.budget import Budget
from shopql.server.plans.document import InvalidOperation
from shopql.server.plans.execution import Execution
from shopql.server.plans.nodes import Run
from shopql.server.plans.planner import Planner
from shopql.server.scheduling.job import MustBePausable
from shopql.server.served_schema import ServedSchema

MAX_OPERATIONS = 100
PERSISTED_QUERY_BYTES = 5 * 2**20  # thousands of ordinary documents


class Params(msgspec.Struct, rename="camel", gc=False):
    """One operation as clients send it. Other keys are ignored."""

    query: str | None = None
    operation_name: str | None = None
    variables: dict[str, Any] | None = None
    extensions: dict[str, Any] | None = None


Batch = Sequence[Params | msgspec.Raw]
"""An entry that is still raw JSON may be no operation at all, and then fails by itself."""

Entry = Run | HookedOperation | HttpError | InvalidOperation
"""An entry of a batch that is ready to run, or the reason why it cannot."""

_is_mutation = attrgetter("is_mutation")
_decode_params = msgspec.json.Decoder(Params).decode
_decode_request = msgspec.json.Decoder(Params | list[Params]).decode
_decode_loosely = msgspec.json.Decoder(Params | list[msgspec.Raw]).decode


def decode_request(body: bytes) -> Params | Batch:
    """Raises ValueError if the body is neither an operation nor an array."""
    request: Params | Batch
    try:
        request = _decode_request(body)
    except msgspec.ValidationError:
        request = _decode_loosely(body)
    return request


class Operations:
    def __init__(self, schema: ServedSchema) -> None:
        self._persisted: Memo[str, str] = Memo(PERSISTED_QUERY_BYTES)
        self.use_schema(schema)

    def use_schema(self, schema: ServedSchema) -> None:
        """Forgets every plan and verdict. An operation that has begun keeps to its own schema."""
        only_disables_introspection = schema.extensions and not schema.has_hooks
        rules = [NoSchemaIntrospectionCustomRule] if only_disables_introspection else []
        self._planner = Planner(schema, rules, has_hooks=schema.has_hooks)

    async def answer(
        self, params: Params, context: Any, budget: Budget, *, may_mutate: bool
    ) -> Reply:
        """A reply with no `data` means that the operation did not run. May raise HttpError."""
        try:
            try:  # first with no way to pause, which an operation seen before does not need
                run = self._prepare(params, budget)
            except MustBePausable:
                run = None
            run = run or await budget.run(self._prepare, params, budget)
            if not run.is_mutation:
                await self._execution(context, budget).run_queries((run,))
            elif may_mutate:
                await _mutate(self._execution(context, budget), run)
                await context.finish_writes()
            else:
                raise HttpError(405, "A mutation must be sent by POST.")
        except InvalidOperation as invalid:
            return invalid.reply
        except RequestOverLimit as limit:
            return _over_limit(limit).reply
        reply: Reply = run.reply
        return reply

    async def answer_batch(self, entries: Batch, context: Any, budget: Budget) -> list[Reply]:
        """A reply for each entry, in order. Raises HttpError only if nothing was written."""
        if len(entries) > MAX_OPERATIONS:
            raise _over_limit(f"A batch may hold at most {MAX_OPERATIONS} operations.")
        prepared: list[Entry] = []
        try:
            if not self._prepare_entries(entries, prepared, budget):
                await budget.run(self._prepare_entries, entries[len(prepared) :], prepared, budget)
        except RequestOverLimit as limit:
            raise _over_limit(limit) from None

        # Neighbouring queries run together. A mutation runs alone: after all the entries before
        # it, and before all those after it.
        execution = self._execution(context, budget)
        runs = [each for each in prepared if not isinstance(each, Exception)]
        finished, mutated = 0, False
        try:
            for are_mutations, group in groupby(runs, _is_mutation):
                if are_mutations:
                    mutated = True
                    for run in group:
                        if budget.is_evicted:
                            budget.check_time()  # raises, so that no further write begins
                        await _mutate(execution, run)
                        finished += 1
                else:
                    queries = list(group)
                    await execution.run_queries(queries)
                    finished += len(queries)
        except RequestOverLimit as limit:
            if not mutated:
                raise _over_limit(limit) from None
            for run in runs[finished:]:
                run.reply = _over_limit(limit).reply
        if mutated:
            await context.finish_writes()
        return [each.reply for each in prepared]

    def _prepare_entries(self, entries: Batch, prepared: list[Entry], budget: Budget) -> bool:
        """Adds to `prepared`. Returns False if it stopped at an entry that must be pausable."""
        for entry in entries:
            try:
                params = entry if isinstance(entry, Params) else _decode_params(entry)
                prepared.append(self._prepare(params, budget))
            except MustBePausable:
                return False
            except (ValueError, RecursionError) as error:
                prepared.append(HttpError(400, f"This entry is not a GraphQL request: {error}"))
            except (HttpError, InvalidOperation) as failure:
                # Errors quote the document, and a batch can name one long document many times.
                budget.spend_reply(0, len(msgspec.json.encode(failure.reply)))
                budget.checkpoint()
                prepared.append(failure.with_traceback(None))
        return True

    def _prepare(self, params: Params, budget: Budget) -> Run | HookedOperation:
        text = params.query
        if params.extensions and (persisted := params.extensions.get("persistedQuery")) is not None:
            text = self._persisted_text(persisted, text)
        if text is None:
            raise HttpError(400, "The request has no query.")
        name = params.operation_name or None
        planner = self._planner  # which may be replaced while this work is paused
        document = planner.document(text, budget)
        if not planner.has_hooks:
            return planner.prepare(document, name, params.variables or {}, budget)
        return HookedOperation(planner, budget, document, name, params.variables, params.extensions)

    def _persisted_text(self, extension: Any, text: str | None) -> str:
        """Automatic persisted queries: a client sends a document once, and then its SHA-256."""
        match extension:
            case {"version": 1, "sha256Hash": str(digest)}:
                digest = digest.lower()
            case _:
                raise HttpError(400, "persistedQuery must have version 1 and a sha256Hash.")
        if text is None:
            if digest not in self._persisted:
                # Clients match this very message, and then send the text.
                raise HttpError(200, "PersistedQueryNotFound", "PERSISTED_QUERY_NOT_FOUND")
            return self._persisted[digest]
        if hashlib.sha256(text.encode()).hexdigest() != digest:
            raise HttpError(400, "sha256Hash is not the SHA-256 of the query.")
        if digest not in self._persisted:
            self._persisted.keep(digest, text, sys.getsizeof(text) + 200)
        return text

    def _execution(self, context: Any, budget: Budget) -> Any:
        """The kind of execution that takes what `_prepare` gives."""
        if self._planner.has_hooks:
            return HookedExecution(context, budget)
        return Execution(context, budget, Describer())


async def _mutate(execution: Any, run: Run | HookedOperation) -> None:
    try:
        await execution.run_mutation(run)
    except RequestOverLimit as limit:
        run.reply = {"data": None} | _over_limit(f"{limit} The writes may have been made.").reply


def _over_limit(limit: object) -> HttpError:
    return HttpError(400, str(limit), "LIMIT_EXCEEDED")
