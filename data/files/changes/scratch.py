"""What an import must remember about every row. It is on disk, as memory may not hold it."""

import sqlite3
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from operator import itemgetter

import msgspec

from shopql.data.files.rows import Row

_SET_UP = """
    PRAGMA journal_mode = OFF;
    PRAGMA cache_size = -16000;
    CREATE TABLE claimed (id INTEGER PRIMARY KEY);
    CREATE TABLE digests (digest BLOB, number INTEGER, is_stored INTEGER);
"""
_IN_LIST = "SELECT value FROM json_each(?)"

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Row]).decode


class Spool:
    """Pages of rows, in the order in which they were added."""

    def __init__(self, db: sqlite3.Connection, name: str) -> None:
        self._db, self._name = db, name
        db.execute(f"CREATE TABLE {name} (page BLOB)")

    def add(self, page: list[Row]) -> None:
        if page:
            self._db.execute(f"INSERT INTO {self._name} VALUES (?)", [_encode(page)])

    def pages(self) -> Iterator[list[Row]]:
        pages = self._db.execute(f"SELECT page FROM {self._name} ORDER BY rowid")
        return (_decode(page) for (page,) in pages)

    def __iter__(self) -> Iterator[Row]:
        return chain.from_iterable(self.pages())


class Scratch:
    """A temporary SQLite database of rows, ids and digests.

    An id is claimed once a row of the file has turned out to be the shop with that id.
    Digests are the hashes by which `matching` pairs rows with shops.
    """

    def __init__(self) -> None:
        self._db = sqlite3.connect("")  # with no name, SQLite deletes the file by itself
        self._db.executescript(_SET_UP)
        self.unmatched, self.updates, self.inserts, self.inserts_without_id = (
            Spool(self._db, f"spool_{number}") for number in range(4)
        )
        self.close = self._db.close

    def claim(self, ids: list[int]) -> None:
        self._db.execute(f"INSERT OR IGNORE INTO claimed {_IN_LIST}", [str(ids)])

    def claimed_among(self, ids: list[int]) -> set[int]:
        rows = self._db.execute(f"SELECT id FROM claimed WHERE id IN ({_IN_LIST})", [str(ids)])
        return {each for (each,) in rows}

    def note_digests(self, digests: Iterable[tuple[bytes, int]], *, are_stored: bool) -> None:
        """Each comes with a number: a stored row's id, or the index of a row of the file."""
        self._db.executemany(f"INSERT INTO digests VALUES (?, ?, {are_stored:d})", digests)

    def take_alike(self) -> Iterator[tuple[list[int], list[int]]]:
        """For each digest that rows have, their indexes and the unclaimed ids that have it too."""
        query = "SELECT * FROM digests WHERE NOT (is_stored AND number IN claimed) ORDER BY 1, 2"
        for _, alike in groupby(self._db.execute(query), itemgetter(0)):
            numbers: tuple[list[int], list[int]] = [], []
            for _, number, is_stored in alike:
                numbers[is_stored].append(number)
            if numbers[0]:
                yield numbers
        self._db.execute("DELETE FROM digests")
