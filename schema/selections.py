"""Looking ahead at what a query selects from a field's result.

Strawberry's own `info.selected_fields` writes out every fragment at each place where it is used,
which for some small documents never ends. So this asks graphql-core, as an executor does.
"""

from typing import Any

from graphql import VariableValues, get_argument_values, get_named_type
from graphql.execution import collect_fields  # noqa: TID251
from strawberry import Info


def selected_fields(info: Info[Any]) -> dict[str, list[dict[str, Any]]]:
    """The fields selected from the result, which must be of an object type.

    By its name, each has the arguments of every alias under which it is selected.
    """
    raw, variables = info._raw_info, VariableValues({}, info.variable_values)
    result_type: Any = get_named_type(raw.return_type)
    fragments = {name: collect_fields.FragmentDetails(each) for name, each in raw.fragments.items()}
    parents = [collect_fields.FieldDetails(node, None) for node in raw.field_nodes]
    collected = collect_fields.collect_subfields(
        raw.schema, fragments, variables, raw.operation, result_type, parents
    )
    selected: dict[str, list[dict[str, Any]]] = {}
    for node in (group[0].node for group in collected.grouped_field_set.values()):
        field = node.arguments and result_type.fields[node.name.value]
        arguments = get_argument_values(field, node, variables) if field else {}
        selected.setdefault(node.name.value, []).append(arguments)
    return selected
