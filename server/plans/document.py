"""Parsing and validating a document, within the limits."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Self

from graphql import (
    DocumentNode,
    FieldNode,
    FragmentDefinitionNode,
    FragmentSpreadNode,
    GraphQLError,
    GraphQLSchema,
    InlineFragmentNode,
    OperationDefinitionNode,
    OperationType,
    OverlappingFieldsCanBeMergedRule,
    SelectionSetNode,
    ValidationRule,
    get_named_type,
    get_operation_ast,
    is_abstract_type,
    specified_rules,
)

from shopql.server.internals.checkpoints import (
    CountingParser,
    checkpoint_rule,
    count_lines,
    is_validation_too_costly,
    overlap_rule,
)
from shopql.server.internals.strawberry import validate_document
from shopql.server.plans.budget import MAX_DEPTH, MAX_LINES, MAX_TOKENS
from shopql.server.plans.nodes import Operation
from shopql.server.plans.variables import Variables

BYTES_PER_TOKEN = 650  # the memory that a token takes in the parsed document

Rules = Sequence[type[ValidationRule]]


class InvalidOperation(Exception):
    """The document or its variables are wrong, so nothing runs. `reply` is ready to be sent."""

    def __init__(self, errors: list[dict[str, Any]]) -> None:
        self.errors = errors
        self.reply = {"errors": errors}

    @classmethod
    def of(cls, *errors: GraphQLError, code: str = "BAD_USER_INPUT") -> Self:
        return cls([{**error.formatted, "extensions": {"code": code}} for error in errors])


class Document:
    """A parsed and validated document. If it can never run, `errors` says why."""

    def __init__(
        self, schema: GraphQLSchema, text: str, more_rules: Rules, checkpoint: Callable[[], None]
    ) -> None:
        self.text = text
        self._schema = schema
        self.tree: DocumentNode | None = None
        self.errors: list[dict[str, Any]] = []
        self.fragments: dict[str, FragmentDefinitionNode] = {}
        self.operations: dict[str | None, Operation] = {}  # those that have been asked for
        parser = CountingParser(text, MAX_TOKENS, checkpoint)
        try:
            # graphql-core goes through all the lines of a block string without a checkpoint.
            if count_lines(text) > MAX_LINES:
                raise _past_limit(f"A document may have at most {MAX_LINES:,} lines.")
            self.tree = parser.parse()
            self._check(self.tree, more_rules, checkpoint)
        except GraphQLError as error:
            self.errors = InvalidOperation.of(error).errors
        except InvalidOperation as invalid:
            self.errors = invalid.errors
        except RecursionError:
            self.errors = _too_deep().errors
        self.tokens = parser.token_count
        # The text is held twice, whole and as names and strings, at up to four bytes a character.
        self.size = len(text) * (2 if text.isascii() else 8) + self.tokens * BYTES_PER_TOKEN
        self.size += len(str(self.errors)) * 4 + 4000

    def operation(self, name: str | None) -> Operation:
        """Raises InvalidOperation if there is none of this name that can run."""
        if self.errors or self.tree is None:
            raise InvalidOperation(self.errors)
        if name not in self.operations:
            node = get_operation_ast(self.tree, name)
            if node is None:
                unnamed = "With several operations, operationName is needed."
                why = f'Unknown operation named "{name}".' if name else unnamed
                raise InvalidOperation.of(GraphQLError(why))
            variables = Variables(self._schema, node)
            is_mutation = node.operation is OperationType.MUTATION
            self.operations[name] = Operation(
                self._schema, node, self.fragments, is_mutation, variables
            )
        return self.operations[name]

    def _check(self, tree: DocumentNode, more_rules: Rules, checkpoint: Callable[[], None]) -> None:
        for definition in tree.definitions:
            if isinstance(definition, FragmentDefinitionNode):
                self.fragments[definition.name.value] = definition
        operations = (node for node in tree.definitions if type(node) is OperationDefinitionNode)
        depths: dict[str, int] = {}
        if any(self._depth(each.selection_set, depths) > MAX_DEPTH for each in operations):
            raise _too_deep()
        rules = [*specified_rules, *more_rules, checkpoint_rule(checkpoint)]
        overlap = rules.index(OverlappingFieldsCanBeMergedRule)
        if _may_conflict(self._schema, tree):
            rules[overlap] = overlap_rule(checkpoint)
        else:
            del rules[overlap]
        errors = validate_document(self._schema, tree, tuple(rules))
        if is_validation_too_costly(errors):
            raise _past_limit(
                "The document's fields and fragments overlap too much to be validated."
            )
        if errors:
            raise InvalidOperation.of(*errors)

    def _depth(self, selections: SelectionSetNode | None, of_fragments: dict[str, int]) -> int:
        deepest = 0
        for node in selections.selections if selections else ():
            if isinstance(node, FieldNode):
                deepest = max(deepest, 1 + self._depth(node.selection_set, of_fragments))
            elif isinstance(node, InlineFragmentNode):
                deepest = max(deepest, self._depth(node.selection_set, of_fragments))
            elif isinstance(node, FragmentSpreadNode) and node.name.value in self.fragments:
                name = node.name.value
                if name not in of_fragments:
                    of_fragments[name] = 0  # a cycle ends here, and validation reports it
                    of_fragments[name] = self._depth(
                        self.fragments[name].selection_set, of_fragments
                    )
                deepest = max(deepest, of_fragments[name])
        return deepest


def _may_conflict(schema: GraphQLSchema, tree: DocumentNode) -> bool:
    """False if each key of the reply stands for one field with the same arguments everywhere.

    Such a document, which is the usual kind, can skip the slowest validation rule: the one that
    compares every two fields with the same key.
    """
    abstract = _ways_to_abstract_types(schema)
    meanings: dict[str, tuple[str, list[str]]] = {}
    unvisited: list[Any] = list(tree.definitions)
    while unvisited:
        node = unvisited.pop()
        if selections := getattr(node, "selection_set", None):
            unvisited += selections.selections
        # Within a union or an interface, one name can be fields of different types, side by side.
        named = node if isinstance(node, FieldNode) else getattr(node, "type_condition", None)
        if named and named.name.value in abstract:
            return True
        if isinstance(node, FieldNode):
            places = (argument.loc for argument in node.arguments or ())
            meaning = node.name.value, [at.source.body[at.start : at.end] for at in places if at]
            if meanings.setdefault((node.alias or node.name).value, meaning) != meaning:
                return True
    return False


@lru_cache(maxsize=1)
def _ways_to_abstract_types(schema: GraphQLSchema) -> set[str]:
    """The names of the unions and interfaces, and of the fields that give one."""
    types = schema.type_map.values()
    return {each.name for each in types if is_abstract_type(each)} | {
        name
        for each in types
        for name, field in getattr(each, "fields", {}).items()
        if is_abstract_type(get_named_type(field.type))
    }


def _too_deep() -> InvalidOperation:
    return _past_limit(f"A document may be nested to a depth of at most {MAX_DEPTH}.")


def _past_limit(message: str) -> InvalidOperation:
    return InvalidOperation.of(GraphQLError(message), code="LIMIT_EXCEEDED")
