"""The triggers that note each change in the log, inside the transaction that makes it."""

from sqlalchemy import Connection, TextClause, text

TABLES = ("tb_shop", "tb_shop_type")

_NOTE = "INSERT INTO shopql_change (shop_id)"

_INSTALLED = {
    "sqlite": f"SELECT name FROM sqlite_master WHERE type = 'trigger' AND tbl_name IN {TABLES}",
    "postgresql": (
        "SELECT tgname::text FROM pg_trigger WHERE tgenabled IN ('O', 'A') "
        "AND tgrelid IN (to_regclass('tb_shop'), to_regclass('tb_shop_type'))"
    ),
    "mysql": (
        "SELECT trigger_name FROM information_schema.triggers "
        f"WHERE event_object_schema = DATABASE() AND event_object_table IN {TABLES}"
    ),
}


def required(dialect: str) -> dict[str, tuple[str, str]]:
    """Each trigger's table and event, by its name."""
    events = ["INSERT", "UPDATE", "DELETE"] + (["TRUNCATE"] if dialect == "postgresql" else [])
    return {f"shopql_{t}_{event.lower()}": (t, event) for t in TABLES for event in events}


def installed(dialect: str) -> TextClause:
    """A query for the names of the working triggers on the two tables."""
    return text(_INSTALLED[dialect])


def missing(connection: Connection) -> list[str]:
    dialect = connection.dialect.name
    present = set(connection.scalars(installed(dialect)))
    return [name for name in required(dialect) if name not in present]


def install(connection: Connection, name: str) -> None:
    dialect = connection.dialect.name
    table, event = required(dialect)[name]
    note = _note(table, event)
    if dialect == "postgresql":
        statements = _for_postgresql(connection, name, table, event, note)
    else:
        statements = [
            f"DROP TRIGGER IF EXISTS {name}",  # it may have followed a renamed table
            f"CREATE TRIGGER {name} AFTER {event} ON {table} FOR EACH ROW BEGIN {note}; END",
        ]
    for statement in statements:
        connection.exec_driver_sql(statement)


def _note(table: str, event: str) -> str:
    if table == "tb_shop_type":
        return f"{_NOTE} VALUES (NULL)"
    return {
        "INSERT": f"{_NOTE} VALUES (NEW.id)",
        "UPDATE": f"{_NOTE} SELECT OLD.id UNION SELECT NEW.id",  # the id itself may change
        "DELETE": f"{_NOTE} VALUES (OLD.id)",
        "TRUNCATE": f"{_NOTE} SELECT id FROM tb_shop",
    }[event]


def _for_postgresql(
    connection: Connection, name: str, table: str, event: str, note: str
) -> list[str]:
    schema = connection.scalar(text("SELECT quote_ident(current_schema())"))
    when, each = ("BEFORE", "STATEMENT") if event == "TRUNCATE" else ("AFTER", "ROW")
    return [
        # With its owner's rights, so that other services need no grant on the log.
        f"CREATE OR REPLACE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER "
        f"SET search_path = {schema}, pg_temp AS $$ BEGIN {note}; RETURN NULL; END $$",
        f"DROP TRIGGER IF EXISTS {name} ON {table}",
        f"CREATE TRIGGER {name} {when} {event} ON {table} "
        f"FOR EACH {each} EXECUTE FUNCTION {name}()",
        f"ALTER TABLE {table} ENABLE ALWAYS TRIGGER {name}",  # for replicated changes too
    ]
