"""Copies in memory, against the last release."""

import argparse
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import harness
import workloads
from release import RELEASE, add_release_flag, install_release

from support.processes import eventually
from support.redis_server import RedisServer
from support.shopql_server import SHOPQL, ShopqlServer

MILLION = range(1, 1_000_001)
COLD = range(MILLION.stop, MILLION.stop + 100_000)


@dataclass
class Setup:
    """A server with a database and a Redis of its own."""

    server: ShopqlServer
    redis: RedisServer
    file: Path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_release_flag(parser)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=3)
    args = parser.parse_args()

    with harness.scratch() as directory, ExitStack() as stack:
        release = args.release or install_release(directory)
        shops = harness.write_shops(directory / "shops.csv", range(1, COLD.stop))
        files = [directory / "now.db", directory / "release.db"]
        subprocess.run(
            [release, "import", shops, f"--database-url=sqlite:///{files[1]}"], check=True
        )
        shutil.copy(files[1], files[0])

        harness.use_load_core()
        setups = []
        for program, file in zip((SHOPQL, release), files, strict=True):
            redis = stack.enter_context(RedisServer(directory / file.stem))
            server = harness.pinned_shopql(
                directory, f"sqlite:///{file}", redis.url, shopql=program
            )
            setups.append(Setup(stack.enter_context(server), redis, file))
        with ThreadPoolExecutor() as pool:
            ids = [*workloads.SENTINELS, *MILLION]
            list(pool.map(lambda each: harness.warm_up(each.server, each.redis, ids), setups))
        for each in setups:  # an index that was still being built would share the core
            eventually(lambda s=each.server: s.http.get("/readyz").is_success, seconds=300)

        def row(title, body, count, **options):
            bodies = harness.write_bodies(directory / "bodies", (body() for _ in range(count)))
            return [title, *compare(setups, bodies, args, **options)]

        cold_ids = iter(COLD)
        rows = [
            row("A cold cache", lambda: workloads.one(next(cold_ids)), len(COLD), cold=True),
            row("100 ids among a million", lambda: hundred_among(MILLION), 10_000),
            row("One shop", workloads.one, 50_000),
            row("One shop, with writes", workloads.one, 50_000, writes=True),
            row("100 ids", lambda: hundred_among(workloads.WARM), 5000),
            row("100 ids, with writes", lambda: hundred_among(workloads.WARM), 5000, writes=True),
        ]
        theirs = f"{RELEASE}'s"
        header = ["workload", "requests/s", theirs, "ratio", "Redis commands/s", theirs]
        harness.print_table(header, rows)
        scan(setups[0].server)


def hundred_among(ids):
    return workloads.many(workloads.pick(100, ids))


def compare(setups, bodies, args, cold=False, writes=False):
    runs = [[], []]
    for _ in range(1 + args.rounds):
        for setup, results in zip(setups, runs, strict=True):
            if cold:
                setup.redis.client.delete(*(f"cache:shop:{i}" for i in COLD))
            writer = harness.writing(setup.file, workloads.WARM) if writes else nullcontext()
            with harness.alone(setup.server, [each.server for each in setups]), writer:
                before = commands(setup.redis)
                run = harness.finish_wrk(harness.start_wrk(setup.server, bodies, args.seconds))
            assert not cold or run["requests"] < len(COLD)
            results.append((run["rate"], (commands(setup.redis) - before) / run["seconds"]))
            harness.post(setup.server, workloads.one())  # lets it finish what wrk left behind
    # The first round is the warm-up.
    (rate, used), (old_rate, old_used) = (map(median, zip(*r[1:], strict=True)) for r in runs)
    ratio = f"{rate / old_rate:.2f}"
    return f"{rate:,.0f}", f"{old_rate:,.0f}", ratio, f"{used:,.0f}", f"{old_used:,.0f}"


def commands(redis):
    """As Redis counts them, which includes the calls within scripts."""
    return redis.client.info("stats")["total_commands_processed"]


def scan(server):
    """Whether a hot set is still in memory after each of a million other shops is read once."""

    def read(ids):
        before = server.metric("shopql_memory_hits_total")
        harness.read_each(server, ids)
        return (server.metric("shopql_memory_hits_total") - before) / len(ids)

    for _ in range(3):
        read(workloads.WARM)
    begun = time.monotonic()
    read(MILLION[len(workloads.WARM) :])
    seconds = time.monotonic() - begun
    row = [f"{seconds:.0f}", f"{read(workloads.WARM):.0%}", f"{harness.peak_megabytes(server):.0f}"]
    harness.print_table(["scan, seconds", "hot set still in memory", "peak memory, MB"], [row])


if __name__ == "__main__":
    main()
