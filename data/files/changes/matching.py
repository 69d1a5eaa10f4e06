"""Finding which stored shop each row of a file is, when ids do not say so.

The values that identify a row are hashed into a short digest. The file's digests and the table's
are sorted together on disk, so memory holds just one id for each row. Comparing here, and not in
SQL, also keeps a table's collation from taking `Cafe` for `Café`.
"""

import re
from array import array
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from hashlib import blake2b
from itertools import chain, compress, islice
from typing import Any, NamedTuple
from unicodedata import normalize

import msgspec

from shopql.data.columns import Kind
from shopql.data.errors import ShopqlError
from shopql.data.files.changes.job import Job
from shopql.data.files.changes.type_names import folded
from shopql.data.files.columns import TYPE_NAME
from shopql.data.files.rows import Row, Values
from shopql.data.files.values.texts import NO_TEXT
from shopql.data.records import TIME_COLUMNS

Identify = Callable[[Values], object]
"""Gives what a row is matched by, or None if it is not to be matched."""

_encode = msgspec.msgpack.Encoder().encode


class _Way(NamedTuple):
    """One way to match. It is tried only on the rows and shops that earlier ways left unmatched."""

    columns: Sequence[str]
    of_row: Identify
    of_stored: Identify
    must_be_unique: bool = False


def key_of(key: Sequence[str], values: Values) -> list[Any] | None:
    """A row's values for --key, or None if it has none. Some tables hold "" for no value."""
    parts = [None if (value := values.get(column)) == "" else value for column in key]
    return parts if parts.count(None) < len(parts) else None


