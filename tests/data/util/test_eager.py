import asyncio

import pytest

from shopql.data.util.eager import start_eagerly


async def test_a_coroutine_that_never_waits_is_done_at_once_with_no_task():
    steps = []

    async def work():
        steps.append("done")

    assert (start_eagerly(work()), steps) == (None, ["done"])


@pytest.mark.parametrize("ending", ["a result", "an error", "cancelled at once", "cancelled later"])
async def test_one_that_waits_goes_on_in_a_task(ending):
    steps, awaited = [], asyncio.get_running_loop().create_future()

    async def work():
        try:
            steps.append(await awaited)
            await asyncio.sleep(0)
        except BaseException as error:
            steps.append(type(error))

    task = start_eagerly(work())
    if ending == "a result":
        awaited.set_result(7)
    elif ending == "an error":
        awaited.set_exception(KeyError())
    else:
        if ending == "cancelled later":
            await asyncio.sleep(0)
        task.cancel()
    await task
    assert steps == [{"a result": 7, "an error": KeyError}.get(ending, asyncio.CancelledError)]
