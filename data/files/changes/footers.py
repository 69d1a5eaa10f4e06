"""Telling a table's footer, which is a row of totals or a note, from a shop that has no place.

A shop may be called Total or `Note: Coffee` too, so such a name only raises the question. The
answer takes a second reading of the file, which a file with no such name is spared.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property

from shopql.data.files.rows import BadRow, Row, Values

_TOTALS, _NOTE = "a row of totals", "a note below the table"

# Nobody gives a shop one of these names, so they are totals in the middle of a table too.
_SURELY_TOTALS = {
    "subtotal",
    "итого",
    "всего",
    "合计",
    "总计",
    "小计",
    "合計",
    "總計",
    "小計",
    "합계",
}
_MAYBE_TOTALS = re.compile(r"(?:grand )?total[se]?|totaal|sum|summe|gesamt|total\s*:\s*\d.*")
# Without its colon, a word such as Source or Notes is just a name.
_MAYBE_NOTE = re.compile(
    r"©|(?:(?:data )?sources?|notes?|total|(?:last )?updated|quelle|fuente|fonte|bron|источник"
    r"|(?:数据|资料)?来源|(?:資料)?來源|备?注|備?註|说明|說明|出典|출처)\s*[:：]"
)
_NO_AMOUNTS = {"id", "type_id", "x", "y"}


@dataclass
class _Shops:
    """What is known of the rows that are surely shops."""

    count: int = 0
    last_line: int = 0
    described: int = 0
    with_more_than_name: int = 0
    sums: Counter[str] = field(default_factory=Counter)


class Footers:
    def __init__(self, read_again: Callable[[], Iterable[Row]]) -> None:
        self._read_again = read_again

    def check(self, row: Row) -> None:
        """Raises BadRow if the row is a footer."""
        if (kind := _may_be(row.values)) and self._is_footer(row, kind):
            raise BadRow(
                row.line,
                f"{row.values['name']!r} looks like {kind}. Remove it, "
                "or if it is a shop, give it an id, a type, an address or coordinates",
            )

    def _is_footer(self, row: Row, kind: str) -> bool:
        if _name(row.values).rstrip(" :：") in _SURELY_TOTALS:
            return True
        shops = self._shops
        if row.line < shops.last_line:
            return False
        if kind == _NOTE:
            return 2 * shops.with_more_than_name > shops.count
        amounts = _amounts(row.values).items()
        adds_up = shops.count > 1 and any(math.isclose(shops.sums[c], n) for c, n in amounts)
        return adds_up or 2 * shops.described > shops.count

    @cached_property
    def _shops(self) -> _Shops:
        shops = _Shops()
        for row in self._read_again():
            if not _may_be(row.values):
                is_described, amounts = _is_described(row.values), _amounts(row.values)
                shops.count += 1
                shops.last_line = row.line
                shops.described += is_described
                shops.with_more_than_name += is_described or bool(amounts)
                shops.sums.update(amounts)
        return shops


def _may_be(values: Values) -> str | None:
    """The kind of footer that a row could be, going by itself alone."""
    name = _name(values)
    word = name.rstrip(" :：")
    if word in _SURELY_TOTALS or _MAYBE_TOTALS.fullmatch(word):
        return None if _is_described(values) else _TOTALS
    if _MAYBE_NOTE.match(name):
        return None if _is_described(values) or _amounts(values) else _NOTE
    return None


def _name(values: Values) -> str:
    return str(values.get("name")).strip().casefold()


def _amounts(values: Values) -> Values:
    """The numbers that could be added up. An empty cell may have become a 0."""
    return {
        c: n for c, n in values.items() if type(n) in (int, float) and n and c not in _NO_AMOUNTS
    }


def _is_described(values: Values) -> bool:
    """Whether the row has more than a name and amounts."""
    return any(
        value not in (None, "") and (column in _NO_AMOUNTS or type(value) not in (int, float))
        for column, value in values.items()
        if column != "name"
    )
