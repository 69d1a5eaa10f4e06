"""/healthz, /readyz and /metrics."""

import math
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from shopql.data.catalog import Catalog

# Where prometheus-client has workers keep their numbers, if there are several.
WORKERS_DIRECTORY = "PROMETHEUS_MULTIPROC_DIR"


def routes(catalog: Catalog, is_stopping: Callable[[], bool]) -> list[Route]:
    return [
        Route("/healthz", partial(_health, catalog)),
        Route("/readyz", partial(_readiness, catalog, is_stopping)),
        Route("/metrics", partial(_metrics, catalog)),
    ]


async def _health(catalog: Catalog, _: Request) -> Response:
    database_up = not catalog.database.outage.active
    redis_up = not catalog.link.breaker.active
    trusted, lag = catalog.relay.trusted, catalog.relay.lag
    if catalog.follower.no_triggers.active:
        relay = "no triggers"
    elif catalog.ownership.refusal.active:
        relay = "keys refused"
    else:
        relay = "current" if trusted and database_up else "behind"
    can_serve = (database_up and not catalog.database.refuses_login) or trusted
    if (rule := catalog.store.hiding_rule) and rule.fault:
        can_serve = False
    status = "ok" if database_up and redis_up and trusted else "degraded"
    state = {
        "status": status if can_serve else "unavailable",
        "redis": "up" if redis_up else "down",
        "database": "up" if database_up else "down",
        "relay": relay,
        "relayLagSeconds": round(lag, 3) if math.isfinite(lag) else None,
    }
    return JSONResponse(state, 200 if can_serve else 503, {"cache-control": "no-store"})


async def _readiness(catalog: Catalog, is_stopping: Callable[[], bool], _: Request) -> Response:
    """Outages do not count. All workers share them, and a balancer would be left with none."""
    if is_stopping():
        status = "shutting down"
    else:
        status = "ready" if catalog.search.has_built.is_set() else "starting"
    code = 200 if status == "ready" else 503
    return JSONResponse({"status": status}, code, {"cache-control": "no-store"})


async def _metrics(catalog: Catalog, _: Request) -> Response:
    await catalog.update_gauges()
    registry = catalog.metrics.registry
    if directory := os.environ.get(WORKERS_DIRECTORY):
        _forget_dead_workers(Path(directory))
        registry = CollectorRegistry()
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _forget_dead_workers(directory: Path) -> None:
    """Their counts stay in the sums, but their gauges must not.

    This is not left to the supervisor, as an embedded application runs under another.
    """
    for path in directory.glob("gauge_livemax_*.db"):
        pid = int(path.stem.rpartition("_")[2])
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            mark_process_dead(pid)  # type: ignore[no-untyped-call]
