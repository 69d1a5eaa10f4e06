"""What the name of an own field refers to: a listed field, a column of tb_shop, or neither yet.

Each function raises ShopqlError for a name that is taken, or that might mean something else.
"""

from collections.abc import Iterable

from shopql.data.errors import ShopqlError
from shopql.data.own_fields import OwnField, spelling
from shopql.data.records import SHOP_COLUMNS

# Why each of these names is taken, by its spelling.
_TAKEN = {
    **{spelling(name): "Shop has a field of that name" for name in (*SHOP_COLUMNS, "type")},
    "typeids": "ShopFilter has a field of that name",
    **dict.fromkeys(("data", "expiretime"), "in Redis it is a key of a Java service's envelope"),
    **dict.fromkeys(("othercolumns", "shopqlunfit"), "shopql uses it inside cached shops"),
    "rowid": "SQLite has a hidden column of that name",
}


def refuse_if_taken(name: str) -> None:
    if why := _TAKEN.get(spelling(name)):
        raise ShopqlError(f"The name {name} is taken: {why}.")


def refuse_if_built_in(name: str) -> None:
    """The API got these names later, so a catalogue or an export that has one may keep it."""
    if spelling(name) in ("opening", "openat", "updatedsince"):
        raise ShopqlError(f"The name {name} is taken: the API has a field of that name.")


def listed_field(name: str, heading: str, fields: Iterable[OwnField]) -> OwnField | None:
    """The listed field that is meant. `heading` is what was typed, and `name` is made from it."""
    listed = next((each for each in fields if each.is_called(name)), None)
    if listed and listed.name not in (name, heading):
        raise ShopqlError(f"The name {name} differs only in case from the field {listed.name}.")
    return listed


def existing_column(field: OwnField, heading: str, columns: Iterable[str]) -> str | None:
    """The column that has the field's name, in snake case, camel case or capitals."""
    alike = [column for column in columns if field.is_called(column)]
    if not alike:
        return None
    if len(alike) > 1:
        raise ShopqlError(f"{field.name} could mean any of the columns {', '.join(alike)}.")
    [column] = alike
    if any(each in '"\\' or not each.isprintable() for each in column):
        raise ShopqlError(f"The column {column!r} cannot be published under that name. Rename it.")
    # A near miss may be a slip, and a slip must not publish a column.
    if (meant := OwnField.named(column).name) != field.name:
        raise ShopqlError(
            f"The name {field.name} differs only in case from the column {column}. "
            f"To publish that column, name it {meant}."
        )
    # Marks around a name, as in `_notes`, often say that the column is private.
    if not (column[0].isalnum() and column[-1].isalnum()) and heading.lower() != column.lower():
        raise ShopqlError(
            f"The name {field.name} differs only in punctuation from the column {column!r}. "
            "To publish that column, give its exact name."
        )
    return column
