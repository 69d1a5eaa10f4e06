"""The rate of a gateway's `_entities` against that of `shops`, for the same shops and fields."""

import argparse
import random
from statistics import median

import harness
import workloads

from support.redis_server import RedisServer

ENTITIES = f"""query($representations: [_Any!]!) {{
  _entities(representations: $representations) {{ ... on Shop {{ {workloads.FIELDS} }} }}
}}"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=1)
    args = parser.parse_args()

    rows = []
    with harness.scratch() as directory:
        database_url = f"sqlite:///{directory}/shops.db"
        harness.load_shops(directory, database_url, workloads.WARM)
        harness.use_load_core()
        for source, flags, counts in (
            ("memory", [], [10, 100]),
            ("Redis", ["--memory-mb", "0"], [100]),
        ):
            with (
                RedisServer(directory / f"redis-{source}") as redis,
                harness.pinned_shopql(directory, database_url, redis.url, *flags) as server,
            ):
                harness.warm_up(server, redis, workloads.WARM)
                for count in counts:
                    rates = compare(directory, server, count, args)
                    rows.append([f"{count} shops from {source}", *rates])
    harness.print_table(["Request", "`shops`, requests/s", "`_entities`, as a ratio"], rows)


def compare(directory, server, count, args):
    rng = random.Random(1)
    lists = [list(map(str, rng.choices(workloads.WARM, k=count))) for _ in range(2000)]
    shops = harness.post(server, workloads.many(lists[0]))["data"]["shops"]
    assert harness.post(server, entities(lists[0])) == {"data": {"_entities": shops}}
    files = [
        harness.write_bodies(directory / f"{body.__name__}.jsonl", map(body, lists))
        for body in (workloads.many, entities)
    ]
    rounds = [
        [
            harness.finish_wrk(harness.start_wrk(server, file, args.seconds))["rate"]
            for file in files
        ]
        for _ in range(1 + args.rounds)
    ][1:]  # the first round is the warm-up
    return f"{median(a for a, _ in rounds):,.0f}", f"{median(b / a for a, b in rounds):.2f}"


def entities(ids):
    representations = [{"__typename": "Shop", "id": each} for each in ids]
    return {"query": ENTITIES, "variables": {"representations": representations}}


if __name__ == "__main__":
    main()
