"""The list of own fields, which the table `shopql_field` holds, and their columns in tb_shop."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection, MetaData, Table, delete, insert, inspect, select, text, update
from sqlalchemy.sql import quoted_name

from shopql.data.columns import Kind
from shopql.data.errors import ShopqlError
from shopql.data.own_fields import KINDS, OwnField
from shopql.data.sql.connections.database import DATABASE_ERRORS, Database
from shopql.data.sql.connections.failures import error_code
from shopql.data.sql.structure import field_names, locks
from shopql.data.sql.structure.column_types import declared_types, kinds_that_fit
from shopql.data.sql.structure.tables import field_list, hiding_rule, shops, sql_column
from shopql.data.util.logs import one_line

MAX_FIELDS = 100
MAX_DESCRIPTION = 2000

LISTED = select(field_list).order_by(field_list.c.position)

_NOT_TEXT = re.compile("[\x00\ud800-\udfff]")
_UNKNOWN_TO_OLD_WORKERS = {"column_name": "(this field needs a newer shopql)", "kind": "text"}
"""A worker of 0.2.0 would publish a private field, and fail on a list. It leaves out a field whose
column is missing, so these are listed with such a column, and have theirs in `real_column`."""
# Errors, by PostgreSQL's SQLSTATE and by MySQL's number.
_DENIED = {"42501", 1142, 1143}
_WOULD_STOP_WRITERS = {1845, 1846}


@dataclass(frozen=True)
class Proposal:
    """What adding a field comes to."""

    field: OwnField
    needs_column: bool
    listed: OwnField | None
    """The field as the list had it before, if it was there."""


@lru_cache(maxsize=4)
def shops_with(fields: tuple[OwnField, ...]) -> Table:
    """`tables.shops` with these fields' columns too, each at `table.c[field.column]`.

    It serves for SELECT, INSERT and UPDATE, and `tables.descriptions` works on it.
    """
    if not fields:
        return shops
    table = shops.to_metadata(MetaData())
    for field in fields:
        table.append_column(sql_column(quoted_name(field.column, quote=True), field.as_column))
    return table


def fields_in(rows: Iterable[Any]) -> tuple[OwnField, ...]:
    """The fields in the rows of the query `LISTED`, which may lack the columns that 0.2.0 did."""
    return tuple(
        OwnField(
            row["name"],
            row.get("real_column") or row["column_name"],
            KINDS[row.get("real_kind") or row["kind"]],
            row["description"],
            bool(row.get("searchable")),
            bool(row.get("private")),
        )
        for row in (each._mapping for each in rows)
    )


def fault_of(field: OwnField, dialect: str, types: Mapping[str, str]) -> str | None:
    """Why a listed field cannot be served from a table whose columns have these declared types."""
    if (declared := types.get(field.column)) is None:
        return f"tb_shop has no column {field.column}"
    if field.kind not in kinds_that_fit(dialect, declared):
        return f"the column {field.column} is {declared}, which does not fit {field.kind}"
    return None


def list_fields(connection: Connection) -> dict[OwnField, str | None]:
    """Every listed field, with the reason why it cannot be served, or None if it can."""
    if not inspect(connection).has_table(field_list.name):
        return {}
    listed, types = _list_and_columns(connection)
    return {field: fault_of(field, connection.dialect.name, types) for field in listed}


async def add_field(
    database: Database,
    heading: str,
    kind: Kind | None = None,
    description: str | None = None,
    *,
    searchable: bool | None = None,
    private: bool | None = None,
    report: Callable[[str], None] = lambda _: None,
    allow_rollbacks: bool = False,
    publish: bool = True,
) -> Proposal:
    """Publishes the column that `heading` names, and first adds it to tb_shop if there is none.

    With no `kind`, a listed field keeps its own, an existing column's type decides, and a new
    column is text. Adding a field again changes only what is given. Every failure is a ShopqlError.

    It commits by itself and needs a lock on tb_shop, so call it outside any transaction. It waits
    for that lock as a migration does: see `locks.py` for `report` and `allow_rollbacks`.
    Without `publish` it adds just the column, for `publish_field` to publish later.
    """

    def add(connection: Connection) -> Proposal:
        proposal = propose_field(connection, heading, kind)
        if publish and not proposal.listed:
            field_names.refuse_if_built_in(proposal.field.name)
        field = _with_settings(proposal.field, description, searchable, private)
        proposal = replace(proposal, field=field)
        _carry_out(connection, proposal, publish=publish)
        return proposal

    try:
        async with locks.runner_for(database, report, allow_rollbacks) as runner:
            return await runner.run(add, "tb_shop")
    except DATABASE_ERRORS as error:
        raise _explain(heading, error) from error


def publish_field(connection: Connection, field: OwnField) -> None:
    """Adds a proposed field in the caller's transaction. One that is private by now stays so."""
    proposal = propose_field(connection, field.column, field.kind)
    field = _with_settings(proposal.field, private=field.private or None)
    _carry_out(connection, replace(proposal, field=field), publish=True)


def remove_field(connection: Connection, heading: str) -> OwnField:
    """Takes a field off the list, and returns it. Its column and its values stay."""
    listed, _ = _list_and_columns(connection)
    field = next((each for each in listed if each.is_called(heading)), None)
    if field is None:
        names = ", ".join(each.name for each in listed) or "none"
        raise ShopqlError(f"There is no own field {heading!r}. The own fields are: {names}.")
    connection.execute(delete(field_list).where(field_list.c.name == field.name))
    return field


