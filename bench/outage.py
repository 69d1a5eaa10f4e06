"""The slowest read that 32 busy connections see while Redis fails and comes back."""

import time

import harness
import workloads

from support import outages
from support.databases import PostgresServer
from support.processes import eventually
from support.redis_server import RedisServer

FAULTS = {
    "healthy": lambda _: lambda: None,
    "killed": outages.kill,
    "hung": outages.hang,
    "full": outages.fill,
    "read-only": outages.make_read_only,
}


def main():
    harness.use_load_core()
    rows = []
    with PostgresServer() as host, harness.scratch() as directory:
        sql = host.new_database()
        harness.load_shops(directory, sql.url, workloads.WARM)
        bodies = harness.write_bodies(
            directory / "bodies", (workloads.one() for _ in range(50_000))
        )
        with (
            RedisServer(directory / "redis") as redis,
            harness.pinned_shopql(directory, sql.url, redis.url) as server,
        ):
            for title, fault in FAULTS.items():
                eventually(lambda: server.health()["status"] == "ok")
                wrk = harness.start_wrk(server, bodies, 7)
                time.sleep(2)
                mend = fault(redis)
                server.rename(1, title)
                time.sleep(1)
                mend()
                outcome = harness.finish_wrk(wrk)
                rows.append([title, f"{outcome['rate']:,.0f}", f"{outcome['max_ms']:.0f}"])
    harness.print_table(["Redis", "requests/s", "slowest read, ms"], rows)


if __name__ == "__main__":
    main()
