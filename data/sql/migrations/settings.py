"""The tables that hold what the catalogue's owner has set: the rule for hiding, and the own fields.

No revision owns them. They must be there before the triggers are installed, and if a restore loses
one, making it again is no reason to restart the change log.
"""

from sqlalchemy import Connection, insert, inspect, select, text

from shopql.data.sql.migrations.postgresql_triggers import SCHEMA_AND_OWNER_OF_LOG
from shopql.data.sql.migrations.revisions import columns_of, version
from shopql.data.sql.migrations.step import Step, statements
from shopql.data.sql.structure.hiding import LOST, NOT_CHOSEN
from shopql.data.sql.structure.tables import field_list, hiding_rule, shops

NO_EARLIER_RULE = (
    "This database has tb_shop but none of shopql's tables, and so no earlier rule for hiding "
    "shops. If some shops must not be public, run: shopql hide"
)

_RULE_COLUMNS = (
    "id INTEGER NOT NULL PRIMARY KEY, word VARCHAR(16) NOT NULL, column_name VARCHAR(64) NOT NULL"
)
_FIRST_FIELD_COLUMNS = (
    "name VARCHAR(64) NOT NULL PRIMARY KEY, column_name VARCHAR(64) NOT NULL, "
    "kind VARCHAR(16) NOT NULL, description TEXT NOT NULL, position INTEGER NOT NULL"
)
_LATER_FIELD_COLUMNS = {
    "searchable": "BOOLEAN NOT NULL DEFAULT FALSE",
    "private": "BOOLEAN NOT NULL DEFAULT FALSE",
    "real_column": "VARCHAR(64)",
    "real_kind": "VARCHAR(16)",
}
_GRANTS_ON_THE_LOG = text(
    "SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END "
    "FROM pg_class, aclexplode(relacl) WHERE oid = to_regclass('shopql_log')"
)
# This revision, and each of these columns, is added only after the rule's row has been.
_REVISION_WITH_A_RULE = "0003"
_SIGNS_OF_A_RULE = {field_list.name: "private", "shopql_log": "catalogue", "shopql_change": "stamp"}


def rule_steps(connection: Connection) -> list[Step]:
    """A rule that was there once is noted as lost, since starting afresh could publish drafts.

    This must be the first stage, as making a lost table again wipes out the revision.
    """
    revision = version(connection) or ""
    if _has_rule(connection):
        return []
    was_lost = revision >= _REVISION_WITH_A_RULE or any(
        sign in columns_of(connection, table) for table, sign in _SIGNS_OF_A_RULE.items()
    )

    def add(connection: Connection) -> None:
        _create(connection, hiding_rule.name, _RULE_COLUMNS)
        if not _has_rule(connection):  # another process on this SQLite file may have been quicker
            word = LOST if was_lost else NOT_CHOSEN
            connection.execute(insert(hiding_rule).values(id=1, word=word, column_name=""))

    lines = [] if columns_of(connection, hiding_rule.name) else [f"Added table {hiding_rule.name}"]
    if columns_of(connection, shops.name) and not (revision or was_lost):
        lines.append(NO_EARLIER_RULE)
    return [Step(add, hiding_rule.name, lines)]


def field_list_steps(connection: Connection) -> list[Step]:
    name = field_list.name

    def add(connection: Connection) -> None:
        _create(connection, name, _FIRST_FIELD_COLUMNS)
        for column, type_ in _LATER_FIELD_COLUMNS.items():
            if column not in columns_of(connection, name):
                connection.exec_driver_sql(f"ALTER TABLE {name} ADD COLUMN {column} {type_}")

    found = columns_of(connection, name)
    line = f"Added columns to {name}" if found else f"Added table {name}"
    return [] if _LATER_FIELD_COLUMNS.keys() <= found.keys() else [Step(add, name, [line])]


def _has_rule(connection: Connection) -> bool:
    has_table = inspect(connection).has_table(hiding_rule.name)
    return has_table and connection.scalar(select(hiding_rule.c.word)) is not None


def _create(connection: Connection, name: str, columns: str) -> None:
    if inspect(connection).has_table(name):
        return
    if connection.dialect.name == "postgresql" and inspect(connection).has_table("shopql_change"):
        # Whoever may use the log may use this table, so a server's user needs no new grant.
        schema, owner = connection.execute(SCHEMA_AND_OWNER_OF_LOG).one()
        grants = connection.execute(_GRANTS_ON_THE_LOG)
        sql = [
            f"CREATE TABLE {schema}.{name} ({columns})",
            f"ALTER TABLE {schema}.{name} OWNER TO {owner}",
            *(f"GRANT {right} ON {schema}.{name} TO {grantee}" for right, grantee in grants),
        ]
    else:
        options = " ENGINE=InnoDB CHARSET=utf8mb4" if connection.dialect.name == "mysql" else ""
        sql = [f"CREATE TABLE {name} ({columns}){options}"]
    statements(*sql)(connection)
