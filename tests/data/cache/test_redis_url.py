import contextlib
import inspect

import pytest
from redis.asyncio import RedisCluster
from redis.asyncio.connection import (
    URL_QUERY_ARGUMENT_PARSERS,
    AbstractConnection,
    Connection,
    SSLConnection,
)

from shopql.data.cache.link import CacheUnavailable, RedisLink
from shopql.data.cache.redis_url import parse_redis_url


def test_a_sentinel_url():
    url = parse_redis_url("redis+sentinel://me:a%40b@one,[::1]:7,two:8/my%20shops/3")
    assert url.sentinels == [("one", 26379), ("::1", 7), ("two", 8)]
    assert url.master_name == "my shops"
    assert url.options == {"username": "me", "password": "a@b", "db": 3}


def test_the_option_db_overrides_the_path():
    assert parse_redis_url("redis://host/1?db=2").options == {"host": "host", "db": 2}


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("redis+sentinel://:hush@host", "the master's name"),
        ("redis+sentinel://:hush@host,/shops", "each Sentinel's host"),
        ("redis+sentinel://host:hush/shops", "a valid URL"),
        ("redis+sentinel://host/shops/hush", "database is a number"),
        ("redis://:hush@one,two", "one host"),
        ("redis://:12?hush@host", "percent-encoded"),
        ("redis://:12#hush@host", "percent-encoded"),
        ("redis://:hush\udcff@host", "a valid URL"),
        ("redis://host?colour=hush", "option colour"),
        ("redis://host?sentinel_password=hush", "option sentinel_password"),
        ("redis://host?db=hush", "value for db"),
        ("redis://host?ssl=true", "rediss://"),
        ("redis://host?ssl_ca_certs=hush", "rediss://"),
        ("rediss://host?ssl_ca_certs=hush", "No such file"),
        ("rediss://host?ssl_cert_reqs=hush", "wrong value"),
        ("unix+cluster:///hush", "must be a redis://"),
        ("unix://", "unix:///path"),
    ],
)
def test_a_bad_url_is_explained_and_not_quoted(url, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        parse_redis_url(url)
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize("scheme", ["redis", "rediss", "redis+cluster", "rediss+cluster"])
async def test_each_option_of_redis_py_is_refused_or_gives_a_working_link(redis_server, scheme):
    names = set(URL_QUERY_ARGUMENT_PARSERS)
    for kind in (AbstractConnection, Connection, SSLConnection, RedisCluster):
        names |= set(inspect.signature(kind.__init__).parameters)
    # Only plain Redis gets as far as talking to the server. The others find its port closed.
    if scheme != "redis":
        redis_server.kill()
    accepted = 0
    for option in (f"{name}={value}" for name in sorted(names) for value in ("1", "none")):
        url = f"{scheme}://127.0.0.1:{redis_server.port}?{option}"
        try:
            parse_redis_url(url)
        except ValueError as refusal:
            assert str(refusal).startswith("must be"), option
            continue
        accepted += 1
        async with RedisLink(url) as link:
            with contextlib.suppress(CacheUnavailable):
                await link.identify()
                assert await link.run("ECHO", "茶") == "茶".encode(), option
    assert accepted > 30
