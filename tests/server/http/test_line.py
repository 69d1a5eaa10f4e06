import asyncio
from functools import partial
from types import SimpleNamespace

from shopql.server.http.line import Line
from shopql.server.plans.budget import Budget
from shopql.server.plans.pacing.pacer import Pacer
from support.processes import until


def new_line():
    """The line, and `turn(name)`, which takes a millisecond of the line's own time."""
    state = SimpleNamespace(now=0.0, served=[])

    def turn(name):
        state.now += 0.001
        state.served.append(name)

    return Line(lambda: state.now), turn, state.served


async def test_only_the_first_milliseconds_of_a_round_are_given_at_once():
    line, turn, served = new_line()
    while line.may_go_at_once():
        turn("at once")
    assert 5 <= len(served) <= 6
    await asyncio.sleep(0)
    assert line.may_go_at_once()


async def test_a_short_request_does_not_wait_behind_long_ones_and_they_are_not_starved():
    line, turn, served = new_line()
    for name, size in (("long", 10_000), ("short", 100)):
        for _ in range(20):
            line.join(partial(turn, name), size)
    await asyncio.sleep(0)
    assert served[0] == "short"
    assert "long" in served
    assert len(served) <= 9
    await until(lambda: len(served) == 40)


async def test_a_line_that_never_empties_leaves_rounds_with_no_work_for_clients():
    line, turn, served = new_line()
    pacer = Pacer(is_resting=lambda: line.is_resting)
    for _ in range(150):
        line.join(partial(turn, "long"), 10_000)
    while not line.is_resting and len(served) < 150:
        await asyncio.sleep(0)

    before, long_work = len(served), pacer.next_slice(Budget(pacer))
    assert before < 150
    for _ in range(5):
        await asyncio.sleep(0)
        assert (len(served), line.may_go_at_once(), long_work.done()) == (before, False, False)
    await until(lambda: len(served) == 150 and long_work.done())
