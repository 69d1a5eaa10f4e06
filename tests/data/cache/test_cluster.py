"""A real Redis Cluster: three masters, and a replica for the one that holds shop 1."""

import asyncio
import contextlib
import time
from functools import partial

import pytest
from redis.crc import key_slot

from shopql.data.cache.link import RedisLink
from support import faults
from support.acl import add_documented_user
from support.disturbances import GENTLE, disturbing
from support.history import run_history
from support.processes import eventually, free_port
from support.redis_server import RedisServer
from support.shopql_server import run_shopql

pytestmark = pytest.mark.parametrize("dialect", ["sqlite"])

IDS = range(1, 301)
SLOT = key_slot(b"cache:shop:1")
SLOTS = [(0, SLOT), (SLOT + 1, 9999), (10_000, 16_383)]


class Cluster:
    def __init__(self, nodes):
        self.masters, self.replica = nodes[:3], nodes[3]
        self.holder = self.masters[0]
        self.url = self.holder.url.replace("redis://", "redis+cluster://shopql:hush@")
        for node in nodes:
            add_documented_user(node, "A cluster")
        for number, node in enumerate(self.masters):
            run(node, "ADDSLOTSRANGE", *SLOTS[number])
            run(node, "SET-CONFIG-EPOCH", number + 1)
        for node in nodes[1:]:
            run(nodes[0], "MEET", "127.0.0.1", node.port, node.bus_port)
        eventually(lambda: all(run(n, "NODES").count(b"master") == 4 for n in nodes))
        run(self.replica, "REPLICATE", run(self.holder, "MYID"))
        eventually(lambda: all(b"slave" in run(n, "NODES") for n in nodes))
        eventually(lambda: all(b"cluster_state:ok" in run(n, "INFO") for n in nodes))
        eventually(lambda: self.replica.client.info()["master_link_status"] == "up")


def run(node, *arguments):
    return node.client.execute_command("CLUSTER", *arguments)


@pytest.fixture
def worker(worker):
    return partial(worker, faults.no_mending)


@pytest.fixture
def cluster(tmp_path):
    with contextlib.ExitStack() as stack:
        nodes = []
        for number in range(4):
            bus_port = free_port()
            options = ["--cluster-enabled", "yes", "--cluster-port", bus_port]
            options += ["--cluster-node-timeout", 1000, "--repl-diskless-sync-delay", 0]
            options += ["--cluster-replica-validity-factor", 0]
            nodes.append(stack.enter_context(RedisServer(tmp_path / f"node{number}", *options)))
            nodes[-1].bus_port = bus_port
        yield Cluster(nodes)


def assert_clean(sql, cluster, tmp_path):
    url = cluster.replica.url.replace("redis://", "redis+cluster://")
    result = run_shopql(tmp_path, "check", database_url=sql.url, redis_url=url)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    return result.stdout


def test_reads_and_writes_span_the_masters(sql, worker, cluster, tmp_path):
    sql.add_shops(IDS)
    one, other = worker(redis_url=cluster.url), worker(redis_url=cluster.url)
    for server in (one, other):
        assert server.names_of([*IDS, 404]) == ["old"] * 300 + [None]
    assert (one.sql_reads(), other.sql_reads()) == (1, 0)
    assert all(node.client.dbsize() > 50 for node in cluster.masters)
    one.rename(1, "new")
    one.create(404, "new")
    assert other.names_of([1, 2, 404]) == ["new", "old", "new"]
    assert assert_clean(sql, cluster, tmp_path) == "Entries: 301 checked, 0 differ.\n"


def test_nothing_is_stale_while_a_slot_moves_or_after(sql, worker, cluster, tmp_path):
    sql.add_shops(IDS)
    server = worker(redis_url=cluster.url)
    source = cluster.holder
    target = next(node for node in cluster.masters if node is not source)

    def write_and_read(name):
        server.name_of(1)
        server.rename(1, name)
        assert server.names_of(IDS) == server.names_of(IDS) == [name] + ["old"] * 299

    server.names_of(IDS)
    run(target, "SETSLOT", SLOT, "IMPORTING", run(source, "MYID"))
    run(source, "SETSLOT", SLOT, "MIGRATING", run(target, "MYID"))
    source.client.migrate("127.0.0.1", target.port, run(source, "GETKEYSINSLOT", SLOT, 9), 0, 5000)
    write_and_read("moving")
    for node in (target, *cluster.masters):
        run(node, "SETSLOT", SLOT, "NODE", run(target, "MYID"))
    write_and_read("moved")
    eventually(lambda: server.name_of(1) and run(target, "COUNTKEYSINSLOT", SLOT))
    assert_clean(sql, cluster, tmp_path)
    assert "unavailable" not in server.log


