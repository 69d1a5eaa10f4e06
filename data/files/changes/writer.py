"""Carrying out a plan, many rows to a statement, inside the import's one transaction."""

from datetime import datetime
from functools import cache
from itertools import groupby

from sqlalchemy import delete
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection

from shopql.data.errors import ShopqlError
from shopql.data.files.changes.job import Job
from shopql.data.files.changes.scratch import Spool
from shopql.data.files.rows import BadRow, Row
from shopql.data.records import TIME_COLUMNS
from shopql.data.sql.structure.tables import Instant
from shopql.data.sql.writes.bulk import write_rows
from shopql.data.sql.writes.refusals import as_input_error
from shopql.data.sql.writes.sequences import follow_ids, skip_past
from shopql.data.sql.writes.write_rules import time_of_write
from shopql.data.util.pages import pages_of

_INSTANT = Instant()


class Writer:
    """Writes a plan. Where the database refuses a row, it also corrects the summary."""

    def __init__(self, job: Job, connection: AsyncConnection) -> None:
        self._job = job
        self._connection = connection
        self._table = job.target.table
        self._summary = job.summary
        self._new_type_ids: dict[str, int] = {}
        self._written = 0

    async def write(self) -> None:
        job = self._job
        if self._connection.dialect.name == "sqlite":
            await self._connection.exec_driver_sql("PRAGMA cache_size = -64000")  # KiB, for indexes
        self._new_type_ids = await job.types.create(self._connection)
        for column, number in job.highest.items():
            await skip_past(self._connection, self._table, column, number)
        # Deleting first frees the values that a unique index allows only once. But if rows may
        # still be skipped, it is not yet known whether to delete at all.
        if not job.options.skip_bad:
            await self._delete()
        self._summary.updated = await self._write_all(job.scratch.updates, is_update=True)
        self._summary.added = await self._write_all(job.scratch.inserts)
        # These go last, or the id that one is given could be that of a row further down the file.
        await follow_ids(self._connection, self._table)
        self._summary.added += await self._write_all(job.scratch.inserts_without_id)
        if job.options.skip_bad:
            await self._delete()
        await job.types.hold(self._connection)

    async def _delete(self) -> None:
        if self._summary.skipped or not self._summary.deleted:
            self._summary.deleted, self._summary.deletions = 0, []
            return
        await follow_ids(self._connection, self._table)  # so that no id is given out again
        self._summary.deleted = 0
        for ids in pages_of(self._job.missing):
            try:
                statement = delete(self._table).where(self._table.c.id.in_(ids))
                self._summary.deleted += (await self._connection.execute(statement)).rowcount
            except DBAPIError as error:
                if reason := as_input_error(error, self._job.target.rules):
                    raise ShopqlError(
                        f"--delete-missing cannot delete a row. {reason} Nothing was imported."
                    ) from None
                raise
            if self._job.options.types:  # a shop may have got one since the plan was made
                await self._job.types.check_are_unused(self._connection, ids)

    async def _write_all(self, spool: Spool, *, is_update: bool = False) -> int:
        """Returns how many rows went in."""
        count = 0
        for page in spool.pages():
            self._prepare(page, is_update)
            # A statement takes rows that have the same columns, and in JSON those may vary.
            for _, rows in groupby(page, lambda row: row.values.keys()):
                count += await self._write_alike(list(rows), is_update)
            self._written += len(page)
            self._job.on_progress("written", self._written)
        return count

    async def _write_alike(self, rows: list[Row], is_update: bool) -> int:
        values = [row.values for row in rows]
        try:
            async with self._connection.begin_nested():
                await write_rows(self._connection, self._table, values, is_update=is_update)
        except DBAPIError as error:
            reason = as_input_error(error, self._job.target.rules)
            if reason is None:
                raise
            # A row breaks one of the table's own constraints. Writing them singly shows which.
            if len(rows) > 1:
                return sum([await self._write_alike([row], is_update) for row in rows])
            self._summary.forget_row(rows[0].line)
            self._summary.at_zero_zero -= rows[0].was_at_zero_zero
            self._job.reject(BadRow(rows[0].line, str(reason).rstrip(".")))
            return 0
        return len(rows)

    def _prepare(self, rows: list[Row], is_update: bool) -> None:
        """Fills in what was not known when the plan was made, and readies times for the driver."""
        sets_time = is_update and "update_time" not in self._job.target.rules.formulas
        now, for_driver = time_of_write(), cache(self._time_for_driver)
        for row in rows:
            values = row.values
            if sets_time:
                values.setdefault("update_time", now)
            if values.get("type_id") in self._new_type_ids:
                values["type_id"] = self._new_type_ids[values["type_id"]]
            for column in TIME_COLUMNS:
                if column in values:
                    values[column] = for_driver(values[column])

    def _time_for_driver(self, time: datetime | None) -> datetime | str | None:
        if time and (zone := self._job.target.layout.writing_zone):
            time = time.astimezone(zone).replace(tzinfo=None)
        return _INSTANT.process_bind_param(time, self._connection.dialect)