def _list_and_columns(connection: Connection) -> tuple[tuple[OwnField, ...], dict[str, str]]:
    """The listed fields, and the declared type of each column of tb_shop."""
    if not inspect(connection).has_table(field_list.name):
        raise ShopqlError(f"The table {field_list.name} is missing. Run: shopql migrate")
    types = connection.execute(declared_types(connection.dialect.name, shops.name)).all()
    # Commands that only look do not migrate, so the list may still lack its later columns.
    listed = connection.execute(LISTED.with_only_columns(text("*")).select_from(field_list))
    return fields_in(listed), {row[0]: row[1] for row in types}


def propose_field(connection: Connection, heading: str, kind: Kind | None) -> Proposal:
    """What `add_field` would do, or the ShopqlError that it would raise. It changes nothing."""
    field = OwnField.named(heading)
    field_names.refuse_if_taken(field.name)
    fields, types = _list_and_columns(connection)
    listed = field_names.listed_field(field.name, heading, fields)
    if listed is None and len(fields) >= MAX_FIELDS:
        raise ShopqlError(f"A catalogue may have at most {MAX_FIELDS} own fields.")
    field = listed or field

    has_column = listed is not None and listed.column in types
    column = field.column if has_column else field_names.existing_column(field, heading, types)
    if column is None:
        if connection.scalar(select(hiding_rule.c.column_name)) == field.column:
            raise ShopqlError(
                f"The column {field.column} says which shops are hidden, and tb_shop has lost it. "
                "A new one would be empty, so bring the old one back, or first change the rule "
                "with shopql hide."
            )
        return Proposal(replace(field, kind=kind or field.kind), True, listed)
    fitting = kinds_that_fit(connection.dialect.name, types[column])
    found = f"tb_shop has a column {column} of the type {types[column]}"
    if not fitting:
        raise ShopqlError(f"{found}, which is not text, JSON, a number or a boolean.")
    if kind and kind not in fitting:
        options = " or ".join(fitting)
        raise ShopqlError(f"{found}, so its field can be {options}, but not {kind}.")
    kind = kind or (listed.kind if listed and listed.kind in fitting else fitting[0])
    return Proposal(replace(field, column=column, kind=kind), False, listed)


def _with_settings(
    field: OwnField,
    description: str | None = None,
    searchable: bool | None = None,
    private: bool | None = None,
) -> OwnField:
    """A setting that is None stays as it is."""
    if description and (len(description) > MAX_DESCRIPTION or _NOT_TEXT.search(description)):
        raise ShopqlError(f"A description must be text of at most {MAX_DESCRIPTION} characters.")
    is_text = field.kind in (Kind.TEXT, Kind.LIST)
    if searchable and not is_text:
        kind = field.kind
        raise ShopqlError(f"Only a text or a list can be searchable, and {field.name} is {kind}.")
    description = field.description if description is None else description
    searchable = (field.searchable and is_text) if searchable is None else searchable
    private = field.private if private is None else private
    return replace(field, description=description, searchable=searchable, private=private)


def _carry_out(connection: Connection, proposal: Proposal, *, publish: bool) -> None:
    if proposal.needs_column:
        # MySQL commits this at once. If the rest is cut short, the next try finds the column.
        connection.exec_driver_sql(_add_column_statement(connection, proposal.field))
    if publish and proposal.field != proposal.listed:
        _put_in_list(connection, proposal)


def _add_column_statement(connection: Connection, field: OwnField) -> str:
    name = connection.dialect.identifier_preparer.quote_identifier(field.column)
    type_ = sql_column(field.column, field.as_column).type.compile(connection.dialect)
    if connection.dialect.name != "mysql":
        return f"ALTER TABLE tb_shop ADD COLUMN {name} {type_}"
    if type_ == "TEXT":  # the table's own character set may lack some characters
        type_ = "MEDIUMTEXT CHARACTER SET utf8mb4"
    # With LOCK=NONE, MySQL refuses if it would have to stop writers while it copies the table.
    return f"ALTER TABLE tb_shop ADD COLUMN {name} {type_} NULL, LOCK=NONE"


def _put_in_list(connection: Connection, proposal: Proposal) -> None:
    field = proposal.field
    row = {
        "column_name": field.column,
        "kind": field.kind.value,
        "description": field.description,
        "searchable": field.searchable,
        "private": field.private,
        "real_column": None,
        "real_kind": None,
    }
    if field.private or field.kind is Kind.LIST:
        row |= {"real_column": field.column, "real_kind": row["kind"], **_UNKNOWN_TO_OLD_WORKERS}
    if proposal.listed:
        connection.execute(update(field_list).where(field_list.c.name == field.name).values(row))
    else:
        position = max(connection.scalars(select(field_list.c.position)), default=0) + 1
        connection.execute(insert(field_list).values(name=field.name, position=position, **row))


def _explain(heading: str, error: Exception) -> ShopqlError:
    if error_code(error) in _WOULD_STOP_WRITERS:
        return ShopqlError(
            "This tb_shop cannot get a column without stopping its writers. At a quiet time, "
            f"add the column {OwnField.named(heading).column} yourself, and then add the field."
        )
    message = f"Cannot add the field {heading!r}: {one_line(error)}"
    if error_code(error) in _DENIED:
        message += ". The user must be allowed to write shopql_field, and to alter tb_shop."
    return ShopqlError(message)