def test_no_copy_in_memory_is_stale_while_slots_move_to_and_fro(sql, worker, cluster):
    servers = [worker(redis_url=cluster.url), worker(redis_url=cluster.url)]
    holders = cluster.masters[:2]

    def move_the_slot(*_):
        source, target = holders
        run(target, "SETSLOT", SLOT, "IMPORTING", run(source, "MYID"))
        run(source, "SETSLOT", SLOT, "MIGRATING", run(target, "MYID"))
        time.sleep(0.05)
        while keys := run(source, "GETKEYSINSLOT", SLOT, 9):
            source.client.migrate("127.0.0.1", target.port, keys, 0, 5000, replace=True)
        time.sleep(0.05)
        for node in (target, *cluster.masters):
            run(node, "SETSLOT", SLOT, "NODE", run(target, "MYID"))
        holders.reverse()

    with disturbing([move_the_slot, *GENTLE], servers, cluster.masters, seed=1, pause=0.1) as done:
        outcome = run_history(servers, operations=2400, seed=3, shops=6)
    assert (outcome.stale, done.count(move_the_slot) > 1) == (0, True)
    assert sum(server.metric("shopql_memory_hits_total") for server in servers) > 500


def test_a_slot_can_move_to_a_master_that_has_just_been_added(sql, worker, cluster):
    sql.add_shops([1, 2])
    source, target = cluster.holder, cluster.replica
    run(target, "RESET", "HARD")
    run(target, "MEET", "127.0.0.1", source.port, source.bus_port)
    eventually(
        lambda: run(target, "MYID") in run(source, "NODES") and b"_state:ok" in run(target, "INFO")
    )
    server = worker(redis_url=cluster.url)
    run(target, "SETSLOT", SLOT, "IMPORTING", run(source, "MYID"))
    run(source, "SETSLOT", SLOT, "MIGRATING", run(target, "MYID"))
    assert server.names_of([1, 2]) == ["old", "old"]
    server.rename(1, "new")
    assert server.names_of([1, 2]) == ["new", "old"]
    assert "Traceback" not in server.log


def test_copies_are_dropped_when_their_master_becomes_a_replica(sql, worker, cluster):
    sql.add_shops([1])
    server = worker(redis_url=cluster.url)
    eventually(lambda: server.name_of(1) and server.metric("shopql_memory_hits_total"))
    server.pause()
    run(cluster.replica, "FAILOVER")
    eventually(lambda: cluster.holder.client.info()["role"] == "slave")
    # The old master is cut off from the new one, and so hears of no more changes.
    cluster.holder.client.config_set("masterauth", "cuts it off")
    cluster.replica.client.client_kill_filter(_type="replica")
    cluster.replica.client.set("cache:shop:1", '{"id":1,"name":"new"}')
    sql("UPDATE tb_shop SET name = 'new'")
    server.resume()
    assert server.name_of(1) == "new"


@pytest.mark.parametrize(
    ("loss", "sabotage"), [("kill", None), ("pause", None), ("kill", faults.no_run_ids)]
)
def test_a_replica_that_missed_an_invalidation_takes_over(
    sql, worker, cluster, tmp_path, loss, sabotage
):
    sql.add_shops(IDS)
    server = worker(sabotage, redis_url=cluster.url)
    assert key_slot(b"relay:{cache:shop:}") > SLOT  # the bookmark survives
    server.names_of(IDS)
    eventually(lambda: cluster.replica.client.dbsize() == cluster.holder.client.dbsize())
    cluster.replica.client.config_set("masterauth", "cuts it off")
    cluster.holder.client.client_kill_filter(_type="replica")
    server.rename(1, "new")

    getattr(cluster.holder, loss)()
    eventually(lambda: server.health()["redis"] == "down")

    def has_taken_over():
        assert sabotage or server.name_of(1) == "new"
        return server.health()["status"] == "ok"

    eventually(has_taken_over, seconds=40)
    time.sleep(1)
    assert server.names_of([1, 2]) == ["old" if sabotage else "new", "old"]
    if not sabotage:
        assert_clean(sql, cluster, tmp_path)


async def test_the_other_nodes_are_remembered_through_attempts_that_fail(cluster, dialect):
    async with RedisLink(cluster.url) as link:
        before = await link.identify()
        cluster.holder.kill()
        eventually(lambda: cluster.replica.client.info()["role"] == "master", seconds=30)
        await link.reconnect()
        await link.reconnect()  # with no map fetched in between

        await asyncio.sleep(1)  # for the news to reach every node
        assert await link.identify() != before
