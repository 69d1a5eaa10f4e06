"""Calling a field's resolver: directly, unless Strawberry's wrapper has work to do."""

from inspect import Parameter
from typing import Any

from graphql import (
    FieldNode,
    GraphQLField,
    ListValueNode,
    ObjectValueNode,
    ValueNode,
    VariableNode,
    VariableValues,
    get_argument_values,
)

from shopql.server.internals.strawberry import LazyInfo, PlainResolver
from shopql.server.plans.nodes import Call, Place, Run


def compile_call(definition: GraphQLField, node: FieldNode, resolver: PlainResolver | None) -> Call:
    def wrapped(run: Run, source: Any, place: Place) -> Any:
        arguments = get_argument_values(definition, node, VariableValues({}, run.variables))
        resolve: Any = definition.resolve
        if run.middleware:
            resolve = run.middleware.get_field_resolver(resolve)
        return resolve(source, run.resolve_info(place), **arguments)

    return wrapped if resolver is None else _direct_call(resolver, definition, node, wrapped)


def _direct_call(
    resolver: PlainResolver, definition: GraphQLField, node: FieldNode, wrapped: Call
) -> Call:
    """Works out now every argument that is the same in each run, and leaves gaps for the rest."""
    variables = {
        argument.name.value: argument.value.name.value
        for argument in node.arguments or ()
        if isinstance(argument.value, VariableNode)
    }
    # Those like `{sold: $n}` are left to graphql-core, in each call.
    mixed = {each.name.value for each in node.arguments or () if _hides_variable(each.value)}
    mixed_part = _with_only(definition, mixed)
    constant_part = _with_only(definition, definition.args.keys() - variables.keys() - mixed)
    values = get_argument_values(constant_part, node)
    constants = {resolver.arguments[name]: value for name, value in values.items()}

    # Arguments are passed by position, which is quicker than by name.
    function, sources, info = resolver.function, resolver.sources, resolver.info
    template = [constants.get(index, default) for index, default in enumerate(resolver.defaults)]
    from_variables = [(resolver.arguments[name], variable) for name, variable in variables.items()]
    lists = [index for index, value in constants.items() if type(value) is list]
    filled = {*sources, info, *(resolver.arguments[name] for name in (*variables, *mixed))}
    if any(value is Parameter.empty and i not in filled for i, value in enumerate(template)):
        return wrapped

    def call(run: Run, source: Any, place: Place) -> Any:
        arguments = template.copy()
        for index in lists:  # which are copied, because a resolver may change the one that it gets
            arguments[index] = template[index].copy()
        for index, variable in from_variables:
            value = run.variables.get(variable)
            if value is None:  # graphql-core decides whether a default applies, or an error
                return wrapped(run, source, place)
            arguments[index] = value.copy() if type(value) is list else value
        if mixed:
            coerced = get_argument_values(mixed_part, node, VariableValues({}, run.variables))
            for name, value in coerced.items():
                arguments[resolver.arguments[name]] = value
        for index in sources:
            arguments[index] = source
        if info is not None:
            arguments[info] = LazyInfo(run, place)
        return function(*arguments)

    return call


def _with_only(definition: GraphQLField, arguments: set[str]) -> GraphQLField:
    return GraphQLField(definition.type, {name: definition.args[name] for name in arguments})


def _hides_variable(value: ValueNode) -> bool:
    """Whether the value is a list or an object with a variable in it, such as `[1, $id]`."""
    if isinstance(value, ObjectValueNode):
        parts = [field.value for field in value.fields]
    else:
        parts = list(value.values) if isinstance(value, ListValueNode) else []
    return any(isinstance(part, VariableNode) or _hides_variable(part) for part in parts)
