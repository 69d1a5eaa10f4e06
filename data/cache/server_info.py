"""Telling from a server's INFO, or from its refusals, whether shopql can use it."""

from redis.exceptions import AuthenticationError, NoPermissionError, RedisError

from shopql.data.util.logs import one_line

_IS_A_CLUSTER = (
    "the server is part of a cluster, so its URL must begin redis+cluster:// "
    "or, for TLS, rediss+cluster://"
)
# Words in the server's refusal of a new connection, each with what shopql says instead.
_LASTING_REFUSALS = {
    "Cluster mode is not enabled": "the server is no cluster, so its URL must not have +cluster",
    "SELECT is not allowed in cluster mode": f"{_IS_A_CLUSTER}, and name no database",
    "DB index is out of range": "the server has no database of the number in the URL",
    "hash to the same slot": (
        "the database is split into shards behind one address, so no script can span its keys, "
        "and a shard that fell back to an old copy would go unnoticed; use a database that is "
        "not clustered, or one with the OSS Cluster API and a redis+cluster:// URL"
    ),
}


class WrongServer(RedisError):
    """The server answers, but waiting will not make it usable by this URL."""


def why_unusable(error: Exception) -> str | None:
    """Why the server will never do, if that is what an error in connecting to it shows."""
    for each in (error, error.__cause__):  # a cluster's client wraps the error that it met
        if isinstance(each, WrongServer):
            return str(each)
        if isinstance(each, AuthenticationError):
            return f"it rejects the user or password in the URL ({one_line(each)})"
        if isinstance(each, NoPermissionError):
            return f"the user's ACL lacks something that shopql needs ({one_line(each)})"
    return next((why for words, why in _LASTING_REFUSALS.items() if words in str(error)), None)


def run_id_in(info: bytes, *, expects_cluster: bool) -> bytes:
    """The run id in a reply to INFO: a name that Redis picks anew whenever it starts."""
    fields = dict(line.partition(b":")[::2] for line in info.splitlines())
    mode = fields.get(b"redis_mode") or fields.get(b"server_mode")  # the second is Valkey's
    if mode == b"sentinel":
        raise WrongServer(
            "the server is a Sentinel, so its URL must be like redis+sentinel://host:26379/NAME"
        )
    if mode == b"cluster" and not expects_cluster:
        raise WrongServer(_IS_A_CLUSTER)
    if not fields.get(b"run_id"):
        raise WrongServer(
            "the server's INFO has no run_id, without which a restart from an old snapshot "
            "would go unnoticed and stale shops be served; use Redis or Valkey"
        )
    return fields[b"run_id"]
