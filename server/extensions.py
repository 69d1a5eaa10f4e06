"""Running operations through Strawberry's own executor, which its schema extensions need.

The planner still sees each operation first, so the limits on documents hold as they do for plans,
and a document is parsed and validated only once. The limits on execution are kept by the executor
in `internals/graphql_core.py`, which reports its work to an `_Operation`.
"""

import asyncio
from collections.abc import Collection, Coroutine, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

import msgspec
from graphql import (
    DocumentNode,
    ExecutionResult,
    GraphQLError,
    GraphQLField,
    NoSchemaIntrospectionCustomRule,
    OperationType,
    SourceLocation,
    ValidationRule,
    print_ast,
    specified_rules,
)
from strawberry.extensions import (
    DisableIntrospection,
    ParserCache,
    SchemaExtension,
    ValidationCache,
)
from strawberry.types import ExecutionContext

from shopql.data.own_fields import OwnField
from shopql.schema import ShopSchema
from shopql.server.errors import OVER_LIMIT, Reply, describe
from shopql.server.internals.graphql_core import (
    Path,
    SupervisedExecutor,
    checkpoint_rule,
    supervisor,
)
from shopql.server.internals.strawberry import OPERATION_CHOICE_ERRORS, report_errors
from shopql.server.plans import failed_items
from shopql.server.plans.budget import Budget, OverBudget
from shopql.server.plans.document import Document, InvalidOperation
from shopql.server.plans.execution import BYTES_PER_ERROR, ROOT_FIELDS_SECONDS, identity_of
from shopql.server.plans.nodes import Run
from shopql.server.plans.planner import Planner

SECONDS_TO_BEGIN = 0.0005
"""About what Strawberry needs to get an operation as far as its first resolver."""


class ServedSchema(ShopSchema):
    """The schema, set up to keep shopql's limits and error codes when Strawberry executes it."""

    def __init__(self, **options: Any) -> None:
        super().__init__(execution_context_class=SupervisedExecutor, **options)
        for given in self.extensions:
            _check_extension(given)
        self._options = options

    def with_own_fields(self, fields: Sequence[OwnField]) -> Self:
        """A new schema that has these own fields, and is otherwise the same."""
        return type(self)(**self._options | {"own_fields": fields})

    @property
    def rules_for_plans(self) -> list[type[ValidationRule]] | None:
        """Validation rules that do all that the extensions do, or None if plans cannot.

        Only DisableIntrospection is known to be a rule that is the same for every request.
        """
        if any(DisableIntrospection not in (each, type(each)) for each in self.extensions):
            return None
        return [NoSchemaIntrospectionCustomRule] if self.extensions else []

    @property
    def runs_hosts_code(self) -> bool:
        """Whether an embedding application's fields or extensions can have a say in a reply."""
        has_fields = self._options.get("query_fields") or self._options.get("shop_fields")
        return bool(has_fields) or self.rules_for_plans is None

    def get_extensions(self, sync: bool = False) -> list[SchemaExtension]:
        given = super().get_extensions(sync)
        operation = supervisor.get(None)
        if not isinstance(operation, _Operation) or operation.prepared.is_handed_over:
            return given  # the application is calling `execute` itself, perhaps in a resolver
        operation.prepared.is_handed_over = True
        # The planner does the job of these two caches, and unlike them is bounded in bytes.
        caches = (ParserCache, ValidationCache)
        return [*(each for each in given if type(each) not in caches), _UsePlannersWork(operation)]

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


def _check_extension(given: Any) -> None:
    """Strawberry would find a wrong one only when the first operation runs."""
    rule = f"The extension {given!r} must be a SchemaExtension class, or a function that makes one"
    try:
        made = given if isinstance(given, SchemaExtension) else given()
    except TypeError as error:
        raise TypeError(f"{rule}: {error}") from error
    if not isinstance(made, SchemaExtension):
        raise TypeError(f"{rule}.")


