"""Installing the triggers on SQLite."""

from sqlalchemy import Connection, text

from shopql.data.sql.log import triggers
from shopql.data.sql.migrations.step import Step, statements

INSTALLED = text("SELECT name, tbl_name, sql FROM sqlite_master WHERE type = 'trigger'")


def steps(connection: Connection) -> list[Step]:
    installed = {row.name: row.sql for row in connection.execute(INSTALLED)}
    return [
        Step(
            # These two are one transaction, so no write falls between them.
            statements(f"DROP TRIGGER IF EXISTS {trigger.name}", _definition(trigger)),
            trigger.table,
            [f"{'Replaced' if trigger.name in installed else 'Added'} trigger {trigger.name}"],
        )
        for trigger in triggers.required("sqlite")
        if installed.get(trigger.name) != _definition(trigger)
    ]


def _definition(trigger: triggers.Trigger) -> str:
    notes = f"INSERT INTO shopql_change (shop_id) VALUES ({trigger.logged_id});"
    if trigger.id_may_change:
        notes += " INSERT INTO shopql_change (shop_id) SELECT OLD.id WHERE OLD.id <> NEW.id;"
    return (
        f"CREATE TRIGGER {trigger.name} AFTER {trigger.event} ON {trigger.table} "
        f"FOR EACH ROW BEGIN {notes} END"
    )
