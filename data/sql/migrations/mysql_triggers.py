"""Installing the triggers on MySQL and MariaDB.

A trigger runs with the rights of the account that created it, its *definer*. If that account is
dropped, the trigger fails every write. So a trigger with another definer counts as outdated, and
the account that runs `migrate` takes it over.
"""

from dataclasses import replace
from functools import partial

from sqlalchemy import Connection, text

from shopql.data.sql.log import triggers
from shopql.data.sql.log.triggers import Trigger
from shopql.data.sql.migrations.step import Step, statements

INSTALLED = text(
    "SELECT trigger_name, event_object_table, action_statement, definer = CURRENT_USER() "
    "FROM information_schema.triggers WHERE event_object_schema = DATABASE()"
)
# This needs the rights that the triggers need, and changes nothing.
_TRY_RIGHTS = "INSERT INTO shopql_change (shop_id) SELECT id FROM tb_shop WHERE FALSE"


def steps(connection: Connection) -> list[Step]:
    installed = _installed(connection)
    found = [
        Step(
            partial(_install, trigger=trigger),
            trigger.table,
            [f"{'Replaced' if trigger.name in installed else 'Added'} trigger {trigger.name}"],
        )
        for trigger in triggers.required("mysql")
        if installed.get(trigger.name) != _wanted(trigger) or _stand_in(trigger) in installed
    ]
    if found:
        account = connection.scalar(text("SELECT CURRENT_USER()"))
        notice = (
            f"The triggers run as the account {account}, and writes to tb_shop fail without it. "
            "Before you drop it, run shopql migrate under another account."
        )
        found[0] = replace(found[0], lines=[notice, *found[0].lines])
    return found


def all_names() -> list[str]:
    """Of every trigger that may have been installed, also by a run that was interrupted."""
    return [name for each in triggers.required("mysql") for name in (each.name, _stand_in(each))]


def outlast_writers(table: str) -> Step:
    """Ends once all transactions that have written to `table` have ended.

    Creating a trigger waits for them, and unlike LOCK TABLES needs no further privilege.
    """
    name = _stand_in(Trigger(table, "DELETE"))
    create = f"CREATE TRIGGER {name} AFTER DELETE ON {table} FOR EACH ROW BEGIN END"
    drop = f"DROP TRIGGER IF EXISTS {name}"
    return Step(statements(drop, create, drop), table)


def _install(connection: Connection, trigger: Trigger) -> None:
    """Wherever this is interrupted, a trigger that was logging before is still logging.

    MySQL cannot replace a trigger in one statement, and commits a DROP at once. So a second trigger
    stands in while the first is away. Meanwhile some changes are logged twice, which does no harm.
    """
    run = connection.exec_driver_sql
    definition = f"AFTER {trigger.event} ON {trigger.table} FOR EACH ROW {_body(trigger)}"

    def put(name: str) -> None:
        if installed.get(name) != _wanted(trigger):
            run(f"DROP TRIGGER IF EXISTS {name}")
            run(f"CREATE TRIGGER {name} {definition}")

    run(_TRY_RIGHTS)
    installed = _installed(connection)
    current = installed.get(trigger.name)
    if current and current != _wanted(trigger) and current[0] == trigger.table:
        put(_stand_in(trigger))
    put(trigger.name)
    run(f"DROP TRIGGER IF EXISTS {_stand_in(trigger)}")


def _body(trigger: Trigger) -> str:
    # Only a plain VALUES will do. An INSERT with a SELECT locks the whole log to get its ids, and
    # writers that wait for each other's shops then deadlock over that lock.
    note = "INSERT INTO shopql_change (shop_id) VALUES"
    notes = f"{note} ({trigger.logged_id});"
    if trigger.id_may_change:
        notes += f" IF OLD.id <> NEW.id THEN {note} (OLD.id); END IF;"
    ignore_missing_log = "DECLARE EXIT HANDLER FOR SQLSTATE '42S02' BEGIN END;"
    return f"BEGIN {ignore_missing_log} {notes} END"


def _stand_in(trigger: Trigger) -> str:
    return f"{trigger.name}_stand_in"


def _installed(connection: Connection) -> dict[str, tuple[str, str, bool]]:
    """Each trigger's table, its body, and whether this account is its definer."""
    rows = connection.execute(INSTALLED)
    return {name: (table, body, bool(is_mine)) for name, table, body, is_mine in rows}


def _wanted(trigger: Trigger) -> tuple[str, str, bool]:
    return trigger.table, _body(trigger), True
