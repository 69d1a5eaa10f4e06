"""How errors look to a client."""

import logging
from typing import Any

from graphql import GraphQLError

from shopql.data.errors import BadInput, Conflict, StatementRefused, Unavailable
from shopql.resolvers.errors import FieldOverLimit, Unauthenticated

Reply = dict[str, Any]

_CODES: dict[type[Exception], str] = {
    BadInput: "BAD_USER_INPUT",
    Unauthenticated: "UNAUTHENTICATED",
    Conflict: "CONFLICT",
    FieldOverLimit: "LIMIT_EXCEEDED",
    Unavailable: "UNAVAILABLE",
}

logger = logging.getLogger("shopql")


class HttpError(Exception):
    """The HTTP request is at fault, rather than the GraphQL document that it carries.

    `status` is that of the response, unless the error concerns just one entry of a batch.
    """

    def __init__(self, status: int, message: str, code: str = "BAD_USER_INPUT") -> None:
        self.status = status
        self.reply: Reply = {"errors": [{"message": message, "extensions": {"code": code}}]}


def describe(error: Exception) -> dict[str, Any]:
    """The message and code of an error that is meant for users. Any other is logged and masked."""
    if code := _CODES.get(type(error)):
        field = {"field": error.field} if isinstance(error, BadInput) else {}
        return {"message": str(error), "extensions": {"code": code, **field}}
    if isinstance(error, GraphQLError) and error.nodes:  # it points at a value in the document
        return {"message": error.message, "extensions": {"code": "BAD_USER_INPUT"}}
    if not isinstance(error, StatementRefused):  # Database has logged the cause of that
        logger.error("Unexpected error", exc_info=error)
    return {"message": "Internal server error.", "extensions": {"code": "INTERNAL_SERVER_ERROR"}}
