"""Telling a row of totals, or a note below a table, from a shop of such a name."""

import re
from typing import Any

from shopql.data.files.columns import TYPE_NAME

# Without its colon, a word such as Source or Notes is just a name.
_NAME = re.compile(
    r"(?P<totals>(?:(?:grand |sub)?total[se]?|totaal|sum|summe|gesamt|итого|всего|[合总總小][计計]"
    r"|합계)[ :：]*$|total\s*:\s*\d)"
    r"|©|(?:(?:data )?sources?|notes?|total|(?:last )?updated|quelle|fuente|fonte|bron|источник"
    r"|(?:数据|资料)?来源|(?:資料)?來源|备?注|備?註|说明|說明|出典|출처)\s*[:：]"
)
_AMOUNT = re.compile(r"\W*(?:\d[\d.,' ]*\W*)?")
_NO_AMOUNTS = {"id", "type_id", TYPE_NAME, "x", "y", "address"}


def is_like_footer(values: dict[str, Any]) -> bool:
    """Whether a row is named like totals and has only amounts, or like a note and has nothing."""
    name = _NAME.match(str(values.get("name")).strip().casefold())
    if name is None:
        return False
    others = {f: value for f, value in values.items() if f != "name" and value not in (None, "")}
    if others.keys() & _NO_AMOUNTS:
        return False
    if name["totals"]:
        return all(_AMOUNT.fullmatch(str(value)) for value in others.values())
    return not any(others.values())  # an empty count has become 0
