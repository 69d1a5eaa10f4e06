"""Telling from a server's INFO, or from its refusals, whether shopql can use it."""

from redis.exceptions import RedisError

_IS_A_CLUSTER = (
    "the server is part of a cluster, so its URL must begin redis+cluster:// "
    "or, for TLS, rediss+cluster://"
)
# These end a connection before INFO is asked. Each is given with what shopql says instead.
_LASTING_REFUSALS = {
    "Cluster mode is not enabled": "the server is no cluster, so its URL must not have +cluster",
    "SELECT is not allowed in cluster mode": f"{_IS_A_CLUSTER}, and name no database",
    "DB index is out of range": "the server has no database of the number in the URL",
}


class WrongServer(RedisError):
    """The server answers, but waiting will not make it usable by this URL."""


def why_unusable(error: Exception) -> str | None:
    """Why the server will never do, if that is what an error in connecting to it shows."""
    for each in (error, error.__cause__):  # a cluster's client wraps the error that it met
        if isinstance(each, WrongServer):
            return str(each)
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
