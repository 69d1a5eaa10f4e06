"""Failures whose messages are written for users, and are safe to show them."""


class ShopqlError(Exception):
    """The base of them all. Used alone for a fault in the set-up, which ends a command."""


class BadInput(ShopqlError):
    """A value breaks a rule. `field` is its name in the API."""

    def __init__(self, field: str, reason: str) -> None:
        super().__init__(f"{field} {reason}")
        self.field = field
        self.reason = reason


class Conflict(ShopqlError):
    """The id, or another unique value, is taken."""


class DatabaseFailure(ShopqlError):
    """A query failed, for one of the two reasons below."""


class Unavailable(DatabaseFailure):
    """The database cannot answer now. Trying again later may work."""


class StatementRefused(DatabaseFailure):
    """The database answered with an error that waiting will not mend, such as a missing grant."""
