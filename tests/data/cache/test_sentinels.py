"""A real master, its replica and real Sentinels."""

import asyncio
import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from shopql.data.cache.link import CacheUnavailable, RedisLink
from shopql.data.errors import ShopqlError
from support import faults
from support.acl import add_documented_user
from support.clock import ManualClock
from support.history import run_history
from support.processes import eventually, free_port
from support.redis_server import RedisServer, SentinelServer, tls_options
from support.shopql_server import run_shopql

on_sqlite = pytest.mark.parametrize("dialect", ["sqlite"])


class Group:
    def __init__(self, stack, directory):
        def start(name, *options):
            options = ("--repl-diskless-sync-delay", 0, *options)
            return stack.enter_context(RedisServer(directory / name, *options))

        self.master = start("master")
        self.replica = start("replica", "--replicaof", "127.0.0.1", self.master.port)
        eventually(lambda: self.replica.client.info()["master_link_status"] == "up")
        for node in (self.master, self.replica):
            add_documented_user(node, "A database other than 0")
        self.sentinel = stack.enter_context(SentinelServer(directory / "s", self.master.port))
        eventually(lambda: self.sentinel.has_a_replica_to_promote())
        # Nothing listens at the first address.
        hosts = f"127.0.0.1:{free_port()},127.0.0.1:{self.sentinel.port}"
        self.url = f"redis+sentinel://shopql:hush@{hosts}/shops/2"


