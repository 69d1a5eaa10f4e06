"""What shopql takes from the insides of graphql-core.

Plans differ from graphql-core's executor, the reference, in these ways:

- They await values in the order of the document, not as each becomes ready. When several fields
  fail beneath one null, they may therefore report a different one of those errors.
- When an error nulls an object, resolvers already called for it are awaited, not cancelled.
- They run no subscriptions, `@defer` or `@stream`. A list cannot be an asynchronous iterator, and
  `is_type_of` and `resolve_type` cannot be `async`.
- A list may leave out the items that fail (see `plans/failed_items.py`).

tests/server/plans/test_equal_to_strawberry.py checks that their replies are otherwise the same.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, Protocol

from graphql import (
    DocumentNode,
    GraphQLError,
    GraphQLField,
    GraphQLInputObjectType,
    GraphQLList,
    GraphQLNonNull,
    GraphQLObjectType,
    GraphQLSchema,
    OverlappingFieldsCanBeMergedRule,
    Source,
    SourceLocation,
    Token,
    Undefined,
    ValidationContext,
    ValidationRule,
    VariableDefinitionNode,
    get_nullable_type,
    get_operation_ast,
    is_leaf_type,
    type_from_ast,
)
from graphql.execution.collect_fields import (
    CollectedFields,
    FieldDetails,
    FragmentDetails,
    collect_fields,
    collect_subfields,
)
from graphql.execution.get_variable_signature import (
    GraphQLVariableSignature,
    get_variable_signature,
)
from graphql.execution.values import VariableValues, VariableValueSource
from graphql.language.parser import Parser
from graphql.pyutils import Path, inspect, is_iterable
from graphql.utilities.coerce_input_value import coerce_default_value
from graphql.validation.rules.overlapping_fields_can_be_merged import RuleContext

from shopql.server.internals.strawberry import StrawberryExecutor

__all__ = [
    "CollectedFields",
    "CountingParser",
    "FieldDetails",
    "FragmentDetails",
    "GraphQLVariableSignature",
    "Path",
    "SupervisedExecutor",
    "Supervisor",
    "VariableValueSource",
    "VariableValues",
    "checkpoint_rule",
    "coerce_default_value",
    "collect_fields",
    "collect_subfields",
    "get_variable_signature",
    "inspect",
    "is_iterable",
    "is_too_many_tokens",
    "is_validation_too_costly",
    "overlap_rule",
    "supervisor",
    "with_checkpoints",
]


class CountingParser:
    """Parses a document, and knows afterwards how many tokens it read, even if it failed."""

    def __init__(self, text: str, max_tokens: int, checkpoint: Callable[[], None]) -> None:
        self._text = text
        self._source = _Source(_text_with_checkpoints(text, checkpoint))
        self._parser = Parser(self._source, max_tokens=max_tokens, allow_empty_selection_sets=False)

    def parse(self) -> DocumentNode:
        try:
            return self._parser.parse_document()
        finally:
            self._source.body = self._text  # the document outlives this request
            self._unlink_tokens()

    @property
    def tokens(self) -> int:
        return self._parser.token_count

    def _unlink_tokens(self) -> None:
        """Each token refers to the next and the last. Without those cycles, a document is freed as
        soon as it is dropped, and not in a long pause of the garbage collector.
        """
        token: Token | None = self._parser._lexer.token
        while token is not None:
            last = token.prev
            token.prev = token.next = None
            token = last


class _WatchedText(str):
    """The lexer reads a character at a time, and one token can be a megabyte long."""

    __slots__ = ("checkpoint", "reads")

    checkpoint: Callable[[], None]
    reads: int

    def __getitem__(self, index: Any) -> str:
        self.reads = reads = self.reads + 1
        if not reads & 127:
            self.checkpoint()
        return str.__getitem__(self, index)


def _text_with_checkpoints(text: str, checkpoint: Callable[[], None]) -> str:
    watched = _WatchedText(text)
    watched.checkpoint, watched.reads = checkpoint, 0
    return watched


class _Source(Source):
    """Finds an error's line by counting in C. graphql-core loops in Python over all lines above."""

    def get_location(self, position: int) -> SourceLocation:
        above = self.body[:position]
        line_breaks = above.count("\n") + above.count("\r") - above.count("\r\n")
        return SourceLocation(line_breaks + 1, position - max(above.rfind("\n"), above.rfind("\r")))


