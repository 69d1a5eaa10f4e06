"""A million random reads and writes over three worker processes, checked for stale reads."""

import argparse
import json
import threading
import time
from contextlib import ExitStack
from http.client import HTTPConnection

import harness

from support.databases import SERVERS, sqlite_database
from support.disturbances import ALL, disturbing
from support.history import run_history
from support.redis_server import RedisServer
from support.shopql_server import TOKEN, ShopqlServer, run_shopql


class QuickClient(ShopqlServer):
    """httpx would take longer over a request than the servers do."""

    def __init__(self, *arguments, **settings):
        super().__init__(*arguments, **settings)
        self._own = threading.local()

    def ask(self, query, **variables):
        if not hasattr(self._own, "connection"):
            self._own.connection = HTTPConnection("127.0.0.1", self.port)
        headers = {"content-type": "application/json", "authorization": f"Bearer {TOKEN}"}
        body = json.dumps({"query": query, "variables": variables}).encode()
        self._own.connection.request("POST", "/graphql", body, headers)
        return json.load(self._own.connection.getresponse())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operations", type=int, default=1_000_000)
    parser.add_argument("--dialect", choices=["sqlite", *SERVERS], default="postgresql")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()

    with harness.scratch() as directory, ExitStack() as stack:
        if args.dialect == "sqlite":
            sql = sqlite_database(directory)
        else:
            sql = stack.enter_context(SERVERS[args.dialect]()).new_database()
        redis = stack.enter_context(RedisServer(directory / "redis"))
        settings = {"database_url": sql.url, "redis_url": redis.url}
        run_shopql(directory, "migrate", **settings)
        servers = [
            stack.enter_context(QuickClient(directory, "--workers", count, **settings))
            for count in (1, 2)
        ]
        begun = time.perf_counter()
        with disturbing(ALL, servers, [redis], args.seed, pause=2) as done:
            outcome = run_history(servers, args.operations, args.seed, write_share=0.05)
        seconds = time.perf_counter() - begun
        hits = sum(server.metric("shopql_memory_hits_total") for server in servers)
    figures = [outcome.reads, outcome.writes, hits, len(done), outcome.stale, seconds]
    harness.print_table(
        [
            "database",
            "reads of 3 shops",
            "writes",
            "shops read from memory",
            "disturbances",
            "stale reads",
            "seconds",
        ],
        [[args.dialect, *(f"{figure:,.0f}" for figure in figures)]],
    )
    raise SystemExit(bool(outcome.stale))


if __name__ == "__main__":
    main()
