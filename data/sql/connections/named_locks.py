"""Locks by name in PostgreSQL and MySQL, with which shopql's commands run one at a time."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Self

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from shopql.data.sql.connections.database import Database


def mysql_lock_name(purpose: str) -> str:
    """MySQL shares the names of locks among all of a server's databases, and allows 64 characters.

    So the database's name goes in as a hash.
    """
    return f"CONCAT('shopql {purpose} ', LEFT(SHA2(DATABASE(), 256), 40))"


@dataclass(frozen=True)
class NamedLock:
    """It is held by a connection of its own, and so ends with the process at the latest.

    On PostgreSQL it belongs to a transaction that stays open. Behind a pooler, a lock of the
    session would pass to another program with that session, and might never be released.
    """

    connection: AsyncConnection
    name: str
    """In SQL, as the arguments of the function that takes the lock."""

    @classmethod
    @asynccontextmanager
    async def on(cls, database: Database, name: str) -> AsyncIterator[Self]:
        """The lock, not yet taken. It is released when the block ends."""
        async with database.reading() as connection:
            try:
                yield cls(connection, name)
            finally:
                await connection.invalidate()  # which closes it, even if it has broken

    async def take(self) -> bool:
        """Returns False at once if another has it."""
        if self.connection.dialect.name == "mysql":
            return bool(await self.connection.scalar(text(f"SELECT GET_LOCK({self.name}, 0)")))
        if await self.connection.scalar(text(f"SELECT pg_try_advisory_xact_lock({self.name})")):
            await self.connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
            return True
        await self.connection.rollback()  # so that those who wait take up no place in a pooler
        return False
