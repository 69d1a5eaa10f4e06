"""What four greedy clients cost a bystander who reads one cached shop, and the worker's memory.

Each row has a new worker, which may open 1,024 files, and whose memory is first filled with copies
of shops. It then builds its search index anew, as that work shares its one core at the worst time.
Name rows by number to run only those.
"""

import argparse
import itertools
import json
import multiprocessing
import selectors
import socket
import sqlite3
import time
from collections import deque
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection, HTTPException

import harness

from shopql.data.cache.shop_cache import CacheSettings
from shopql.data.sql.log.changelog import REBUILD_INDEXES
from support.databases import sqlite_database
from support.processes import eventually
from support.redis_server import RedisServer
from support.shopql_server import SHOPQL, ShopqlServer

CLIENTS = 4
OPEN_FILES = 1024
GIVE_UP_AT_MB = 1500  # so that a worker without guards does not take the machine down with it
PATIENCE_SECONDS = 10
PAUSE_SECONDS = 0.005
SHOPS = range(1, 140_001)
LARGE_SHOPS = range(200_001, 200_301)
WIDE_SHOPS = range(300_001, 310_001)
JSON = {"content-type": "application/json"}
CACHED_READ = json.dumps({"query": "{ shop(id: 1) { id name } }"})
HEAD = b"POST /graphql HTTP/1.1\r\nhost: shopql\r\ncontent-type: application/json\r\n"


def aliases(count, field, prefix="a"):
    return " ".join(f"{prefix}{n}: {field}" for n in range(count))


def of_shops(ids, selection):
    query = f"query($i: [ID!]!) {{ shops(ids: $i) {{ {selection} }} }}"
    return json.dumps({"query": query, "variables": {"i": list(ids)}})


def as_request(body):
    return HEAD + b"content-length: %d\r\n\r\n%s" % (len(body), body.encode())


def connect(port):
    return socket.create_connection(("127.0.0.1", port))


def ask_each(port, bodies):
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        for body in bodies:
            connection.request("POST", "/graphql", body, JSON)
            connection.getresponse().read()


def repeat_introspection(port):
    query = f"{{ {aliases(600, '__schema { ...S }')} }} fragment S on __Schema {{ types {{ name"
    query += " description fields { name description args { name } type { name kind } } } }"
    ask_each(port, itertools.repeat(json.dumps({"query": query})))


def new_document():
    fields = aliases(6000, "id", prefix=f"a{time.monotonic_ns()}_")
    return json.dumps({"query": f"{{ shop(id: 1) {{ {fields} }} }}"})


def send_new_documents(port):
    ask_each(port, iter(new_document, None))


def send_long_strings(port):
    def document():
        lines = f"{time.monotonic_ns():>32}\n" * 29_000
        return json.dumps({"query": f'{{ shop(id: """{lines}""") {{ id }} }}'})

    ask_each(port, iter(document, None))


def send_new_documents_at_once(port):
    with ExitStack() as stack:
        for _ in range(150):
            stack.enter_context(connect(port)).sendall(as_request(new_document()))
        time.sleep(3600)


def ask_and_leave(port):
    """Opens a connection every few milliseconds, and closes each unread a while later."""
    request = as_request(of_shops([1] * 1000, aliases(415, "images")))
    connections = deque()
    while True:
        connections.append(connect(port))
        connections[-1].sendall(request)
        time.sleep(0.002)
        if len(connections) > 300:
            connections.popleft().close()


def pipeline(port):
    """Sends as fast as the worker takes requests, and reads so that it never has to stop."""
    requests = as_request(CACHED_READ) * 2000
    with connect(port) as connection:
        while True:
            connection.sendall(requests)
            with suppress(BlockingIOError):
                while connection.recv(2**20, socket.MSG_DONTWAIT):
                    pass


def send_trailers(port):
    body = CACHED_READ.encode()
    with connect(port) as connection:
        connection.sendall(HEAD + b"transfer-encoding: chunked\r\n\r\n")
        connection.sendall(b"%x\r\n%s\r\n0\r\n" % (len(body), body))
        for _ in range(50):
            connection.sendall(b"a: bcd\r\n" * 2**17)
        connection.sendall(b"\r\n")
        connection.recv(1000)


def leave_replies_unread(port):
    request = as_request(of_shops([1] * 1000, aliases(415, "images")))
    with ExitStack() as stack:
        for _ in range(20):
            stack.enter_context(connect(port)).sendall(request)
        time.sleep(3600)


def stall(port):
    beginnings = itertools.cycle([HEAD, as_request(CACHED_READ)[:-5]])
    with ExitStack() as stack:
        for beginning in itertools.islice(beginnings, 1050):
            with suppress(OSError):
                stack.enter_context(connect(port)).sendall(beginning)
        time.sleep(3600)


def read_large_shops(port):
    ask_each(port, itertools.repeat(of_shops(LARGE_SHOPS, "id")))


def read_many_wide_shops(port):
    starts = range(WIDE_SHOPS.start, WIDE_SHOPS.stop, 1000)
    lists = (f"a{n}: shops(ids: {list(range(n, n + 1000))}) {{ id }}" for n in starts)
    ask_each(port, itertools.repeat(json.dumps({"query": f"{{ {' '.join(lists)} }}"})))


