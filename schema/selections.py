"""Looking ahead at what a query selects from a field's result.

Strawberry's own `info.selected_fields` writes out every fragment at each place where it is used,
which for some small documents never ends. So this reads the info beneath Strawberry's.
"""

from typing import Any

from graphql import FieldNode, FragmentSpreadNode, VariableNode
from strawberry import Info


def selected_names(info: Info[Any]) -> set[str]:
    """The names of the fields selected from the result, which must be of an object type."""
    fragments = info._raw_info.fragments
    parents: list[Any] = list(info._raw_info.field_nodes)
    names: set[str] = set()
    spread: set[str] = set()
    while parents:
        for node in parents.pop().selection_set.selections:
            if not all(_lets_through(directive, info) for directive in node.directives or ()):
                continue
            if isinstance(node, FieldNode):
                names.add(node.name.value)
            elif not isinstance(node, FragmentSpreadNode):
                parents.append(node)
            elif node.name.value not in spread:
                spread.add(node.name.value)
                parents.append(fragments[node.name.value])
    return names


def _lets_through(directive: Any, info: Info[Any]) -> bool:
    if directive.name.value not in ("skip", "include"):
        return True
    condition = directive.arguments[0].value
    if isinstance(condition, VariableNode):
        is_met = info.variable_values.get(condition.name.value)
    else:
        is_met = condition.value
    return bool(is_met) if directive.name.value == "include" else not is_met
