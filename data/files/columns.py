"""Which of a file's columns fills which field.

A field goes by the name of its column in the table, such as `avg_price`, except in messages.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from shopql.data.columns import Kind, field_name
from shopql.data.errors import ShopqlError
from shopql.data.files.literal import MARKER
from shopql.data.files.options import Options
from shopql.data.own_fields import OwnField, spelling
from shopql.data.sql.structure import tables
from shopql.data.sql.structure.own_fields import shops_with

TYPE_NAME = "type"
"""A field that is no column: the name of a shop's type."""

POINT = {"geometry.x": "x", "geometry.y": "y"}
"""The columns in which a GeoJSON feature's point arrives."""

MAX_LISTED = 40

_OTHER_NAMES = {
    "x": ["longitude", "lon", "lng", "long", "@lon"],
    "y": ["latitude", "lat", "@lat"],
    "open_hours": ["opening hours", "hours"],
    "avg_price": ["average price"],
    "score": ["stars", "rating"],
    "images": ["image"],
    "create_time": ["created at"],
    "update_time": ["updated at"],
    TYPE_NAME: ["type name", "shop type"],
}
_OTHER_NAMES_IN = {
    "tb_shop": {"id": ["shop id"], "name": ["shop name"]},
    "tb_shop_type": {"id": ["type id"], "name": ["type name", "type"]},
}


