"""Every reach below redis-py's documented surface. pyproject.toml pins its minor version."""

import asyncio
from typing import Any

import hiredis
from redis.asyncio import Redis, RedisCluster
from redis.asyncio.connection import AbstractConnection, SSLConnection
from redis.exceptions import RedisClusterException


def adapt_cluster(cluster: RedisCluster, **connection_options: Any) -> None:
    """`connection_options` are those that a connection takes, but the cluster's constructor not."""
    cluster.connection_kwargs.update(connection_options)
    for node in cluster.startup_nodes:
        node.connection_kwargs.update(connection_options)
    cluster.RedisClusterRequestTTL = 4  # redirections; the default would outlast the deadline

    # A new master is in no map until it has a slot, but is named while its first one is moving.
    # redis-py then calls a method of None, which no caller would take for a failure of Redis.
    get_node = cluster.get_node

    def get_known_node(*address: Any, **options: Any) -> Any:
        if node := get_node(*address, **options):
            return node
        raise RedisClusterException("a slot is moving to a node that is not known yet")

    cluster.get_node = get_known_node  # type: ignore[method-assign]


def load_tls_options(options: dict[str, Any]) -> None:
    """Raises now for a missing file or a wrong value, as otherwise every connection would."""
    if tls := {name: value for name, value in options.items() if name.startswith("ssl_")}:
        SSLConnection(**tls).ssl_context.get()


async def fetch_map_again(cluster: RedisCluster) -> None:
    """Asks the cluster which node has which slot, which `initialize` does only the first time."""
    await cluster.nodes_manager.initialize()


def pack_quickly(connection: AbstractConnection) -> None:
    """redis-py looks each argument over in Python, which is a tenth of a large batch's cost."""

    def pack(*command: Any) -> list[bytes]:
        if command[0] in ("MGET", "EVAL"):
            return [hiredis.pack_command(command)]
        return type(connection).pack_command(connection, *command)

    connection.pack_command = pack  # type: ignore[method-assign]


def spare_connections(client: Redis | RedisCluster) -> list[AbstractConnection]:
    """A connection to each master, with the client's options but in no pool, and not yet open."""
    if isinstance(client, RedisCluster):
        return [node.connection_class(**node.connection_kwargs) for node in client.get_primaries()]
    pool: Any = client.connection_pool
    return [pool.connection_class(**pool.connection_kwargs)]


def take_over(connection: AbstractConnection, protocol: asyncio.Protocol) -> asyncio.Transport:
    """From now on `protocol` gets what Redis sends on this open connection, and redis-py nothing.

    redis-py has done the connecting, TLS and login. Close it with `disconnect(nowait=True)`.
    """
    transport: asyncio.Transport = connection._writer.transport  # type: ignore[union-attr,assignment]
    transport.set_protocol(protocol)
    return transport
