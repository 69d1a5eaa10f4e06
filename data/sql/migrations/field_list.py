"""The table that lists the own fields.

No revision owns it. It must be there before the triggers are installed, and if a restore loses
it, making it again is no reason to restart the change log.
"""

from functools import partial

from sqlalchemy import Connection, inspect, text

from shopql.data.sql.migrations.postgresql_triggers import SCHEMA_AND_OWNER_OF_LOG
from shopql.data.sql.migrations.step import Step, run_verbatim
from shopql.data.sql.structure.tables import field_list

_GRANTS_ON_THE_LOG = text(
    "SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END "
    "FROM pg_class, aclexplode(relacl) WHERE oid = 'shopql_log'::regclass"
)
_LATER_COLUMNS = {
    "searchable": "BOOLEAN NOT NULL DEFAULT FALSE",
    "private": "BOOLEAN NOT NULL DEFAULT FALSE",
    "real_column": "VARCHAR(64)",
    "real_kind": "VARCHAR(16)",
}
"""Those that the table lacks if 0.2.0 made it."""
_COLUMNS = (
    "name VARCHAR(64) NOT NULL PRIMARY KEY, column_name VARCHAR(64) NOT NULL, "
    "kind VARCHAR(16) NOT NULL, description TEXT NOT NULL, position INTEGER NOT NULL, "
) + ", ".join(f"{name} {type_}" for name, type_ in _LATER_COLUMNS.items())


def steps(connection: Connection) -> list[Step]:
    name = field_list.name
    if not inspect(connection).has_table(name):
        return [Step(_create, name, [f"Added table {name}"])]
    added = [f"Added column {name}.{column}" for column in _missing_columns(connection)]
    return [Step(_add_columns, name, added)] if added else []


def _missing_columns(connection: Connection) -> list[str]:
    found = {each["name"] for each in inspect(connection).get_columns(field_list.name)}
    return [name for name in _LATER_COLUMNS if name not in found]


def _add_columns(connection: Connection) -> None:
    for name in _missing_columns(connection):  # another process may have been quicker
        column = f"{name} {_LATER_COLUMNS[name]}"
        run_verbatim(connection, f"ALTER TABLE {field_list.name} ADD COLUMN {column}")


def _create(connection: Connection) -> None:
    run, name = partial(run_verbatim, connection), field_list.name
    if connection.dialect.name != "postgresql":
        options = " ENGINE=InnoDB CHARSET=utf8mb4" if connection.dialect.name == "mysql" else ""
        run(f"CREATE TABLE IF NOT EXISTS {name} ({_COLUMNS}){options}")
        return
    # Whoever may use the log may use this table, so a server's user needs no new grant.
    schema, owner = connection.execute(SCHEMA_AND_OWNER_OF_LOG).one()
    run(f"CREATE TABLE {schema}.{name} ({_COLUMNS})")
    run(f"ALTER TABLE {schema}.{name} OWNER TO {owner}")
    for privilege, grantee in connection.execute(_GRANTS_ON_THE_LOG).all():
        run(f"GRANT {privilege} ON {schema}.{name} TO {grantee}")
