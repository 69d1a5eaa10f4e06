"""Writing many rows to PostgreSQL in one statement.

A statement for each row would be parsed and planned for each, as shopql prepares none. So the rows
travel as one JSON value, which is also far quicker to encode than a parameter for each column.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from sqlalchemy import Select, Table, Text, cast, column, func, insert, literal, update
from sqlalchemy.dialects.postgresql import JSON
from sqlalchemy.ext.asyncio import AsyncConnection
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from shopql.data.columns import Kind


class _OverridingSelect(Select[Any]):
    """Rows to insert whose values count even in a column that is GENERATED ALWAYS AS IDENTITY."""

    inherit_cache = True


@compiles(_OverridingSelect)
def _compile(rows: _OverridingSelect, compiler: SQLCompiler, **options: Any) -> str:
    return f"OVERRIDING SYSTEM VALUE {compiler.visit_select(rows, **options)}"  # type: ignore[no-untyped-call]


async def write_rows(
    connection: AsyncConnection,
    table: Table,
    columns: Mapping[str, Sequence[Any]],
    *,
    is_update: bool,
) -> None:
    """`columns` has each column's values, row by row. An update finds its rows by their `id`."""
    # A column's name may be any text, so the keys are numbered.
    keys = {name: f"v{number}" for number, name in enumerate(columns)}
    rows = [dict(zip(keys.values(), r, strict=True)) for r in zip(*columns.values(), strict=True)]
    given = (
        func.json_to_recordset(cast(literal(msgspec.json.encode(rows).decode(), Text), JSON))
        .table_valued(*(column(key, table.c[name].type) for name, key in keys.items()))
        .render_derived(with_types=True)
    )
    values: dict[str, Any] = {name: given.c[key] for name, key in keys.items()}
    for name, value in values.items():
        if table.c[name].info["column"].kind is Kind.LIST:  # its column may be of text or of JSON
            values[name] = cast(value, JSON)
    if is_update:
        await connection.execute(update(table).where(table.c.id == values.pop("id")).values(values))
    else:
        selected = _OverridingSelect(*values.values())
        await connection.execute(insert(table).from_select(list(values), selected))
