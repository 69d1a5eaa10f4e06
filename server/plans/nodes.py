"""The parts of a plan, and the state of one run of it.

An Operation has a Plan for each way that its @skip and @include can fall. A Plan is a Selection of
Fields. Each Field has an Output, which describes its type and holds the Selection beneath it.
A Run is one execution of a Plan, and a Place is where one value goes in that run's reply.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec
from graphql import (
    FieldNode,
    FragmentDefinitionNode,
    GraphQLError,
    GraphQLField,
    GraphQLObjectType,
    GraphQLSchema,
    MiddlewareManager,
    OperationDefinitionNode,
    ResponsePath,
)

from shopql.server.internals.strawberry import new_resolve_info
from shopql.server.plans.budget import Budget
from shopql.server.plans.projection import Projection
from shopql.server.plans.variables import Variables


class Place(msgspec.Struct, gc=False):
    """Where a value goes in the reply: `container[key]`.

    The place of `data` itself has no parent and no field.
    """

    parent: Any
    container: Any
    key: str | int
    field: Any
    output: "Output"

    @property
    def is_item(self) -> bool:
        return isinstance(self.key, int)

    def put(self, value: Any) -> None:
        self.container[self.key] = value

    def child(self, row: Any, field: "Field") -> "Place":
        return Place(self, row, field.key, field, field.output)

    def path(self) -> Any:
        """A ResponsePath, or None for `data` itself."""
        if self.field is None:
            return None
        type_name = None if self.is_item else self.field.parent.name
        return ResponsePath(self.parent.path(), self.key, type_name)

    def is_nulled(self) -> bool:
        """Whether an error has nulled a place above this one."""
        above = self.parent
        while above and above.container[above.key] is not None:
            above = above.parent
        return above is not None


Call = Callable[["Run", Any, Place], Any]
"""Resolves a field of a source object."""


def recall_nothing(_value: Any, _budget: Budget) -> None:
    return None


@dataclass(slots=True)
class Output:
    """A field's type, or that of a list's items.

    Just one of `serialize`, `items`, `selection` and `selection_by_type` is set: for a scalar or
    enum, a list, an object, and a union or interface.
    """

    type: Any
    nullable: bool
    serialize: Callable[[Any], Any] | None = None
    items: "Output | None" = None
    selection: "Selection | None" = None
    selection_by_type: "dict[str, Selection]" = field(default_factory=dict)
    kept: "Selection | None" = None
    """The selection for values that keep JSON, if their type is known. See `renderings.py`."""
    leaves_out_failed_items: bool = False
    """For a list: see `failed_items.py`."""
    recall: Callable[[Any, Budget], Any] = recall_nothing
    """Gives the JSON that is kept on a value, if any."""


@dataclass(slots=True, eq=False)
class Field:
    key: str
    name: str
    nodes: list[FieldNode]
    parent: GraphQLObjectType
    definition: GraphQLField
    output: Output
    call: Call


@dataclass(frozen=True, slots=True)
class Shape:
    """What selections that give the same JSON have in common. See `renderings.py`."""

    name: str
    fields: int
    """How many fields the JSON has, with those of the objects within it."""


@dataclass(slots=True)
class Selection:
    """The fields selected on one object type, with fragments and directives worked out."""

    type: GraphQLObjectType
    fields: list[Field]
    projection: Projection
    resolved: list[Field]
    """The fields that the projection leaves out."""
    error: GraphQLError | None = None
    """Why the fields could not be collected: a null given to @skip or @include."""
    shape: Shape | None = None


class Plan:
    def __init__(self, selection: Selection, mutations: int) -> None:
        self.selection = selection
        self.mutations = mutations
        self.output = Output(selection.type, nullable=True, selection=selection)
        root = Place(None, None, "data", None, self.output)
        # These places belong to no reply. They are enough to tell a resolver its path.
        self.fields = [(each, root.child(None, each)) for each in selection.fields]


@dataclass(slots=True)
class Operation:
    schema: GraphQLSchema
    node: OperationDefinitionNode
    fragments: dict[str, FragmentDefinitionNode]
    is_mutation: bool
    variables: Variables
    plans: dict[tuple[Any, ...], Plan] = field(default_factory=dict)
    """One for each choice of the Boolean variables, since @skip and @include may read those."""


class Run(msgspec.Struct):
    """An operation with its variables, ready to execute. Afterwards `reply` holds the result."""

    operation: Operation
    is_mutation: bool
    plan: Plan
    variables: dict[str, Any]
    context: Any = None
    reply: Any = None
    data: Any = None
    """The root fields' values. It is `reply["data"]`, unless an error has nulled that."""
    # These three are set only under the hooks of schema extensions.
    middleware: MiddlewareManager | None = None
    root_value: Any = None
    input_extensions: dict[str, Any] | None = None

    def root(self) -> Place:
        return Place(None, self.reply, "data", None, self.plan.output)

    def resolve_info(self, place: Place) -> Any:
        while place.is_item:  # an item of a list has the info of the list's field
            place = place.parent
        return new_resolve_info(
            field_name=place.field.name,
            field_nodes=place.field.nodes,
            return_type=place.field.definition.type,
            parent_type=place.field.parent,
            path=place.path(),
            schema=self.operation.schema,
            fragments=self.operation.fragments,
            operation=self.operation.node,
            variable_values=self.variables,
            context=self.context,
            root_value=self.root_value,
            operation_extensions=self.input_extensions or {},
        )
