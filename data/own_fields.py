"""Own fields: the further columns of tb_shop that the catalogue's owner has published in the API.

The list is stored in the database, and can change while servers run.

- `data/sql/structure/own_fields.py` reads and changes the list, and has the fields' SQL columns.
- `store.own_fields` is the worker's current list, and a part of the table's layout.
- A shop has the value of each field in the attribute `field.attribute`. See `Shop.own_values`.
- `schema/shop_schema.py` adds them to the API's types. Inputs have them under `field.name`.
"""

import math
import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

from shopql.data.columns import MAX_INT, NO_LIMITS, Column, Kind, field_name
from shopql.data.errors import ShopqlError
from shopql.data.lists import list_as_text, list_in

KINDS = {k.value: k for k in (Kind.TEXT, Kind.INTEGER, Kind.FLOAT, Kind.BOOLEAN, Kind.LIST)}
"""The kinds that an own field can have, by the name that users know each by."""

MAX_COLUMN_LENGTH = 63  # PostgreSQL would silently cut a longer name short

_WORD_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


class UnreadableField(ShopqlError):
    """Takes the place of an own field's value in a shop, when there is no right value to give.

    The API answers with an error on just that field.
    """


@dataclass(frozen=True)
class OwnField:
    name: str
    """As in the API, in camel case: `phoneNumber`."""
    column: str
    """Exactly as in tb_shop: `phone_number`. It may be a word of SQL, so it must be quoted."""
    kind: Kind
    """One of KINDS."""
    description: str = ""
    searchable: bool = False
    """Whether the `text` of a search looks in it. Only a text or a list can be."""
    private: bool = False
    """Whether only staff may read it, or search by it."""

    @classmethod
    def named(cls, heading: str, kind: Kind = Kind.TEXT) -> "OwnField":
        """The field for a typed NAME or a file's heading, as it would be with a new column.

        `Award` gives `award`. `Phone Number`, `phone_number` and `PhoneNumber` all give
        `phoneNumber`, in the column `phone_number`. Raises ShopqlError if no name can be made.
        Whether the name is free is for `sql/structure/field_names.py` to say.
        """
        letters = unicodedata.normalize("NFKD", heading)
        unaccented = "".join(each for each in letters if not unicodedata.combining(each))
        column = "_".join(re.findall(r"[^\W_]+", _WORD_BOUNDARY.sub(" ", unaccented))).lower()
        if not re.fullmatch(r"[a-z][a-z0-9_]*", column):
            raise ShopqlError(
                f"{heading!r} cannot name a field. GraphQL needs a name that begins with a letter, "
                "and has only the letters A to Z and digits."
            )
        if len(column) > MAX_COLUMN_LENGTH:
            raise ShopqlError(
                f"{heading!r} cannot name a field, as its column's name would have "
                f"{len(column)} characters. The most is {MAX_COLUMN_LENGTH}."
            )
        return cls(field_name(column), column, kind)

    def is_called(self, heading: str) -> bool:
        """Whether a heading means this field, whatever its case, accents and punctuation."""
        return spelling(heading) == spelling(self.name)

    @property
    def summary(self) -> str:
        """Its type and its settings, as commands show them: `list, private`."""
        marks = [mark for mark in ("searchable", "private") if getattr(self, mark)]
        return ", ".join([self.kind, *marks])

    @cached_property
    def attribute(self) -> str:
        """The name of the Python attribute that holds its value.

        The prefix keeps it apart from Python's keywords and from every other attribute. With the
        kind in it, a request that began before the field changed its kind cannot misread it.
        """
        return f"own_{self.kind}_{self.name}"

    @cached_property
    def api_attribute(self) -> str:
        """The attribute that gives its value as the API shows it. A list is held as its text."""
        return f"own_items_{self.name}" if self.kind is Kind.LIST else self.attribute

    @cached_property
    def cache_key(self) -> str:
        """Its key in a shop's JSON in Redis, which is the name that Java gives its column."""
        return field_name(self.column)

    @property
    def as_column(self) -> Column:
        """The field described as shopql's fixed columns are, with the range that may be written."""
        limits = NO_LIMITS if self.kind is Kind.FLOAT else (-MAX_INT - 1, MAX_INT)
        return Column(self.kind, self.description, limits)

    def value_of(self, stored: Any) -> Any:
        """What a shop holds for a value from SQL or from Redis: a str, int, float, bool or None.

        It is an UnreadableField if the field's type cannot hold it. That can be a BIGINT beyond
        32 bits, a NaN, a 2 in MySQL's BOOLEAN, or anything at all in SQLite.
        """
        if stored is None:
            return None
        match self.kind:
            case Kind.TEXT | Kind.LIST if isinstance(stored, str):
                return stored
            case Kind.LIST if isinstance(stored, list):  # as a Java service may cache it
                return list_as_text(stored)
            case Kind.INTEGER if isinstance(stored, int) and -MAX_INT - 1 <= stored <= MAX_INT:
                return int(stored)
            case Kind.FLOAT if isinstance(stored, int | float | Decimal):
                if math.isfinite(number := float(Decimal(stored))):
                    return number
            case Kind.BOOLEAN if isinstance(stored, int) and stored in (0, 1):
                return bool(stored)
        return unfit(self.name, self.kind)

    def items_in(self, held: Any) -> Any:
        """What the API shows for the value that a shop holds of a list."""
        try:
            return list_in(held) if isinstance(held, str) else held
        except ValueError:
            return unfit(self.name, self.kind)


def unfit(name: str, kind: Kind) -> UnreadableField:
    wanted = {
        Kind.TEXT: "text",
        Kind.INTEGER: f"a whole number from {-MAX_INT - 1} to {MAX_INT}",
        Kind.FLOAT: "a finite number",
        Kind.BOOLEAN: "true or false",
        Kind.LIST: "a list of texts",
    }
    return UnreadableField(f"The stored value of {name} is not {wanted[kind]}.")


def spelling(name: str) -> str:
    """A name's letters and digits alone, in lower case. No two fields may share a spelling."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name))).lower()
