"""What shopql takes from the insides of Strawberry."""

import asyncio
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import strawberry
from graphql import GraphQLArgument, GraphQLError, GraphQLField, GraphQLSchema
from graphql.pyutils import is_awaitable
from graphql.type.definition import GraphQLResolveInfoHelpers
from strawberry.http.async_base_view import AsyncBaseHTTPView
from strawberry.schema.schema import _OperationContextAwareGraphQLResolveInfo
from strawberry.schema.schema import validate_document as validate_document
from strawberry.types.base import StrawberryList, StrawberryOptional
from strawberry.types.field import StrawberryField
from strawberry.types.fields.resolver import StrawberryResolver as StrawberryResolver
from strawberry.types.graphql import OperationType

from shopql.data.util.field_marks import TAKES_ARGUMENTS_AS_SENT
from shopql.data.util.tasks import give_up

OPERATION_TYPES = frozenset(OperationType)
_PLAIN_TYPES = (str, int, float, bool, strawberry.ID)
# graphql-core calls these to find an interface's type, if an `is_type_of` is `async`.
_ASYNC_HELPERS = GraphQLResolveInfoHelpers(
    gather=lambda each: asyncio.gather(*each),
    track=lambda each: give_up(asyncio.gather(*each, return_exceptions=True)),
)


def core_schema(schema: strawberry.Schema) -> GraphQLSchema:
    """The graphql-core schema that Strawberry built."""
    return schema._schema


def metadata_of(definition: GraphQLField) -> Mapping[Any, Any]:
    """The `metadata` that the field was declared with."""
    field = _declared(definition)
    return field.metadata if field else {}


def new_resolve_info(**parts: Any) -> Any:
    """graphql-core's resolve info, in the longer form that Strawberry's resolvers expect."""
    return _OperationContextAwareGraphQLResolveInfo(
        is_awaitable=is_awaitable, abort_signal=None, async_helpers=_ASYNC_HELPERS, **parts
    )


def report_errors(errors: list[GraphQLError], reply: Any) -> None:
    """Calls the hook of Strawberry's own HTTP views, which Sentry replaces to learn of errors."""
    AsyncBaseHTTPView._handle_errors(None, errors, reply)  # type: ignore[arg-type]


class LazyInfo(strawberry.Info[Any, Any]):
    """Most resolvers want only the context, so the rest is built when it is asked for."""

    __slots__ = ("_place", "_run", "context")

    context: Any

    def __init__(self, run: Any, place: Any) -> None:
        """These are a Run and a Place of `plans/nodes.py`."""
        self.context = run.context
        self._run = run
        self._place = place

    @cached_property
    def _raw_info(self) -> Any:  # type: ignore[override]
        return self._run.resolve_info(self._place)

    @property
    def _field(self) -> Any:  # type: ignore[override]
        return _declared(self._place.field.definition)


def plain_attribute(definition: GraphQLField) -> str | None:
    """The name of an attribute, if reading it is all that Strawberry would do for this field."""
    field = _declared(definition)
    return field.python_name if field and field.is_basic_field else None


def plain_resolver(definition: GraphQLField) -> StrawberryResolver[Any] | None:
    """The field's resolver, unless Strawberry's wrapper has work to do for it.

    It has for field extensions, which include permissions, and for arguments that it converts.
    """
    field: StrawberryField | None = _declared(definition)
    if field is None or field.extensions or not _takes_plain_arguments(field):
        return None
    return field.base_resolver


def parameter_names(definition: GraphQLField) -> dict[str, str]:
    """The name in Python of each of the field's arguments."""
    return {name: _declared(argument).python_name for name, argument in definition.args.items()}


def _declared(definition: GraphQLField | GraphQLArgument) -> Any:
    """Strawberry's field or argument. None for introspection, which graphql-core defines."""
    return definition.extensions.get("strawberry-definition")


def _takes_plain_arguments(field: StrawberryField) -> bool:
    is_declared = bool(field.metadata.get(TAKES_ARGUMENTS_AS_SENT))
    return is_declared or all(_is_plain(argument.type) for argument in field.arguments)


def _is_plain(type_: Any) -> bool:
    """Whether Strawberry hands a value of this type to the resolver as graphql-core coerced it."""
    for wrapper in (StrawberryOptional, StrawberryList, StrawberryOptional):
        if type(type_) is wrapper:
            type_ = type_.of_type
    return any(type_ is plain for plain in _PLAIN_TYPES)
