"""The parts of graphql-core's executor that plans use too."""

from collections.abc import Mapping, Sequence
from typing import Any

from graphql import FieldNode, GraphQLObjectType, GraphQLSchema, VariableValues
from graphql.execution.collect_fields import FieldDetails, FragmentDetails, collect_subfields
from graphql.pyutils import inspect, is_iterable

__all__ = ["FieldCollector", "inspect", "is_iterable"]


class FieldCollector:
    """Works out fragments, @skip and @include for one operation with its variables."""

    def __init__(
        self,
        schema: GraphQLSchema,
        operation: Any,
        fragments: Mapping[str, Any],
        variables: dict[str, Any],
    ) -> None:
        details = {name: FragmentDetails(node) for name, node in fragments.items()}
        self._scope = schema, details, VariableValues({}, variables), operation

    def fields(self, type_: GraphQLObjectType, above: Sequence[Any]) -> dict[str, list[FieldNode]]:
        """The fields that these nodes select on the type, by their keys in the reply."""
        collected = collect_subfields(*self._scope, type_, [FieldDetails(n, None) for n in above])
        groups = collected.grouped_field_set
        return {key: [each.node for each in group] for key, group in groups.items()}
