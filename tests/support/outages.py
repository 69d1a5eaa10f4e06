"""Ways to put a server out of order. Each returns the function that mends it."""

from support.processes import free_port


def fill(redis):
    redis.client.config_set("maxmemory", 1)
    return lambda: redis.client.config_set("maxmemory", 0)


def make_read_only(redis):
    redis.client.replicaof("127.0.0.1", free_port())
    return lambda: redis.client.replicaof("NO", "ONE")


def kill(process):
    process.kill()
    return process.start


def hang(process):
    process.pause()
    return process.resume
