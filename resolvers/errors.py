"""Errors that belong to the API rather than to the data."""

from shopql.data.errors import ShopqlError


class Unauthenticated(ShopqlError):
    """A request that is not from staff has asked for what only staff may have."""


class FieldOverLimit(ShopqlError):
    """One field asks for more than it may."""


class RequestOverLimit(BaseException):
    """The HTTP request as a whole asks for more than it may.

    It is not an Exception, because the executor would catch that and fail just one field.
    """
