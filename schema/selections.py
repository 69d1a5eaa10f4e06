"""Looking ahead at what a query selects from a field's result.

Strawberry's own `info.selected_fields` writes out every fragment at each place where it is used,
which for some small documents never ends. So this reads the info beneath Strawberry's.
"""

from typing import Any

from graphql import (
    FieldNode,
    FragmentSpreadNode,
    VariableNode,
    VariableValues,
    get_argument_values,
    get_named_type,
)
from strawberry import Info


def selected_fields(info: Info[Any]) -> dict[str, list[dict[str, Any]]]:
    """The fields selected from the result, which must be of an object type.

    By its name, each has the arguments of every alias under which it is selected.
    """
    fragments = info._raw_info.fragments
    result_type: Any = get_named_type(info._raw_info.return_type)
    variables = VariableValues({}, info.variable_values)
    parents: list[Any] = list(info._raw_info.field_nodes)
    by_alias: dict[str, FieldNode] = {}
    spread: set[str] = set()
    while parents:
        for node in parents.pop().selection_set.selections:
            if not all(_lets_through(directive, info) for directive in node.directives or ()):
                continue
            if isinstance(node, FieldNode):
                by_alias[(node.alias or node.name).value] = node
            elif not isinstance(node, FragmentSpreadNode):
                parents.append(node)
            elif node.name.value not in spread:
                spread.add(node.name.value)
                parents.append(fragments[node.name.value])

    selected: dict[str, list[dict[str, Any]]] = {}
    for node in by_alias.values():
        if definition := result_type.fields.get(node.name.value):  # `__typename` has none
            arguments = get_argument_values(definition, node, variables)
            selected.setdefault(node.name.value, []).append(arguments)
    return selected


def _lets_through(directive: Any, info: Info[Any]) -> bool:
    if directive.name.value not in ("skip", "include"):
        return True
    condition = directive.arguments[0].value
    if isinstance(condition, VariableNode):
        is_met = info.variable_values.get(condition.name.value)
    else:
        is_met = condition.value
    return bool(is_met) if directive.name.value == "include" else not is_met
