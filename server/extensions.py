"""Running operations through Strawberry's own executor, which its schema extensions need.

The planner still sees each operation first, so the limits on documents hold as they do for plans,
and a document is parsed and validated only once. The limits on execution are kept by the executor
in `internals/graphql_core.py`, which reports its work to an `_Operation`.
"""

import asyncio
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from graphql import (
    ExecutionResult,
    GraphQLError,
    GraphQLField,
    NoSchemaIntrospectionCustomRule,
    SourceLocation,
    ValidationRule,
    specified_rules,
)
from graphql.pyutils import Path
from strawberry.extensions import (
    DisableIntrospection,
    ParserCache,
    SchemaExtension,
    ValidationCache,
)
from strawberry.types import ExecutionContext
from strawberry.types.graphql import OperationType

from shopql.schema import ShopSchema
from shopql.server.errors import OVER_LIMIT, Reply, describe
from shopql.server.internals.graphql_core import SupervisedExecutor, checkpoint_rule, supervisor
from shopql.server.internals.strawberry import OPERATION_CHOICE_ERRORS, report_errors
from shopql.server.plans import failed_items
from shopql.server.plans.budget import Budget
from shopql.server.plans.document import Document, InvalidOperation
from shopql.server.plans.execution import BYTES_PER_ERROR, identity_of
from shopql.server.plans.nodes import Run


class ServedSchema(ShopSchema):
    """The schema, set up to keep shopql's limits and error codes when Strawberry executes it."""

    def __init__(self, **options: Any) -> None:
        super().__init__(execution_context_class=SupervisedExecutor, **options)

    @property
    def rules_for_plans(self) -> list[type[ValidationRule]] | None:
        """Validation rules that do all that the extensions do, or None if plans cannot.

        Only DisableIntrospection is known to be a rule that is the same for every request.
        """
        if any(DisableIntrospection not in (each, type(each)) for each in self.extensions):
            return None
        return [NoSchemaIntrospectionCustomRule] if self.extensions else []

    def get_extensions(self, sync: bool = False) -> list[SchemaExtension]:
        # The planner does the job of these two caches, and unlike them is bounded in bytes.
        caches = (ParserCache, ValidationCache)
        chosen = (each for each in super().get_extensions(sync) if type(each) not in caches)
        return [*chosen, _UsePlannersWork()]

    def process_errors(
        self, errors: list[GraphQLError], execution_context: ExecutionContext | None = None
    ) -> None:
        """Gives each error its code, and masks it if need be, before extensions see the result."""
        described: dict[tuple[type, str], dict[str, Any]] = {}
        for error in errors:
            if cause := error.original_error:
                if identity_of(cause) not in described:
                    described[identity_of(cause)] = describe(cause)
                entry = described[identity_of(cause)]
                error.message, error.extensions = entry["message"], dict(entry["extensions"])
                error.__cause__ = cause  # for error trackers, now that the message may be masked


@dataclass
class Prepared:
    """One operation as the client sent it, with what the planner made of it."""

    document: Document
    name: str | None
    variables: dict[str, Any] | None
    extensions: dict[str, Any] | None
    outcome: Run | InvalidOperation
    reply: Any = None

    @property
    def is_mutation(self) -> bool:
        return isinstance(self.outcome, Run) and self.outcome.is_mutation


class StrawberryExecution:
    """Does for one HTTP request what `plans.execution.Execution` does when there are plans."""

    def __init__(self, schema: ServedSchema, context: Any, budget: Budget) -> None:
        self._schema = schema
        self._context = context
        self._budget = budget

    async def run_queries(self, queries: Iterable[Prepared]) -> None:
        # They run side by side, so that the DataLoader sees the ids of all of them at once.
        outcomes = await asyncio.gather(*map(self._run, queries), return_exceptions=True)
        for outcome in outcomes:
            if outcome is not None:
                raise outcome

    async def run_mutation(self, mutation: Prepared) -> None:
        await self._run(mutation)

    async def _run(self, prepared: Prepared) -> None:
        operation = _Operation(prepared, self._budget)
        token = supervisor.set(operation)
        try:
            result = await self._schema.execute(
                prepared.document.text,
                prepared.variables,
                self._context,
                operation_name=prepared.name,
                allowed_operation_types=[
                    OperationType.MUTATION if prepared.is_mutation else OperationType.QUERY
                ],
                operation_extensions=prepared.extensions,
            )
        except OPERATION_CHOICE_ERRORS:
            if isinstance(prepared.outcome, Run):
                raise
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


class _Operation:
    """One operation while Strawberry executes it. It charges the work to the request's budget."""

    limits: tuple[type[BaseException], ...] = OVER_LIMIT

    def __init__(self, prepared: Prepared, budget: Budget) -> None:
        self.prepared = prepared
        self.budget = budget
        self.exceeded: BaseException | None = None
        self.has_begun = False

    def count_step(self) -> None:
        self.budget.look_at_clock()

    def count_object(self, keys: Collection[str]) -> None:
        self.budget.spend_reply(len(keys), sum(map(len, keys)) + 8 * len(keys))

    def count_value(self, value: Any) -> None:
        if type(value) is str:
            self.budget.spend_reply(0, len(value))
        elif type(value) is list:
            self.budget.spend_reply(0, 5 * len(value))

    def count_error(self, error: Exception) -> None:
        self.budget.spend_reply(0, BYTES_PER_ERROR + len(str(error)))
        self.budget.look_at_clock()

    def leaves_out_failed_items(self, definition: GraphQLField) -> bool:
        return failed_items.is_declared_for(definition)

    def leave_out(self, items: list[Any], path: Path, errors: list[GraphQLError]) -> None:
        failed_items.leave_out_failed_items(items, path, (error.path for error in errors))


class _UsePlannersWork(SchemaExtension):
    """Hands Strawberry the planner's document and verdict, unless an extension changed the query.

    It comes last among the extensions, so each of its hooks begins after theirs and ends before.
    """

    def on_parse(self) -> Iterator[None]:
        context, document = self.execution_context, _document()
        if context.graphql_document is None and context.query == document.text:
            context.graphql_document = document.tree
            if isinstance(_operation().prepared.outcome, InvalidOperation):
                # It ends at validation, whose errors say more than that its kind is not allowed.
                context.allowed_operations = list(OperationType)
        yield

    def on_validate(self) -> Iterator[None]:
        context, operation = self.execution_context, _operation()
        rules = tuple(context.validation_rules)
        if context.graphql_document is _document().tree:
            rules = tuple(rule for rule in rules if rule not in specified_rules)
        outcome = operation.prepared.outcome
        if isinstance(outcome, InvalidOperation) and context.query == _document().text:
            context.pre_execution_errors = list(map(_error, outcome.errors))
        context.validation_rules = rules and (*rules, checkpoint_rule(operation.count_step))
        yield

    def on_execute(self) -> Iterator[None]:
        operation = _operation()
        operation.has_begun = True
        yield
        if operation.exceeded:
            # The client will get only this error, so that is what the extensions should see.
            error = GraphQLError(str(operation.exceeded), extensions={"code": "LIMIT_EXCEEDED"})
            self.execution_context.result = ExecutionResult(None, [error])


def _operation() -> _Operation:
    operation = supervisor.get()
    assert isinstance(operation, _Operation)
    return operation


def _document() -> Document:
    return _operation().prepared.document


def _error(formatted: dict[str, Any]) -> GraphQLError:
    error = GraphQLError(formatted["message"], extensions=dict(formatted["extensions"]))
    error.locations = [SourceLocation(**at) for at in formatted.get("locations", ())] or None
    return error
