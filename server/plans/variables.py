"""Coercing an operation's variables: the usual ones quickly, and the rest by graphql-core."""

from collections.abc import Callable
from typing import Any, cast

from graphql import (
    GraphQLError,
    GraphQLID,
    GraphQLList,
    GraphQLNonNull,
    GraphQLScalarType,
    GraphQLSchema,
    GraphQLString,
    GraphQLType,
    OperationDefinitionNode,
    Undefined,
    get_variable_values,
    is_specified_scalar_type,
)

from shopql.server.internals.checkpoints import with_checkpoints
from shopql.server.internals.graphql_core import (
    GraphQLVariableSignature,
    VariableValues,
    VariableValueSource,
    coerce_default_value,
    get_variable_signature,
)
from shopql.server.plans.document import InvalidOperation

Coercer = Callable[[Any], Any]


class Variables:
    def __init__(self, schema: GraphQLSchema, operation: OperationDefinitionNode) -> None:
        self._schema = schema
        self._definitions = operation.variable_definitions or ()
        self._signatures = [
            cast(GraphQLVariableSignature, get_variable_signature(schema, definition))
            for definition in self._definitions
        ]
        self._quick = [
            (each.name, _coercer(each.type), _when_absent(each)) for each in self._signatures
        ]

    def coerce_quickly(self, sent: dict[str, Any]) -> dict[str, Any] | None:
        """The variables, if each is a valid simple scalar or a list of them. Otherwise None."""
        coerced = {}
        try:
            for name, coerce, when_absent in self._quick:
                if name in sent:
                    coerced[name] = coerce(sent[name])
                elif when_absent is not None:
                    coerced[name] = when_absent()
        except (GraphQLError, _Unusual):
            return None
        return coerced

    def coerce(self, sent: dict[str, Any], checkpoint: Callable[[], None]) -> VariableValues:
        sent = with_checkpoints(self._schema, self._definitions, sent, checkpoint)
        values = get_variable_values(self._schema, self._definitions, sent, max_errors=50)
        if isinstance(values, list):
            raise InvalidOperation.of(*values)
        return values

    def for_core(self, coerced: dict[str, Any]) -> VariableValues:
        """What `coerce_quickly` gave, in the form that graphql-core's own functions take."""
        sources = {
            each.name: VariableValueSource(each, coerced.get(each.name, Undefined))
            for each in self._signatures
        }
        return VariableValues(sources, coerced)


class _Unusual(Exception):
    """This value is left to graphql-core, which also words any error."""


def _unusual(*_: object) -> Any:
    raise _Unusual


def _when_absent(signature: GraphQLVariableSignature) -> Callable[[], Any] | None:
    if signature.default is None:
        return _unusual if isinstance(signature.type, GraphQLNonNull) else None
    default = coerce_default_value(signature)
    return (lambda: default) if isinstance(default, str | int | float) else _unusual


def _coercer(type_: GraphQLType) -> Coercer:
    if isinstance(type_, GraphQLNonNull):
        return _value_coercer(type_.of_type)  # each of these refuses None
    coerce = _value_coercer(type_)
    return lambda value: None if value is None else coerce(value)


def _value_coercer(type_: GraphQLType) -> Coercer:
    if isinstance(type_, GraphQLScalarType) and is_specified_scalar_type(type_):
        return type_.coerce_input_value
    if _takes_any_json(type_):
        return lambda value: _unusual() if value is None else value
    if not isinstance(type_, GraphQLList):
        return _unusual
    coerce_item = _coercer(type_.of_type)
    item_type = getattr(type_.of_type, "of_type", None)
    is_text = isinstance(type_.of_type, GraphQLNonNull) and item_type in (GraphQLID, GraphQLString)
    is_json = _takes_any_json(item_type) and isinstance(type_.of_type, GraphQLNonNull)

    def coerce_list(items: Any) -> Any:
        if type(items) is not list:
            raise _Unusual
        if is_text and set(map(type, items)) == {str}:
            return items
        if is_json and set(map(type, items)) == {dict}:
            return items
        return list(map(coerce_item, items))

    return coerce_list


def _takes_any_json(type_: object) -> bool:
    """Whether it is a scalar with no parser of its own, so that its values stay as they came."""
    return getattr(type_, "coerce_input_value", None) is GraphQLScalarType.parse_value
