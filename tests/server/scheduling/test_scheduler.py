import asyncio
from functools import partial
from types import SimpleNamespace

import pytest

from shopql.server.plans.budget import Budget
from shopql.server.scheduling.scheduler import Scheduler
from support.budgets import scheduler_with
from support.processes import until


def new_scheduler():
    """The scheduler, and `proceed(name)`, which takes a millisecond of its time."""
    state = SimpleNamespace(now=0.0, served=[])

    def proceed(name):
        state.now += 0.001
        state.served.append(name)

    return scheduler_with(float, lambda: state.now), proceed, state.served


async def test_connections_go_on_at_once_for_only_a_slice_of_each_iteration():
    scheduler, proceed, served = new_scheduler()
    while scheduler.has_time_for_connection():
        proceed("at once")
    assert 4 <= len(served) <= 5
    await asyncio.sleep(0)
    assert scheduler.has_time_for_connection()


async def test_a_short_request_does_not_wait_behind_long_ones_and_they_are_not_starved():
    scheduler, proceed, served = new_scheduler()
    for name, size in (("long", 10_000), ("short", 100)):
        for _ in range(20):
            scheduler.queue_connection(partial(proceed, name), size)
    await asyncio.sleep(0)
    assert served[0] == "short"
    assert "long" in served
    assert len(served) <= 6
    await until(lambda: len(served) == 40)


async def test_a_queue_that_never_empties_leaves_iterations_with_no_work_for_clients():
    scheduler, proceed, served = new_scheduler()
    for _ in range(150):
        scheduler.queue_connection(partial(proceed, "long"), 10_000)
    before = None
    while len(served) != before:
        before = len(served)
        await asyncio.sleep(0)

    assert before < 150
    job = scheduler.queue_job(Budget(scheduler))
    for _ in range(5):
        await asyncio.sleep(0)
        assert (len(served), job.done()) == (before, False)
        assert not scheduler.has_time_for_connection()
    await until(lambda: len(served) == 150 and job.done())


@pytest.mark.parametrize("earlier", [(0.003, 0), (0.0006, 10_000)], ids=["had more", "longer"])
async def test_a_cheap_job_passes_earlier_ones(earlier):
    scheduler, served = Scheduler(), []

    async def wait(seconds, body_bytes):
        await scheduler.queue_job(Budget(scheduler, seconds=seconds, body_bytes=body_bytes))
        served.append(seconds)

    await asyncio.gather(*(wait(*earlier) for _ in range(10)), wait(0.001, 0))
    assert 0.001 in served[:2]