@dataclass
class Prepared:
    """One operation, with what the planner made of it."""

    planner: Planner
    document: Document
    name: str | None
    variables: dict[str, Any] | None
    extensions: dict[str, Any] | None
    outcome: Run | InvalidOperation
    reply: Any = None
    is_handed_over: bool = False
    """Whether Strawberry has been given it."""
    is_mutation: bool = field(default=False, init=False)
    """Whether the client sent a mutation. That decides if it may run by GET, and its turn in a
    batch, before any extension has seen it."""

    def __post_init__(self) -> None:
        with suppress(InvalidOperation):
            kind = self.document.operation(self.name).operation
            self.is_mutation = kind is OperationType.MUTATION

    def revise(self, text: str, variables: dict[str, Any] | None, budget: Budget) -> None:
        """Has the planner judge the operation as extensions have left it. May raise OverBudget."""
        if isinstance(self.outcome, Run) and self.outcome.is_mutation:
            # The new mutations run instead of these, and not as well.
            budget.mutations += len(self.outcome.plan.selection.resolved)
        if text != self.document.text:
            self.document = self.planner.document(text, budget)
        try:
            self.outcome = self.planner.prepare(text, self.name, variables or {}, budget)
        except InvalidOperation as invalid:
            self.outcome = invalid
        else:
            if self.outcome.is_mutation and not self.is_mutation:
                why = "An extension may put a mutation only in the place of another mutation."
                self.outcome = InvalidOperation.of(GraphQLError(why))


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
        operation = _Operation(prepared, self._budget)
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


class _Operation:
    """One operation while Strawberry executes it. It charges the work to the request's budget."""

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


class _UsePlannersWork(SchemaExtension):
    """Hands Strawberry the planner's document and verdict on what the extensions want to run.

    It comes last among the extensions, so each of its hooks begins after theirs and ends before.
    """

    def __init__(self, operation: _Operation) -> None:
        self._operation = operation
        self._prepared = operation.prepared
        self._judged: DocumentNode | None = None

    def on_parse(self) -> Iterator[None]:
        context = self.execution_context
        self._judge()
        document = self._prepared.document
        # If an extension allows fewer tokens, Strawberry's parser is left to find that out.
        is_short = document.tokens < context.parse_options.get("max_tokens", document.tokens + 1)
        if context.graphql_document is None and is_short:
            self._judged = context.graphql_document = document.tree
        yield

    def on_validate(self) -> Iterator[None]:
        context = self.execution_context
        if context.graphql_document is not self._judged:
            self._judge()
        if errors := self._errors():
            context.pre_execution_errors = errors
        rules = tuple(rule for rule in context.validation_rules if rule not in specified_rules)
        context.validation_rules = rules and (*rules, checkpoint_rule(self._operation.count_step))
        yield

    def on_execute(self) -> Iterator[None]:
        context, operation = self.execution_context, self._operation
        # Variables can switch mutations on, so those are counted once more.
        if context.graphql_document is not self._judged or self._prepared.is_mutation:
            self._judge()
        if errors := self._errors():
            context.result = ExecutionResult(None, errors)
        else:
            operation.has_begun = True
        yield
        if operation.exceeded:
            # The client will get only this error, so that is what the extensions should see.
            context.result = ExecutionResult(None, [_limit_error(operation.exceeded)])

    def _judge(self) -> None:
        """Raises if the operation, as it now stands, is past a limit."""
        context, prepared = self.execution_context, self._prepared
        tree = context.graphql_document
        if tree is None:
            text = context.query or ""
        elif tree is self._judged or tree is prepared.document.tree:
            text = prepared.document.text
        else:
            text = print_ast(tree)
        self._judged = tree
        try:
            prepared.revise(text, context.variables, self._operation.budget)
        except OverBudget as limit:
            self._operation.exceeded = limit
            raise _limit_error(limit) from None
        if isinstance(prepared.outcome, InvalidOperation) and prepared.outcome.is_past_limit:
            raise self._errors()[0]

    def _errors(self) -> list[GraphQLError]:
        outcome = self._prepared.outcome
        return list(map(_error, outcome.errors)) if isinstance(outcome, InvalidOperation) else []


def _limit_error(limit: BaseException) -> GraphQLError:
    return GraphQLError(str(limit), extensions={"code": "LIMIT_EXCEEDED"})


def _error(formatted: dict[str, Any]) -> GraphQLError:
    error = GraphQLError(formatted["message"], extensions=dict(formatted["extensions"]))
    error.locations = [SourceLocation(**at) for at in formatted.get("locations", ())] or None
    return error
