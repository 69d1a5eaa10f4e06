"""The parts of a plan, and the state of one run of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from graphql import (
    FieldNode,
    FragmentDefinitionNode,
    GraphQLError,
    GraphQLField,
    GraphQLObjectType,
    GraphQLSchema,
    OperationDefinitionNode,
)
from graphql.execution.values import VariableValues

from shopql.server.plans.projection import Projection
from shopql.server.plans.variables import Variables

Position = tuple[Any, Any, Any, "Field | None", "Output"]
"""A place in the reply: its parent position, its container and key there, its field and type."""

Call = Callable[["Run", Any, Position], Any]
"""Resolves a field of a source object."""


@dataclass(slots=True)
class Output:
    """A field's type, or that of a list's items. Just one of the last four is set."""

    type: Any
    nullable: bool
    serialize: Callable[[Any], Any] | None = None
    items: "Output | None" = None
    selection: "Selection | None" = None
    selection_by_type: "dict[str, Selection] | None" = None


@dataclass(slots=True, eq=False)
class Field:
    key: str
    nodes: list[FieldNode]
    parent: GraphQLObjectType
    definition: GraphQLField
    output: Output
    call: Call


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


@dataclass(slots=True)
class Operation:
    schema: GraphQLSchema
    node: OperationDefinitionNode
    fragments: dict[str, FragmentDefinitionNode]
    is_mutation: bool
    variables: Variables
    conditions: list[str]
    """The variables of @skip and @include. There is a plan for each choice of their values."""
    plans: dict[tuple[Any, ...], Output] = field(default_factory=dict)


class Run:
    """An operation with its variables, ready to execute. Then `reply` holds the result."""

    __slots__ = ("_in_full", "context", "operation", "plan", "reply", "sent", "variables")

    context: Any

    def __init__(
        self, operation: Operation, plan: Output, sent: dict[str, Any], variables: dict[str, Any]
    ) -> None:
        self.operation = operation
        self.plan = plan
        self.sent = sent
        self.variables = variables
        self.reply: dict[str, Any] = {"data": None}
        self._in_full: VariableValues | None = None

    def variables_in_full(self) -> VariableValues:
        if self._in_full is None:
            self._in_full = self.operation.variables.in_full(self.sent, self.variables)
        return self._in_full
