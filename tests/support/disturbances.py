"""What may happen to Redis and the workers while a history runs. None may make a read stale."""

import contextlib
import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import redis

# It writes the value that is there already, in one step, so that this SET is itself never late.
_SET_AGAIN = """
local value = redis.call('GET', KEYS[1])
if value then redis.call('SET', KEYS[1], value, 'EX', 600) end
"""


def freeze_a_worker(rng, servers, _):
    server = rng.choice(servers)
    server.pause()
    time.sleep(rng.choice([0.005, 0.02, 0.2]))
    server.resume()


def cut_a_tracking_connection(rng, _, node):
    if tracked := [each["id"] for each in node.client.client_list() if "t" in each["flags"]]:
        node.client.client_kill_filter(_id=rng.choice(tracked))


def flush(_, __, node):
    node.client.flushall()


def evict(_, __, node):
    node.client.config_set("maxmemory-policy", "volatile-random")
    node.client.config_set("maxmemory", node.client.info("memory")["used_memory"] - 5000)
    node.client.config_set("maxmemory", 0)


def restart_from_a_snapshot(_, __, node):
    node.client.save()
    time.sleep(0.2)  # in which the snapshot grows stale
    node.kill()
    node.start()


def set_or_delete_as_another_service(rng, _, node):
    for key in node.client.keys("cache:shop:*"):
        if rng.random() < 0.5:
            node.client.delete(key)
        else:
            node.client.eval(_SET_AGAIN, 1, key)


GENTLE = [freeze_a_worker, cut_a_tracking_connection, flush, set_or_delete_as_another_service]
ALL = [*GENTLE, evict, restart_from_a_snapshot]


@contextlib.contextmanager
def disturbing(disturbances, servers, nodes, seed, pause=0.25):
    """Goes through `disturbances` again and again, and gives the list of those that were done."""
    rng, done, stop = random.Random(seed), [], threading.Event()

    def disturb():
        for disturbance in itertools.cycle(disturbances):
            if stop.wait(pause):
                return
            with contextlib.suppress(redis.ResponseError):  # a key's slot may have moved
                disturbance(rng, servers, rng.choice(nodes))
                done.append(disturbance)

    with ThreadPoolExecutor() as pool:
        disturber = pool.submit(disturb)
        try:
            yield done
        finally:
            stop.set()
    disturber.result()  # which raises what ended it early
