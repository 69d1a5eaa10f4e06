"""One import runs at a time. Two that planned side by side would each add the same new shops."""

import fcntl
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from shopql.data.sql.connections.database import Database
from shopql.data.sql.structure import locks
from shopql.data.sql.structure.mysql_readers import InUse


@asynccontextmanager
async def import_lock(database: Database) -> AsyncIterator[None]:
    if database.file is None:
        async with locks.command_lock(database, "import"):
            yield
        return
    path = Path(f"{database.file.path.resolve()}-import")
    with await locks.retry(lambda: _lock_file(path), locks.COMMAND_LOCK.format("import")):
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


async def _lock_file(path: Path) -> BinaryIO:
    file = os.fdopen(os.open(path, os.O_RDONLY | os.O_CREAT, 0o666), "rb")
    with suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.fstat(file.fileno()).st_nlink:  # or its last holder has just removed it
            return file
    file.close()
    raise InUse
