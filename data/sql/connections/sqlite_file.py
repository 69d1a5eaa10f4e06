"""Keeps all queries on the SQLite file that now has the configured name.

SQLite does not notice when its file is deleted or replaced, and goes on using the old one. So the
inodes are compared before and after each query, and the file is opened again if they have changed.

SQLite also finds two *sidecar* files by their names alone: the write-ahead log (`-wal`, the WAL),
which holds commits until a checkpoint copies them into the database file, and the WAL's index
(`-shm`). Whoever opened the new file beside the old WAL would copy the old commits into it. So the
WAL is kept empty, and the old sidecars are deleted as soon as the change is seen.

The caches need not be told. The new file's change log shows that it has another history.

Nothing here opens one of these files except through SQLite, because closing it again would drop
all the locks that SQLite holds on it in this process.
"""

import asyncio
import fcntl
import os
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import event
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncEngine

from shopql.data.sql.connections.engines import existing_file_uri
from shopql.data.util.logs import SparseLog, logger

CHECKPOINT_WAIT = 0.02
"""The seconds for which emptying the WAL after our own write waits for running reads to end."""
QUIET_SECONDS = 0.08
"""Emptying the WAL keeps writers out for a moment, which fails one that has no busy timeout. So
after another program's write, the WAL must first stand still for about one poll of the log."""


class FileUnusable(OSError):
    """As with a database server that cannot be reached, trying again later may work."""

    def __init__(self, path: Path, why: str) -> None:
        super().__init__(f"the SQLite file {path} {why}")


class SqliteFile:
    """Every method but `close` raises FileUnusable if the file is gone or cannot be opened."""

    def __init__(self, path: Path, lock_wait: int, engines: Sequence[AsyncEngine]) -> None:
        self.path = path.absolute()
        self._lock_wait = lock_wait
        self._engines = engines
        self._file: _OpenFile | None = None
        self._was_replaced = False
        self._opening = asyncio.Lock()
        self._users = 0
        self._faults = SparseLog()
        # With a single thread, a step whose caller was cancelled still ends before the next begins.
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="shopql-sqlite")
        for engine in engines:
            event.listen(engine.sync_engine, "connect", self._check_new_connection, insert=True)

    async def create(self) -> None:
        """Makes the file if there is none. Nothing else does, so a server never makes one."""
        await self._in_thread(_create_if_missing, self.path.resolve(), self._lock_wait)

    @asynccontextmanager
    async def in_use(self, *, writing: bool = False) -> AsyncIterator[None]:
        """Surrounds each use of a connection. If it ends well, the right file was used."""
        if not self._is_current():
            await self._open()
        self._users += 1
        try:
            yield
            self.confirm()
            if writing and self._file:
                await self._in_thread(self._file.empty_wal, CHECKPOINT_WAIT)
        except DBAPIError:
            self.confirm()  # a file that goes during a query makes it fail in odd ways
            raise
        finally:
            self._users -= 1

    def confirm(self) -> None:
        """Within `in_use`, checks that the file is still the one that the use began with."""
        if not self._is_current():
            raise FileUnusable(self.path, "was replaced or deleted")

    async def empty_quiet_wal(self) -> None:
        """Moves other programs' commits out of the WAL. Call it often."""
        if self._file and self._file.has_quiet_wal():
            await self._in_thread(self._file.empty_wal, 0)

    async def close(self) -> None:
        await self._close_file()
        self._thread.shutdown(wait=False)

    async def _close_file(self) -> None:
        for engine in self._engines:
            await engine.dispose()
        file, self._file = self._file, None
        if file:
            await self._in_thread(file.close)

    def _is_current(self) -> bool:
        return self._file is not None and self._file.is_current()

    def _check_new_connection(self, connection: Any, _: object) -> None:
        """A connection to a file that has only just arrived must not read the old WAL."""
        if self._file and not self._file.is_current():
            connection.close()
            self.confirm()

    async def _open(self) -> None:
        async with self._opening:
            if self._is_current():
                return  # another task has opened it meanwhile
            if self._file:
                logger.warning("The SQLite file %s was replaced or deleted", self.path)
                self._was_replaced = True
                await self._in_thread(self._file.delete_sidecars)
                while self._users:  # a connection that is in use cannot be closed
                    await asyncio.sleep(0.01)
                await self._close_file()
            try:
                await self._in_thread(self._open_file)
            except FileUnusable as error:
                self._faults.error(f"Cannot serve from the database: {error}")
                raise

    def _open_file(self) -> None:
        is_new = self._was_replaced
        self._file = self._file or _OpenFile(self.path, self._lock_wait, needs_shops=is_new)
        if is_new:
            logger.info("Now serving the new SQLite file %s", self.path)

    async def _in_thread(self, step: Callable[..., None], *arguments: Any) -> None:
        try:
            await asyncio.get_running_loop().run_in_executor(self._thread, step, *arguments)
        except sqlite3.Error as error:
            raise FileUnusable(self.path, f"cannot be used: {error}") from None


