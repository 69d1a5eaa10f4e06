"""The limits on all of a worker's connections together."""

import pytest

from support.protocol import LONG_WAY, SHORT_WAY, on_uvloop, post, running_worker

pytestmark = pytest.mark.parametrize("url", [SHORT_WAY, LONG_WAY], ids=["short way", "long way"])


@on_uvloop
async def test_at_the_cap_the_longest_stalled_makes_room_for_the_newcomer(url):
    request = post(url, bytes(10_000))
    async with running_worker(max_connections=3) as worker:
        clients = []
        for beginning in (post(url, b"wait"), request[:100], request[:100]):
            clients.append(await worker.connect(beginning))
            await worker.pass_time(1)
        answered, moving, stalled = clients
        moving.send(request[100:-1])
        await worker.pass_time(1)

        newcomer = await worker.connect(request)
        assert await stalled.is_cut_off()
        moving.send(request[-1:])
        worker.api.go_on.set()
        assert [(await each.reply())[0] for each in (newcomer, moving, answered)] == [200] * 3
        assert worker.dropped("connections") == 1


@pytest.mark.parametrize("held", ["heads", "tiny headers", "bodies", "queues", "replies"])
@on_uvloop
async def test_what_connections_hold_is_bounded_in_total(url, held, caplog):
    greedy = {
        "heads": post(url, b"", b"long: " + b"a" * 100_000)[:-30],
        "tiny headers": post(url, b"", *[b"a:"] * 190)[:-4],
        "bodies": post(url, bytes(200_000))[:-1],
        "queues": post(url, b"wait") + post(url, b"next") * 1000,
        "replies": post(url, b"size 900000"),
    }[held]
    async with running_worker(max_held_bytes=10**6) as worker:
        modest = await worker.connect(post(url, b"hello")[:-1])
        for _ in range(40):
            await worker.pass_time(0.1)
            await worker.connect(greedy)
            assert worker.connections.held_bytes <= 10**6
        assert worker.dropped("memory") >= 10
        modest.send(b"o")
        assert await modest.reply() == (200, b"hello")
    assert caplog.text.count("Dropped a connection") == 1
