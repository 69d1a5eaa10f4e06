"""Checking a row as a whole, once its shop is known, and filling in what the table needs."""

from typing import Any

from shopql.data.errors import BadInput
from shopql.data.files.changes.job import Job
from shopql.data.files.changes.type_names import folded
from shopql.data.files.columns import TYPE_NAME
from shopql.data.files.rows import BadRow, Row, Values


class RowCompleter:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._is_literal = job.marker is not None
        self._rules = rules = job.target.rules
        self.formulas = rules.formulas | ({TYPE_NAME} if "type_id" in rules.formulas else set())
        self._identities = {name: each for name, each in rules.identities.items() if name != "id"}
        # A new row needs a name even if the table has a default for it.
        required = dict.fromkeys(["name", *rules.required])
        self._required = [column for column in required if column not in rules.formulas]
        self._type_names = {folded(name) for name in job.types.names.values() if name}

    def complete(self, row: Row, old: Values | None) -> None:
        """`old` is the stored row that it updates. Raises BadRow."""
        job, values = self._job, row.values
        if old is None and row.is_like_footer:
            reason = f"{values['name']!r} looks like a row of totals or a note"
            raise BadRow(row.line, reason, "If it is a shop, add --no-footer")
        if self.formulas or self._identities:
            self._leave_out_generated(row, old)
        for column in job.only:
            self._give_value(row, column, job.only[column])
        try:
            if old is None:
                for column in self._required:
                    if column not in values and not (column == "type_id" and TYPE_NAME in values):
                        values[column] = self._rules.checks[column](None)
            elif not self._is_literal and values.get("update_time", 0) is None:
                del values["update_time"]  # an empty cell gives no time, so a change sets one
            edited = self._checked_edits(values, old) if self._is_literal else values
            if job.options.types:
                self._check_type_is_new(row, old)
                return
            if "x" in edited or "y" in edited:
                _complete_place(values, old or {})
            if TYPE_NAME in values or "type_id" in values:  # last, so a bad row creates no type
                name = values.pop(TYPE_NAME, None)
                values["type_id"] = self._type_id(values.get("type_id"), name)
        except BadInput as error:
            reason, fix = str(error), ""
            if error.field == "name" and "name" not in job.columns.filled:
                reason += f", and {job.columns.why_no_name()}"
                if job.file.format == "json":
                    fix = "If the rows lie deeper, say where, as in --sheet '*.shops' or data"
            raise BadRow(row.line, reason, fix) from None

    def _leave_out_generated(self, row: Row, old: Values | None) -> None:
        """The row has been matched by now, so the columns that the database fills can be a --key.

        An identity column of PostgreSQL numbers the rows. Nothing could work its numbers out again,
        so a new row keeps the one that the file gives, as it does its id.
        """
        values = row.values
        for column in self.formulas:
            values.pop(column, None)
        for column, is_always in self._identities.items():
            number: Any = values.get(column)
            if number is None or (old and number == old[column]):
                values.pop(column, None)
            elif old and is_always:
                raise BadRow(
                    row.line,
                    f"{self._job.columns.labels[column]} is GENERATED ALWAYS AS IDENTITY, "
                    f"so it cannot change from {old[column]} to {number}",
                )
            else:
                self._job.highest[column] = max(number, self._job.highest.get(column, number))
        if not (values or old):
            raise BadRow(row.line, "the row has only values that the database computes")

    def _give_value(self, row: Row, column: str, value: Any) -> None:
        """With another value than that of --only, the shop would not be found the next time."""
        given = row.values.get(column)
        if column == "type_id" and given is None and (name := row.values.get(TYPE_NAME)):
            is_same = folded(name) == folded(self._job.types.name_of(value) or "")
            given = value if is_same else name
        if given not in (None, "", value):
            raise BadRow(row.line, f"it has {given!r}, against --only {self._job.options.only}")
        row.values[column] = value

    def _checked_edits(self, values: Values, old: Values | None) -> Values:
        """Of a row of an export, the values that someone may have typed in.

        Only those must follow the API's rules. The others were in a table already, and a backup
        must load even if another program had stored a score of 99.
        """
        if old is None and "id" in values:
            return {}
        edits = {c: value for c, value in values.items() if old is None or old.get(c) != value}
        for column in edits.keys() - {"id", "type_id", TYPE_NAME}:
            self._rules.checks[column](edits[column])
        return edits

    def _type_id(self, type_id: int | str | None, name: str | None) -> Any:
        if isinstance(type_id, int):
            # Only an export is sure to give the name that belongs to that id.
            self._job.types.note_use(type_id, name if self._is_literal else None)
            return type_id
        if name := (type_id or name or "").strip():
            return self._job.types.id_of(name)
        return self._rules.checks["type_id"](None)

    def _check_type_is_new(self, row: Row, old: Values | None) -> None:
        name = folded(row.values.get("name") or "")
        if name and name in self._type_names and old is None and "id" not in row.values:
            raise BadRow(row.line, f"another row is already the type {row.values['name']!r}")
        self._type_names.add(name)


def _complete_place(values: Values, old: Values) -> None:
    """A place is written whole, and never left with only one of its two coordinates."""
    x, y = values.setdefault("x", old.get("x")), values.setdefault("y", old.get("y"))
    if (x is None) != (y is None):
        missing, other = ("x", "y") if x is None else ("y", "x")
        raise BadInput(missing, f"must be given together with {other}")