def keep_connections_busy(port):
    """Sends the next request on each connection as soon as the last has its reply."""
    request = as_request(of_shops(SHOPS[:1000], "id name"))
    with ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        for _ in range(150):
            connection = stack.enter_context(connect(port))
            connection.sendall(request)
            selector.register(connection, selectors.EVENT_READ)
        while True:
            for key, _ in selector.select():
                received = key.fileobj.recv(2**20)
                if not received or received.endswith(b"]}}"):
                    key.fileobj.sendall(request)


ROWS = {
    "repeats a document of 600 aliased `__schema` fields": repeat_introspection,
    "sends large documents that never repeat": send_new_documents,
    "pipelines small requests": pipeline,
    "sends 50 MiB of chunked trailers": send_trailers,
    "asks for 20 replies of 59 MB and reads none": leave_replies_unread,
    "opens 1,050 connections and stalls in a head or a body": stall,
    "asks for the `id` of 300 shops of 1 MB": read_large_shops,
    "one does as in the first row, and three as in the sixth": (repeat_introspection, *[stall] * 3),
    "sends block strings of 1 MB": send_long_strings,
    "sends 150 large new documents at once, each on its own connection": send_new_documents_at_once,
    "opens 400 connections a second, asks for 59 MB on each, and leaves": ask_and_leave,
    "asks for the `id` of 10,000 shops of 16 KB": read_many_wide_shops,
    "keeps 150 connections busy with lists of 1,000 cached shops": keep_connections_busy,
}


def keep_doing(behaviour, port):
    while True:
        with suppress(OSError, HTTPException):  # a client that is dropped comes back
            behaviour(port)


def read_as_bystander(connection):
    """Whether the shop came."""
    try:
        connection.request("POST", "/graphql", CACHED_READ, JSON)
        return b'"id":"1"' in connection.getresponse().read()
    except (OSError, HTTPException):
        connection.close()
        return False


def watch(server, seconds):
    """The bystander's waits and its failures. Every other read is on a new connection."""
    waits, failures = [], 0
    end = time.monotonic() + seconds
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE_SECONDS)) as connection:
        while time.monotonic() < end and harness.peak_megabytes(server) < GIVE_UP_AT_MB:
            begun = time.perf_counter()
            failures += not read_as_bystander(connection)
            waits.append(time.perf_counter() - begun)
            if len(waits) % 2:
                connection.close()
            time.sleep(PAUSE_SECONDS)
    return sorted(waits), failures


def fill_memory(server):
    def is_full():
        if server.metric("shopql_memory_bytes") >= 0.97 * CacheSettings.memory_bytes:
            return True
        harness.read_each(server, SHOPS)
        return False

    eventually(is_full, seconds=120)
    assert server.name_of(1)


def measure(server, database_url, behaviour, seconds):
    fill_memory(server)
    write(database_url, "INSERT INTO shopql_change (shop_id) VALUES (?)", [(REBUILD_INDEXES,)])
    behaviours = behaviour if isinstance(behaviour, tuple) else [behaviour] * CLIENTS
    clients = [
        multiprocessing.Process(target=keep_doing, args=(each, server.port), daemon=True)
        for each in behaviours
    ]
    for client in clients:
        client.start()
    waits, failures = watch(server, seconds)
    peak = harness.peak_megabytes(server)
    assert all(client.is_alive() for client in clients)
    for client in clients:
        client.kill()
        client.join()
    p99, worst = waits[len(waits) * 99 // 100], waits[-1]
    return [len(waits), failures, f"{p99 * 1000:.0f}", f"{worst * 1000:.0f}", f"{peak:.0f}"]


def add_shops(database_url, ids, size):
    rows = ((shop_id, "x" * size) for shop_id in ids)
    write(database_url, "INSERT INTO tb_shop (id, name, address) VALUES (?, 'large', ?)", rows)


def write(database_url, statement, rows):
    with closing(sqlite3.connect(database_url.removeprefix("sqlite:///"))) as database, database:
        database.executemany(statement, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=range(1, len(ROWS) + 1))
    parser.add_argument("--seconds", type=float, default=6)
    parser.add_argument("--log", action="store_true", help="print each worker's log")
    args = parser.parse_args()
    chosen = [list(ROWS.items())[number - 1] for number in args.rows]
    limit = ("prlimit", f"--nofile={OPEN_FILES}")
    program = (*limit, "taskset", "-c", harness.SERVER_CORE, SHOPQL)

    harness.use_load_core()
    with harness.scratch() as directory, RedisServer(directory / "redis") as redis:
        database = sqlite_database(directory).url
        harness.load_shops(directory, database, SHOPS)
        rows = []
        for title, behaviour in chosen:
            if behaviour is read_large_shops:
                add_shops(database, LARGE_SHOPS, 10**6)
            elif behaviour is read_many_wide_shops:
                add_shops(database, WIDE_SHOPS, 16_000)
            urls = {"database_url": database, "redis_url": redis.url}
            with ShopqlServer(directory, program=program, **urls) as server:
                rows.append([title, *measure(server, database, behaviour, args.seconds)])
                server.kill()  # it may have a backlog of work that nobody waits for
            if args.log:
                print(f"{title}:\n{server.log}")
        header = ["each of four clients", "reads", "failed", "p99, ms", "worst, ms", "peak MB"]
        harness.print_table(header, rows)


if __name__ == "__main__":
    main()
