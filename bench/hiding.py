"""Anonymous reads, with and without hidden shops, against the last commit that knew no staff."""

import argparse
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import harness
import workloads
from release import install_release

from support.databases import Sql
from support.redis_server import RedisServer
from support.shopql_server import SHOPQL, run_shopql

BEFORE_STAFF = "51dc3d4"
IDS = [*workloads.WARM, *workloads.SENTINELS]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--before", type=Path, help="that commit's shopql command, if installed")
    parser.add_argument("--workloads", nargs="+", default=["one", "many"])
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()

    with harness.scratch() as directory:
        before = args.before or install_release(directory, BEFORE_STAFF)
        old, new, hiding = (Sql(f"sqlite:///{directory}/{n}.db") for n in ("old", "new", "hiding"))
        harness.load_shops(directory, old.url, workloads.WARM)
        for name in ("new", "hiding"):
            old(f"VACUUM INTO '{directory}/{name}.db'")
        hide_the_absent_ids(directory, hiding)
        harness.use_load_core()
        cases = [(before, old), (SHOPQL, new), (SHOPQL, hiding)]
        rows = [
            *compare(directory, cases, args, "from memory"),
            *compare(directory, cases, args, "from Redis", "--memory-mb", "0"),
        ]
    harness.print_table(["", "before, requests/s", "now, as a ratio", "with a rule"], rows)


def hide_the_absent_ids(directory, sql):
    """The ids that the other catalogues lack become hidden shops, so all give the same replies."""
    sql.add_shops(workloads.SENTINELS)
    for command in ("field add draft --type bool --private", "hide --when draft"):
        result = run_shopql(directory, *command.split(), database_url=sql.url)
        assert result.returncode == 0, result.stderr
    sql(f"UPDATE tb_shop SET draft = (id >= {workloads.SENTINELS.start})")


def compare(directory, cases, args, source, *flags):
    with ExitStack() as stack:
        servers = []
        for shopql, sql in cases:
            redis = stack.enter_context(RedisServer(directory / f"{source} {len(servers)}"))
            server = harness.pinned_shopql(directory, sql.url, redis.url, *flags, shopql=shopql)
            servers.append(stack.enter_context(server))
            harness.warm_up(server, redis, IDS)
        first, *others = (harness.post(server, workloads.many(IDS[::20])) for server in servers)
        assert all(other == first for other in others)
        for workload in map(workloads.WORKLOADS.get, args.workloads):
            bodies = (workload.body() for _ in range(workload.bodies))
            file = harness.write_bodies(directory / "bodies", bodies)
            rounds = [run_round(servers, file) for _ in range(1 + args.rounds)][
                1:
            ]  # less a warm-up
            ratios = (median(rates[n] / rates[0] for rates in rounds) for n in (1, 2))
            rate = median(rates[0] for rates in rounds)
            yield [f"{workload.title}, {source}", f"{rate:,.0f}", *(f"{r:.2f}" for r in ratios)]


def run_round(servers, file):
    rates = []
    for server in servers:
        with harness.alone(server, servers):
            rates.append(harness.finish_wrk(harness.start_wrk(server, file, 1))["rate"])
    return rates


if __name__ == "__main__":
    main()
