"""The connection to Redis, of whichever kind, with a deadline and a breaker on every call."""

import asyncio
import random
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Self, TypeVar

from redis.asyncio import ConnectionPool, Redis, RedisCluster
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.connection import AbstractConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.crc import key_slot
from redis.exceptions import ClusterError, ReadOnlyError, RedisClusterException, RedisError

from shopql.data.cache import redis_internals
from shopql.data.cache.redis_url import Address, parse_redis_url
from shopql.data.cache.sentinels import Sentinels
from shopql.data.cache.server_info import run_id_in, why_unusable
from shopql.data.errors import ShopqlError
from shopql.data.util.deadline import Deadline
from shopql.data.util.logs import Outage, one_line
from shopql.data.util.pages import pages_of

T = TypeVar("T")
Command = tuple[Any, ...]

DEADLINE = 0.25
"""For one call. With Redis hung, a read then still has time to be answered from SQL in 0.5 s."""
CONNECT_DEADLINE = 1.0
"""Connecting takes several round trips, for TLS, the login and a cluster's map."""
CONNECTIONS = 16
"""Calls in flight at once. Reads are batched, so more would only queue inside Redis."""
COMMANDS_PER_PIPELINE = 250
"""Few enough for a cluster to answer within the deadline."""
KEYS_PER_SCAN = 1000

REDIS_ERRORS = (RedisError, RedisClusterException, OSError)


class CacheUnavailable(Exception):
    """Redis failed, or must not be believed just now."""


