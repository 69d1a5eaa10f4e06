"""The server. `create_app` and `Settings` are its public names (see docs/embedding.md)."""

from typing import TYPE_CHECKING

from shopql.server.settings import Settings

if TYPE_CHECKING:
    from shopql.server.app import create_app
else:

    def __getattr__(name: str) -> object:
        # Every command imports this package, and most of them have no use for Strawberry.
        if name == "create_app":
            from shopql.server.app import create_app

            return create_app
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = ["Settings", "create_app"]
