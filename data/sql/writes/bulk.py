"""Writing many rows at once. They go straight to the driver, as SQLAlchemy is slow to bind them."""

from typing import Any

import msgspec
from sqlalchemy import Table
from sqlalchemy.ext.asyncio import AsyncConnection

from shopql.data.columns import Kind
from shopql.data.util.pages import pages_of

_SQLITE_MAX_PARAMETERS = 32_766


async def write_rows(
    connection: AsyncConnection, table: Table, rows: list[dict[str, Any]], *, is_update: bool
) -> None:
    """The rows must all have the same columns. An update finds them by their `id`."""
    dialect, execute = connection.dialect, connection.exec_driver_sql
    names = {key: dialect.identifier_preparer.format_column(table.c[key]) for key in rows[0]}
    changing = [key for key in names if key != "id"]
    insert = f"INSERT INTO {table.name} ({', '.join(names.values())})"

    # PostgreSQL would parse and plan a statement for each row, so they travel as one JSON value.
    if dialect.name == "postgresql":
        types = ", ".join(f"{names[key]} {table.c[key].type.compile(dialect)}" for key in names)
        source = f"FROM json_to_recordset(%s::json) AS given ({types})"
        # A list's column may be of text or of JSON, and both take JSON.
        lists = {key for key in names if table.c[key].info["column"].kind is Kind.LIST}
        given = {key: f"given.{names[key]}{'::json' if key in lists else ''}" for key in names}
        if is_update:
            changes = ", ".join(f"{names[key]} = {given[key]}" for key in changing)
            statement = f"UPDATE {table.name} AS t SET {changes} {source} WHERE t.id = given.id"
        else:  # the values count even in a column that is GENERATED ALWAYS AS IDENTITY
            selected = ", ".join(given.values())
            statement = f"{insert} OVERRIDING SYSTEM VALUE SELECT {selected} {source}"
        await execute(statement, (msgspec.json.encode(rows).decode(),))
        return

    mark = "?" if dialect.name == "sqlite" else "%s"
    one_row = f"({', '.join([mark] * len(names))})"
    if is_update:
        changes = ", ".join(f"{names[key]} = {mark}" for key in changing)
        values = [(*map(row.get, changing), row["id"]) for row in rows]
        await execute(f"UPDATE {table.name} SET {changes} WHERE id = {mark}", values)
    elif dialect.name == "mysql":  # its driver joins the rows into long statements by itself
        await execute(f"{insert} VALUES {one_row}", [tuple(map(row.get, names)) for row in rows])
    else:  # on a table with triggers, SQLite keeps a journal for every statement, so few are best
        for page in pages_of(rows, _SQLITE_MAX_PARAMETERS // len(names)):
            statement = f"{insert} VALUES {', '.join([one_row] * len(page))}"
            await execute(statement, tuple([row[key] for row in page for key in names]))
