"""What a server's INFO says about whether shopql can use it."""

from redis.exceptions import RedisError


class WrongServer(RedisError):
    """The server answers, but waiting will not make it usable by this URL."""


def run_id_in(info: bytes, *, expects_cluster: bool) -> bytes:
    """The run id in a reply to INFO: a name that Redis picks anew whenever it starts."""
    fields = dict(line.partition(b":")[::2] for line in info.splitlines())
    mode = fields.get(b"redis_mode") or fields.get(b"server_mode")  # the second is Valkey's
    if mode == b"sentinel":
        raise WrongServer(
            "the server is a Sentinel, so its URL must be like redis+sentinel://host:26379/NAME"
        )
    if mode == b"cluster" and not expects_cluster:
        raise WrongServer(
            "the server is part of a cluster, so its URL must begin redis+cluster:// "
            "or, for TLS, rediss+cluster://"
        )
    if not fields.get(b"run_id"):
        raise WrongServer(
            "the server's INFO has no run_id, without which a restart from an old snapshot "
            "would go unnoticed and stale shops be served; use Redis or Valkey"
        )
    return fields[b"run_id"]
