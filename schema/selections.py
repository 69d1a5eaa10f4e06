"""Looking ahead at what a query selects from a field's result.

Strawberry's own `info.selected_fields` writes out every fragment at each place where it is used,
which for some small documents never ends. So this reads the info beneath Strawberry's.
"""

from typing import Any

import graphql
from strawberry import Info


def selected_fields(info: Info[Any]) -> dict[str, list[dict[str, Any]]]:
    """The fields selected from the result, which must be of an object type.

    By its name, each has the arguments of every alias under which it is selected.
    """
    fragments = info._raw_info.fragments
    result_type: Any = graphql.get_named_type(info._raw_info.return_type)
    variables = graphql.VariableValues({}, info.variable_values)
    parents: list[Any] = list(info._raw_info.field_nodes)
    by_alias: dict[str, graphql.FieldNode] = {}
    spread: set[str] = set()
    while parents:
        for node in parents.pop().selection_set.selections:
            if node.directives and _is_skipped(node, variables):
                continue
            if isinstance(node, graphql.FieldNode):
                by_alias[(node.alias or node.name).value] = node
            elif not isinstance(node, graphql.FragmentSpreadNode):
                parents.append(node)
            elif node.name.value not in spread:
                spread.add(node.name.value)
                parents.append(fragments[node.name.value])

    selected: dict[str, list[dict[str, Any]]] = {}
    for node in by_alias.values():
        field = node.arguments and result_type.fields[node.name.value]
        arguments = graphql.get_argument_values(field, node, variables) if field else {}
        selected.setdefault(node.name.value, []).append(arguments)
    return selected


def _is_skipped(node: Any, variables: graphql.VariableValues) -> bool:
    skip = graphql.get_directive_values(graphql.GraphQLSkipDirective, node, variables)
    include = graphql.get_directive_values(graphql.GraphQLIncludeDirective, node, variables)
    return skip == {"if": True} or include == {"if": False}
