"""The rule by which shops are hidden. To all but staff, a hidden shop is an absent one.

- `sql/structure/hiding.py` stores the rule and turns it into SQL, which alone judges a row.
- The store reads a hidden row as none. So whatever is cached or shared knows of no such shop.
- Another service may cache it all the same, so `cache/values.py` asks a value for proof.
- `resolvers/loader.py` looks in SQL for the shops that staff were not given, and keeps nothing.
"""

from dataclasses import dataclass

from shopql.data.errors import ShopqlError, Unavailable


@dataclass(frozen=True)
class HidingRule:
    word: str
    """A shop is hidden "when" the column is set, or "unless" it is."""
    column: str
    declared_type: str = ""
    fault: str = ""
    """Why the rule cannot be applied, if so. Then only staff are served any shop."""

    def __str__(self) -> str:
        return f"{self.word} {self.column} is set"


def describe(rule: HidingRule | None) -> str:
    if rule is None:
        return "No shops are hidden."
    return rule.fault or f"A shop is hidden from all but staff {rule}. See: shopql hide --help"


def stop_if_faulty(rule: HidingRule | None) -> None:
    """For commands, whose user may be told why."""
    if rule and rule.fault:
        raise ShopqlError(rule.fault)


def require_usable(rule: HidingRule | None) -> None:
    """An error, rather than no shop, so that no cache takes every shop for gone."""
    if rule and rule.fault:
        raise Unavailable(
            "No shop is served, as the rule for hiding shops cannot be applied. "
            "The command shopql hide says why."
        )
