"""Checking a row as a whole, once its shop is known, and filling in what the table needs."""

import re

from shopql.data.errors import BadInput
from shopql.data.files.changes.target import Target
from shopql.data.files.changes.type_names import TypeNames, folded
from shopql.data.files.columns import TYPE_NAME, Columns
from shopql.data.files.rows import BadRow, Row, Values
from shopql.data.sql.tables import shop_types

_TOTALS = {
    *("total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt", "totale", "totaal"),
    *("итого", "всего", "合计", "总计", "小计", "合計", "總計", "小計", "합계"),
}
# Without its colon, a word such as Source or Notes may well be a shop's name.
_NOTE = re.compile(
    r"©|(?:(?:data )?sources?|notes?|total|(?:last )?updated|quelle|fuente|fonte|bron|источник"
    r"|(?:数据|资料)?来源|(?:資料)?來源|备?注|備?註|说明|說明|出典|출처)\s*[:：]"
)


class RowCompleter:
    def __init__(
        self, target: Target, columns: Columns, types: TypeNames, *, is_literal: bool
    ) -> None:
        """`is_literal` says that the file is an export."""
        self._target = target
        self._columns = columns
        self._types = types
        self._is_literal = is_literal
        # A new row needs a name even if the table has a default for it.
        self._required = list(dict.fromkeys(["name", *target.rules.required]))
        self._holds_types = target.table is shop_types
        self._type_names = {folded(name) for name in types.names.values() if name}
        self._has_rows_above = False

    def complete(self, row: Row, old: Values | None) -> None:
        """`old` is the stored row that it updates. Raises BadRow."""
        values, checks = row.values, self._target.rules.checks
        has_type_name = TYPE_NAME in values
        try:
            if old is None:
                for column in self._required:
                    if column not in values and not (column == "type_id" and has_type_name):
                        values[column] = checks[column](None)
            elif not self._is_literal and values.get("update_time", 0) is None:
                del values["update_time"]  # an empty cell gives no time, so a change sets one
            edited = self._checked_edits(values, old) if self._is_literal else values
            if self._holds_types:
                self._check_type_is_new(row, old)
                return
            if values.get("x") is None or values.get("y") is None:
                if old is None and "id" not in values:
                    self._check_is_no_footer(row)
                if "x" in edited or "y" in edited:
                    _complete_place(values, old or {})
            if has_type_name or "type_id" in values:  # last, so that a bad row creates no type
                values["type_id"] = self._type_id(
                    values.get("type_id"), values.pop(TYPE_NAME, None)
                )
        except BadInput as error:
            reason = str(error)
            if error.field == "name" and "name" not in self._columns.filled:
                reason += f", and {self._columns.why_no_name()}"
            raise BadRow(row.line, reason) from None
        self._has_rows_above = True

    def _checked_edits(self, values: Values, old: Values | None) -> Values:
        """Of a row of an export, the values that someone may have typed in.

        Only those must follow the API's rules. The others were in a table already, and a backup
        must load even if another program had stored a score of 99.
        """
        if old is None and "id" in values:
            return {}
        edits = {c: value for c, value in values.items() if old is None or old.get(c) != value}
        for column in edits.keys() - {"id", "type_id", TYPE_NAME}:
            self._target.rules.checks[column](edits[column])
        return edits

    def _check_is_no_footer(self, row: Row) -> None:
        """A table may end in totals or a note, which would pass for a shop that has no place.

        A shop may be called Total too, so this also goes by what else the row says.
        """
        values = row.values
        name = str(values["name"]).strip().casefold()
        if name.rstrip(" :：") in _TOTALS and len(values) > 1:
            footer = "a row of totals"
        elif _NOTE.match(name):
            footer = "a note below the table"
        else:
            return
        is_described = any(map(values.get, ("type_id", TYPE_NAME, "area", "address")))
        if self._has_rows_above and not is_described:
            raise BadRow(
                row.line,
                f"{values['name']!r} looks like {footer}. Remove it, "
                "or if it is a shop, give it an id, a type, an address or coordinates",
            )

    def _type_id(self, type_id: int | None, name: str | None) -> int | str | None:
        if type_id is not None:
            # Only an export is sure to give the name that belongs to that id.
            self._types.note_use(type_id, name if self._is_literal else None)
            return type_id
        if name := (name or "").strip():
            return self._types.id_of(name)
        return self._target.rules.checks["type_id"](None)  # type: ignore[no-any-return]

    def _check_type_is_new(self, row: Row, old: Values | None) -> None:
        name = folded(row.values.get("name") or "")
        if name and name in self._type_names and old is None and "id" not in row.values:
            raise BadRow(row.line, f"another row is already the type {row.values['name']!r}")
        self._type_names.add(name)


def _complete_place(values: Values, old: Values) -> None:
    """A place is written whole, and never left with only one of its two coordinates."""
    x, y = (values.setdefault(each, old.get(each)) for each in ("x", "y"))
    if (x is None) != (y is None):
        missing, other = ("x", "y") if x is None else ("y", "x")
        raise BadInput(missing, f"must be given together with {other}")
