"""What a worker counts. No label comes from a request."""

from collections.abc import Collection
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        counter = partial(Counter, registry=self.registry)
        histogram = partial(Histogram, registry=self.registry)
        worst_of_workers = partial(Gauge, multiprocess_mode="livemax", registry=self.registry)

        ids = counter("shopql_ids", "Shop ids by how they were answered.", ["answer"])
        self.hit = ids.labels("hit")
        self.sentinel = ids.labels("sentinel")
        self.sql_found = ids.labels("sql_found")
        self.sql_absent = ids.labels("sql_absent")
        self.id_set = ids.labels("id_set")
        self.failed = ids.labels("failed")

        self.memory_hits = counter(
            "shopql_memory_hits",
            "Of the hits and sentinels, those answered from a worker's own memory.",
        )
        self.memory_bytes = worst_of_workers(
            "shopql_memory_bytes", "What a worker's copies of shops take up."
        )

        repaired = counter(
            "shopql_mended",
            "Stale entries that the change log did not account for, by what found them.",
            ["found_by"],
        )
        self.repaired_by_audit = repaired.labels("audit")
        self.repaired_late_writes = repaired.labels("late_write_watch")
        self.repaired_in_index = repaired.labels("index_audit")

        searches = counter("shopql_searches", "Searches by how they ended.", ["outcome"])
        self.searches_answered = searches.labels("answered")
        self.searches_unavailable = searches.labels("unavailable")
        self.index_builds = counter(
            "shopql_index_builds", "Times that a worker built its search index."
        )

        self.sql_queries = counter("shopql_sql_queries", "SQL queries and transactions.", ["lane"])
        self.sql_refused = counter(
            "shopql_sql_refused", "Queries that a full queue refused.", ["lane"]
        )
        self.batch_size = histogram(
            "shopql_batch_size",
            "Distinct ids in one batch of the DataLoader.",
            buckets=(1, 3, 10, 30, 100, 300, 1000, 3000, 10_000),
        )
        self.request_seconds = histogram(
            "shopql_request_seconds",
            "Time to answer a GraphQL request.",
            buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5),
        )

        dropped = counter(
            "shopql_connections_dropped",
            "Connections that a worker cut off, by the limit that they met.",
            ["reason"],
        )
        self.connections_dropped = {
            reason: dropped.labels(reason) for reason in ("stalled", "connections", "memory")
        }

        self.relay_lag = worst_of_workers(
            "shopql_relay_lag_seconds", "Age of the last poll that left nothing pending."
        )
        self.breaker_open = worst_of_workers(
            "shopql_breaker_open", "1 while Redis is bypassed after a failure."
        )
        self.database_down = worst_of_workers(
            "shopql_database_down", "1 while the database does not answer."
        )

    def count_cached(self, answers: Collection[object]) -> None:
        """Counts ids that Redis answered. Each answer is a shop, or None for no such shop."""
        shops = len(list(filter(None, answers)))
        self.hit.inc(shops)
        self.sentinel.inc(len(answers) - shops)
