"""Finding which stored shop each row of a file is, when ids do not say so.

The values that identify a row are hashed into a short digest. The file's digests and the table's
are sorted together on disk, so memory holds just one id for each row. Comparing here, and not in
SQL, also keeps a table's collation from taking `Cafe` for `Café`.
"""

import re
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from hashlib import blake2b
from itertools import islice
from typing import Any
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
from shopql.data.util.pages import pages_of

Identify = Callable[[Values], object]
"""Gives what a row is matched by, or None if it is not to be matched."""

_NAME_AND_PLACE = ("name", "address", "x", "y")
_encode = msgspec.msgpack.Encoder().encode


def key_of(key: Sequence[str], values: Values) -> list[Any] | None:
    """A row's values for --key, or None if it has none. Some tables hold "" for no value."""
    parts = [None if (value := values.get(column)) == "" else value for column in key]
    return parts if parts.count(None) < len(parts) else None


class Matcher:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._rows = job.scratch.unmatched
        self._matches: list[int | None] = []
        """For each row, by its index in the spool, its shop's id once it has one."""
        self._key = job.columns.key
        self._usual = _name if job.options.types else _name_and_place
        self._scanned = [*self._key, *(["name"] if job.options.types else _NAME_AND_PLACE)]

    def add(self, rows: list[Row]) -> None:
        self._rows.add(rows)
        self._matches += [None] * len(rows)

    async def match(self) -> Iterator[tuple[list[Row], list[int | None]]]:
        """The pages of rows again, with the id of each row's shop, or None if it has none."""
        if self._key:
            await self._match_by_key()
        else:
            await self._match(self._usual, self._usual)
            if self._job.options.types:
                await self._match(_folded_name, _folded_name)
        matches = iter(self._matches)
        return ((rows, list(islice(matches, len(rows)))) for rows in self._rows.pages())

    async def _match_by_key(self) -> None:
        def key(values: Values) -> object:
            return key_of(self._key, values)

        def bare_key(values: Values) -> object:
            bare = [re.sub(r"[\W_]", "", str(values.get(c))).lstrip("0") for c in self._key]
            return bare, self._usual(values)

        for indexes, ids in await self._alike(key, key, self._job.scan(self._key)):
            if len(indexes) > 1 or len(ids) > 1:
                raise self._not_unique(indexes, ids)
            self._pair(indexes, ids)
        # Leading zeros and punctuation come and go with a spreadsheet's number formats.
        await self._match(bare_key, bare_key)
        # Without this, the first import that brings the keys would add every shop a second time.
        await self._match(self._usual, lambda shop: None if key(shop) else self._usual(shop))

    async def _match(self, of_row: Identify, of_stored: Identify) -> None:
        """Pairs rows with shops. Several rows, or several shops, with one digest are *twins*.

        Two branches may differ only in their area, and a file that lists them in another order
        must not swap their areas. So twins are paired by all their values first. Numbers such as
        `sold` change weekly, so the rest are paired by their texts, and only then by their order.
        """
        twins = []
        for indexes, ids in await self._alike(of_row, of_stored, self._job.scan(self._scanned)):
            if len(indexes) > 1 or len(ids) > 1:
                twins += ids
            else:
                self._pair(indexes, ids)
        given = list(self._job.columns.filled - {"id", *TIME_COLUMNS})
        texts = [column for column in given if self._job.columns.kinds[column] is Kind.TEXT]
        for columns in (given, texts, []) if twins else ():
            for indexes, ids in await self._alike(of_row, of_stored, self._shops(twins), columns):
                self._pair(indexes, ids)

    def _pair(self, indexes: list[int], ids: list[int]) -> None:
        for index, shop_id in zip(indexes, ids, strict=False):
            self._matches[index] = shop_id

    async def _shops(self, ids: list[int]) -> AsyncIterator[list[Values]]:
        for page in pages_of(sorted(ids)):
            shops = await self._job.target.rows(page)
            yield [shops[each] for each in page if each in shops]

    async def _alike(
        self,
        of_row: Identify,
        of_stored: Identify,
        shops: AsyncIterator[list[Values]],
        also: Sequence[str] = (),
    ) -> Iterable[tuple[list[int], list[int]]]:
        """The indexes of rows and the ids of shops that have no match yet, grouped by digest."""
        if None not in self._matches:
            return []
        scratch = self._job.scratch
        for ids in pages_of(each for each in self._matches if each is not None):
            scratch.claim(ids)
        rows = ((n, row.values) for n, row in enumerate(self._rows) if self._matches[n] is None)
        scratch.note_digests(self._digests(rows, of_row, also), are_stored=False)
        async for page in shops:
            numbered = ((values["id"], values) for values in page)
            scratch.note_digests(self._digests(numbered, of_stored, also), are_stored=True)
        return scratch.take_alike()

    def _digests(
        self, rows: Iterable[tuple[int, Values]], identify: Identify, also: Sequence[str]
    ) -> Iterator[tuple[bytes, int]]:
        for number, values in rows:
            held = self._job.target.as_held(values)
            if (identity := identify(held)) is not None:
                others = [self._value(held, column) for column in also]
                yield blake2b(_encode((identity, others)), digest_size=16).digest(), number

    def _value(self, values: Values, column: str) -> object:
        if column != TYPE_NAME:
            return values.get(column)
        return folded(values.get(column) or self._job.types.name_of(values.get("type_id")) or "")

    def _not_unique(self, indexes: list[int], ids: list[int]) -> ShopqlError:
        row, *others = (row for index, row in enumerate(self._rows) if index in indexes[:2])
        if others:
            which = f"lines {row.line} and {others[0].line}"
        else:
            which = f"the stored rows with the ids {ids[0]} and {ids[1]}"
        shown = ", ".join(repr(row.values.get(column)) for column in self._key)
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
