"""Running an application's `before_commit` inside the transaction of a write."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextvars import ContextVar
from dataclasses import dataclass

from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection
from sqlmodel.ext.asyncio.session import AsyncSession

from shopql.data.records import Shop
from shopql.data.util.logs import logger

Pair = tuple[Shop | None, Shop | None]
"""A shop before a change and after it."""
Hook = Callable[[list[Pair], AsyncSession], Awaitable[object]]

is_in_hook = ContextVar("is_in_hook", default=False)


@dataclass(frozen=True)
class Terms:
    """What one mutation is subject to."""

    hooks: tuple[Hook, ...] = ()
    sees_hidden: bool = True
    known_types: Collection[int] = ()
    """The ids of the types that there were when it was asked for."""


class HookFailed(Exception):
    """Carries a hook's error past the code that would take, say, an OSError for the database's."""

    def __init__(self, error: Exception) -> None:
        self.error = error


async def run_hooks(connection: AsyncConnection, hooks: Sequence[Hook], pairs: list[Pair]) -> None:
    # Releasing this savepoint fails if a hook has ended the transaction, or has swallowed an error
    # that did. Otherwise a write that was rolled back would be acknowledged.
    savepoint = await connection.begin_nested()
    token = is_in_hook.set(True)
    try:
        for hook in hooks:
            # The session has savepoints of its own, which are all that it commits or rolls back.
            session = AsyncSession(
                connection, join_transaction_mode="create_savepoint", expire_on_commit=False
            )
            await hook(list(pairs), session)
            await session.commit()
    except DBAPIError:
        raise  # it means what any statement's error does, and after a deadlock all is tried again
    except Exception as error:
        raise HookFailed(error) from None
    except asyncio.CancelledError:
        logger.warning("A mutation's time ran out in before_commit, so it is undone")
        raise
    finally:
        is_in_hook.reset(token)
    await savepoint.commit()
