"""Reading a Redis URL. No error quotes it, since it may hold a password."""

import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from redis.asyncio.connection import parse_url
from redis.exceptions import RedisError

from shopql.data.cache import redis_internals

Address = tuple[str, int]

SENTINEL_PORT = 26379

_SCHEME = re.compile(r"unix|rediss?(\+cluster|\+sentinel)?")
_OPTIONS = {"db", "username", "password", "client_name"}
_TCP_OPTIONS = {"socket_keepalive"}
_SENTINEL_OPTIONS = {"sentinel_username", "sentinel_password"}
_TLS_OPTIONS = {
    *("ssl_ca_certs", "ssl_ca_data", "ssl_ca_path", "ssl_certfile", "ssl_keyfile", "ssl_password"),
    *("ssl_cert_reqs", "ssl_check_hostname", "ssl_ciphers", "ssl_min_version"),
    *("ssl_include_verify_flags", "ssl_exclude_verify_flags"),
}
# shopql decides these itself. They are accepted so that a URL can be shared with other programs.
_IGNORED_OPTIONS = {
    *("timeout", "socket_timeout", "socket_connect_timeout", "health_check_interval"),
    *("retry_on_timeout", "retry_on_error", "max_connections", "socket_read_size"),
    *("protocol", "legacy_responses", "decode_responses", "encoding", "encoding_errors"),
    *("lib_name", "lib_version"),
}


@dataclass(frozen=True, repr=False)
class RedisUrl:
    options: dict[str, Any]
    """For redis-py's connections. With Sentinels they lack the host and port."""
    is_cluster: bool = False
    sentinels: list[Address] = field(default_factory=list)
    master_name: str = ""
    sentinel_login: dict[str, str] = field(default_factory=dict)


class _Invalid(ValueError):
    """Its message is shopql's own. A library's may quote the URL."""


def parse_redis_url(url: str) -> RedisUrl:
    """Raises a ValueError whose message goes after the name of the setting."""
    try:
        parsed = _parse(url)
    except _Invalid:
        raise
    except ValueError:
        raise ValueError(
            "must be a valid URL, with any of / ? # @ in its password percent-encoded"
        ) from None
    try:
        redis_internals.load_tls_options(parsed.options)
    except (OSError, ValueError, TypeError, OverflowError, RedisError) as error:
        reason = error.strerror if isinstance(error, OSError) else None
        raise ValueError(
            f"must be a URL whose ssl_ options can be used: {reason or 'a missing or wrong value'}"
        ) from None
    return parsed


def _parse(url: str) -> RedisUrl:
    url.encode()  # which fails if the environment held bytes that are not text
    scheme, separator, rest = url.partition("://")
    if not (separator and _SCHEME.fullmatch(scheme.lower())):
        raise _Invalid(
            "must be a redis://, rediss://, unix://, redis+cluster:// or redis+sentinel:// URL"
        )
    scheme, _, kind = scheme.lower().partition("+")

    # The hosts are cut out by hand, because urlsplit refuses a list that has IPv6 addresses.
    authority = re.split("[/?#]", rest)[0]
    login, at, hosts = authority.rpartition("@")
    tail = urlsplit(f"//host{rest.removeprefix(authority)}")
    if "@" in tail.fragment or (scheme != "unix" and "@" in tail.path):
        raise ValueError  # a / or # in the password has cut the host short
    path, sentinels, master_name = tail.path, [], ""
    if kind == "sentinel":
        sentinels = [_sentinel_address(host) for host in hosts.split(",")]
        master_name, _, database = path.removeprefix("/").partition("/")
        if not master_name:
            raise _Invalid("must be like redis+sentinel://host:26379/NAME, with the master's name")
        hosts, path = "", f"/{database}"
    elif "," in hosts:
        raise _Invalid("must be a URL with one host, unless it begins redis+sentinel://")
    if scheme == "unix" and not path:
        raise _Invalid("must be like unix:///path/to/redis.sock")
    if scheme != "unix" and not re.fullmatch(r"/?[0-9]*/?", path):
        raise _Invalid("must be a URL whose database is a number, as in redis://host/0")

    query = urlencode(_usable_options(tail.query, scheme, kind))
    options: dict[str, Any] = dict(parse_url(f"{scheme}://{login}{at}{hosts}{path}?{query}"))
    if kind == "cluster" and options.pop("db", 0):
        raise _Invalid("must be a host and port for a cluster, which has only database 0")
    sentinel_login = {
        name.removeprefix("sentinel_"): options.pop(name)
        for name in _SENTINEL_OPTIONS & set(options)
    }
    return RedisUrl(options, kind == "cluster", sentinels, unquote(master_name), sentinel_login)


def _usable_options(query: str, scheme: str, kind: str) -> dict[str, str]:
    allowed = _OPTIONS | (_TCP_OPTIONS if scheme != "unix" else set())
    allowed |= _TLS_OPTIONS if scheme == "rediss" else set()
    allowed |= _SENTINEL_OPTIONS if kind == "sentinel" else set()
    options = {}
    for name, value in parse_qsl(query, keep_blank_values=True):
        if name in allowed:
            try:
                parse_url(f"redis://?{urlencode({name: value})}")
            except ValueError:
                raise _Invalid(f"must be a URL with a valid value for {name}") from None
            options[name] = value
        elif name in _TLS_OPTIONS or name == "ssl":
            raise _Invalid(f"must be a rediss:// URL for TLS, and cannot have {name} as it is")
        elif name not in _IGNORED_OPTIONS:
            if "@" in query or not re.fullmatch(r"[\w.-]{1,40}", name):
                raise ValueError  # what looks like an option may be the end of a password
            raise _Invalid(f"must be a URL without the option {name}, which does not apply")
    return options


def _sentinel_address(text: str) -> Address:
    address = urlsplit(f"//{text}")
    if not address.hostname:
        raise _Invalid("must be like redis+sentinel://host:26379/NAME, with each Sentinel's host")
    return address.hostname, address.port or SENTINEL_PORT