@pytest.fixture
def group(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Group(stack, tmp_path)


def tracking_connections(node):
    return sum("t" in each["flags"] for each in node.client.client_list())


@on_sqlite
@pytest.mark.parametrize("old_master", ["is killed", "lives on"])
def test_nothing_is_stale_during_a_failover_under_writes_or_after(
    sql, worker, group, tmp_path, old_master
):
    servers = [worker(faults.no_mending, redis_url=group.url) for _ in range(2)]
    sql.add_shops([100, 101])
    eventually(lambda: servers[0].name_of(100) and tracking_connections(group.master) == 2)
    servers[0].rename(100, "cached")
    assert servers[0].name_of(100) == "cached"
    group.master.client.execute_command("WAIT", 1, 5000)
    eventually(lambda: group.replica.client.info()["db2"]["keys"] >= 2)
    # The replica keeps this shop, and never hears that it has changed.
    group.replica.client.config_set("masterauth", "cuts it off")
    group.master.client.client_kill_filter(_type="replica")
    servers[0].rename(100, "changed")

    def write_and_read():
        """Writes go on through the whole failover, however soon the history ends."""
        servers.reverse()
        name = str(time.monotonic())
        servers[0].rename(101, name)
        assert [server.name_of(101) for server in servers] == [name, name]
        return True

    def has_failed_over():
        return group.sentinel.master_port() == group.replica.port

    with ThreadPoolExecutor() as pool:
        history = pool.submit(run_history, list(servers), operations=400, seed=5)
        write_and_read()
        if old_master == "is killed":
            group.master.kill()
        else:
            group.sentinel.client.execute_command("SENTINEL", "FAILOVER", "shops")
        eventually(lambda: write_and_read() and has_failed_over(), seconds=30)
        if old_master == "lives on":
            eventually(lambda: not tracking_connections(group.master), seconds=3)
            assert group.master.client.info()["role"] == "master"  # as far as it knows
        eventually(lambda: write_and_read() and tracking_connections(group.replica) == 2, 30)
        assert history.result().stale == 0

    for server in servers:
        eventually(lambda s=server: s.health()["status"] == "ok")
        assert server.name_of(100) == "changed"
        assert "Traceback" not in server.log
    check = run_shopql(tmp_path, "check", database_url=sql.url, redis_url=group.url)
    assert (check.returncode, check.stderr) == (0, ""), check.stdout
    assert group.replica.client.acl_log() == []


@pytest.fixture
def two_masters(tmp_path):
    """Two servers that both call themselves master, and two Sentinels that name the first."""
    with contextlib.ExitStack() as stack:
        masters = [stack.enter_context(RedisServer(tmp_path / name)) for name in "ab"]
        # With a quorum of 9 they never fail over by themselves.
        sentinels = [
            stack.enter_context(SentinelServer(tmp_path / name, masters[0].port, quorum=9))
            for name in "cd"
        ]
        hosts = ",".join(f"127.0.0.1:{each.port}" for each in sentinels)
        yield masters, sentinels, f"redis+sentinel://{hosts}/shops"


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr("shopql.data.cache.sentinels.time", clock := ManualClock())
    return clock


async def test_a_new_master_is_used_a_second_after_the_sentinels_agree(two_masters, clock):
    (old, new), sentinels, url = two_masters
    async with RedisLink(url) as link:
        with pytest.raises(CacheUnavailable, match="named the master yet"):
            await link.run("PING")
        assert await link.identify() == old.client.info()["run_id"]
        starting = asyncio.create_task(link.outlast_earlier_master())
        await asyncio.sleep(0.01)
        assert not starting.done()

        sentinels[1].monitor(new.port)
        with pytest.raises(CacheUnavailable, match="different masters"):
            await link.identify()
        sentinels[0].monitor(new.port)
        for seconds in (0.9, 0.11):
            with pytest.raises(CacheUnavailable, match="taking over"):
                await link.identify()
            clock.advance(seconds)
        assert await link.identify() == new.client.info()["run_id"]
        await asyncio.wait_for(starting, 5)

        new.client.replicaof("127.0.0.1", old.port)
        with pytest.raises(CacheUnavailable, match="has become a replica"):
            await link.identify()


async def test_a_silent_sentinel_is_waited_for_once_but_one_must_answer(two_masters, clock):
    _, sentinels, url = two_masters
    async with RedisLink(url) as link:
        sentinels[0].pause()
        await link.identify()
        begun = time.monotonic()
        for _ in range(10):
            await link.identify()
        assert time.monotonic() - begun < 4  # ten waits would take 5 s
        sentinels[0].resume()
        sentinels[1].kill()
        with pytest.raises(CacheUnavailable, match="no Sentinel names the master"):
            await link.identify()
        assert await link.identify()


async def test_a_url_of_the_wrong_kind_or_name_is_refused(two_masters):
    [master, _], [sentinel, _], url = two_masters
    for wrong, advice in [
        (url.replace("/shops", "/other"), "no master by the name"),
        (sentinel.url, r"must be like redis\+sentinel://"),
        (f"redis+sentinel://127.0.0.1:{master.port}/shops", "no Sentinel"),
    ]:
        async with RedisLink(wrong) as link:
            with pytest.raises(ShopqlError, match=advice):
                await link.refuse_wrong_server()


@pytest.mark.parametrize("password", ["hush", "other"])
async def test_tls_and_a_sentinel_with_a_password(need, tmp_path, password):
    master_port, sentinel_port = free_port(), free_port()
    certificate, tls = tls_options(need("openssl"), tmp_path)
    master = RedisServer(
        tmp_path / "m", *tls, "--tls-port", master_port, "--requirepass", "hush", password="hush"
    )
    options = [*tls, "--tls-port", sentinel_port, "--requirepass", password]
    with master, SentinelServer(tmp_path / "s", master_port, *options, password=password):
        url = f"rediss+sentinel://:hush@127.0.0.1:{sentinel_port}/shops?"
        url += "" if password == "hush" else f"sentinel_password={password}&"
        async with RedisLink(f"{url}ssl_ca_certs={certificate}") as link:
            assert await link.identify() == master.client.info()["run_id"]
        async with RedisLink(f"{url}ssl_ca_certs={certificate}".replace(password, "guess")) as link:
            with pytest.raises(ShopqlError, match="Sentinels reject the login"):
                await link.refuse_wrong_server()
        async with RedisLink(url) as link:
            with pytest.raises(CacheUnavailable, match="certificate verify failed"):
                await link.identify()
