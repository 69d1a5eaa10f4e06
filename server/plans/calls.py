"""Calling a field's resolver: directly, unless Strawberry's wrapper has work to do."""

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

from shopql.server.internals.strawberry import LazyInfo, StrawberryResolver, parameter_names
from shopql.server.plans.nodes import Call, Place, Run


def compile_call(
    definition: GraphQLField, node: FieldNode, resolver: StrawberryResolver[Any] | None
) -> Call:
    def wrapped(run: Run, source: Any, place: Place) -> Any:
        arguments = get_argument_values(definition, node, VariableValues({}, run.variables))
        resolve: Any = definition.resolve
        if run.middleware:
            resolve = run.middleware.get_field_resolver(resolve)
        return resolve(source, run.resolve_info(place), **arguments)

    return wrapped if resolver is None else _direct_call(resolver, definition, node, wrapped)


def _direct_call(
    resolver: StrawberryResolver[Any], definition: GraphQLField, node: FieldNode, wrapped: Call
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
    names = parameter_names(definition)
    constants = {names[n]: value for n, value in get_argument_values(constant_part, node).items()}
    lists = [name for name, value in constants.items() if type(value) is list]
    from_variables = [(names[name], variable) for name, variable in variables.items()]
    sources = [each.name for each in (resolver.parent_parameter, resolver.root_parameter) if each]
    info = resolver.info_parameter.name if resolver.info_parameter else None
    takes_self = bool(resolver.self_parameter)
    function: Any = resolver.wrapped_func

    def call(run: Run, source: Any, place: Place) -> Any:
        """As in Strawberry, all but `self` is passed by name, which a decorator may rely on."""
        arguments = constants.copy()
        for name in lists:  # which are copied, because a resolver may change the one that it gets
            arguments[name] = constants[name].copy()
        for name, variable in from_variables:
            value = run.variables.get(variable)
            if value is None:  # graphql-core decides whether a default applies, or an error
                return wrapped(run, source, place)
            arguments[name] = value.copy() if type(value) is list else value
        if mixed:
            coerced = get_argument_values(mixed_part, node, VariableValues({}, run.variables))
            arguments |= {names[name]: value for name, value in coerced.items()}
        for name in sources:
            arguments[name] = source
        if info:
            arguments[info] = LazyInfo(run, place)
        return function(source, **arguments) if takes_self else function(**arguments)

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
