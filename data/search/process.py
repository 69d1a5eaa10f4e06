"""The worker's end of the child process that holds its index.

In a process of its own, a scan holds up no read, and the worker's memory does not grow with the
table. The index is only ever in that process's memory. So no file can be left behind, fill a
disk, be read by another user, or be mistaken for the index of another database.
"""

import asyncio
import os
import socket
import subprocess
import sys
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from shopql.data.search.messages import LENGTH_BYTES, Failure, Reply, Request, decode_reply, framed
from shopql.data.util.deadline import Deadline

ENGINE = "shopql.data.search.engine"
REPLY_SECONDS = 30
"""The longest step takes a few seconds of a core, of which a busy worker may leave it little."""

Pending = asyncio.Future[Reply]
"""A reply that is yet to come. It is None if the process is lost first."""


class IndexLost(Exception):
    """The process has ended or does not answer, and its index must be built again."""


class IndexProcess:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.lost: str | None = None
        """Why the process cannot be used any more."""
        self._reader = reader
        self._writer = writer
        self._waiting: deque[Pending] = deque()

    async def ask(self, request: Request) -> Any:
        return await self.receive(self.send(request))

    def send(self, request: Request) -> Pending:
        """The process takes requests in the order of these calls."""
        if self.lost:
            raise IndexLost(self.lost)
        self._writer.write(framed(request))
        waiting = asyncio.get_running_loop().create_future()
        self._waiting.append(waiting)
        return waiting

    async def receive(self, waiting: Pending) -> Any:
        try:
            async with Deadline(REPLY_SECONDS):
                reply = await waiting
        except TimeoutError:
            self._give_up(f"its process gave no answer in {REPLY_SECONDS} s")
        if self.lost:
            raise IndexLost(self.lost)
        if isinstance(reply, Failure):
            raise RuntimeError(f"The search index failed:\n{reply.traceback}")
        return reply

    async def read_replies(self) -> None:
        try:
            with suppress(EOFError, OSError):
                while not self.lost:
                    length = int.from_bytes(await self._reader.readexactly(LENGTH_BYTES))
                    reply = decode_reply(await self._reader.readexactly(length))
                    # A caller that was cancelled has left its future behind.
                    if self._waiting and not (waiting := self._waiting.popleft()).done():
                        waiting.set_result(reply)
        finally:
            self._give_up("its process has ended")

    def _give_up(self, reason: str) -> None:
        self.lost = self.lost or reason
        while self._waiting:
            if not (waiting := self._waiting.popleft()).done():
                waiting.set_result(None)


@asynccontextmanager
async def running_index() -> AsyncIterator[IndexProcess]:
    ours, theirs = socket.socketpair()
    with ours, _start(theirs) as child:
        try:
            reader, writer = await asyncio.open_unix_connection(sock=ours)
            process = IndexProcess(reader, writer)
            reading = asyncio.create_task(process.read_replies())
            try:
                yield process
            finally:
                reading.cancel()
                writer.transport.abort()
                await asyncio.wait([reading])
        finally:
            child.kill()


def _start(connection: socket.socket) -> "subprocess.Popen[bytes]":
    environment = {name: text for name, text in os.environ.items() if "SHOPQL_" not in name}
    # An application that embeds shopql may have found it by a path of its own.
    environment["PYTHONPATH"] = os.pathsep.join(map(str, sys.path))
    environment["OPENBLAS_NUM_THREADS"] = "1"  # or NumPy starts an idle thread for each core
    with connection:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", ENGINE],
            stdin=connection.fileno(),
            stdout=subprocess.DEVNULL,
            env=environment,
            # Ctrl-C is for the worker, which first finishes its requests. A new session would do
            # that too, but Linux may then share time by sessions and ignore the child's priority.
            process_group=0,
        )
