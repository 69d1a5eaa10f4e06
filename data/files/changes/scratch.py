"""What an import must remember about every row. It is on disk, as memory may not hold it."""

import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

import msgspec

from shopql.data.files.rows import Row

_SET_UP = """
    PRAGMA journal_mode = OFF;
    PRAGMA cache_size = -16000;
    CREATE TABLE claimed (id INTEGER PRIMARY KEY);
    CREATE TABLE earlier (id INTEGER PRIMARY KEY);
    CREATE TABLE digests (digest BLOB, number INTEGER, is_stored INTEGER);
"""
_IN_LIST = "SELECT value FROM json_each(?)"
_MISSING = "FROM earlier WHERE id NOT IN claimed"

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Row]).decode


class Spool:
    """Pages of rows in a temporary file."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="shopql-")  # noqa: SIM115
        self._page_sizes: list[int] = []

    def add(self, page: list[Row]) -> None:
        if page:
            self._page_sizes.append(self._file.write(_encode(page)))

    def pages(self) -> Iterator[list[Row]]:
        """In the order in which they were added. None can be added afterwards."""
        self._file.seek(0)
        return (_decode(self._file.read(size)) for size in self._page_sizes)

    def close(self) -> None:
        self._file.close()


class Scratch:
    """Spools of rows, and a temporary SQLite database of ids and digests.

    An id is claimed once a row of the file has turned out to be the shop with that id. The earlier
    ids are those that the table had when the import began, and one that is never claimed is
    missing from the file. Digests are the hashes by which `matching` pairs rows with shops.
    """

    def __init__(self) -> None:
        self._db = sqlite3.connect("")  # with no name, SQLite deletes the file by itself
        self._db.executescript(_SET_UP)
        self._spools = Spool(), Spool(), Spool(), Spool()
        self.unmatched, self.updates, self.inserts, self.inserts_without_id = self._spools

    def close(self) -> None:
        for each in (self._db, *self._spools):
            each.close()

    def claim(self, ids: list[int]) -> None:
        self._db.execute(f"INSERT OR IGNORE INTO claimed {_IN_LIST}", _as_list(ids))

    def claimed_among(self, ids: list[int]) -> set[int]:
        rows = self._db.execute(f"SELECT id FROM claimed WHERE id IN ({_IN_LIST})", _as_list(ids))
        return {each for (each,) in rows}

    def note_earlier(self, ids: list[int]) -> None:
        self._db.execute(f"INSERT INTO earlier {_IN_LIST}", _as_list(ids))

    def count_missing(self) -> tuple[int, int]:
        """How many of the earlier ids are not claimed, and how many there are in all."""
        query = f"SELECT (SELECT count(*) {_MISSING}), (SELECT count(*) FROM earlier)"
        missing, earlier = self._db.execute(query).fetchone()
        return missing, earlier

    def missing(self, page_size: int) -> Iterator[list[int]]:
        rows = self._db.execute(f"SELECT id {_MISSING} ORDER BY id")
        while page := rows.fetchmany(page_size):
            yield [each for (each,) in page]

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


def _as_list(ids: list[int]) -> list[str]:
    """The parameters of _IN_LIST."""
    return [msgspec.json.encode(ids).decode()]
