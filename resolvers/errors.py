"""Errors that belong to the API rather than to the data."""

from shopql.data.errors import ShopqlError


class Unauthenticated(ShopqlError):
    """A request lacks the write token that one of its fields needs."""


class FieldOverLimit(ShopqlError):
    """One field asks for more than it may."""


class RequestOverLimit(BaseException):
    """The HTTP request as a whole asks for more than it may.

    It is not an Exception, because an executor would catch that and fail just one field.
    """
