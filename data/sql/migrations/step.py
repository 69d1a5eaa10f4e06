"""The small steps in which shopql is installed in a database, or removed from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from shopql.data.sql.structure.locks import Runner


@dataclass(frozen=True)
class Step:
    """A small piece of a migration, in a transaction of its own.

    A step may be stopped at any statement and run again from its start. MySQL commits each
    change of schema at once, so there it must cope with having been half done.
    """

    run: Callable[[Connection], object]
    needs: str
    """What it locks, for the message that says what is being waited for."""
    lines: Sequence[str] = ()
    """What to tell the user once it is done."""


Stage = Callable[[Connection], list[Step]]
"""Looks at the database as the stages before it left it, and lists what is left to do."""


async def run_stages(runner: Runner, stages: Sequence[Stage]) -> list[str]:
    """Reports the steps' lines as they come about, and returns them all."""
    lines: list[str] = []
    for stage in stages:
        for step in await runner.run(stage, "the database"):
            await runner.run(step.run, step.needs)
            lines += step.lines
            for line in step.lines:
                runner.report(line)
    return lines


def statements(*sql: str) -> Callable[[Connection], None]:
    def run(connection: Connection) -> None:
        for statement in sql:
            # The driver would otherwise take a % in a name for a parameter.
            connection.exec_driver_sql(statement, execution_options={"no_parameters": True})

    return run
