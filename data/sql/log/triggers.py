"""The triggers that record each change in the log, inside the transaction that makes it.

This module says which triggers there must be and which of them work. Each database has a module
in `migrations` that installs them.
"""

from typing import NamedTuple

TABLES = ("tb_shop", "tb_shop_type")
LOG_TABLES = ("shopql_change", "shopql_log")


class Trigger(NamedTuple):
    table: str
    event: str

    @property
    def name(self) -> str:
        return f"shopql_{self.table}_{self.event.lower()}"

    @property
    def logged_id(self) -> str:
        """The SQL for what a row's change puts in the log: a shop's id, or NULL for any type."""
        if self.table == "tb_shop_type":
            return "NULL"
        return "OLD.id" if self.event == "DELETE" else "NEW.id"

    @property
    def id_may_change(self) -> bool:
        """If it does change, the old id must be logged too, as that shop is gone."""
        return self == ("tb_shop", "UPDATE")


def required(dialect: str) -> list[Trigger]:
    events = ["INSERT", "UPDATE", "DELETE"] + (["TRUNCATE"] if dialect == "postgresql" else [])
    return [Trigger(table, event) for table in TABLES for event in events]


# Queries for the names of the triggers whose rows reach the log. A trigger that cannot find the log
# lets the write go ahead unlogged, so it does not count.
WORKING = {
    "sqlite": f"""
        SELECT name FROM sqlite_master WHERE type = 'trigger' AND tbl_name IN {TABLES}
        AND 2 = (SELECT count(*) FROM sqlite_master WHERE type = 'table' AND name IN {LOG_TABLES})
    """,
    "mysql": f"""
        SELECT trigger_name FROM information_schema.triggers
        WHERE event_object_schema = DATABASE() AND event_object_table IN {TABLES}
        AND 2 = (
            SELECT count(*) FROM information_schema.tables
            WHERE table_schema = DATABASE() AND table_name IN {LOG_TABLES}
        )
    """,
    # The function must name the log that this session reads, and not one in another schema.
    "postgresql": """
        SELECT tgname::text FROM pg_trigger
        JOIN pg_proc ON pg_proc.oid = tgfoid
        JOIN pg_class AS log ON log.oid = to_regclass('shopql_change')
        WHERE tgrelid IN (to_regclass('tb_shop'), to_regclass('tb_shop_type'))
        AND tgenabled IN ('O', 'A')
        AND to_regclass('shopql_log') IS NOT NULL
        AND strpos(prosrc, ' ' || log.relnamespace::regnamespace::text || '.shopql_change') > 0
        AND has_table_privilege(proowner, log.oid, 'INSERT')
    """,
}
