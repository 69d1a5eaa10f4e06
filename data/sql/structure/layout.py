"""A table as it really is. Another service may have made it, with columns and types of its own."""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from enum import Enum, auto
from typing import Any, Self

from sqlalchemy import ColumnElement, Table
from sqlalchemy.ext.asyncio import AsyncConnection

from shopql.data.errors import StatementRefused
from shopql.data.hiding import HidingRule
from shopql.data.own_fields import OwnField
from shopql.data.sql.connections.database import Database
from shopql.data.sql.structure import hiding, own_fields
from shopql.data.sql.structure.column_types import declared_types, layout_digest
from shopql.data.sql.structure.default_zone import default_zone
from shopql.data.sql.structure.tables import shops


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
    hiding_rule: HidingRule | None = None
    # The rest are no part of the repr, by which workers tell whether cached shops must be
    # swept. Publishing a column or withdrawing it makes no cached shop wrong.
    own_fields: tuple[OwnField, ...] = field(default=(), repr=False)
    """Those of the listed own fields that this table can serve. Only tb_shop has any."""
    withheld: dict[str, str] = field(default_factory=dict, repr=False)
    """The names of the other listed fields, each with the reason why it cannot be served."""
    types: dict[str, str] = field(default_factory=dict, repr=False, compare=False)
    """Each column's declared type."""

    @classmethod
    async def read(
        cls, database: Database, table: Table = shops, zone: tzinfo | None = None
    ) -> Self:
        """Without the database's default `zone`, it asks for that too."""
        dialect, zone = database.dialect, zone or await default_zone(database)
        # The list is read first, as a field is listed only after its column has been added.
        listed = await _settings(database, own_fields.LISTED) if table.name == shops.name else ()
        types = dict(await database.read(database.upkeep, declared_types(dialect, table.name)))
        fields = own_fields.fields_in(listed)
        faults = {each: own_fields.fault_of(each, dialect, types) for each in fields}
        rule = None
        if table.name == shops.name:
            rule = await hiding.rule_in(await _settings(database, hiding.STORED), database, types)
        return cls(
            dialect,
            zone,
            columns={name: _holds(dialect, declared) for name, declared in types.items()},
            hiding_rule=rule,
            own_fields=tuple(each for each, fault in faults.items() if not fault),
            withheld={each.name: fault for each, fault in faults.items() if fault},
            types=types,
        )

    def holds(self, column: str) -> Holds | None:
        """For one of the fixed columns, which another service may have spelt in capitals."""
        return next((each for name, each in self.columns.items() if name.lower() == column), None)

    def is_hidden(self, table: str = shops.name) -> ColumnElement[bool]:
        """Whether a row is hidden, for a query that has tb_shop under the name `table`."""
        return hiding.is_hidden(self.hiding_rule, self.dialect, table)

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

    def moment(self, value: Any, holds: Holds | None) -> Any:
        """A time column's value as a datetime with a zone. What is no time is left as it is.

        Raises ValueError for text that spells no time.
        """
        if isinstance(value, str):
            if value.startswith("0000-00-00"):  # MySQL's way to write "no time"
                return None
            if value[2:3] != ":":
                value = datetime.fromisoformat(value)
            else:  # Java reads the end of the day as its last moment
                value = time.max if value.startswith("24:") else time.fromisoformat(value)
        # Java completes a date with the start of the day, and a time of day with today's date.
        if type(value) is date:
            value = datetime.combine(value, time())
        elif isinstance(value, time):
            value = datetime.combine(datetime.now(self.zone).date(), value)
        elif isinstance(value, timedelta):  # which is how MySQL's driver gives a time of day
            value = datetime.combine(datetime.now(self.zone).date(), time()) + value
        if isinstance(value, datetime) and value.tzinfo is None:
            return value.replace(tzinfo=UTC if holds is Holds.INSTANT else self.zone)
        return value


async def read_digest(database: Database) -> object:
    """Changes with the layout of tb_shop, which with many own fields is large to read.

    It is None on SQLite, where reading costs no traffic, and while a table of settings is lost.
    """
    if database.dialect != "sqlite":
        with suppress(StatementRefused):
            return await database.read(database.upkeep, layout_digest(database.dialect, shops.name))
    return None


async def _settings(database: Database, query: Any) -> Sequence[Any]:
    """There are no rows if a restore has lost the query's table or its grant, which is logged."""
    try:
        return await database.read(database.upkeep, query)
    except StatementRefused:
        [table] = query.get_final_froms()
        if await database.read(database.upkeep, declared_types(database.dialect, table.name)):
            raise
        return ()


def _holds(dialect: str, declared: str) -> Holds:
    patterns = [*(_MYSQL_TYPES.items() if dialect == "mysql" else ()), *_COMMON_TYPES.items()]
    matching = (holds for pattern, holds in patterns if re.match(pattern, declared.lower()))
    return next(matching, Holds.OTHER)
