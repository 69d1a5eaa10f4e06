"""Storing the rule for hiding shops, guessing one for another service's table, and its SQL.

The table `shopql_hiding` has a row even when no shop is hidden. So a rule that a restore has lost
is never taken for no rule.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import Boolean, ColumnElement, delete, insert, literal_column, select, text, update
from sqlalchemy.ext.asyncio import AsyncConnection

from shopql.data.errors import DatabaseFailure
from shopql.data.hiding import HidingRule
from shopql.data.sql.connections.database import Database
from shopql.data.sql.structure.tables import hiding_rule, shops

MARKS_OF_DELETION = ("deleted", "is_deleted", "del_flag", "deleted_at")
NOT_CHOSEN, OFF, ASK, LOST = "not chosen", "off", "ask", "lost"
"""Stored in place of a rule's word: until one is set or guessed, for no rule, for a guess that
would hide every shop, and for a rule that `migrate` found to be gone."""
STORED = select(hiding_rule.c.word, hiding_rule.c.column_name)

_UNSET_TEXTS = ("", "0", "n", "no", "false")
_NUMBER_TYPE = r"((tiny|small|medium|big)?int|integer|decimal|numeric|float|double|real|bit|year)\b"
# What else is null or empty, by the declared type of a column that is read as text.
_EMPTY_TEXTS = {r"json": ("null", '""', "[]", "{}"), r".*\[\]$": ("{}",), r"bytea": (r"\x",)}

_IF_SHOPQL_MADE_THE_TABLE = text("SELECT 1 FROM shopql_log WHERE made_shop_table")
_QUESTION = (
    "tb_shop has a column {0}, which seems to mark deleted shops, but it is set in every shop. "
    "Say what it means with one of: shopql hide --when {0}, shopql hide --unless {0}, "
    "shopql hide --off"
)
_NO_COLUMN = (
    "Shops are hidden {0}, but tb_shop has no such column that may be read. "
    "Bring it back, or change the rule with: shopql hide"
)
_RULE_IS_LOST = (
    "The rule for hiding shops is lost, or may not be read. Restore the table shopql_hiding, or "
    "grant SELECT on it. Or run shopql migrate, and then one of: shopql hide --when COLUMN, "
    "shopql hide --unless COLUMN, shopql hide --off"
)


def is_hidden(
    rule: HidingRule | None, dialect: str, table: str = shops.name
) -> ColumnElement[bool]:
    """A condition that is never null. A rule with a fault hides every row."""
    if rule is None or rule.fault:
        return literal_column("(1 = 1)" if rule else "(1 = 0)", Boolean)
    # Without its table, SQLite would take the name of a missing column for a text.
    quote = "`" if dialect == "mysql" else '"'
    value = f"{table}.{quote}{rule.column.replace(quote, 2 * quote)}{quote}"
    is_unset = f"{value} IS NULL OR ({_is_blank(value, dialect, rule.declared_type)}) IS TRUE"
    condition = f"(NOT ({is_unset}))" if rule.word == "when" else f"({is_unset})"
    return literal_column(condition, Boolean)


def _is_blank(value: str, dialect: str, declared: str) -> str:
    declared = declared.lower()
    is_number = re.match(_NUMBER_TYPE, declared) and not declared.endswith("]")
    if dialect == "mysql" and is_number:
        return f"{value} = 0"
    if dialect == "mysql":  # whose collations would take an ñ for an n
        as_text = f"CAST(lower(trim(CAST({value} AS CHAR))) AS BINARY)"
    else:
        as_text = f"lower(trim(CAST({value} AS TEXT)))"
    empty = next((texts for type_, texts in _EMPTY_TEXTS.items() if re.match(type_, declared)), ())
    texts = ", ".join(f"'{each}'" for each in (*_UNSET_TEXTS, *empty))
    is_blank = f"{as_text} IN ({texts}) OR substr({as_text}, 1, 10) = '0000-00-00'"
    if dialect == "sqlite":  # where any column can hold a number
        return f"{value} = 0 OR {is_blank}"
    return f"{as_text} ~ '^-?[0.]+$'" if is_number else is_blank


async def rule_in(
    stored: Sequence[Any], database: Database, types: Mapping[str, str]
) -> HidingRule | None:
    """The rule in the rows of `STORED`. If none has been chosen, it may guess one and store it."""
    [(word, column)] = stored or [(LOST, "")]
    if word == LOST:
        return HidingRule(word, column, fault=_RULE_IS_LOST)
    if word == NOT_CHOSEN:
        word, column = await _guess(database, types)
    if word == OFF:
        return None
    if word == ASK:
        return HidingRule(word, column, fault=_QUESTION.format(column))
    if column not in types:
        return HidingRule(word, column, fault=_NO_COLUMN.format(HidingRule(word, column)))
    return HidingRule(word, column, types[column])


async def store_rule(database: Database, word: str, column: str) -> None:
    async def store(connection: AsyncConnection) -> None:
        await connection.execute(delete(hiding_rule))
        await connection.execute(insert(hiding_rule).values(id=1, word=word, column_name=column))

    await database.write(database.upkeep, store)


async def _guess(database: Database, types: Mapping[str, str]) -> tuple[str, str]:
    """A guess is stored, so that it fails closed like any rule if its column goes missing."""
    columns = {name.lower(): name for name in types}
    column = next((columns[name] for name in MARKS_OF_DELETION if name in columns), None)
    if not column or await database.read(database.upkeep, _IF_SHOPQL_MADE_THE_TABLE):
        return OFF, ""
    any_shop = select(shops.c.id)
    shown = any_shop.where(~is_hidden(HidingRule("when", column, types[column]), database.dialect))
    hides_all = select(1).where(any_shop.exists(), ~shown.exists())
    word = ASK if await database.read(database.upkeep, hides_all) else "when"
    guess = update(hiding_rule).values(word=word, column_name=column)
    guess = guess.where(hiding_rule.c.word == NOT_CHOSEN)
    with suppress(DatabaseFailure):  # the next read tries again
        await database.write(database.upkeep, lambda connection: connection.execute(guess))
    return word, column
