"""Deciding what each row of a file means for the table: a new shop, a change, or nothing.

Planning writes nothing and locks nothing. So a dry run is just a plan, and an import that is
refused has never held anybody up.
"""

from collections.abc import Callable
from typing import Any, Self

from shopql.data.errors import BadInput, ShopqlError
from shopql.data.files.changes.ledger import Ledger
from shopql.data.files.changes.matching import Matcher, key_of
from shopql.data.files.changes.spool import Spool
from shopql.data.files.changes.target import Target
from shopql.data.files.changes.type_names import TypeNames, folded
from shopql.data.files.columns import TYPE_NAME, Columns
from shopql.data.files.rows import BadRow, Row
from shopql.data.files.summary import EXAMPLES, Example, Summary
from shopql.data.sql.tables import shop_types

Values = dict[str, Any]


class Plan:
    """Give it the file's rows with `add`, and then call `finish`."""

    def __init__(
        self,
        target: Target,
        columns: Columns,
        types: TypeNames,
        summary: Summary,
        reject: Callable[[BadRow], None],
        *,
        is_literal: bool,
    ) -> None:
        self.updates, self.inserts, self.inserts_without_id = Spool(), Spool(), Spool()
        self.ledger = Ledger()
        self.types = types
        self.matched_by_id = self.renamed = 0
        self.first_renaming = ""
        """Of the rows that were matched by id, these count and show the ones with another name."""

        self._target = target
        self._columns = columns
        self._summary = summary
        self._reject = reject
        self._is_literal = is_literal
        self._matcher = Matcher(target, columns, self.ledger)
        self._was_empty = False
        self._holds_types = target.table is shop_types
        self._type_names = {folded(name) for name in types.names.values() if name}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for each in (self.updates, self.inserts, self.inserts_without_id):
            each.close()
        self._matcher.close()
        self.ledger.close()

    async def begin(self, *, will_delete: bool) -> None:
        self._was_empty = await self._target.is_empty()
        if will_delete:  # a shop that someone adds from now on is not missing from the file
            async for page in self._target.scan([]):
                self.ledger.note_earlier([values["id"] for values in page])

    async def add(self, rows: list[Row]) -> None:
        if key := self._columns.key:
            self._matcher.add([row for row in rows if self._has_key(row, key)])
            return
        if not self._was_empty:
            # These wait, as the shop that one of them is like may be another row's by its id.
            self._matcher.add([row for row in rows if "id" not in row.values])
            rows = [row for row in rows if "id" in row.values]
        await self._decide(rows, [None] * len(rows))

    async def finish(self, on_progress: Callable[[int], None]) -> None:
        """Decides the rows that had to wait for the end of the file."""
        if lacking := [each for each in self._columns.key if each not in self._columns.filled]:
            name = self._columns.labels[lacking[0]]
            raise ShopqlError(f"--key {name}: no column of the file gives it. See --map.")
        for rows, matches in await self._matcher.match():
            await self._decide(rows, matches)
            on_progress(self._summary.added + self._summary.updated + self._summary.unchanged)

    def shown(self, values: Values) -> Values:
        """The values by their names in the API, with a type's name in the place of its id."""
        shown = {}
        for column in self._target.columns:
            if column in values:
                label, value = self._columns.labels[column], values[column]
                if column == "type_id":
                    name = value if isinstance(value, str) else self.types.names.get(value)
                    label, value = (label, value) if name is None else (TYPE_NAME, name)
                shown[label] = value
        return shown

    def _has_key(self, row: Row, key: list[str]) -> bool:
        if key_of(key, row.values) is None:
            names = ",".join(self._columns.labels[column] for column in key)
            self._reject(BadRow(row.line, f"the row has no value for --key {names}"))
            return False
        return True

    async def _decide(self, rows: list[Row], matches: list[int | None]) -> None:
        """`matches` has, for each row, the id of the shop that it was found to be, if any."""
        given = [row.values["id"] for row in rows if "id" in row.values]
        found = [match for match in matches if match is not None]
        stored = {} if self._was_empty else await self._target.rows(given + found)
        claimed = self.ledger.claimed_among(given)
        self.ledger.claim(given + found)

        updates: list[Row] = []
        inserts: list[Row] = []
        inserts_without_id: list[Row] = []
        for row, match in zip(rows, matches, strict=True):
            try:
                old = self._shop_of(row, match, stored, claimed)
                self._complete(row, old)
            except BadRow as bad:
                self._reject(bad)
                continue
            if old is None:
                (inserts if "id" in row.values else inserts_without_id).append(row)
                self._summary.added += 1
                self._note_example(self._summary.additions, row, {})
            elif self._differs(row.values, old):
                updates.append(row)
                self._summary.updated += 1
                self._note_example(self._summary.updates, row, old)
                row.values["id"] = old["id"]
            else:
                self._summary.unchanged += 1
            if len(self._summary.first_rows) < EXAMPLES:
                self._note_example(self._summary.first_rows, row, old or {})
        self.updates.add(updates)
        self.inserts.add(inserts)
        self.inserts_without_id.add(inserts_without_id)

    def _shop_of(
        self, row: Row, match: int | None, stored: dict[int, Values], claimed: set[int]
    ) -> Values | None:
        """The stored shop that the row is, or None if it is a new one."""
        shop_id = row.values.get("id")
        if shop_id is None:
            return None if match is None else stored.get(match)
        if self._columns.key and match != (shop_id if shop_id in stored else None):
            raise BadRow(
                row.line,
                f"its id {shop_id} and its --key do not name the same stored row "
                "(--map id= leaves the file's ids out)",
            )
        if shop_id in claimed:
            raise BadRow(row.line, f"an earlier row has the same id, {shop_id}")
        claimed.add(shop_id)
        old = stored.get(shop_id)
        if old and not self._columns.key:
            self._note_match_by_id(row, old)
        return old

    def _note_match_by_id(self, row: Row, old: Values) -> None:
        self.matched_by_id += 1
        if (name := row.values.get("name", old["name"])) != old["name"]:
            self.renamed += 1
            self.first_renaming = self.first_renaming or f"{old['name']!r} to {name!r}"

    def _complete(self, row: Row, old: Values | None) -> None:
        """Checks the row as a whole, and fills in what the table needs."""
        values, checks = row.values, self._target.rules.checks
        has_type_name = TYPE_NAME in values
        try:
            if old is None:
                for column in self._target.rules.required:
                    if column not in values and not (column == "type_id" and has_type_name):
                        values[column] = checks[column](None)
            elif not self._is_literal and values.get("update_time", 0) is None:
                del values["update_time"]  # an empty cell gives no time, so a change sets one
            if self._holds_types:
                self._check_type_is_new(row, old)
                return
            if (values.get("x") is None or values.get("y") is None) and not self._is_literal:
                self._complete_place(values, old or {})
            if has_type_name or "type_id" in values:  # last, so that a bad row creates no type
                values["type_id"] = self._type_id(
                    values.get("type_id"), values.pop(TYPE_NAME, None)
                )
        except BadInput as error:
            reason = str(error)
            if error.field == "name" and "name" not in self._columns.filled:
                reason += f", and {self._columns.why_no_name()}"
            raise BadRow(row.line, reason) from None

    def _complete_place(self, values: Values, old: Values) -> None:
        """A place is written whole, and never left with only one of its two coordinates."""
        if "x" in values or "y" in values:
            x, y = (values.setdefault(each, old.get(each)) for each in ("x", "y"))
            if (x is None) != (y is None):
                missing, other = ("x", "y") if x is None else ("y", "x")
                raise BadInput(missing, f"must be given together with {other}")

    def _type_id(self, type_id: int | None, name: str | None) -> int | str | None:
        if type_id is not None:
            # Only an export is sure to give the name that belongs to that id.
            self.types.note_use(type_id, name if self._is_literal else None)
            return type_id
        if name := (name or "").strip():
            return self.types.id_of(name)
        return self._target.rules.checks["type_id"](None)  # type: ignore[no-any-return]

    def _check_type_is_new(self, row: Row, old: Values | None) -> None:
        name = folded(row.values.get("name") or "")
        if name and name in self._type_names and old is None and "id" not in row.values:
            raise BadRow(row.line, f"another row is already the type {row.values['name']!r}")
        self._type_names.add(name)

    def _differs(self, values: Values, old: Values) -> bool:
        if values.items() <= old.items():
            return False
        as_held = self._target.as_held
        return not (self._target.rounds_numbers and as_held(values).items() <= as_held(old).items())

    def _note_example(self, examples: list[Example], row: Row, old: Values) -> None:
        if len(examples) < EXAMPLES:
            changing = [c for c in row.values if old and self._differs({c: row.values[c]}, old)]
            before = self.shown({column: old[column] for column in changing})
            # A time that the file does not give is about to change, or is of no interest.
            kept = {c: value for c, value in old.items() if c not in ("create_time", "update_time")}
            examples.append(Example(row.line, self.shown(kept | row.values), before))
