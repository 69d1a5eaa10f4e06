"""A table as it really is. Another service may have made it, with columns and types of its own."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import tzinfo
from enum import Enum, auto
from typing import Self

from sqlalchemy import Table, text
from sqlalchemy.ext.asyncio import AsyncConnection

from shopql.data.sql.database import Database

# These read the database's own catalogue, and so do not wait for a lock on the table.
_COLUMNS = {
    "sqlite": "SELECT name, type FROM pragma_table_xinfo(:table)",
    "postgresql": (
        "SELECT attname::text, format_type(coalesce(nullif(typbasetype, 0), atttypid), NULL) "
        "FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid "
        "WHERE attrelid = to_regclass(:table) AND attnum > 0 AND NOT attisdropped "
        "AND has_column_privilege(attrelid, attnum, 'SELECT') ORDER BY attnum"
    ),
    "mysql": (
        "SELECT column_name, column_type FROM information_schema.columns "
        "WHERE table_schema = DATABASE() AND table_name = :table ORDER BY ordinal_position"
    ),
}


class Holds(Enum):
    """What a column holds, as far as that matters for reading it."""

    BYTES = auto()
    BOOLEAN = auto()
    JSON = auto()
    INSTANT = auto()
    WALL_CLOCK = auto()
    """A date, a time of day or both, with no zone."""
    OTHER = auto()


# Each pattern is tried against the start of the declared type, and the first match wins.
_COMMON_TYPES = {
    r".*\[\]$": Holds.OTHER,
    r"\w*blob|\w*binary|bytea": Holds.BYTES,
    r"bool": Holds.BOOLEAN,
    r"json": Holds.JSON,
    r"timestamp with time zone": Holds.INSTANT,
    r"(date|time|datetime|timestamp)\b": Holds.WALL_CLOCK,
}
_MYSQL_TYPES = {
    r"tinyint\(1\)|bit\(1\)": Holds.BOOLEAN,
    r"bit|geom|vector|(multi)?(point|linestring|polygon)": Holds.BYTES,
    r"timestamp": Holds.INSTANT,
}


@dataclass(frozen=True)
class Layout:
    dialect: str
    zone: tzinfo
    """The database's default zone, which the times of WALL_CLOCK columns are in."""
    columns: dict[str, Holds]

    @classmethod
    async def read(cls, database: Database, table: Table, zone: tzinfo) -> Self:
        query = text(_COLUMNS[database.dialect]).bindparams(table=table.name)
        rows = await database.read(database.upkeep, query)
        columns = {name: _holds(database.dialect, declared) for name, declared in rows}
        return cls(database.dialect, zone, columns)

    @property
    def writing_zone(self) -> tzinfo | None:
        """The zone in which times must be sent to this table, if that is not UTC.

        MySQL takes every time as a wall-clock time of the session. Sessions are in UTC, where
        no hour occurs twice, but a DATETIME column must get what other services would give it.
        """
        has_wall_clocks = Holds.WALL_CLOCK in self.columns.values()
        return self.zone if self.dialect == "mysql" and has_wall_clocks else None

    @asynccontextmanager
    async def writing(self, connection: AsyncConnection) -> AsyncIterator[None]:
        """Puts the session into `writing_zone`, so that DEFAULT and ON UPDATE use it too."""
        if self.writing_zone is None:
            yield
            return
        await connection.exec_driver_sql("SET time_zone = @@global.time_zone")
        try:
            yield
        finally:
            if not connection.invalidated:
                await connection.exec_driver_sql("SET time_zone = '+00:00'")


def _holds(dialect: str, declared: str) -> Holds:
    patterns = [*(_MYSQL_TYPES.items() if dialect == "mysql" else ()), *_COMMON_TYPES.items()]
    matching = (holds for pattern, holds in patterns if re.match(pattern, declared.lower()))
    return next(matching, Holds.OTHER)
