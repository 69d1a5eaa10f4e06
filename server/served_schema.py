"""The schema that a worker serves, and whether plans can run it."""

from collections.abc import Sequence
from typing import Any, Self

from graphql import FieldNode, GraphQLError, NoSchemaIntrospectionCustomRule, ValidationRule
from strawberry.extensions import (
    DisableIntrospection,
    ParserCache,
    SchemaExtension,
    ValidationCache,
)
from strawberry.types import ExecutionContext

from shopql.data.own_fields import OwnField
from shopql.schema import ShopSchema
from shopql.server.errors import describe
from shopql.server.extensions.executor import BudgetedExecutor
from shopql.server.extensions.handover import UsePlannersWork
from shopql.server.extensions.prepared import current_operation
from shopql.server.plans.execution import identity_of


class ServedSchema(ShopSchema):
    """The schema, set up to keep shopql's limits and error codes when Strawberry executes it."""

    def __init__(self, **options: Any) -> None:
        super().__init__(execution_context_class=BudgetedExecutor, **options)
        for given in self.extensions:
            _check_extension(given)
        self._options = options

    def with_own_fields(self, fields: Sequence[OwnField]) -> Self:
        """A new schema that has these own fields, and is otherwise the same."""
        return type(self)(**self._options | {"own_fields": fields})

    @property
    def rules_for_plans(self) -> list[type[ValidationRule]] | None:
        """Validation rules that do all that the extensions do, or None if plans cannot.

        Only DisableIntrospection is known to be a rule that is the same for every request.
        """
        if any(DisableIntrospection not in (each, type(each)) for each in self.extensions):
            return None
        return [NoSchemaIntrospectionCustomRule] if self.extensions else []

    @property
    def runs_hosts_code(self) -> bool:
        """Whether an embedding application's fields or extensions can have a say in a reply."""
        has_fields = self._options.get("query_fields") or self._options.get("shop_fields")
        return bool(has_fields) or self.rules_for_plans is None

    def get_extensions(self, sync: bool = False) -> list[SchemaExtension]:
        given = super().get_extensions(sync)
        prepared = current_operation.get(None)
        if prepared is None or prepared.is_handed_over:
            return given  # the application is calling `execute` itself, perhaps in a resolver
        prepared.is_handed_over = True
        # The planner does the job of these two caches, and unlike them is bounded in bytes.
        caches = (ParserCache, ValidationCache)
        return [*(each for each in given if type(each) not in caches), UsePlannersWork(prepared)]

    def process_errors(
        self, errors: list[GraphQLError], execution_context: ExecutionContext | None = None
    ) -> None:
        """Gives each error its code, and masks it if need be, before extensions see the result."""
        described: dict[tuple[type, str], dict[str, Any]] = {}
        for error in errors:
            if cause := error.original_error:
                node = error.nodes[0] if error.nodes else None
                field = node.name.value if isinstance(node, FieldNode) else ""
                if (identity := identity_of(cause, field)) not in described:
                    described[identity] = describe(cause, field)
                entry = described[identity]
                error.message, error.extensions = entry["message"], dict(entry["extensions"])
                error.__cause__ = cause  # for error trackers, now that the message may be masked


def _check_extension(given: Any) -> None:
    """Strawberry would find a wrong one only when the first operation runs."""
    rule = f"The extension {given!r} must be a SchemaExtension class, or a function that makes one"
    try:
        made = given if isinstance(given, SchemaExtension) else given()
    except TypeError as error:
        raise TypeError(f"{rule}: {error}") from error
    if not isinstance(made, SchemaExtension):
        raise TypeError(f"{rule}.")
