"""The ids that a database picks for new rows."""

from typing import Any

from sqlalchemy import Table, insert, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection

from shopql.data.errors import BadInput
from shopql.data.ids import MAX_ID
from shopql.data.sql.connections.failures import error_code

_OUT_OF_IDS = {"2200H", 167, 1467}  # PostgreSQL's SQLSTATE, and MariaDB's error numbers
_DUPLICATE = 1062
_SQLITE_LAST_ID = text("SELECT seq FROM sqlite_sequence WHERE name = :table")


async def insert_rows(
    connection: AsyncConnection, table: Table, rows: list[dict[str, Any]]
) -> list[int]:
    """Inserts rows that all have the same columns. Returns the id that each has or was given."""
    if "id" in rows[0]:
        await connection.execute(insert(table), rows)
        await follow_ids(connection, table)
        return [row["id"] for row in rows]
    await follow_ids(connection, table)
    exhausted = BadInput("id", "must be given, because the highest possible id has been used")
    try:
        if len(rows) > 1 and connection.dialect.insert_executemany_returning:
            # The rows are given rising ids in their order, but RETURNING may list them in any.
            ids = sorted(await connection.scalars(insert(table).returning(table.c.id), rows))
        else:  # MySQL has no RETURNING, and tells only one id for each statement
            results: list[Any] = [await connection.execute(insert(table), row) for row in rows]
            ids = [result.inserted_primary_key[0] for result in results]
    except DBAPIError as error:
        code = error_code(error)
        if code == "SQLITE_FULL":  # SQLite reports it as it does a full disk
            last_id = await connection.scalar(_SQLITE_LAST_ID, {"table": table.name})
            if (last_id or 0) > MAX_ID - len(rows):
                raise exhausted from None
        # MySQL picks the highest id once more, and then finds it taken.
        picked_a_taken_id = code == _DUPLICATE and "PRIMARY'" in str(error.orig).rpartition(" ")[2]
        if code in _OUT_OF_IDS or picked_a_taken_id:
            raise exhausted from None
        raise
    if ids[-1] > MAX_ID:
        raise exhausted
    return ids


async def follow_ids(connection: AsyncConnection, table: Table) -> None:
    """Moves PostgreSQL's sequence past the ids in `table`, as the other databases do unasked."""
    if connection.dialect.name == "postgresql":
        await connection.execute(text(skip_taken_ids(table.name)))


async def skip_past(connection: AsyncConnection, table: Table, column: str, number: int) -> None:
    """Keeps a rising identity column of PostgreSQL from picking `number`, or any below it."""
    statement = text(
        "SELECT setval(sequence, :number) FROM pg_sequence, "
        "(SELECT pg_get_serial_sequence(:table, :column)::regclass AS sequence) AS named "
        "WHERE seqrelid = sequence AND seqincrement > 0 "
        # Given seqrelid, this could be tried on other services' sequences, which we may not read.
        "AND :number > coalesce(pg_sequence_last_value(sequence), seqstart - 1)"
    )
    await connection.execute(statement, {"table": table.name, "column": column, "number": number})


def skip_taken_ids(table: str) -> str:
    """PostgreSQL's statement that moves a table's sequence past its highest id, and never back."""
    return (
        "SELECT setval(sequence, highest) FROM "
        f"(SELECT pg_get_serial_sequence('{table}', 'id')::regclass AS sequence, "
        f"max(id) AS highest FROM {table}) AS ids "
        "WHERE highest > coalesce(pg_sequence_last_value(sequence), 0)"
    )
