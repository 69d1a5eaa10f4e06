"""Coercing an operation's variables: the usual ones quickly, and the rest by graphql-core."""

from collections.abc import Callable
from typing import Any

from graphql import (
    GraphQLBoolean,
    GraphQLError,
    GraphQLID,
    GraphQLList,
    GraphQLNonNull,
    GraphQLScalarType,
    GraphQLSchema,
    GraphQLString,
    NonNullTypeNode,
    OperationDefinitionNode,
    Undefined,
    VariableDefinitionNode,
    get_nullable_type,
    get_variable_values,
    is_specified_scalar_type,
    type_from_ast,
    value_from_ast_untyped,
)

from shopql.server.internals.checkpoints import with_checkpoints

Coercer = Callable[[Any], Any]


class Variables:
    def __init__(self, schema: GraphQLSchema, operation: OperationDefinitionNode) -> None:
        self._schema = schema
        self._definitions = operation.variable_definitions or ()
        self._quick: list[tuple[str, Coercer, Any]] = []
        self.booleans: list[str] = []
        for definition in self._definitions:
            name = definition.variable.name.value
            type_: Any = type_from_ast(schema, definition.type)
            self._quick.append((name, _coercer(type_), _default(definition)))
            if get_nullable_type(type_) is GraphQLBoolean:
                self.booleans.append(name)

    def coerce_quickly(self, sent: dict[str, Any]) -> dict[str, Any] | None:
        """The variables, if each is a valid simple scalar or a list of them. Otherwise None."""
        coerced = {}
        try:
            for name, coerce, default in self._quick:
                if (value := sent.get(name, default)) is not Undefined:
                    coerced[name] = coerce(value)
        except GraphQLError:  # graphql-core will try, and word any error
            return None
        return coerced

    def coerce(
        self, sent: dict[str, Any], checkpoint: Callable[[], None]
    ) -> dict[str, Any] | list[GraphQLError]:
        sent = with_checkpoints(self._schema, self._definitions, sent, checkpoint)
        values = get_variable_values(self._schema, self._definitions, sent, max_errors=50)
        return values if isinstance(values, list) else values.coerced


def _unusual(_: object) -> Any:
    raise GraphQLError("This value cannot be coerced quickly.")


def _default(definition: VariableDefinitionNode) -> Any:
    """What counts as sent if the variable is not. For a required one it is null, which fails."""
    if definition.default_value:
        return value_from_ast_untyped(definition.default_value)
    return None if isinstance(definition.type, NonNullTypeNode) else Undefined


def _coercer(type_: Any) -> Coercer:
    if isinstance(type_, GraphQLNonNull):
        return _value_coercer(type_.of_type)  # each of these refuses None
    coerce = _value_coercer(type_)
    return lambda value: None if value is None else coerce(value)


def _value_coercer(type_: Any) -> Coercer:
    if isinstance(type_, GraphQLScalarType) and is_specified_scalar_type(type_):
        return type_.coerce_input_value
    if not isinstance(type_, GraphQLList):
        return _unusual
    coerce_item, unchanged = _coercer(type_.of_type), {_type_taken_as_sent(type_.of_type)}

    def coerce_list(items: Any) -> Any:
        if type(items) is not list:
            return _unusual(items)
        return items if set(map(type, items)) == unchanged else list(map(coerce_item, items))

    return coerce_list


def _type_taken_as_sent(item_type: Any) -> type | None:
    """Text stays as it is, and so does an object for a scalar that has no parser of its own."""
    scalar = item_type.of_type if isinstance(item_type, GraphQLNonNull) else None
    if scalar in (GraphQLID, GraphQLString):
        return str
    has_no_parser = getattr(scalar, "coerce_input_value", None) is GraphQLScalarType.parse_value
    return dict if has_no_parser else None