class Matcher:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._rows = job.scratch.unmatched
        # For each row, by its index in the spool: its shop's id, and whether it has one yet.
        self._ids = array("q")
        self._is_matched = bytearray()

    def add(self, rows: list[Row]) -> None:
        self._rows.add(rows)
        self._ids.frombytes(bytes(8 * len(rows)))
        self._is_matched += bytes(len(rows))

    async def match(self) -> Iterator[tuple[list[Row], list[int | None]]]:
        """The pages of rows again, with the id of each row's shop, or None if it has none.

        Twins are rows or shops with the same digest. Two branches may differ only in their area,
        and a file that lists them in another order must not swap their areas. So twins are paired
        by all their values first. Numbers such as `sold` change weekly, so the rest are paired by
        their texts, and only then by their order.
        """
        kinds = {name: column.kind for name, column in self._job.target.rules.columns.items()}
        given = list(self._job.columns.filled - {"id", *TIME_COLUMNS})
        texts = [column for column in given if kinds.get(column, Kind.TEXT) is Kind.TEXT]
        for way in self._ways():
            twins = await self._pair(way, self._job.scan(way.columns), leave_twins=True)
            for columns in (given, texts, []) if twins else ():
                await self._pair(self._also_by(way, columns), self._shops(twins), leave_twins=False)
        pairs = zip(self._ids, self._is_matched, strict=True)
        results = (shop_id if is_matched else None for shop_id, is_matched in pairs)
        return ((rows, list(islice(results, len(rows)))) for rows in self._rows.pages())

    def _ways(self) -> list[_Way]:
        usual = [_Way(["name", "address", "x", "y"], _name_and_place, _name_and_place)]
        if self._job.options.types:
            usual = [_Way(["name"], by, by) for by in (_name, _folded_name)]
        if not (key := self._job.columns.key):
            return usual

        def by_key(values: Values) -> object:
            return key_of(key, values)

        def unless_keyed(values: Values) -> object:
            return None if by_key(values) else usual[0].of_stored(values)

        def by_bare_key(values: Values) -> object:
            bare = [re.sub(r"[\W_]", "", str(values.get(column))).lstrip("0") for column in key]
            return bare, usual[0].of_row(values)

        # A shop that has no key yet is found in the usual way. Otherwise the first import that
        # brings the keys would add every shop a second time. So is one whose key differs only in
        # leading zeros and punctuation, which come and go with a spreadsheet's number formats.
        columns = [*key, *usual[0].columns]
        return [
            _Way(key, by_key, by_key, must_be_unique=True),
            _Way(columns, by_bare_key, by_bare_key),
            _Way(columns, usual[0].of_row, unless_keyed),
        ]

    def _also_by(self, way: _Way, columns: list[str]) -> _Way:
        def others(values: Values) -> list[Any]:
            type_name = values.get(TYPE_NAME) or self._job.types.name_of(values.get("type_id"))
            return [folded(type_name or "") if c == TYPE_NAME else values.get(c) for c in columns]

        return way._replace(
            of_row=lambda values: (way.of_row(values), others(values)),
            of_stored=lambda values: (way.of_stored(values), others(values)),
        )

    async def _shops(self, ids: list[int]) -> AsyncIterator[list[Values]]:
        for page in (ids[start : start + 1000] for start in range(0, len(ids), 1000)):
            shops = await self._job.target.rows(page)
            yield [shops[each] for each in page if each in shops]

    async def _pair(
        self, way: _Way, shops: AsyncIterator[list[Values]], *, leave_twins: bool
    ) -> list[int]:
        """Pairs rows and shops with one digest in their order. Returns the twins left, by id."""
        if all(self._is_matched):
            return []
        scratch, twins = self._job.scratch, []
        matched = compress(self._ids, self._is_matched)
        while ids := list(islice(matched, 10_000)):
            scratch.claim(ids)
        rows = enumerate(row.values for row in chain.from_iterable(self._rows.pages()))
        left = ((index, values) for index, values in rows if not self._is_matched[index])
        scratch.note_digests(self._digests(way.of_row, left), are_stored=False)
        async for page in shops:
            numbered = ((values["id"], values) for values in page)
            scratch.note_digests(self._digests(way.of_stored, numbered), are_stored=True)
        for indexes, ids in scratch.take_alike():
            are_twins = len(indexes) > 1 or len(ids) > 1
            if are_twins and way.must_be_unique:
                raise self._not_unique(indexes, ids)
            if are_twins and leave_twins:
                twins += ids
                continue
            for index, shop_id in zip(indexes, ids, strict=False):
                self._ids[index], self._is_matched[index] = shop_id, True
        return sorted(twins)

    def _digests(
        self, identify: Identify, rows: Iterable[tuple[int, Values]]
    ) -> Iterator[tuple[bytes, int]]:
        for number, values in rows:
            if (identity := identify(self._job.target.as_held(values))) is not None:
                yield blake2b(_encode(identity), digest_size=16).digest(), number

    def _not_unique(self, indexes: list[int], ids: list[int]) -> ShopqlError:
        all_rows = enumerate(chain.from_iterable(self._rows.pages()))
        row, *others = (row for index, row in all_rows if index in indexes[:2])
        if others:
            which = f"lines {row.line} and {others[0].line}"
        else:
            which = f"the stored rows with the ids {ids[0]} and {ids[1]}"
        shown = ", ".join(repr(row.values.get(column)) for column in self._job.columns.key)
        return ShopqlError(
            f"--key {','.join(self._job.options.key)} is not unique: {which} both have {shown}. "
            "Nothing was imported."
        )


def _name_and_place(values: Values) -> object:
    """Texts that differ only in spaces, or in how their accents are encoded, count as the same."""
    # A stored shop may have an address of "null" or be at 0, 0, which in a file are no values.
    address = values.get("address")
    text = f"{values.get('name')} \0 {'' if address is None or address in NO_TEXT else address}"
    return normalize("NFC", text).split(), values.get("x") or None, values.get("y") or None


def _name(values: Values) -> object:
    return [values.get("name")]


def _folded_name(values: Values) -> object:
    return folded(name) if isinstance(name := values.get("name"), str) else None