class Columns:
    def __init__(self, options: Options, own_fields: tuple[OwnField, ...] = ()) -> None:
        """`own_fields` must include those of --keep."""
        self._holds_shops = not options.types
        self.table = table = shops_with(own_fields) if self._holds_shops else tables.shop_types
        self.kinds = {str(name): each.kind for name, each in tables.descriptions(table).items()}
        if self._holds_shops:
            self.kinds[TYPE_NAME] = Kind.TEXT
        self.own = {own.column: own.name for own in own_fields}
        self.labels = {field: self.own.get(field) or field_name(field) for field in self.kinds}
        """Each field's name in the API."""
        self._own_by_spelling = {spelling(own.name): own.column for own in own_fields}
        self._kept = options.kept
        self._by_other_name = {
            _plain(name): field
            for field, names in (_OTHER_NAMES | _OTHER_NAMES_IN[table.name]).items()
            if field in self.kinds
            for name in names
        }
        # An own field that is called `rating` takes that column, which then gives no score.
        self._usual = self._by_other_name | {_plain(name): f for f, name in self.labels.items()}
        if self._holds_shops:
            self._usual |= POINT

        self.pair: tuple[str, ...] = ()
        """x and y in the order in which one cell holds them both, if --map says that one does."""
        self._mapped: dict[str, str] = {}
        """The column that a flag has named for a field. If it is "", none fills the field."""
        for column in self._kept:
            own = self._own_by_spelling[spelling(column)]
            if self._mapped.setdefault(own, column) != column:
                raise ShopqlError(f"--keep {column}: {self.labels[own]} is kept twice.")
        for text in options.mapping:
            self._read_mapping(text)
        self.paths = [column for column in self._mapped.values() if "." in column]
        """The columns that were asked for and may be paths into nested JSON."""

        self.key = list(dict.fromkeys(map(self._key_field, options.key)))
        self.identifying = {"id", "name", *self.key}
        """A row is of no use unless it has one of these fields."""

        self.filled: set[str] = set()
        """The fields that any of the columns seen so far fills."""
        self._used: dict[str, bool] = {}

    def fields_named(self, names: Iterable[str]) -> set[str]:
        """The fields that these would fill, if they were the names of the columns."""
        return {field for name in names for field in self._fields_of(name)}

    def match(self, names: Sequence[str]) -> dict[str, int]:
        """For each field that these columns fill, its column's index."""
        candidates: dict[str, list[tuple[tuple[bool, ...], int]]] = {}
        for index, name in enumerate(names):
            for field in self._fields_of(name):
                candidates.setdefault(field, []).append((self._rank(field, name), index))
        indexes = {}
        for field, ranked in candidates.items():
            (rank, index), *others = sorted(ranked, reverse=True)
            if others and others[0][0] == rank:
                raise ShopqlError(
                    f"The columns {names[others[0][1]]!r} and {names[index]!r} could both be "
                    f"{self.labels[field]}. Rename one, or use --map {self.labels[field]}=COLUMN."
                )
            indexes[field] = index
        self._check_not_types(names, indexes)
        self._check_kept_take_nothing(names, indexes)
        self.filled.update(indexes)
        for index, name in enumerate(names):
            self._used[name] = self._used.get(name, False) or index in indexes.values()
        return indexes

    def ignored(self) -> list[str]:
        """The columns seen so far that fill no field.

        In JSON, an object that fills a field has its members used too, and an object with a member
        that fills one is not ignored either.
        """
        used = [name for name, is_used in self._used.items() if is_used]
        return [
            name
            for name in self._used
            if name.strip() not in ("", MARKER)
            and name.rpartition(".")[0] not in used
            and not any(f"{each}.".startswith(f"{name}.") for each in used)
        ]

    def check_mapping_was_used(self) -> None:
        seen = set(map(_plain, self._used))
        for field, column in self._mapped.items():
            if seen and column and _plain(column) not in seen:
                flag = "--keep " if column in self._kept else f"--map {self.labels[field]}="
                raise ShopqlError(
                    f"{flag}{column}: the file has no such column, only {listed(self._used)}."
                )

    def why_no_name(self) -> str:
        return no_name_among(self._used)

    def lacks_place(self) -> bool:
        return self._holds_shops and "x" not in self.filled and "x" not in self._mapped

    def field_called(self, name: str) -> str | None:
        return self._usual.get(_plain(name)) or self._own_by_spelling.get(spelling(name))

    def _fields_of(self, name: str) -> list[str]:
        plain = _plain(name)
        mapped = [field for field, each in self._mapped.items() if each and _plain(each) == plain]
        # `--keep addr:city` made the field addrCity, which that column must fill from then on.
        own = self._own_by_spelling.get(spelling(name)) if self.own else None
        # A column that is mapped to one field no longer fills another, unless that is an own field.
        return mapped + [
            field
            for field in dict.fromkeys([self._usual.get(plain), own])
            if field and field not in self._mapped and (not mapped or field in self.own)
        ]

    def _rank(self, field: str, name: str) -> tuple[bool, ...]:
        """A geometry wins, then the field's own name, and then a name as it was spelt out."""
        spelt, plain = self._mapped.get(field, self.own.get(field)), _plain(name)
        return plain in POINT, plain == _plain(self.labels[field]), name == spelt

    def _key_field(self, name: str) -> str:
        field = self.field_called(name)
        if field is None or field == TYPE_NAME:
            fields = (label for label in self.labels.values() if label != TYPE_NAME)
            raise ShopqlError(
                f"--key {name}: it must name fields of {', '.join(fields)}. "
                "To match by another column, also add --keep COLUMN."
            )
        return field

    def _read_mapping(self, text: str) -> None:
        names, equals, column = text.partition("=")
        fields = [self.field_called(name) or "" for name in names.split(",")]
        is_pair = sorted(fields) == ["x", "y"]
        if not (equals and all(fields) and (len(fields) == 1 or is_pair)):
            raise ShopqlError(
                f"--map {text}: it must be FIELD=COLUMN, "
                f"with a field of {', '.join(self.labels.values())}."
            )
        if {"x", "y"} & set(fields):
            self.pair = tuple(fields) if is_pair else ()
        self._mapped |= dict.fromkeys(fields, column)

    def _check_kept_take_nothing(self, names: Sequence[str], indexes: dict[str, int]) -> None:
        """`rating` fills score, so `--keep rating` may mean to fill it as well, or not to."""
        for column in self._kept:
            field = self._by_other_name.get(_plain(column))
            is_open = field not in indexes and field not in self._mapped
            if field and is_open and _plain(column) in map(_plain, names):
                label = self.labels[field]
                raise ShopqlError(
                    f"--keep {column}: that column would otherwise fill {label}. Add "
                    f"--map {label}={column} to fill both, or --map {label}= to only keep it."
                )

    def _check_not_types(self, names: Sequence[str], indexes: dict[str, int]) -> None:
        """A file of types, loaded as shops, would rename the shops that have its ids."""
        if (
            self._holds_shops
            and not self._mapped
            and {"icon", "sort"} & set(map(_plain, names))
            and "id" in indexes
            and indexes.keys() <= set(tables.shop_types.c.keys())
        ):
            raise ShopqlError(
                "These look like shop types; add --types. If they are shops, add --map id=id."
            )


def no_name_among(names: Iterable[str]) -> str:
    return f"none of the columns {listed(names)} gives a name; use --map name=COLUMN"


def listed(names: Iterable[str]) -> str:
    """The first few dozen names in quotes, and how many more there are."""
    shown = [repr(name[:100]) for name in names if name]
    more = f" and {len(shown) - MAX_LISTED:,} more" if len(shown) > MAX_LISTED else ""
    return ", ".join(shown[:MAX_LISTED]) + more


@lru_cache(4096)
def _plain(name: str) -> str:
    """A name without its case, accents and word breaks.

    A leading underscore stays. Tools put one before their own columns, such as `_type`.
    """
    letters = unicodedata.normalize("NFKD", name).strip("\ufeff \t")
    plain = re.sub(r"[\s_\-\ufeff\u0300-\u036f]", "", letters).casefold()
    return "_" + plain if letters.startswith("_") else plain
