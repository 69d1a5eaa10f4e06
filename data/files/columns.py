"""Which of a file's columns fills which field."""

import re
from collections.abc import Sequence

from sqlalchemy import Table

from shopql.data.columns import field_name
from shopql.data.errors import ShopqlError
from shopql.data.sql import tables

TYPE_NAME = "type"
"""A field that is no column: the name of a shop's type."""

# Where a GeoJSON feature's point goes. It outranks any coordinates among the properties.
POINT = {"geometry.x": "x", "geometry.y": "y"}

_OTHER_NAMES = {
    "x": ["longitude", "lon", "lng", "long"],
    "y": ["latitude", "lat"],
    "open_hours": ["opening hours", "hours"],
    "avg_price": ["average price"],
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
    def __init__(self, table: Table, mapping: list[str]) -> None:
        """`mapping` holds the FIELD=COLUMN of each --map. With no COLUMN, none fills FIELD."""
        self._fields = [*table.c.keys(), *([TYPE_NAME] if table is tables.shops else [])]
        other_names = _OTHER_NAMES | _OTHER_NAMES_IN[table.name]
        # For a column's name, the fields it may fill, each with its rank: the lowest wins.
        self._claims: dict[str, list[tuple[str, int]]] = {}
        for field in self._fields:
            self._claims[_plain(field)] = [(field, 2)]
            self._claims |= {_plain(name): [(field, 3)] for name in other_names.get(field, ())}
        self._claims |= {_plain(name): [(f, 1)] for name, f in POINT.items() if f in self._fields}

        self._mapped = dict(map(self._parse_mapping, mapping))
        for name, claims in self._claims.items():
            self._claims[name] = [claim for claim in claims if claim[0] not in self._mapped]
        for column in filter(None, self._mapped.values()):
            wanting = (f for f, other in self._mapped.items() if _plain(other) == _plain(column))
            self._claims[_plain(column)] = [(field, 0) for field in wanting]
        self._used: dict[str, bool] = {}

    def count_known(self, names: Sequence[str]) -> int:
        return len({_plain(name) for name in names if self._claims.get(_plain(name))})

    def match(self, names: Sequence[str]) -> dict[str, int]:
        """For each field that these columns fill, its column's index."""
        candidates: dict[str, list[tuple[int, int]]] = {}
        for index, name in enumerate(names):
            for field, rank in self._claims.get(_plain(name), ()):
                # Of two names that differ only in case, --map means the one that it spells.
                exact = self._mapped.get(field) == name
                candidates.setdefault(field, []).append((rank - exact, index))
        indexes = {}
        for field, ranked in candidates.items():
            (rank, index), *others = sorted(ranked)
            if others and others[0][0] == rank:
                raise ShopqlError(
                    f"The columns {names[index]!r} and {names[others[0][1]]!r} could both be "
                    f"{field_name(field)}. Rename one, or use --map {field_name(field)}=COLUMN."
                )
            indexes[field] = index
        self._check_not_types(names, indexes)
        for index, name in enumerate(names):
            self._used[name] = self._used.get(name, False) or index in indexes.values()
        return indexes

    def ignored(self) -> list[str]:
        return [name for name, used in self._used.items() if not used and name.strip()]

    def check_mapping_was_used(self) -> None:
        seen = set(map(_plain, self._used))
        for field, column in self._mapped.items():
            if seen and column and _plain(column) not in seen:
                raise ShopqlError(
                    f"--map {field_name(field)}={column}: the file has no such column, "
                    f"only {', '.join(map(repr, self._used))}."
                )

    def _check_not_types(self, names: Sequence[str], indexes: dict[str, int]) -> None:
        """A file of types, loaded as shops, would rename the shops that have its ids."""
        if (
            TYPE_NAME in self._fields
            and not self._mapped
            and {"icon", "sort"} & set(map(_plain, names))
            and "id" in indexes
            and indexes.keys() <= set(tables.shop_types.c.keys())
        ):
            raise ShopqlError(
                "These look like shop types; add --types. If they are shops, add --map id=id."
            )

    def _parse_mapping(self, text: str) -> tuple[str, str]:
        name, equals, column = text.partition("=")
        claims = self._claims.get(_plain(name))
        if not claims or not equals:
            fields = ", ".join(map(field_name, self._fields))
            raise ShopqlError(f"--map {text}: it must be FIELD=COLUMN, with a field of {fields}.")
        return claims[0][0], column


def _plain(name: str) -> str:
    return re.sub(r"[\s_\-\ufeff]", "", name).casefold()
