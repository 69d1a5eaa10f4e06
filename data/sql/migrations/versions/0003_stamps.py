"""Stamps in the change log, and a name for the catalogue.

`log/changelog.py` and `log/identity.py` say what the new columns are for.
"""

import re
import secrets
from importlib import import_module
from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.types import TypeEngine

from shopql.data.sql.migrations.revisions import columns_of

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    add_if_missing("shopql_log", sa.Column("server", sa.String(300)))
    add_if_missing("shopql_log", sa.Column("catalogue", sa.String(32)))
    add_if_missing("shopql_log", sa.Column("challenge", sa.String(32)))
    add_if_missing("shopql_log", sa.Column("made_shop_table", sa.Boolean))
    names = sa.text(
        "UPDATE shopql_log SET epoch = :epoch, catalogue = :name, made_shop_table = :made"
    )
    random_names = {"epoch": secrets.token_hex(8), "name": secrets.token_hex(8)}
    op.execute(names.bindparams(**random_names, made=has_shopqls_own_types()))

    # This comes last, as its lock holds up every program that writes a shop.
    if op.get_bind().dialect.name != "sqlite":
        add_if_missing("shopql_change", sa.Column("stamp", sa.BigInteger))
    elif "stamp" not in columns_of(op.get_bind(), "shopql_change"):
        remake_sqlite_changes()


def add_if_missing(table: str, column: sa.Column[Any]) -> None:
    if column.name not in columns_of(op.get_bind(), table):
        op.add_column(table, column)


def remake_sqlite_changes() -> None:
    """SQLite cannot add a column whose default is an expression."""
    op.execute("CREATE TABLE shopql_change_copy AS SELECT id, shop_id FROM shopql_change")
    op.execute("DROP TABLE shopql_change")
    op.execute(
        "CREATE TABLE shopql_change (id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, "
        "shop_id BIGINT, position BIGINT, stamp BIGINT DEFAULT (random()))"
    )
    # The row at `pruned` keeps new ids above the old ones, even if no other row is left.
    op.execute(
        "INSERT INTO shopql_change (id, shop_id) SELECT id, shop_id FROM shopql_change_copy "
        "UNION SELECT pruned, NULL FROM shopql_log "
        "WHERE pruned > 0 AND NOT EXISTS (SELECT 1 FROM shopql_change_copy)"
    )
    op.execute("DROP TABLE shopql_change_copy")


def has_shopqls_own_types() -> bool:
    """Nothing recorded who made tb_shop, but no service picks just the types that shopql does."""
    first = import_module("shopql.data.sql.migrations.versions.0001_tables")
    wanted = {"id": first.ID} | {column.name: column.type for column in first.shop_columns()}
    found = columns_of(op.get_bind(), "tb_shop")
    return all(name in found and spell(found[name]) == spell(wanted[name]) for name in wanted)


def spell(column_type: TypeEngine[Any]) -> str:
    """The type in SQL, without the widths and collations that a server adds by itself."""
    if isinstance(column_type, sa.types.NullType):  # SQLAlchemy does not know this type
        return ""
    declared = column_type.compile(op.get_bind().dialect)
    return re.sub(r"\(\d+\)| (CHARACTER SET|COLLATE) .*", "", declared)
