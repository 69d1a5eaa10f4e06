"""Reading an own field against reading `area`, and what own fields cost a read of `area`."""

import argparse
import random
from contextlib import ExitStack
from statistics import median

import harness
import workloads

from support.databases import Sql
from support.own_fields import add_fields
from support.redis_server import RedisServer

FIELDS = ("district", "seats:int", "rating:float", "wheelchair:bool")
# The own field has the same values as `area`, and goes by the same key in the reply.
FILL = "UPDATE tb_shop SET district = area, seats = sold, rating = x, wheelchair = id % 2"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=int, default=2)
    args = parser.parse_args()

    with harness.scratch() as directory:
        plain, own = (Sql(f"sqlite:///{directory}/{name}.db") for name in ("plain", "own"))
        for sql in (plain, own):
            harness.load_shops(directory, sql.url, workloads.WARM)
        add_fields(own, *FIELDS)
        own(FILL)
        harness.use_load_core()
        rows = [
            ["From memory", *compare(directory, plain, own, args)],
            ["From Redis", *compare(directory, plain, own, args, "--memory-mb", "0")],
        ]
    header = ["100 shops", "`area`, requests/s", "an own field, as a ratio"]
    harness.print_table([*header, "`area` with no own fields, as a ratio"], rows)


def compare(directory, plain, own, args, *flags):
    """Each case has a server to itself, as a shop finds the JSON that it kept last the quickest."""
    with ExitStack() as stack:
        cases = []
        for sql, field in ((own, "area"), (own, "district"), (plain, "area")):
            redis = stack.enter_context(RedisServer(directory / f"redis-{len(flags)}-{len(cases)}"))
            server = stack.enter_context(
                harness.pinned_shopql(directory, sql.url, redis.url, *flags)
            )
            harness.warm_up(server, redis, workloads.WARM)
            assert harness.post(server, body(field, [1])) == {"data": {"shops": [{"it": "示例区"}]}}
            cases.append((server, bodies(directory, field), []))

        for _ in range(1 + args.rounds):
            for server, file, rates in cases:
                with harness.alone(server, [each for each, _, _ in cases]):
                    wrk = harness.start_wrk(server, file, args.seconds)
                    rates.append(harness.finish_wrk(wrk)["rate"])
    area, *others = (rates[1:] for _, _, rates in cases)  # the first round is the warm-up
    ratios = (median(a / b for a, b in zip(each, area, strict=True)) for each in others)
    return f"{median(area):,.0f}", *(f"{ratio:.2f}" for ratio in ratios)


def body(field, ids):
    query = f"query($ids: [ID!]!) {{ shops(ids: $ids) {{ it: {field} }} }}"
    return {"query": query, "variables": {"ids": list(map(str, ids))}}


def bodies(directory, field):
    rng = random.Random(1)
    each = (body(field, rng.choices(workloads.WARM, k=100)) for _ in range(2000))
    return harness.write_bodies(directory / f"{field}.jsonl", each)


if __name__ == "__main__":
    main()
