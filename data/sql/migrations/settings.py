"""The tables that hold what the catalogue's owner has set: the own fields, and the rule for hiding.

No revision owns them. They must be there before the triggers are installed, and if a restore loses
one, making it again is no reason to restart the change log.
"""

from functools import partial

from sqlalchemy import Connection, insert, inspect, select, text

from shopql.data.sql.migrations.postgresql_triggers import SCHEMA_AND_OWNER_OF_LOG
from shopql.data.sql.migrations.revisions import columns_of
from shopql.data.sql.migrations.step import Step, statements
from shopql.data.sql.structure.hiding import NOT_CHOSEN
from shopql.data.sql.structure.tables import field_list, hiding_rule

_GRANTS_ON_THE_LOG = text(
    "SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END "
    "FROM pg_class, aclexplode(relacl) WHERE oid = 'shopql_log'::regclass"
)
_FIRST_COLUMNS = {
    field_list.name: (
        "name VARCHAR(64) NOT NULL PRIMARY KEY, column_name VARCHAR(64) NOT NULL, "
        "kind VARCHAR(16) NOT NULL, description TEXT NOT NULL, position INTEGER NOT NULL"
    ),
    hiding_rule.name: (
        "id INTEGER NOT NULL PRIMARY KEY, word VARCHAR(16) NOT NULL, "
        "column_name VARCHAR(64) NOT NULL"
    ),
}
_LATER_FIELD_COLUMNS = {
    "searchable": "BOOLEAN NOT NULL DEFAULT FALSE",
    "private": "BOOLEAN NOT NULL DEFAULT FALSE",
    "real_column": "VARCHAR(64)",
    "real_kind": "VARCHAR(16)",
}
# Each of these columns is added only after the rule's row has been.
_SIGNS_OF_A_RULE = {field_list.name: "private", "shopql_log": "catalogue", "shopql_change": "stamp"}


def tables(connection: Connection) -> list[Step]:
    return [
        Step(partial(_create, name=name), name, [f"Added table {name}"])
        for name in _FIRST_COLUMNS
        if not inspect(connection).has_table(name)
    ]


def first_rule(connection: Connection) -> list[Step]:
    """A rule that was there once and is gone is never replaced, as that could publish drafts."""

    def is_due(connection: Connection) -> bool:
        signs = (sign in columns_of(connection, name) for name, sign in _SIGNS_OF_A_RULE.items())
        return not (connection.scalar(select(hiding_rule.c.word)) or any(signs))

    def add(connection: Connection) -> None:
        if is_due(connection):  # another process that uses this SQLite file may have been quicker
            connection.execute(insert(hiding_rule).values(id=1, word=NOT_CHOSEN, column_name=""))

    return [Step(add, hiding_rule.name)] if is_due(connection) else []


def later_columns(connection: Connection) -> list[Step]:
    def add(connection: Connection) -> None:
        for name in _missing_columns(connection):  # another process may have been quicker
            column = f"{name} {_LATER_FIELD_COLUMNS[name]}"
            connection.exec_driver_sql(f"ALTER TABLE {field_list.name} ADD COLUMN {column}")

    step = Step(add, field_list.name, [f"Added columns to {field_list.name}"])
    return [step] if _missing_columns(connection) else []


def _missing_columns(connection: Connection) -> list[str]:
    found = columns_of(connection, field_list.name)
    return [name for name in _LATER_FIELD_COLUMNS if name not in found]


def _create(connection: Connection, name: str) -> None:
    if connection.dialect.name != "postgresql":
        options = " ENGINE=InnoDB CHARSET=utf8mb4" if connection.dialect.name == "mysql" else ""
        sql = [f"CREATE TABLE IF NOT EXISTS {name} ({_FIRST_COLUMNS[name]}){options}"]
    else:
        # Whoever may use the log may use this table, so a server's user needs no new grant.
        schema, owner = connection.execute(SCHEMA_AND_OWNER_OF_LOG).one()
        grants = connection.execute(_GRANTS_ON_THE_LOG)
        sql = [
            f"CREATE TABLE {schema}.{name} ({_FIRST_COLUMNS[name]})",
            f"ALTER TABLE {schema}.{name} OWNER TO {owner}",
            *(f"GRANT {right} ON {schema}.{name} TO {grantee}" for right, grantee in grants),
        ]
    statements(*sql)(connection)
