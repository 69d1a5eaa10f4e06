import asyncio
import socket
import time

import pytest

from shopql.data.util.deadline import Deadline


async def test_a_reply_that_never_comes_times_out():
    with pytest.raises(TimeoutError):
        async with Deadline(0.05):
            await asyncio.Event().wait()


@pytest.mark.parametrize("timeout", [Deadline, asyncio.timeout])
async def test_a_reply_that_came_while_the_loop_was_busy_is_in_time(timeout):
    ours, theirs = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=ours)

    def reply_while_busy():
        theirs.send(b"!")
        time.sleep(0.3)

    asyncio.get_running_loop().call_soon(reply_while_busy)
    try:
        async with timeout(0.1):
            reply = await reader.read(1)
    except TimeoutError:
        reply = None
    writer.close()
    theirs.close()
    assert reply == (b"!" if timeout is Deadline else None)
