"""Putting checkpoints into graphql-core's parser, validator and coercion of variables.

graphql-core does each of these in one long call, and offers no hook in it. A checkpoint is a
function that may pause the request, or raise to stop it. See `scheduling/job.py`.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import graphql
from graphql.language.parser import Parser
from graphql.validation.rules.overlapping_fields_can_be_merged import RuleContext


class CountingParser(Parser):
    """Parses a document, and knows afterwards how many tokens it read, even if it failed."""

    def __init__(self, text: str, max_tokens: int, checkpoint: Callable[[], None]) -> None:
        watched = _WatchedText(text)
        watched.checkpoint, watched.reads = checkpoint, 0
        super().__init__(_Source(watched), max_tokens=max_tokens, allow_empty_selection_sets=False)
        self._text = text

    def parse(self) -> graphql.DocumentNode:
        try:
            return self.parse_document()
        except graphql.GraphQLError as error:  # whose kind only its wording tells
            if error.message.endswith("nested too deeply. Parsing aborted."):
                raise RecursionError from None
            if self._max_tokens and error.message.endswith("tokens. Parsing aborted."):
                self._token_counter = self._max_tokens + 1  # as it has yet to count comments
            raise
        finally:
            self._lexer.source.body = self._text  # the document outlives this request
            self._unlink_tokens()

    def _unlink_tokens(self) -> None:
        """Each token refers to the next and the last. Without those cycles, a document is freed as
        soon as it is dropped, and not in a long pause of the garbage collector.
        """
        token: graphql.Token | None = self._lexer.token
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


class _Source(graphql.Source):
    """Finds an error's line by counting in C. graphql-core loops in Python over all lines above."""

    def get_location(self, position: int) -> graphql.SourceLocation:
        above = self.body[:position]
        column = position - max(above.rfind("\n"), above.rfind("\r"))
        return graphql.SourceLocation(count_lines(above), column)


def count_lines(text: str) -> int:
    return 1 + text.count("\n") + text.count("\r") - text.count("\r\n")


def is_validation_too_costly(errors: list[graphql.GraphQLError]) -> bool:
    return bool(errors) and errors[-1].message == "Validation aborted."


def checkpoint_rule(checkpoint: Callable[[], None]) -> type[graphql.ValidationRule]:
    """A validation rule that only calls `checkpoint`, which may raise to stop the validation.

    It is called for each error, and at each node of the document in every walk over it.
    """

    class Checkpoint(graphql.ValidationRule):
        def __init__(self, context: Any) -> None:
            super().__init__(context)
            context.on_error = _after(checkpoint, context.on_error)
            context._type_info.enter = _after(checkpoint, context._type_info.enter)
            context._type_info.leave = _after(checkpoint, context._type_info.leave)

    return Checkpoint


def overlap_rule(checkpoint: Callable[[], None]) -> type[graphql.ValidationRule]:
    """OverlappingFieldsCanBeMergedRule, calling `checkpoint` whenever it counts a comparison."""

    class WatchedContext(RuleContext):
        __slots__ = ()

        def __setattr__(self, name: str, value: Any) -> None:
            checkpoint()
            object.__setattr__(self, name, value)

    class Overlap(graphql.OverlappingFieldsCanBeMergedRule):
        def __init__(self, context: graphql.ValidationContext) -> None:
            super().__init__(context)
            self.rule_context.__class__ = WatchedContext

    return Overlap


def _after(checkpoint: Callable[[], None], function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def call(argument: Any) -> Any:
        checkpoint()
        return function(argument)

    return call


_SHORT_LIST = 16  # which stays a plain list
_DEEPEST_WATCHED = 20


def with_checkpoints(
    schema: graphql.GraphQLSchema,
    definitions: Iterable[graphql.VariableDefinitionNode],
    sent: dict[str, Any],
    checkpoint: Callable[[], None],
) -> dict[str, Any]:
    """The same variables, but coercing them calls `checkpoint` for each item of a long list."""

    def watch(value: Any, type_: Any, depth: int) -> Any:
        checkpoint()
        if type(value) not in (list, dict) or depth > _DEEPEST_WATCHED:
            return value
        type_ = graphql.get_nullable_type(type_)
        if isinstance(type_, graphql.GraphQLList) and type(value) is list:
            items = _WatchedList(value, lambda item: watch(item, type_.of_type, depth + 1))
            return items if len(value) > _SHORT_LIST else list(items)
        if isinstance(type_, graphql.GraphQLList):  # a single value stands for a list of one
            return watch(value, type_.of_type, depth + 1)
        if isinstance(type_, graphql.GraphQLInputObjectType) and type(value) is dict:
            known = type_.fields.keys() & value.keys()
            return value | {
                key: watch(value[key], type_.fields[key].type, depth + 1) for key in known
            }
        return value

    types = {d.variable.name.value: graphql.type_from_ast(schema, d.type) for d in definitions}
    return sent | {name: watch(sent[name], types[name], 0) for name in types.keys() & sent.keys()}


class _WatchedList:
    """It is no `list`, as graphql-core first goes through those in a loop that cannot pause."""

    def __init__(self, items: list[Any], watch: Callable[[Any], Any]) -> None:
        self._items = items
        self._watch = watch

    def __iter__(self) -> Iterator[Any]:
        return map(self._watch, self._items)