class RedisLink:
    """A call that fails opens the breaker: Redis is then bypassed until it has proved well again.

    `generation` is a number that goes up at each failure, and each time that a connection reaches
    a server not met before. A server is known by its run id, which Redis picks anew whenever it
    starts. No call returns a reply from another generation than the one it began in. So whoever
    has checked the cache in one generation can rely on it for as long as that lasts.
    """

    def __init__(self, url: str) -> None:
        self.generation = 0
        self.breaker = Outage("Redis is unavailable; reading from SQL", "Redis is back")
        parsed = parse_redis_url(url)
        self._options, self.is_cluster = parsed.options, parsed.is_cluster
        self._sentinels = Sentinels(parsed, _client_options()) if parsed.sentinels else None
        self._master: Address | None = None  # as the Sentinels last named it
        self.can_be_demoted = self.is_cluster or bool(self._sentinels)
        """Whether a master may become a replica while shopql is connected to it."""
        self._calls = asyncio.Semaphore(CONNECTIONS)
        self._servers_met: set[bytes] = set()
        self._known_nodes: list[tuple[str, Any]] = []
        self._client = self._new_client()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await _close(self._client.aclose())
        if self._sentinels:
            await _close(self._sentinels.close())

    async def run(self, *command: Any) -> Any:
        return await self._call(lambda: self._client.execute_command(*command))

    async def run_by_slot(
        self, items: Sequence[T], key: Callable[[T], bytes], command: Callable[[list[T]], Command]
    ) -> list[tuple[list[T], Any]]:
        """Runs `command` on all items, or once per Cluster slot. Pairs each group with its reply.

        A script that cannot run, because its keys lie either side of a moving slot, replies None.
        """
        if not self.is_cluster:
            group = list(items)
            return [(group, await self.run(*command(group)))] if group else []
        slots: dict[int, list[T]] = defaultdict(list)
        for item in items:
            slots[key_slot(key(item))].append(item)
        replies = []
        for commands in pages_of(map(command, slots.values()), COMMANDS_PER_PIPELINE):
            replies += await self._call(partial(self._send_pipeline, commands))
        return list(zip(slots.values(), replies, strict=True))

    async def scan(self, pattern: bytes) -> AsyncIterator[list[bytes]]:
        """The matching keys of every master, a page at a time."""
        for target in self._masters():
            cursor = 0
            while True:
                next_page = partial(self._client.scan, cursor, pattern, KEYS_PER_SCAN, **target)
                after, keys = await self._call(next_page)
                yield keys
                cursor = after[target["target_nodes"].name] if target else after
                if not cursor:
                    break

    async def identify(self, *, afresh: bool = False) -> str:
        """The masters' run ids, which change whenever one restarts or is replaced."""
        try:
            return await self._identify(afresh=afresh)
        except REDIS_ERRORS as error:
            raise self.trip(error) from error

    async def refuse_wrong_server(self) -> None:
        """Raises ShopqlError if the server can never be used. One that is merely down passes."""
        try:
            await self._identify(afresh=False)
        except REDIS_ERRORS as error:
            if reason := why_unusable(error):
                raise ShopqlError(f"Cannot use Redis: {reason}.") from None

    async def outlast_earlier_master(self) -> None:
        """Returns once no worker can believe a master that came before this link's first."""
        if self._sentinels:
            await self._sentinels.outlast_earlier_master()

    async def reconnect(self) -> None:
        """Makes a new client. After a failure, the connections and the map of slots are suspect."""
        # The nodes are remembered, because the one in the URL may be the one that was lost. A
        # client that never got the map knows none, and then the older list is kept.
        if isinstance(self._client, RedisCluster) and (nodes := self._client.get_nodes()):
            self._known_nodes = [(node.host, node.port) for node in nodes]
        old, self._client = self._client, self._new_client()
        await _close(old.aclose())

    def trip(self, error: Exception) -> CacheUnavailable:
        """Opens the breaker because of `error`, and returns the exception to raise for it."""
        self.generation += 1
        self.breaker.begin(one_line(error))
        return CacheUnavailable(one_line(error))

    def master_addresses(self) -> set[str]:
        """The masters of a cluster, as far as this worker knows them. Otherwise nothing."""
        return {node.name for node in self._client.get_primaries()} if self.is_cluster else set()

    def spare_connections(self) -> list[AbstractConnection]:
        """A connection to each master, for the caller to open, to use alone and to close."""
        return redis_internals.spare_connections(self._client)

    async def _call(self, send: Callable[[], Awaitable[T]]) -> T:
        if self._sentinels and not self._master:
            raise CacheUnavailable("no Sentinel has named the master yet")
        generation = self.generation
        # Queueing for a connection is this worker's own delay, so it is outside the deadline.
        async with self._calls:
            # If Redis has failed meanwhile, those in the queue must not each wait for it in turn.
            if self.generation == generation:
                try:
                    async with Deadline(DEADLINE):
                        reply = await send()
                except REDIS_ERRORS as error:
                    raise self.trip(error) from error
                # The call may have reconnected, to a server that woke from an old snapshot.
                if self.generation == generation:
                    return reply
        raise CacheUnavailable("Redis changed during the call")

    async def _send_pipeline(self, commands: list[Command]) -> list[Any]:
        pipeline = self._client.pipeline()
        for command in commands:
            pipeline.execute_command(*command)
        replies: list[Any] = await pipeline.execute(raise_on_error=False)
        for index, reply in enumerate(replies):
            if type(reply) is ClusterError and commands[index][0] == "EVAL":
                replies[index] = None
            elif isinstance(reply, Exception):
                raise reply
        return replies

    def _masters(self) -> list[dict[str, Any]]:
        """For each master, the options that send a command to it."""
        if isinstance(self._client, RedisCluster):
            return [{"target_nodes": node} for node in self._client.get_primaries()]
        return [{}]

    async def _identify(self, *, afresh: bool) -> str:
        if self._sentinels and (master := await self._sentinels.master()) != self._master:
            self._master = master
            self.generation += 1  # even if this server was met before, when it was last the master
            await self.reconnect()
        async with Deadline(CONNECT_DEADLINE):
            if isinstance(self._client, RedisCluster):
                await self._client.initialize()
                if afresh:
                    await redis_internals.fetch_map_again(self._client)
            return ",".join(sorted([await self._run_id(target) for target in self._masters()]))

    async def _run_id(self, target: dict[str, Any]) -> str:
        # The command ROLE would be shorter, but Redis Enterprise does not have it.
        if self.can_be_demoted:
            replication = await self._client.info("replication", **target)
            if replication["role"] != "master":
                raise ReadOnlyError("a master has become a replica")
        return str((await self._client.info("server", **target))["run_id"])

    async def _greet(self, connection: AbstractConnection) -> None:
        """Learns which server each new connection has reached.

        redis-py reconnects silently, perhaps to a server that woke from an old snapshot.
        """
        await connection.on_connect()
        redis_internals.pack_quickly(connection)
        await connection.send_command("INFO", "server")
        run_id = run_id_in(await connection.read_response(), expects_cluster=self.is_cluster)
        if run_id not in self._servers_met:
            if not self.is_cluster:
                # Shards behind a proxy look like one server, until a script has keys in two slots.
                await connection.send_command("EVAL", "return 1", 2, "relay:{0}", "relay:{1}")
                await connection.read_response()
            self._servers_met.add(run_id)
            self.generation += 1

    def _new_client(self) -> Any:
        options = self._options | _client_options()
        if self._master:
            options["host"], options["port"] = self._master
        if not self.is_cluster:
            return Redis.from_pool(ConnectionPool(**options, redis_connect_func=self._greet))

        seed = (options.pop("host", "localhost"), options.pop("port", 6379))
        addresses = list({seed, *self._known_nodes})
        random.shuffle(addresses)  # so that one hung node cannot block every attempt
        # The cluster's constructor does not take all of the options for TLS that a connection does.
        tls = {name: options.pop(name) for name in list(options) if name.startswith("ssl_")}
        cluster = RedisCluster(
            startup_nodes=[ClusterNode(*address) for address in addresses],
            ssl=bool(options.pop("connection_class", None)),
            **options,
        )
        redis_internals.adapt_cluster(cluster, redis_connect_func=self._greet, **tls)
        return cluster


def _client_options() -> dict[str, Any]:
    return {
        "protocol": 2,
        "driver_info": None,
        "retry": Retry(NoBackoff(), 0),
        "socket_timeout": None,  # Deadline does this job
        "socket_connect_timeout": None,
        "max_connections": 4 * CONNECTIONS,
    }


async def _close(closing: Awaitable[None]) -> None:
    with suppress(*REDIS_ERRORS):
        async with asyncio.timeout(CONNECT_DEADLINE):
            await closing
