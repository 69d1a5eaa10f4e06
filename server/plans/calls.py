"""Calling a field's resolver: directly, unless Strawberry's wrapper has work to do."""

from functools import cached_property
from inspect import Parameter
from typing import Any

import strawberry
from graphql import FieldNode, GraphQLField, ListValueNode, ValueNode, VariableNode
from graphql.execution import get_argument_values
from graphql.pyutils import Path, is_awaitable
from strawberry.schema.schema import _OperationContextAwareGraphQLResolveInfo as ResolveInfo
from strawberry.types.base import StrawberryList, StrawberryOptional
from strawberry.types.field import StrawberryField

from shopql.server.plans.nodes import Call, Place, Run

_PLAIN_TYPES = (str, int, float, bool, strawberry.ID)


class LazyInfo(strawberry.Info[Any, Any]):
    """Most resolvers want only the context, so the rest is built when it is asked for."""

    __slots__ = ("_place", "_run", "context")

    context: Any

    def __init__(self, run: Run, place: Place) -> None:
        self.context = run.context
        self._run = run
        self._place = place

    @property
    def _field(self) -> Any:  # type: ignore[override]
        return self._place.field.definition.extensions["strawberry-definition"]

    @cached_property
    def _raw_info(self) -> Any:  # type: ignore[override]
        return resolve_info(self._run, self._place)


def resolve_info(run: Run, place: Place) -> Any:
    while isinstance(place.key, int):  # an item of a list has its field's info
        place = place.parent
    field, operation = place.field, run.operation
    return ResolveInfo(
        field_name=field.nodes[0].name.value,
        field_nodes=field.nodes,
        return_type=field.definition.type,
        parent_type=field.parent,
        path=path_to(place),  # type: ignore[arg-type]
        schema=operation.schema,
        fragments=operation.fragments,
        root_value=None,
        operation=operation.node,
        variable_values=run.variables,
        context=run.context,
        is_awaitable=is_awaitable,
        abort_signal=None,
        async_helpers=None,
        operation_extensions={},
    )


def path_to(place: Place) -> Path | None:
    if place.field is None:
        return None
    type_name = None if isinstance(place.key, int) else place.field.parent.name
    return Path(path_to(place.parent), place.key, type_name)


def strawberry_field(schema: strawberry.Schema, definition: GraphQLField) -> StrawberryField | None:
    """The field as it was declared, if nothing is wrapped around it."""
    field: StrawberryField | None = definition.extensions.get("strawberry-definition")
    if field is None or field.extensions or schema.exception_handlers:
        return None
    return field


def leaves_out_failed_items(definition: GraphQLField) -> bool:
    """Whether the field is a list that was declared with this key in its `metadata`."""
    field = definition.extensions.get("strawberry-definition")
    return bool(field and field.metadata.get("leave_out_failed_items"))


def compile_call(schema: strawberry.Schema, definition: GraphQLField, node: FieldNode) -> Call:
    def wrapped(run: Run, source: Any, place: Place) -> Any:
        arguments = get_argument_values(definition, node, run.variables_for_core())
        assert definition.resolve is not None
        return definition.resolve(source, resolve_info(run, place), **arguments)

    field = strawberry_field(schema, definition)
    if (
        field is None
        or field.base_resolver is None
        or schema.config.info_class is not strawberry.Info
        or not all(_is_plain(argument.type) for argument in field.arguments)
        or any(_hides_variable(argument.value) for argument in node.arguments or ())
    ):
        return wrapped
    return _direct_call(schema, field, definition, node, wrapped)


def _direct_call(
    schema: strawberry.Schema,
    field: StrawberryField,
    definition: GraphQLField,
    node: FieldNode,
    wrapped: Call,
) -> Call:
    names = {schema.config.name_converter.from_argument(a): a.python_name for a in field.arguments}
    variables = {
        argument.name.value: argument.value.name.value
        for argument in node.arguments or ()
        if isinstance(argument.value, VariableNode)
    }
    others = {name: each for name, each in definition.args.items() if name not in variables}
    values = get_argument_values(GraphQLField(definition.type, others), node) if others else {}
    constants = {names[name]: value for name, value in values.items()}

    # Arguments are passed by position, which is quicker than by name.
    resolver = field.base_resolver
    assert resolver is not None
    function: Any = resolver.wrapped_func
    parameters = resolver.signature.parameters
    if any(each.kind is not each.POSITIONAL_OR_KEYWORD for each in parameters.values()):
        return wrapped
    index_of = {name: index for index, name in enumerate(parameters)}
    template = [constants.get(name, each.default) for name, each in parameters.items()]
    from_variables = [(index_of[names[name]], variable) for name, variable in variables.items()]
    lists = [index_of[name] for name, value in constants.items() if type(value) is list]
    takers = (resolver.self_parameter, resolver.parent_parameter, resolver.root_parameter)
    sources = [index_of[each.name] for each in takers if each]
    info = index_of[resolver.info_parameter.name] if resolver.info_parameter else None
    filled = {*sources, info, *(index for index, _ in from_variables)}
    if any(value is Parameter.empty and i not in filled for i, value in enumerate(template)):
        return wrapped

    def call(run: Run, source: Any, place: Place) -> Any:
        arguments = template.copy()
        # Lists are copied, as a resolver may change the one it gets.
        for index, variable in from_variables:
            value = run.variables.get(variable)
            if value is None:  # a default may apply, or an error
                return wrapped(run, source, place)
            arguments[index] = value.copy() if type(value) is list else value
        for index in lists:
            arguments[index] = template[index].copy()
        for index in sources:
            arguments[index] = source
        if info is not None:
            arguments[info] = LazyInfo(run, place)
        return function(*arguments)

    return call


def _is_plain(type_: Any) -> bool:
    """Whether Strawberry hands a value of this type to the resolver as graphql-core coerced it."""
    for wrapper in (StrawberryOptional, StrawberryList, StrawberryOptional):
        if type(type_) is wrapper:
            type_ = type_.of_type
    return any(type_ is plain for plain in _PLAIN_TYPES)


def _hides_variable(value: ValueNode) -> bool:
    return isinstance(value, ListValueNode) and any(
        isinstance(item, VariableNode) for item in value.values
    )
