"""Having Strawberry execute the operations of one HTTP request, within its budget."""

import asyncio
from collections.abc import Collection, Coroutine, Sequence
from typing import Any

import msgspec
from graphql import (
    GraphQLError,
    GraphQLField,
)

from shopql.server.errors import OVER_LIMIT, Reply
from shopql.server.extensions.prepared import Prepared
from shopql.server.internals.graphql_core import Path
from shopql.server.internals.strawberry import OPERATION_CHOICE_ERRORS, report_errors
from shopql.server.internals.supervised_executor import supervisor
from shopql.server.plans import failed_items
from shopql.server.plans.budget import Budget
from shopql.server.plans.document import InvalidOperation
from shopql.server.plans.execution import BYTES_PER_ERROR, ROOT_FIELDS_SECONDS
from shopql.server.plans.nodes import Run

SECONDS_TO_BEGIN = 0.0005
"""About what Strawberry needs to get an operation as far as its first resolver."""


class StrawberryExecution:
    """Does for one HTTP request what `plans.execution.Execution` does when there are plans."""

    def __init__(self, context: Any, budget: Budget) -> None:
        self._context = context
        self._budget = budget

    async def run_queries(self, queries: Sequence[Prepared]) -> None:
        self._budget.extend_head_start(ROOT_FIELDS_SECONDS + SECONDS_TO_BEGIN * len(queries))
        # They run side by side, so that the DataLoader sees the ids of all of them at once.
        outcomes = await asyncio.gather(*map(self._run_paced, queries), return_exceptions=True)
        for outcome in outcomes:
            if outcome is not None:
                raise outcome

    async def run_mutation(self, mutation: Prepared) -> None:
        await self.run_queries([mutation])

    async def _run_paced(self, prepared: Prepared) -> None:
        await self._budget.wait_for_slice()
        await self._budget.paced(self._run(prepared))

    async def _run(self, prepared: Prepared) -> None:
        operation = SupervisedOperation(prepared, self._budget)
        token = supervisor.set(operation)
        try:
            result = await prepared.planner.schema.execute(
                prepared.document.text,
                prepared.variables,
                self._context,
                operation_name=prepared.name,
                operation_extensions=prepared.extensions,
            )
        except OPERATION_CHOICE_ERRORS:
            if isinstance(prepared.outcome, Run):  # so it is an extension that forbids it
                prepared.outcome = InvalidOperation.of(GraphQLError("This operation may not run."))
            prepared.reply = prepared.outcome.reply
            return
        finally:
            supervisor.reset(token)
        if operation.exceeded:
            raise operation.exceeded

        reply: Reply = {"data": result.data} if operation.has_begun or result.data else {}
        if result.errors:
            reply["errors"] = list(map(_with_code, result.errors))
            report_errors(result.errors, reply)
        if result.extensions:
            reply["extensions"] = result.extensions
        prepared.reply = reply


def _with_code(error: GraphQLError) -> dict[str, Any]:
    """An error that an extension or a validation rule made may still lack a code."""
    code = "INTERNAL_SERVER_ERROR" if error.path else "BAD_USER_INPUT"
    return {**error.formatted, "extensions": {"code": code, **(error.extensions or {})}}


class SupervisedOperation:
    """One operation while Strawberry executes it: the Supervisor that charges the budget."""

    limits: tuple[type[BaseException], ...] = OVER_LIMIT

    def __init__(self, prepared: Prepared, budget: Budget) -> None:
        self.prepared = prepared
        self.budget = budget
        self.exceeded: BaseException | None = None
        self.has_begun = False

    async def pace(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        return await self.budget.paced(coroutine, may_stop=not self.prepared.is_mutation)

    def count_step(self) -> None:
        self.budget.checkpoint()

    def count_object(self, keys: Collection[str]) -> None:
        self.budget.spend_reply(len(keys), sum(map(len, keys)) + 8 * len(keys))

    def count_value(self, value: Any) -> None:
        if type(value) is list:
            self.budget.spend_reply(0, 5 * len(value))
        self.budget.checkpoint()

    def count_leaf(self, leaf: Any) -> None:
        self.budget.spend_reply(0, len(msgspec.json.encode(leaf)))

    def count_error(self, error: Exception) -> None:
        self.budget.spend_reply(0, BYTES_PER_ERROR + len(str(error)))
        self.budget.checkpoint()

    def leaves_out_failed_items(self, definition: GraphQLField) -> bool:
        return failed_items.is_declared_for(definition)

    def leave_out(self, items: list[Any], path: Path, errors: list[GraphQLError]) -> None:
        failed_items.leave_out_failed_items(items, path, (error.path for error in errors))