# graphql-core tells these two errors from others only by their wording.


def is_too_many_tokens(error: GraphQLError) -> bool:
    return error.message.endswith("Parsing aborted.")


def is_validation_too_costly(errors: list[GraphQLError]) -> bool:
    return bool(errors) and errors[-1].message == "Validation aborted."


def checkpoint_rule(checkpoint: Callable[[], None]) -> type[ValidationRule]:
    """A validation rule that only calls `checkpoint`, which may raise to stop the validation.

    It is called for each error, and at each node of the document in every walk over it.
    """

    class Checkpoint(ValidationRule):
        def __init__(self, context: Any) -> None:
            super().__init__(context)
            context.on_error = _after(checkpoint, context.on_error)
            context._type_info.enter = _after(checkpoint, context._type_info.enter)
            context._type_info.leave = _after(checkpoint, context._type_info.leave)

    return Checkpoint


def overlap_rule(checkpoint: Callable[[], None]) -> type[ValidationRule]:
    """OverlappingFieldsCanBeMergedRule, calling `checkpoint` whenever it counts a comparison."""

    class WatchedContext(RuleContext):
        __slots__ = ()

        def __setattr__(self, name: str, value: Any) -> None:
            checkpoint()
            object.__setattr__(self, name, value)

    class Overlap(OverlappingFieldsCanBeMergedRule):
        def __init__(self, context: ValidationContext) -> None:
            super().__init__(context)
            self.rule_context.__class__ = WatchedContext

    return Overlap


