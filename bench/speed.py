"""shopql against Bun, Mercurius, GraphQL Yoga, Apollo Server and plain Strawberry."""

import argparse
import time
from contextlib import ExitStack, nullcontext
from pathlib import Path
from statistics import median

import harness
import workloads
from chart import rate_chart

from support.databases import sqlite_database
from support.redis_server import RedisServer

PEERS = {
    "Bun": "bun.js --shared",
    "Bun, loader each": "bun.js",
    "Mercurius": "mercurius.js",
    "Yoga": "yoga.js",
    "Apollo Server": "apollo.js",
    "Strawberry": "plain_strawberry.py",
}
USUAL_PEERS = ["Bun", "Bun, loader each", "Mercurius"]
WARM_UP_SECONDS = 5
CHARTED = ("one", "many", "batch", "screen", "large")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", default=list(workloads.WORKLOADS))
    parser.add_argument("--peers", nargs="+", default=USUAL_PEERS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=2)
    parser.add_argument("--soak", type=int, default=1_000_000, help="requests, to watch memory")
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    args = parser.parse_args()

    harness.use_load_core()
    with harness.scratch() as directory, ExitStack() as stack:
        database = sqlite_database(directory).url
        harness.load_shops(directory, database, range(1, workloads.COLD.stop))
        redis = stack.enter_context(RedisServer(directory / "redis"))
        servers = {"shopql": harness.pinned_shopql(directory, database, redis.url)}
        peers = dict.fromkeys(["Bun", *args.peers, "Strawberry"])
        servers |= {n: harness.Peer(PEERS[n], directory, database, redis.url) for n in peers}
        for server in servers.values():
            stack.enter_context(server)
        harness.warm_up(servers["shopql"], redis, [*workloads.SENTINELS, *workloads.LARGE])
        # A warm-up round is too short to bring 100,000 shops into memory, so this does.
        harness.read_each(servers["shopql"], workloads.LARGE)

        rates = {}
        for name in args.workloads:
            rates[name] = compare(name, servers, redis, directory, args)
        if args.soak:
            soak(servers["shopql"], directory, args.soak)
        if args.chart:
            titled = {workloads.WORKLOADS[name].title: rates[name] for name in CHARTED}
            args.chart.write_text(rate_chart(titled))


def compare(name, servers, redis, directory, args):
    workload = workloads.WORKLOADS[name]
    everyone = servers.values()
    if workload.against == "Strawberry":
        servers = {each: servers[each] for each in ("shopql", "Strawberry")}
    elif name not in CHARTED:
        servers = {n: each for n, each in servers.items() if n.startswith(("shopql", "Bun"))}
    else:
        servers = {n: each for n, each in servers.items() if n != "Strawberry"}
    for _ in range(20):
        body = workload.body()
        first, *others = (harness.post(server, body) for server in servers.values())
        assert "errors" not in str(first), first
        assert all(other == first for other in others), (first, others)

    def run_round(seconds):
        bodies = (workload.body() for _ in range(workload.bodies))
        file = harness.write_bodies(directory / "bodies", bodies)
        runs = {}
        for each, server in servers.items():
            if name == "cold":
                redis.client.delete(*(f"cache:shop:{i}" for i in workloads.COLD))
            # The peers have no SQL, so they are spared the writes and find every shop cached.
            writes = workload.with_writes and each == "shopql"
            writer = (
                harness.writing(directory / "shops.db", workloads.WARM) if writes else nullcontext()
            )
            with harness.alone(server, everyone), writer:
                run = harness.finish_wrk(harness.start_wrk(server, file, seconds))
            if writes:
                time.sleep(0.5)  # for the last of them to be invalidated
                harness.warm_up(server, redis, workloads.WARM)
            assert workload.against == "Bun" or run["requests"] < workload.bodies
            harness.post(server, workloads.one())  # lets it finish what wrk left behind
            runs[each] = run | {"megabytes": harness.megabytes(server)}
        return runs

    run_round(WARM_UP_SECONDS)
    rounds = harness.calmest(args.rounds, lambda: run_round(args.seconds))

    def middle(each, figure):
        return median(runs[each][figure] for runs in rounds)

    rates = {each: middle(each, "rate") for each in servers}
    harness.print_table(
        [workload.title, "requests/s", f"against {workload.against}", "p99, ms", "memory, MB"],
        [
            [
                each,
                f"{rate:,.0f}",
                f"{rate / rates[workload.against]:.2f}",
                f"{middle(each, 'p99_ms'):,.1f}",
                f"{middle(each, 'megabytes'):.0f}",
            ]
            for each, rate in rates.items()
        ],
    )
    return rates


def soak(shopql, directory, requests):
    file = harness.write_bodies(directory / "bodies", (workloads.one() for _ in range(50_000)))
    rows, sent = [[0, f"{harness.megabytes(shopql):.1f}"]], 0
    while sent < requests:
        sent += harness.finish_wrk(harness.start_wrk(shopql, file, 10))["requests"]
        rows.append([f"{sent:,}", f"{harness.megabytes(shopql):.1f}"])
    harness.print_table(["further requests to shopql", "memory, MB"], rows)


if __name__ == "__main__":
    main()
