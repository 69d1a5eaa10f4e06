"""The tables, as queries see them. The migrations create them in the database."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.types import JSON, TypeEngine

from shopql.data.columns import BOOLEANS, Column, Kind
from shopql.data.models import Row, ShopRow, ShopTypeRow, columns_of, table_of


class Instant(sa.TypeDecorator[datetime]):
    """A time column, read as the driver gives it.

    A datetime with a zone is written in UTC, and one without as it stands.
    """

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def load_dialect_impl(self, dialect: sa.Dialect) -> TypeEngine[Any]:
        # Read as text, a malformed time fails its own row and not the whole query.
        return sa.Text() if dialect.name == "sqlite" else self.impl_instance

    def process_bind_param(
        self, value: datetime | None, dialect: sa.Dialect
    ) -> datetime | str | None:
        if value is None or dialect.name == "postgresql":
            return value
        shown = value.astimezone(UTC) if value.tzinfo else value
        return f"{shown.date().isoformat()} {shown.time().isoformat('milliseconds')}"


def as_boolean(value: Any) -> Any:
    """A value that is neither true nor false stays as it is. SQLAlchemy would read a 2 as true,
    and also the zero byte of MySQL's BIT(1)."""
    return BOOLEANS.get(value, value)


class _PostgresqlList(sa.TypeDecorator[str]):
    """PostgreSQL assigns JSON to a column of text, json or jsonb, but text to only the first."""

    impl = sa.Text
    cache_ok = True

    def bind_expression(self, value: sa.ColumnElement[str]) -> sa.ColumnElement[Any]:
        return sa.cast(sa.cast(value, sa.Text), JSON)


_TYPES: dict[Kind, Any] = {
    Kind.ID: sa.BigInteger,
    Kind.INTEGER: sa.Integer,
    Kind.BIG_INTEGER: sa.BigInteger,
    Kind.FLOAT: sa.Double,
    Kind.BOOLEAN: sa.Boolean,
    Kind.TEXT: sa.Text,
    Kind.URL_LIST: sa.Text,
    Kind.LIST: sa.Text().with_variant(_PostgresqlList(), "postgresql"),
    Kind.TIME: Instant,
}


def sql_column(name: str, column: Column) -> sa.Column[Any]:
    return sa.Column(
        name,
        _TYPES[column.kind],
        primary_key=name == "id",
        nullable=not column.required,
        info={"column": column},
    )


def _core_table(model: type[Row]) -> sa.Table:
    """A model's table for statements in SQLAlchemy Core, which read and write many rows at once.

    These pass values through as they are. So a malformed one fails only its own row, and a column
    that a write leaves out gets the real table's default, and not the model's.
    """
    columns = (sql_column(name, column) for name, column in columns_of(model).items())
    return sa.Table(table_of(model).name, sa.MetaData(), *columns)


def is_among_ids(column: sa.ColumnElement[Any], dialect: str) -> sa.ColumnElement[bool]:
    """Whether the column's value is in the list that the statement gets as its parameter `ids`."""
    if dialect == "postgresql":
        # With IN, each id would be a parameter, and the driver would parse each statement anew.
        return column == sa.any_(sa.bindparam("ids", type_=sa.ARRAY(sa.BigInteger)))
    return column.in_(sa.bindparam("ids", expanding=True))


def descriptions(table: sa.Table) -> dict[str, Column]:
    """What the model says of each column of one of the catalogue's two tables."""
    return {column.name: column.info["column"] for column in table.c}


def _columns(type_: Any, *names: str) -> list[sa.ColumnClause[Any]]:
    return [sa.column(name, type_) for name in names]


shops = _core_table(ShopRow)
shop_types = _core_table(ShopTypeRow)
field_list = sa.table(
    "shopql_field",
    *_columns(sa.Text, "name", "column_name", "kind", "description", "real_column", "real_kind"),
    *_columns(sa.Integer, "position"),
    *_columns(sa.Boolean, "searchable", "private"),
)
"""Each row is an own field. See `own_fields`."""
hiding_rule = sa.table("shopql_hiding", *_columns(None, "id", "word", "column_name"))
"""Its one row is the rule for hiding shops. See `hiding`."""
changes = sa.table("shopql_change", *_columns(sa.BigInteger, "id", "shop_id", "position", "stamp"))
"""Each row is a trigger's record that a shop changed, or with no `shop_id`, that a type did."""
log = sa.table(
    "shopql_log",
    *_columns(sa.Integer, "id"),
    *_columns(sa.Text, "epoch", "server", "catalogue", "challenge"),
    *_columns(sa.BigInteger, "head", "pruned", "keep_seconds", "marked_position", "marked_at"),
    *_columns(sa.Boolean, "made_shop_table"),
)
"""Its one row describes the change log. See `log/changelog.py` and `log/identity.py`."""
