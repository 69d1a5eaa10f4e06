"""Turning one operation of a valid document into a plan."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from graphql import (
    FieldNode,
    FragmentSpreadNode,
    GraphQLError,
    GraphQLList,
    GraphQLNonNull,
    GraphQLObjectType,
    get_named_type,
    is_leaf_type,
)

from shopql.data.util.field_marks import LEAVE_OUT_FAILED_ITEMS, TYPE_OF_KEPT_JSON
from shopql.server.internals.graphql_core import FieldCollector
from shopql.server.internals.strawberry import metadata_of, plain_attribute, plain_resolver
from shopql.server.plans import renderings
from shopql.server.plans.calls import compile_call
from shopql.server.plans.nodes import Field, Operation, Output, Plan, Selection
from shopql.server.plans.projection import Getter, Projection, attribute_getter

# The memory that a plan is taken to need for each distinct field, and for each use of one.
BYTES_PER_FIELD = 1500
BYTES_PER_USE = 150


class Compiler:
    """Builds one plan, and adds up its size in bytes.

    Fragments can repeat a selection in exponentially many places. So each distinct selection and
    field is built only once, and shared by all those places.
    """

    def __init__(
        self,
        operation: Operation,
        variables: dict[str, Any],
        checkpoint: Callable[[], None],
        *,
        has_hooks: bool,
    ) -> None:
        """`checkpoint` is called often, and may raise to stop the work.

        Hooks must see every field resolved, and a reply of plain values. So with them, the plan
        has no getters, no kept JSON and no direct calls.
        """
        self.size = 0
        self._checkpoint = checkpoint
        self._has_hooks = has_hooks
        self._schema = operation.schema
        self._operation = operation
        self._collector = FieldCollector(
            operation.schema, operation.node, operation.fragments, variables
        )
        self._selections: dict[tuple[Any, ...], Selection] = {}
        self._fields: dict[tuple[Any, ...], Field] = {}
        self._getter = cache(_getter)  # so that the aliases of a field share its getter

    def plan(self) -> Plan:
        root = self._schema.get_root_type(self._operation.node.operation)
        assert root is not None
        selection = self._selection(root, [self._operation.node])
        calls = sum(field.name != "__typename" for field in selection.fields)
        return Plan(selection, mutations=calls if self._operation.is_mutation else 0)

    def _selection(self, type_: GraphQLObjectType, above: Sequence[Any]) -> Selection:
        identity = (type_.name, *_selected(above))
        if identity in self._selections:
            return self._selections[identity]
        self._checkpoint()
        try:
            groups, failure = self._collector.fields(type_, above), None
        except GraphQLError as error:
            groups, failure = {}, error
        fields = [self._field(type_, key, nodes) for key, nodes in groups.items()]
        getters = {
            field.key: None if self._has_hooks else self._getter(type_, field.name)
            for field in fields
        }
        resolved = [field for field in fields if getters[field.key] is None]
        selection = Selection(type_, fields, Projection(getters), resolved, failure)
        selection.shape = None if self._has_hooks else renderings.shape_of(selection)
        self._selections[identity] = selection
        self.size += BYTES_PER_FIELD + BYTES_PER_USE * len(fields)
        return selection

    def _field(self, parent: GraphQLObjectType, key: str, nodes: list[FieldNode]) -> Field:
        identity = (parent.name, *map(id, nodes))
        if identity not in self._fields:
            self._checkpoint()
            name = nodes[0].name.value
            definition = self._schema.get_field(parent, name)
            assert definition is not None
            output = self._output(definition.type, nodes, metadata_of(definition))
            resolver = None if self._has_hooks else plain_resolver(definition)
            call = compile_call(definition, nodes[0], resolver)
            self._fields[identity] = Field(key, name, nodes, parent, definition, output, call)
            self.size += BYTES_PER_FIELD + 8 * len(nodes)
        return self._fields[identity]

    def _output(self, type_: Any, nodes: list[FieldNode], marks: Mapping[str, Any]) -> Output:
        nullable = not isinstance(type_, GraphQLNonNull)
        type_ = type_ if nullable else type_.of_type
        output = Output(type_, nullable)
        if isinstance(type_, GraphQLList):
            output.items = self._output(type_.of_type, nodes, marks)
            if marks.get(LEAVE_OUT_FAILED_ITEMS):
                output.leaves_out_failed_items = output.items.nullable = True
                return output
        elif is_leaf_type(type_):
            output.serialize = type_.coerce_output_value
        elif isinstance(type_, GraphQLObjectType):
            output.selection = output.kept = self._selection(type_, nodes)
        else:
            possible = self._schema.get_possible_types(type_)
            output.selection_by_type = {t.name: self._selection(t, nodes) for t in possible}
            output.kept = output.selection_by_type.get(marks.get(TYPE_OF_KEPT_JSON, ""))
        output.recall = renderings.recaller(output)
        return output


def _getter(parent: GraphQLObjectType, name: str) -> Getter | None:
    """The getter of a plain field. None if the field needs a resolver."""
    if name == "__typename":
        return lambda _: parent.name
    definition = parent.fields.get(name)
    if definition is None or not is_leaf_type(get_named_type(definition.type)):
        return None
    attribute = plain_attribute(definition)
    return attribute_getter(attribute, definition.type) if attribute else None


def _selected(above: Sequence[Any]) -> Iterator[object]:
    """Something for each node within these, equal for nodes that are sure to select the same."""
    for parent in above:
        for node in parent.selection_set.selections:
            is_plain_spread = isinstance(node, FragmentSpreadNode) and not node.directives
            yield node.name.value if is_plain_spread else id(node)
