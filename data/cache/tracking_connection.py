"""A connection on which one Redis master tells of every change to a shop's key."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any

import hiredis
from redis.asyncio.connection import AbstractConnection

from shopql.data.cache import redis_internals


class TrackingRefused(Exception):
    """This Redis has no client-side caching, or this user may not use it."""


class TrackingConnection(asyncio.Protocol):
    """It is an asyncio protocol, so that a message takes effect as soon as it has been read.

    Through a task it would wait for an iteration of the event loop, which under load takes about
    as long as an answer to a ping stays good.
    """

    def __init__(
        self,
        connection: AbstractConnection,
        on_change: Callable[[list[bytes] | None], None],
        on_answer: Callable[[], None],
    ) -> None:
        """`on_change` gets the keys that have changed, or None after a flush."""
        self.is_lost = False
        self.heard_up_to = float("-inf")
        """When the last answered ping was sent. Every change made before then has been told."""
        self.unanswered: deque[float] = deque()
        self._connection = connection
        self._on_change = on_change
        self._on_answer = on_answer
        self._parser = hiredis.Reader()
        self._set_up: deque[asyncio.Future[Any]] = deque()

    async def open(self, prefix: bytes, *, can_be_demoted: bool) -> None:
        await self._connection.connect()  # type: ignore[no-untyped-call]
        self._transport = redis_internals.take_over(self._connection, self)
        # In a cluster or under Sentinel, a master can become a replica, which hears of changes
        # late. So there the ping is HELLO, whose answer names the server's role.
        ping: Any = ("HELLO", 3) if can_be_demoted else ("PING",)
        self._ping = hiredis.pack_command(ping)
        await self._ask("HELLO", 3)
        await self._ask("CLIENT", "TRACKING", "ON", "BCAST", "PREFIX", prefix)
        await self._ask(*ping)

    async def close(self) -> None:
        self.is_lost = True
        await self._connection.disconnect(nowait=True)

    def ping(self, now: float) -> None:
        if not self.is_lost and not self._transport.is_closing():
            self.unanswered.append(now)
            self._transport.write(self._ping)

    def data_received(self, data: bytes) -> None:
        self._parser.feed(data)
        while not self.is_lost and (message := self._parser.gets()) is not False:
            if isinstance(message, hiredis.PushNotification):
                if message[0] == b"invalidate":
                    self._on_change(message[1])
            elif self._set_up:
                if not (waiter := self._set_up.popleft()).done():
                    waiter.set_result(message)
            elif message == b"PONG" or _is_hello_of_a_master(message):
                self.heard_up_to = self.unanswered.popleft()
                self._on_answer()
            else:
                self.connection_lost(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_lost = True
        self._on_answer()

    async def _ask(self, *command: Any) -> None:
        answer = asyncio.get_running_loop().create_future()
        self._set_up.append(answer)
        self._transport.write(hiredis.pack_command(command))
        if isinstance(await answer, hiredis.ReplyError):
            raise TrackingRefused(str(answer.result()).partition(", with args")[0])


def _is_hello_of_a_master(message: object) -> bool:
    return isinstance(message, dict) and message.get(b"role") == b"master"