def _after(checkpoint: Callable[[], None], function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def call(argument: Any) -> Any:
        checkpoint()
        return function(argument)

    return call


_SHORT_LIST = 16
_DEEPEST_WATCHED = 20


def with_checkpoints(
    schema: GraphQLSchema,
    definitions: Iterable[VariableDefinitionNode],
    sent: dict[str, Any],
    checkpoint: Callable[[], None],
) -> dict[str, Any]:
    """The same variables, but coercing them calls `checkpoint` for each item of a long list."""

    def watch(value: Any, type_: Any, depth: int) -> Any:
        checkpoint()
        if type(value) not in (list, dict) or depth > _DEEPEST_WATCHED:
            return value
        type_ = get_nullable_type(type_)
        if isinstance(type_, GraphQLList) and type(value) is list:
            items = _WatchedList(value, lambda item: watch(item, type_.of_type, depth + 1))
            return items if len(value) > _SHORT_LIST else list(items)
        if isinstance(type_, GraphQLList):  # a single value stands for a list of one
            return watch(value, type_.of_type, depth + 1)
        if isinstance(type_, GraphQLInputObjectType) and type(value) is dict:
            known = type_.fields.keys() & value.keys()
            return value | {
                key: watch(value[key], type_.fields[key].type, depth + 1) for key in known
            }
        return value

    types = {each.variable.name.value: type_from_ast(schema, each.type) for each in definitions}
    return sent | {name: watch(sent[name], types[name], 0) for name in types.keys() & sent.keys()}


class _WatchedList:
    """It is no `list`, as graphql-core first goes through those in a loop that cannot pause."""

    def __init__(self, items: list[Any], watch: Callable[[Any], Any]) -> None:
        self._items = items
        self._watch = watch

    def __iter__(self) -> Iterator[Any]:
        return map(self._watch, self._items)


class Supervisor(Protocol):
    """What a SupervisedExecutor reports to."""

    limits: tuple[type[BaseException], ...]
    """The exceptions by which a resolver or a `count_` method says that the request must stop."""
    exceeded: BaseException | None
    """The first of them that was raised."""

    async def pace(self, coroutine: Coroutine[Any, Any, Any]) -> Any: ...
    def count_step(self) -> None: ...
    def count_object(self, keys: Any) -> None: ...
    def count_value(self, value: Any) -> None: ...
    def count_leaf(self, leaf: Any) -> None: ...
    def count_error(self, error: Exception) -> None: ...
    def leaves_out_failed_items(self, definition: GraphQLField) -> bool: ...
    def leave_out(self, items: list[Any], path: Path, errors: list[GraphQLError]) -> None: ...


supervisor: ContextVar[Supervisor] = ContextVar("supervisor")
"""Set for the operation that is being executed. Strawberry offers no way to pass it in."""


class SupervisedExecutor(StrawberryExecutor):
    """The reference executor, reporting its work so that the limits can hold.

    Past a limit it skips all remaining fields and returns, rather than raising. An exception would
    leave the tasks of other fields running, and the spans of tracing extensions open.
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if supervisor.get(None) is None:  # the application is executing its schema by itself
            return StrawberryExecutor(*args, **kwargs)
        return super().__new__(cls)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._supervisor = supervisor.get()

    @classmethod
    def build(cls, schema: Any, document: Any, *args: Any, **kwargs: Any) -> Any:
        """Coerces the variables once more, since an extension may have changed them."""
        root_value, context_value, sent, name, *others = args
        watcher = supervisor.get(None)
        if watcher and sent and (operation := get_operation_ast(document, name)):
            definitions = operation.variable_definitions or ()
            sent = with_checkpoints(schema, definitions, sent, watcher.count_step)
        return super().build(
            schema, document, root_value, context_value, sent, name, *others, **kwargs
        )

    def execute_field(self, *args: Any) -> Any:
        if not self._may_go_on(self._supervisor.count_step):
            return Undefined
        try:
            return super().execute_field(*args)
        except self._supervisor.limits as limit:
            self._stop(limit)
            return Undefined

    async def complete_awaitable_value(self, *args: Any) -> Any:
        *_, awaitable, _context = args
        try:
            return await self._supervisor.pace(self._complete_unless_stopped(*args))
        except self._supervisor.limits as limit:
            self._stop(limit)
            return None
        finally:
            if asyncio.iscoroutine(awaitable):
                awaitable.close()  # it may never have begun, which Python would warn of

    async def _complete_unless_stopped(self, *args: Any) -> Any:
        if self._may_go_on(self._supervisor.count_step):
            return await super().complete_awaitable_value(*args)
        *_, awaitable, _context = args
        _abandon(awaitable)
        return None

    def complete_value(
        self, type_: Any, details: Any, info: Any, path: Path, value: Any, context: Any
    ) -> Any:
        if value is None and isinstance(type_, GraphQLObjectType):
            keys = self.collect_subfields(type_, details).grouped_field_set
            self._may_go_on(self._supervisor.count_object, keys)
        # For a type that cannot be null, graphql-core calls this again with the type within.
        is_last_call = not isinstance(type_, GraphQLNonNull)
        if is_last_call and not self._may_go_on(self._supervisor.count_value, value):
            return None
        completed = super().complete_value(type_, details, info, path, value, context)
        if is_leaf_type(type_):
            self._may_go_on(self._supervisor.count_leaf, completed)
        return completed

    def execute_collected_subfields(self, *args: Any) -> Any:
        _type, _source, _path, keys, *_ = args
        self._may_go_on(self._supervisor.count_object, keys)
        return super().execute_collected_subfields(*args)

    def handle_field_error(self, error: Exception, *args: Any) -> None:
        if self._may_go_on(self._supervisor.count_error, error):
            super().handle_field_error(error, *args)

    def complete_list_value(
        self, type_: Any, details: Any, info: Any, path: Path, *args: Any
    ) -> Any:
        definition = self.schema.get_field(info.parent_type, info.field_name)
        if not (definition and self._supervisor.leaves_out_failed_items(definition)):
            return super().complete_list_value(type_, details, info, path, *args)

        def thin_out(items: list[Any]) -> list[Any]:
            self._supervisor.leave_out(items, path, self.collected_errors.errors)
            return items

        async def thin_out_later(items: Awaitable[list[Any]]) -> list[Any]:
            return thin_out(await items)

        lenient = GraphQLList(get_nullable_type(type_.of_type))
        items: Any = super().complete_list_value(lenient, details, info, path, *args)
        return thin_out_later(items) if self.is_awaitable(items) else thin_out(items)

    def _may_go_on(self, count: Callable[..., None], *what: Any) -> bool:
        if self._supervisor.exceeded is None:
            try:
                count(*what)
            except self._supervisor.limits as limit:
                self._stop(limit)
        return self._supervisor.exceeded is None

    def _stop(self, limit: BaseException) -> None:
        self._supervisor.exceeded = self._supervisor.exceeded or limit


def _abandon(awaitable: Any) -> None:
    """Gives up on a resolver's result, in such a way that Python does not warn of it."""
    if asyncio.iscoroutine(awaitable):
        awaitable.close()
    elif asyncio.isfuture(awaitable) and not awaitable.cancel() and not awaitable.cancelled():
        awaitable.exception()
