"""How errors look to a client."""

import re
from collections.abc import Sequence
from typing import Any

from graphql import FieldNode, GraphQLError, Node
from strawberry.exceptions import StrawberryGraphQLError

from shopql.data.columns import Kind, field_name
from shopql.data.errors import (
    BadInput,
    Conflict,
    InvalidFields,
    RefusedWrite,
    StatementRefused,
    Unavailable,
)
from shopql.data.own_fields import UnreadableField, unfit
from shopql.data.records import SHOP_COLUMNS, SHOP_TYPE_COLUMNS, Shop
from shopql.data.util.logs import logger
from shopql.resolvers.errors import FieldOverLimit, Unauthenticated

Reply = dict[str, Any]

_CODES: dict[type[Exception], str] = {
    BadInput: "BAD_USER_INPUT",
    Unauthenticated: "UNAUTHENTICATED",
    Conflict: "CONFLICT",
    FieldOverLimit: "LIMIT_EXCEEDED",
    Unavailable: "UNAVAILABLE",
    UnreadableField: "INTERNAL_SERVER_ERROR",
}

_NUMBERS = {
    field_name(name): Kind.FLOAT if column.kind is Kind.FLOAT else Kind.INTEGER
    for name, column in (SHOP_COLUMNS | SHOP_TYPE_COLUMNS).items()
    if column.kind in (Kind.INTEGER, Kind.BIG_INTEGER, Kind.FLOAT)
}


class HttpError(Exception):
    """The HTTP request is at fault, rather than the GraphQL document that it carries.

    `status` is that of the response, unless the error concerns just one entry of a batch.
    """

    def __init__(self, status: int, message: str, code: str = "BAD_USER_INPUT") -> None:
        self.status = status
        self.reply: Reply = {"errors": [{"message": message, "extensions": {"code": code}}]}


class Describer(dict[tuple[type, str], dict[str, Any]]):
    """Describes a request's errors, so that a thousand that read the same are logged only once."""

    def __call__(self, error: Exception, nodes: Sequence[Node]) -> dict[str, Any]:
        field = nodes[0].name.value if nodes and isinstance(nodes[0], FieldNode) else ""
        identity = type(error), str((field, error.args, getattr(error, "extensions", None)))
        if identity not in self:
            self[identity] = describe(error, field)
        return self[identity]


def describe(error: Exception, field: str = "") -> dict[str, Any]:
    """The message and code of an error that is meant for users. Any other is logged and masked.

    `field` is the name of the field that failed, if one did.
    """
    error = _as_changed_field(error) or _as_unfit_number(error, field) or error
    if code := next((_CODES[kind] for kind in type(error).__mro__ if kind in _CODES), None):
        return {"message": str(error), "extensions": {"code": code, **_details(error)}}
    if isinstance(error, GraphQLError) and _is_for_clients(error):
        is_denial = isinstance(error, StrawberryGraphQLError)
        code = "UNAUTHENTICATED" if is_denial else "BAD_USER_INPUT"
        return {"message": error.message, "extensions": {"code": code, **(error.extensions or {})}}
    if not isinstance(error, StatementRefused):  # Database has logged the cause of that
        logger.error("Unexpected error", exc_info=error)
    return {"message": "Internal server error.", "extensions": {"code": "INTERNAL_SERVER_ERROR"}}


def _as_changed_field(error: Exception) -> Unavailable | None:
    """What to tell a client, if the error came of reading an own field that its shop lacks.

    A request keeps to the schema that it began with, but gets its shops with the fields of the
    moment. A `__getattr__` on Shop could tell of that, but would slow down every other attribute.
    """
    if not (isinstance(error, AttributeError) and isinstance(error.obj, Shop)):
        return None
    own = re.fullmatch(r"own_[a-z]+_(\w+)", error.name or "")  # as `OwnField.attribute` spells it
    return Unavailable(f"The field {own[1]} has just been removed or changed.") if own else None


def _as_unfit_number(error: Exception, field: str) -> UnreadableField | None:
    """Another service's table may hold a number that GraphQL cannot, such as one of 64 bits."""
    is_refused = isinstance(error, GraphQLError) and not _is_for_clients(error)
    return unfit(field, _NUMBERS[field]) if is_refused and field in _NUMBERS else None


def _details(error: Exception) -> dict[str, Any]:
    """Which change and which of its fields an error is about, for a form to mark them."""
    details: dict[str, Any] = {}
    if isinstance(error, RefusedWrite) and error.index is not None:
        details["index"] = error.index
    if isinstance(error, BadInput):
        details["field"] = error.field
        if isinstance(error, InvalidFields):
            details["fields"] = list(error.reasons)
            details["reasons"] = error.reasons
    if isinstance(error, Conflict) and error.fields:
        details["fields"] = list(error.fields)
    return details


def _is_for_clients(error: GraphQLError) -> bool:
    """graphql-core also raises GraphQLError for our own faults, such as a number out of range."""
    return (
        bool(error.nodes)  # it points at something in the client's document
        or "code" in (error.extensions or ())
        or isinstance(error, StrawberryGraphQLError)  # which is what a permission class raises
    )
