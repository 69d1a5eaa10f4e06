"""The schema that a worker serves, and whether its extensions' hooks must be run."""

from collections.abc import Sequence
from typing import Any, Self

from graphql import GraphQLError
from strawberry.extensions import DisableIntrospection, SchemaExtension
from strawberry.types import ExecutionContext

from shopql.data.own_fields import OwnField
from shopql.schema import ShopSchema
from shopql.server.errors import Describer


class ServedSchema(ShopSchema):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for given in self.extensions:
            _check_extension(given)
        self._options = options

    def with_own_fields(self, fields: Sequence[OwnField]) -> Self:
        """A new schema that has these own fields, and is otherwise the same."""
        return type(self)(**self._options | {"own_fields": fields})

    @property
    def has_hooks(self) -> bool:
        """DisableIntrospection needs none, as it is a rule that is the same for every request."""
        return any(DisableIntrospection not in (each, type(each)) for each in self.extensions)

    @property
    def runs_hosts_code(self) -> bool:
        """Whether an embedding application's fields or extensions can have a say in a reply."""
        has_fields = self._options.get("query_fields") or self._options.get("shop_fields")
        return bool(has_fields) or self.has_hooks

    def process_errors(
        self, errors: list[GraphQLError], execution_context: ExecutionContext | None = None
    ) -> None:
        """Gives each error its code, and masks it if need be, before extensions see the result."""
        describe = Describer()
        for error in errors:
            if cause := error.original_error:
                entry = describe(cause, error.nodes or ())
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
