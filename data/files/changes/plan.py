"""Deciding what each row of a file means for the table: a new shop, a change, or nothing.

Planning writes nothing and locks nothing. So a dry run is just a plan, and an import that is
refused has never held anybody up.
"""

import asyncio
from array import array

from shopql.data.errors import ShopqlError
from shopql.data.files.changes.completing import RowCompleter
from shopql.data.files.changes.guards import Guards
from shopql.data.files.changes.job import Job
from shopql.data.files.changes.matching import Matcher, key_of
from shopql.data.files.columns import TYPE_NAME
from shopql.data.files.literal import MARKER
from shopql.data.files.rows import BadRow, Row, RowParser, Values
from shopql.data.files.summary import EXAMPLES, shown
from shopql.data.records import TIME_COLUMNS
from shopql.data.util.pages import pages_of

ROWS_PER_PAGE = 1000
_WITHOUT_IDS = "--map id= leaves the file's ids out"


class Plan:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._matcher = Matcher(job)
        self._completer = RowCompleter(job)
        self._was_empty = False
        self._labels = job.columns.labels | {"type_id": TYPE_NAME}
        self.guards = Guards(job)

    async def make(self, parser: RowParser) -> None:
        """Leaves the rows that are to be written in the job's scratch, and fills in its summary."""
        job, summary, columns = self._job, self._job.summary, self._job.columns
        self._was_empty = await job.target.is_empty()
        earlier = array("q")  # a shop that is added from now on is not missing
        if job.options.delete_missing:
            async for page in job.scan([]):
                earlier.extend(values["id"] for values in page)
        await self._read(parser)
        columns.check_mapping_was_used()
        if lacking := [columns.labels[each] for each in columns.key if each not in columns.filled]:
            raise ShopqlError(f"--key {lacking[0]}: no column of the file gives it. See --map.")
        for rows, matches in await self._matcher.match():
            await self._decide(rows, matches)
            job.on_progress("matched", summary.good)
        job.check_something_is_left()
        if job.will_delete:
            for ids in pages_of(earlier):
                job.missing.extend(sorted(set(ids) - job.scratch.claimed_among(ids)))
            summary.deleted, first = len(job.missing), list(job.missing[:EXAMPLES])
            stored = await job.target.rows(first)
            summary.deletions = [(i, shown(stored[i]["name"])) for i in first if i in stored]
        if not job.options.overwrite:
            await self.guards.check_plan(len(earlier))
        if job.will_delete and job.options.types:
            async with job.target.database.reading() as connection:
                await job.types.check_are_unused(connection, job.missing)

        summary.new_types = list(job.types.new.values())
        summary.ignored_columns = columns.ignored()
        computed = columns.filled & self._completer.formulas
        summary.computed_fields = sorted(columns.labels[each] for each in computed)
        if summary.added and summary.ignored_columns and columns.lacks_place():
            summary.flags_for_place = parser.flags_for_place()

    async def _read(self, parser: RowParser) -> None:
        job, rows = self._job, []
        for count, record in enumerate(job.file.records(job.columns), 1):
            try:
                row = parser.parse(record)
                if MARKER in record.names:
                    self.guards.check_marker(row, str(record.cells[record.names.index(MARKER)]))
                if job.columns.key and key_of(job.columns.key, row.values) is None:
                    names = ",".join(job.options.key)
                    raise BadRow(row.line, f"the row has no value for --key {names}")
                rows.append(row)
            except BadRow as bad:
                if not job.options.skip_bad:
                    await self._add(rows)  # first, as it may find a fault on an earlier line
                job.reject(bad)
            if count % ROWS_PER_PAGE == 0:
                await self._add(rows)
                await asyncio.sleep(0)  # where Ctrl-C takes effect, if nothing else had to wait
                rows = []
                job.on_progress("read", count)
        await self._add(rows)

    async def _add(self, rows: list[Row]) -> None:
        if self._job.columns.key:
            self._matcher.add(rows)
            return
        if not self._was_empty:
            # Rows with no id wait for the end of the file. The shop that one of them looks like
            # may yet be claimed by the id of a row further down.
            self._matcher.add([row for row in rows if "id" not in row.values])
            rows = [row for row in rows if "id" in row.values]
        await self._decide(rows, [None] * len(rows))

    async def _decide(self, rows: list[Row], matches: list[int | None]) -> None:
        """`matches` has, for each row, the id of the shop that it was found to be, if any."""
        scratch, summary = self._job.scratch, self._job.summary
        given = [row.values["id"] for row in rows if "id" in row.values]
        found = [match for match in matches if match is not None]
        stored = {} if self._was_empty else await self._job.target.rows(given + found)
        claimed = scratch.claimed_among(given)
        scratch.claim(given + found)

        updates: list[Row] = []
        inserts: list[Row] = []
        inserts_without_id: list[Row] = []
        for row, match in zip(rows, matches, strict=True):
            try:
                old = self._shop_of(row, match, stored, claimed)
                self._completer.complete(row, old)
            except BadRow as bad:
                self._job.reject(bad)
                continue
            summary.at_zero_zero += row.was_at_zero_zero
            if old is None:
                (inserts if "id" in row.values else inserts_without_id).append(row)
                summary.added += 1
                if len(summary.additions) < EXAMPLES:
                    summary.additions.append((row.line, shown(row.values.get("name"))))
            elif self._differs(row.values, old):
                updates.append(row)
                summary.updated += 1
                if len(summary.updates) < EXAMPLES:
                    summary.updates.append((row.line, self._as_change(row.values, old)))
                row.values["id"] = old["id"]
            else:
                summary.unchanged += 1
            if len(summary.first_rows) < EXAMPLES:
                summary.first_rows.append((row.line, self._as_stored(row.values, old or {})))
        scratch.updates.add(updates)
        scratch.inserts.add(inserts)
        scratch.inserts_without_id.add(inserts_without_id)

    def _shop_of(
        self, row: Row, match: int | None, stored: dict[int, Values], claimed: set[int]
    ) -> Values | None:
        """The stored shop that the row is, or None if it is a new one."""
        shop_id = row.values.get("id")
        if shop_id is None:
            return None if match is None else stored.get(match)
        old, key = stored.get(shop_id), self._job.columns.key
        if key and match != (shop_id if old else None):
            reason = f"its id {shop_id} and its --key do not name the same stored row"
            raise BadRow(row.line, reason, _WITHOUT_IDS)
        if old and not self._job.covers(old):
            reason = f"the id {shop_id} belongs to a row outside --only {self._job.options.only}"
            raise BadRow(row.line, reason, _WITHOUT_IDS)
        if shop_id in claimed:
            raise BadRow(row.line, f"an earlier row has the same id, {shop_id}", _WITHOUT_IDS)
        claimed.add(shop_id)
        if old and (not key or key == ["id"]):
            self.guards.note_match_by_id(row, old)
        return old

    def _differs(self, values: Values, old: Values) -> bool:
        as_held = self._job.target.as_held
        return not as_held(values).items() <= as_held(old).items()

    def _as_stored(self, values: Values, old: Values) -> str:
        # A time that the file does not give is about to change, or is of no interest.
        now = old | dict.fromkeys(TIME_COLUMNS) | values
        filled = (column for column in self._job.target.columns if now.get(column) is not None)
        return ", ".join(f"{self._labels[c]} {self._shown(now, c)}" for c in filled)

    def _as_change(self, values: Values, old: Values) -> str:
        changes = (
            f"{self._labels[column]} {self._shown(old, column)} -> {self._shown(values, column)}"
            for column in self._job.target.columns
            if column in values and self._differs({column: values[column]}, old)
        )
        return f"id {old['id']}, {self._shown(old | values, 'name')}: {', '.join(changes)}"

    def _shown(self, values: Values, column: str) -> str:
        name = self._job.types.name_of(values[column]) if column == "type_id" else None
        return shown(name or values[column])
