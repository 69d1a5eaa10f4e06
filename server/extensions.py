"""Running operations within the hooks of Strawberry's schema extensions.

The steps are those of Strawberry's `Schema.execute`, but the planner parses and validates, and a
plan executes. So the limits hold for whatever the extensions make of an operation.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from graphql import (
    ExecutionResult,
    GraphQLError,
    MiddlewareManager,
    Node,
    SourceLocation,
    get_operation_ast,
    located_error,
    print_ast,
    specified_rules,
)
from strawberry.extensions import ParserCache, SchemaExtension, ValidationCache
from strawberry.extensions.runner import SchemaExtensionsRunner
from strawberry.types import ExecutionContext

from shopql.resolvers.errors import RequestOverLimit
from shopql.server.errors import Reply
from shopql.server.internals.checkpoints import checkpoint_rule
from shopql.server.internals.strawberry import (
    OPERATION_TYPES,
    core_schema,
    report_errors,
    validate_document,
)
from shopql.server.plans.budget import MAX_TOKENS, Budget
from shopql.server.plans.document import Document, InvalidOperation
from shopql.server.plans.execution import ROOT_FIELDS_SECONDS, Execution
from shopql.server.plans.planner import Planner

SECONDS_TO_BEGIN = 0.0005
"""About what the hooks need to get an operation as far as its first resolver."""

# The planner does the job of these two, and unlike them is bounded in bytes.
_CACHES = (ParserCache, ValidationCache)


@dataclass
class HookedOperation:
    """An operation that extensions may change until it is executed. Then `reply` has the result."""

    planner: Planner
    budget: Budget
    document: Document
    name: str | None
    variables: dict[str, Any] | None
    input_extensions: dict[str, Any] | None
    reply: Any = None
    is_mutation: bool = False
    """Whether the client sent a mutation. That decides if it may run by GET, and its place in a
    batch, before any extension has seen it."""
    _mutations_counted: int = 0
    _has_data: bool = False  # whether the reply has `data`, be it null
    _exceeded: RequestOverLimit | None = None

    def __post_init__(self) -> None:
        """Counts the mutations, so that a batch with too many is refused before any has run."""
        with suppress(InvalidOperation):  # which extensions expect to see, and may mend
            self.is_mutation = self.document.operation(self.name).is_mutation
            run = self.planner.prepare(self.document, self.name, self.variables or {}, self.budget)
            self._mutations_counted = run.plan.mutations

    async def run(self, context_value: Any) -> None:
        schema = self.planner.schema
        context = ExecutionContext(
            query=self.document.text,
            schema=schema,
            allowed_operations=OPERATION_TYPES,
            context=context_value,
            variables=self.variables,
            provided_operation_name=self.name,
            operation_extensions=self.input_extensions,
        )
        extensions = [each for each in schema.get_extensions() if type(each) not in _CACHES]
        for extension in extensions:
            extension.execution_context = context
        hooks = schema.create_extensions_runner(context, extensions)
        try:
            async with hooks.operation():
                await self._take_steps(context, hooks)
        except GraphQLError as error:
            _conclude(context, ExecutionResult(None, [error]))
        except Exception as error:
            _conclude(context, ExecutionResult(None, [located_error(error)]))
        if self._exceeded:
            raise self._exceeded

        result: Any = context.result  # which a hook may have changed or replaced
        reply: Reply = {"data": result.data} if self._has_data or result.data else {}
        if result.errors:
            reply["errors"] = list(map(_with_code, result.errors))
            report_errors(result.errors, reply)
        if results := await hooks.get_extensions_results(context):
            reply["extensions"] = results
        self.reply = reply

    async def _take_steps(self, context: ExecutionContext, hooks: SchemaExtensionsRunner) -> None:
        """It raises no errors of its own, as in the hooks those would leave tracing spans open."""
        async with hooks.parsing():
            context.pre_execution_errors = errors = self._parse(context)
        if not errors:
            async with hooks.validation():
                context.pre_execution_errors = errors = self._validate(context)
        if errors:
            return _conclude(context, ExecutionResult(None, errors))
        async with hooks.executing():
            self._has_data = bool(context.result)  # an extension may have answered by itself
            return _conclude(context, context.result or await self._execute(context, hooks))

    def _follow(self, context: ExecutionContext) -> None:
        """Has the planner read the query or the tree that an extension has put in, if one has."""
        tree = context.graphql_document
        if tree is None or tree is not self.document.tree:
            text = print_ast(tree) if tree else context.query or ""
            if text != self.document.text:
                self.document = self.planner.document(text, self.budget)
            context.graphql_document = self.document.tree or tree

    def _parse(self, context: ExecutionContext) -> list[GraphQLError] | None:
        self._follow(context)
        max_tokens = context.parse_options.get("max_tokens", MAX_TOKENS)
        if self.document.tokens > max_tokens:
            return [GraphQLError(f"The document has more than {max_tokens} tokens.")]
        if not (self.document.tree and get_operation_ast(self.document.tree, self.name)):
            return self._validate(context)  # which says why there is nothing to run
        if context.operation_type not in context.allowed_operations:
            return [GraphQLError("This operation may not run.")]
        return context.pre_execution_errors

    def _validate(self, context: ExecutionContext) -> list[GraphQLError] | None:
        """The planner has applied the standard rules. Those that extensions add are left."""
        self._follow(context)
        try:
            self.document.operation(self.name)
        except InvalidOperation as invalid:
            return list(map(_as_error, invalid.errors))
        rules = [rule for rule in context.validation_rules if rule not in specified_rules]
        if rules and self.document.tree and context.pre_execution_errors is None:
            rules.append(checkpoint_rule(self.budget.checkpoint))
            return validate_document(core_schema(context.schema), self.document.tree, tuple(rules))
        return context.pre_execution_errors

    async def _execute(
        self, context: ExecutionContext, hooks: SchemaExtensionsRunner
    ) -> ExecutionResult:
        self.budget.mutations += self._mutations_counted  # as they are about to be counted anew
        try:
            self._follow(context)
            variables = context.variables or {}
            run = self.planner.prepare(self.document, self.name, variables, self.budget)
            if run.is_mutation and not self.is_mutation:
                why = "An extension may put a mutation only in the place of another mutation."
                return ExecutionResult(None, [GraphQLError(why)])
            run.middleware = MiddlewareManager(*filter(_has_resolve_hook, hooks.extensions))
            run.root_value, run.input_extensions = context.root_value, self.input_extensions
            self._has_data = True
            execution = Execution(context.context, self.budget, _keep_whole)
            await (execution.run_mutation(run) if run.is_mutation else execution.run_queries([run]))
        except InvalidOperation as invalid:
            return ExecutionResult(None, list(map(_as_error, invalid.errors)))
        except RequestOverLimit as limit:
            # The client will get only this error, so that is what the extensions should see.
            self._exceeded = limit
            error = GraphQLError(str(limit), extensions={"code": "LIMIT_EXCEEDED"})
            return ExecutionResult(None, [error])
        errors = []
        for entry in run.reply.get("errors", ()):
            entry["error"].path = entry.get("path")
            errors.append(entry["error"])
        return ExecutionResult(run.reply["data"], errors or None)


@dataclass
class HookedExecution:
    """Does for one HTTP request what `Execution` does when there are no hooks."""

    context: Any
    budget: Budget

    async def run_queries(self, queries: Sequence[HookedOperation]) -> None:
        self.budget.allow_head_start(ROOT_FIELDS_SECONDS + SECONDS_TO_BEGIN * len(queries))
        # They run side by side, so that the DataLoader sees the ids of all of them at once.
        for outcome in await asyncio.gather(*map(self._run, queries), return_exceptions=True):
            if outcome is not None:
                raise outcome

    async def run_mutation(self, mutation: HookedOperation) -> None:
        await self.run_queries([mutation])

    async def _run(self, operation: HookedOperation) -> None:
        await self.budget.wait_for_slice()
        await self.budget.pausable(operation.run(self.context))


def _has_resolve_hook(extension: SchemaExtension) -> bool:
    return type(extension).resolve is not SchemaExtension.resolve


def _keep_whole(error: Exception, nodes: Sequence[Node]) -> dict[str, Any]:
    """In place of a description, as extensions expect a GraphQLError that has its cause."""
    return {"error": located_error(error, nodes)}


def _conclude(context: ExecutionContext, result: Any) -> None:
    """Puts the result where the hooks that have yet to end will look for it."""
    context.result = result
    if result.errors:
        context.pre_execution_errors = result.errors
        context.schema.process_errors(result.errors, context)


def _as_error(formatted: dict[str, Any]) -> GraphQLError:
    error = GraphQLError(formatted["message"], extensions=dict(formatted["extensions"]))
    error.locations = [SourceLocation(**at) for at in formatted.get("locations", ())] or None
    return error


def _with_code(error: GraphQLError) -> dict[str, Any]:
    """An error that an extension or a validation rule made may still lack a code."""
    code = "INTERNAL_SERVER_ERROR" if error.path else "BAD_USER_INPUT"
    return {**error.formatted, "extensions": {"code": code, **(error.extensions or {})}}
