"""The guards on one connection."""

import asyncio

import pytest

from shopql.server.http.connections import STALL_SECONDS
from support.processes import until
from support.protocol import KEEP_ALIVE, LONG_WAY, SHORT_WAY, on_uvloop, post, running_worker

pytestmark = pytest.mark.parametrize("url", [SHORT_WAY, LONG_WAY], ids=["short way", "long way"])


@on_uvloop
async def test_little_is_read_of_requests_that_are_pipelined_behind_a_slow_one(url):
    async with running_worker() as worker:
        client = await worker.connect(post(url, b"wait") + post(url, b"next") * 200_000)
        await worker.settle()
        assert worker.api.begun == [b"wait"]
        assert 0 < worker.connections.held_bytes < 600_000
        assert client.writer.transport.get_write_buffer_size() > 0
        client.writer.transport.abort()
        await until(lambda: worker.api.cancelled)


@on_uvloop
async def test_pipelined_requests_give_way_and_are_answered_in_order(url):
    bodies = [b"%d" % number for number in range(5000)]
    async with running_worker() as worker:
        client = await worker.connect()
        client.send(b"".join(post(url, body) for body in bodies))

        async def read_all():
            return [(await client.reply())[1] for _ in bodies]

        reading, most_at_once = asyncio.create_task(read_all()), 0
        while not reading.done():
            before = len(worker.api.begun)
            await asyncio.sleep(0)
            most_at_once = max(most_at_once, len(worker.api.begun) - before)
        assert reading.result() == bodies
        assert most_at_once < 1000


@on_uvloop
async def test_no_request_begins_while_a_reply_is_unread(url):
    async with running_worker() as worker:
        client = await worker.connect(post(url, b"size 5000000") * 20)
        assert len(worker.api.begun) == 1
        assert 5_000_000 < worker.connections.held_bytes < 5_100_000
        for _ in range(20):
            assert await client.reply() == (200, bytes(5_000_000))


@pytest.mark.parametrize("stalls_in", ["head", "body", "reply"])
@on_uvloop
async def test_a_client_that_stalls_is_dropped(url, stalls_in, caplog):
    request = post(url, b"size 5000000")
    async with running_worker() as worker:
        client = await worker.connect(request[: {"head": 9, "body": -1, "reply": None}[stalls_in]])
        if stalls_in == "reply":
            await asyncio.sleep(0.3)  # a delayed ACK lets the kernel take more, which is progress
        await worker.pass_time(1)
        await worker.pass_time(STALL_SECONDS - 2)
        assert worker.dropped("stalled") == 0
        await worker.pass_time(3)
        assert worker.dropped("stalled") == 1
        assert await client.is_cut_off()
    assert "stalled for 60 s" in caplog.text


@on_uvloop
async def test_a_trickle_does_not_put_the_deadline_off(url):
    async with running_worker() as worker:
        client = await worker.connect(post(url, bytes(1000))[:-100])
        for _ in range(7):
            client.send(b"x")
            await worker.pass_time(10)
        assert worker.dropped("stalled") == 1


@on_uvloop
async def test_a_slow_but_steady_client_is_served(url):
    request = post(url, b"size 3000000".ljust(100_000), b"long: " + b"a" * 100_000)
    async with running_worker() as worker:
        client = await worker.connect()
        for start in range(0, len(request), 10_000):
            await worker.pass_time(15)
            client.send(request[start : start + 10_000])
        await client.reader.readuntil(b"\r\n\r\n")
        for _ in range(15):
            await client.reader.readexactly(200_000)
            await worker.pass_time(15)
        assert worker.dropped("stalled") == 0


@on_uvloop
async def test_the_time_that_an_answer_takes_is_not_the_clients(url):
    async with running_worker() as worker:
        client = await worker.connect(post(url, b"wait"))
        await worker.pass_time(1000)
        worker.api.go_on.set()
        assert await client.reply() == (200, b"wait")
        await worker.pass_time(KEEP_ALIVE - 1)
        assert len(worker.connections) == 1


@on_uvloop
async def test_keep_alive_ends_an_idle_connection_but_no_request_that_has_begun(url):
    request = post(url, b"hello")
    async with running_worker() as worker:
        idle, late = await worker.connect(request), await worker.connect(request)
        assert await idle.reply() == await late.reply() == (200, b"hello")
        await worker.pass_time(KEEP_ALIVE - 0.5)
        late.send(request[:2])
        await worker.pass_time(30)
        late.send(request[2:])
        assert await late.reply() == (200, b"hello")
        assert await idle.is_cut_off()
        assert worker.dropped("stalled") == 0


@on_uvloop
async def test_a_request_is_cancelled_when_its_client_leaves(url):
    async with running_worker() as worker:
        client = await worker.connect(post(url, b"wait") + post(url, b"never"))
        client.writer.close()
        await until(lambda: worker.api.cancelled)
        assert worker.api.begun == [b"wait"]


@on_uvloop
async def test_a_client_that_has_only_finished_sending_gets_its_replies(url):
    async with running_worker() as worker:
        client = await worker.connect(post(url, b"wait") + post(url, b"size 3000000"))
        client.writer.write_eof()
        await asyncio.sleep(0.05)  # long enough to be probed more than once
        worker.api.go_on.set()
        assert await client.reply() == (200, b"wait")
        assert await client.reply() == (200, bytes(3_000_000))
        assert await client.reader.read() == b""


@on_uvloop
async def test_a_client_that_expects_leave_to_send_its_body_gets_it_after_earlier_replies(url):
    async with running_worker() as worker:
        expecting = post(url, b"hello", b"Expect: 100-continue")
        client = await worker.connect(post(url, b"wait") + expecting[:-5])
        worker.api.go_on.set()
        assert [await client.reply(), await client.reply()] == [(200, b"wait"), (100, b"")]
        client.send(b"hello")
        assert await client.reply() == (200, b"hello")


@on_uvloop
async def test_a_refusal_follows_earlier_replies_and_reaches_a_client_that_still_sends(url):
    async with running_worker() as worker:
        client = await worker.connect(post(url, b"wait") + post(url, bytes(20_000_000)))
        worker.api.go_on.set()
        await client.writer.drain()
        assert [await client.reply(), await client.reply()] == [(200, b"wait"), (413, b"")]
        assert await client.reader.read() == b""


@on_uvloop
async def test_shutting_down_lets_a_request_finish(url):
    async with running_worker() as worker:
        idle, busy = await worker.connect(), await worker.connect(post(url, b"wait"))
        worker.connections.is_draining = True
        worker.connections.close_when_idle()
        await worker.pass_time(0)
        assert await idle.is_cut_off()
        worker.api.go_on.set()
        reply = await busy.reader.read()
        assert b"connection: close\r\n" in reply
        assert reply.endswith(b"wait")


@on_uvloop
async def test_shutting_down_waits_only_briefly_for_a_stalled_head_or_body(url):
    request = post(url, b"hello")
    async with running_worker() as worker:
        in_head = await worker.connect(request[:20])
        moving, stalled = await worker.connect(request[:-1]), await worker.connect(request[:-1])
        worker.connections.is_draining = True
        worker.connections.close_when_idle()
        moving.send(request[-1:])
        assert await moving.reply() == (200, b"hello")
        await worker.pass_time(3)
        assert await in_head.is_cut_off()
        assert await stalled.is_cut_off()
