"""Installing the triggers on PostgreSQL.

Each trigger calls a function of the same name. Replacing a function takes no lock on the table
and leaves no gap, so an installed trigger is never dropped.

A publication of all tables also sends shopql's own tables to its subscribers. A subscriber keeps
a log of its own, as its triggers fire for replicated changes too, and the publisher's rows would
collide with it and stop the replication. So shopql's tables have a trigger that fires only on a
subscriber, and discards what arrives for them.
"""

from dataclasses import dataclass

from sqlalchemy import Connection, text

from shopql.data.sql.log import triggers
from shopql.data.sql.migrations.revisions import VERSION_TABLE
from shopql.data.sql.migrations.step import Step, statements
from shopql.data.sql.structure.tables import field_list, hiding_rule
from shopql.data.sql.writes.sequences import skip_taken_ids

SCHEMA_AND_OWNER_OF_LOG = text(
    "SELECT relnamespace::regnamespace::text, relowner::regrole::text "
    "FROM pg_class WHERE oid = 'shopql_change'::regclass"
)
_INSTALLED = text(
    "SELECT pronamespace::regnamespace::text AS schema, proowner::regrole::text AS owner, "
    "prosrc AS body, tgenabled::text AS enabled "
    "FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid "
    "WHERE tgname = :name AND tgrelid = to_regclass(:table)"
)
_PUBLICATIONS = text(
    "SELECT pubname::text FROM pg_publication_tables WHERE tablename = 'shopql_change'"
)
# A search path that puts a new log beside tb_shop, where all users of that table find it. New
# objects go to the first schema on the path, which by default is one named after the user.
PATH_TO_TB_SHOP = text(
    "SELECT relnamespace::regnamespace::text || ', ' || current_setting('search_path') "
    "FROM pg_class WHERE oid = to_regclass('tb_shop') "
    "AND has_schema_privilege(relnamespace, 'CREATE') AND to_regclass('shopql_change') IS NULL"
)


@dataclass(frozen=True)
class _Definition:
    name: str
    table: str
    event: str
    each: str
    fires: str
    """ALWAYS, or REPLICA for only while replicated changes are applied."""
    body: str


def steps(connection: Connection) -> list[Step]:
    schema, owner = connection.execute(SCHEMA_AND_OWNER_OF_LOG).one()
    definitions = _definitions(schema)
    found = [_step(connection, definition, schema, owner) for definition in definitions]
    return [step for step in found if step is not None]


def all_names() -> list[str]:
    """Of every trigger, and so of every function."""
    return [definition.name for definition in _definitions(schema="any")]


def outlast_writers(table: str) -> Step:
    """Ends once all transactions that have written to `table` have ended."""
    return Step(statements(f"LOCK TABLE {table} IN SHARE MODE"), table)


def _definitions(schema: str) -> list[_Definition]:
    own_tables = (*triggers.LOG_TABLES, VERSION_TABLE, field_list.name, hiding_rule.name)
    return [
        *(_keep_local(table, schema) for table in own_tables),
        *(_logging(trigger, schema) for trigger in triggers.required("postgresql")),
    ]


def _step(connection: Connection, wanted: _Definition, schema: str, owner: str) -> Step | None:
    name, table = wanted.name, wanted.table
    installed = connection.execute(_INSTALLED, {"name": name, "table": table}).first()
    function = f"{installed.schema if installed else schema}.{name}"
    sql = []
    if not installed or (installed.body, installed.owner) != (wanted.body, owner):
        sql += [
            # It runs with the rights of the log's owner, so that writers need no grant on the log.
            f"CREATE OR REPLACE FUNCTION {function}() RETURNS trigger LANGUAGE plpgsql "
            f"SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS {_literal(wanted.body)}",
            f"ALTER FUNCTION {function}() OWNER TO {owner}",
        ]
    if not installed:
        sql.append(
            f"CREATE TRIGGER {name} {wanted.event} ON {table} "
            f"FOR EACH {wanted.each} EXECUTE FUNCTION {function}()"
        )
    if not installed or installed.enabled != wanted.fires[0]:
        sql.append(f"ALTER TABLE {table} ENABLE {wanted.fires} TRIGGER {name}")
    if not sql:
        return None
    lines = [f"{'Replaced' if installed else 'Added'} trigger {name}"]
    if table == "shopql_change":
        # Rows that were replicated earlier may have taken ids that the sequence has yet to give.
        sql.append(skip_taken_ids(table))
        lines += [
            f"The publication {publication} includes shopql's tables. Run shopql migrate on each "
            "subscriber too: replication waits until they have the same tables."
            for publication in connection.scalars(_PUBLICATIONS)
        ]
    return Step(statements(*sql), table, lines)


def _logging(trigger: triggers.Trigger, schema: str) -> _Definition:
    log = f"{schema}.shopql_change"
    note = f"INSERT INTO {log} (shop_id)"
    if trigger == ("tb_shop", "TRUNCATE"):
        notes = f"EXECUTE {_literal(f'{note} SELECT id FROM ')} || TG_RELID::regclass::text;"
    else:
        notes = f"{note} VALUES ({trigger.logged_id});"
    if trigger.id_may_change:
        notes += f" IF OLD.id <> NEW.id THEN {note} VALUES (OLD.id); END IF;"
    # A block that catches errors is a subtransaction, and one that writes takes a transaction id.
    # More than 64 of those in one transaction slow down every session of the server. So the block
    # only takes the lock that the INSERT would take, after which the log cannot be dropped.
    body = f"""
BEGIN
  BEGIN
    LOCK TABLE {log} IN ROW EXCLUSIVE MODE;
  EXCEPTION WHEN undefined_table OR invalid_schema_name OR insufficient_privilege THEN
    RETURN NULL;
  END;
  {notes}
  RETURN NULL;
END
"""
    when, each = ("BEFORE", "STATEMENT") if trigger.event == "TRUNCATE" else ("AFTER", "ROW")
    event = f"{when} {trigger.event}"
    return _Definition(trigger.name, trigger.table, event, each, "ALWAYS", body)


def _keep_local(table: str, schema: str) -> _Definition:
    body = "BEGIN RETURN NULL; END"
    if table == "shopql_change":
        # A row that comes from another trigger is this database's own note. Even that is kept
        # only if `migrate` has started a log here, as nothing would prune a mere copy's notes.
        log = f"{schema}.shopql_log"
        body = f"""
BEGIN
  IF pg_trigger_depth() > 1 AND to_regclass({_literal(log)}) IS NOT NULL THEN
    IF EXISTS (SELECT FROM {log}) THEN RETURN NEW; END IF;
  END IF;
  RETURN NULL;
END
"""
    event = "BEFORE INSERT OR UPDATE OR DELETE"
    return _Definition(f"{table}_keep_local", table, event, "ROW", "REPLICA", body)


def _literal(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"