class _OpenFile:
    """A connection that keeps the file and its sidecars open, so no others get their inodes."""

    def __init__(self, path: Path, lock_wait: float, *, needs_shops: bool) -> None:
        self._path, self._real = path, path.resolve()
        self._sidecars = _sidecars_of(self._real)
        self._inode = _inode(path)
        if self._inode is None or not path.stat().st_size:
            raise FileUnusable(path, "is empty" if self._inode else "is missing")
        with _directory_lock(self._real):
            uri = existing_file_uri(self._real)
            self._connection = sqlite3.connect(uri, lock_wait, isolation_level=None, uri=True)
            try:
                self._prepare(needs_shops)
            except BaseException:
                self._connection.close()
                raise
            self._sidecar_inodes = list(map(_inode, self._sidecars))

    def is_current(self) -> bool:
        inodes = list(map(_inode, (self._path, *self._sidecars)))
        return inodes == [self._inode, *self._sidecar_inodes]

    def has_quiet_wal(self) -> bool:
        with suppress(OSError):
            wal = self._sidecars[0].stat()
            return wal.st_size > 0 and abs(time.time() - wal.st_mtime) >= QUIET_SECONDS
        return False

    def empty_wal(self, wait: float) -> None:
        """Does what it can. If a reader or a writer is in the way, a later call does the rest."""
        with suppress(sqlite3.Error):  # such as a full disk, which writes report
            self._connection.execute(f"PRAGMA busy_timeout = {round(wait * 1000)}")
            # Only the second step keeps writers out, so the first does the copying.
            [(_, frames, copied)] = self._connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
            if wait or frames == copied:
                self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def delete_sidecars(self) -> None:
        """Does nothing while the file has its name, as when a symbolic link to it has changed."""
        if _inode(self._real) == self._inode:
            return
        self.empty_wal(0)  # the file may have been renamed to be kept, so it gets its last commits
        with suppress(FileNotFoundError), _directory_lock(self._real):
            for sidecar, ours in zip(self._sidecars, self._sidecar_inodes, strict=True):
                if _inode(sidecar) == ours:  # the new file may have its own by now
                    sidecar.unlink(missing_ok=True)

    def close(self) -> None:
        with closing(self._connection):
            self.delete_sidecars()

    def _prepare(self, needs_shops: bool) -> None:
        # This fails for a file that is shorter than its header says, as one is halfway through cp.
        if "tb_shop" not in self._tables() and needs_shops:
            raise FileUnusable(self._path, "has no table tb_shop")
        self._connection.execute("PRAGMA journal_mode = WAL")
        self._tables()  # SQLite makes the sidecars at the first read in that mode

    def _tables(self) -> set[str]:
        return {name for (name,) in self._connection.execute("SELECT name FROM sqlite_master")}


def _create_if_missing(path: Path, lock_wait: float) -> None:
    """Makes an empty database, after deleting what an earlier one of that name left behind."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with _directory_lock(path):
        if not (path.exists() and path.stat().st_size):
            for sidecar in _sidecars_of(path):
                sidecar.unlink(missing_ok=True)
            with closing(sqlite3.connect(path, timeout=lock_wait)) as connection:
                connection.execute("PRAGMA journal_mode = WAL")


def _sidecars_of(path: Path) -> list[Path]:
    return [Path(f"{path}-wal"), Path(f"{path}-shm")]


def _inode(path: Path) -> tuple[int, int] | None:
    """With its device, or None if there is no such file."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_dev, status.st_ino


@contextmanager
def _directory_lock(path: Path) -> Iterator[None]:
    """Keeps one shopql process from deleting sidecars just as another is making new ones."""
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(directory, fcntl.LOCK_EX)
        yield
    finally:
        os.close(directory)
