"""Seeded streams of requests, sent in arbitrary pieces, whole or damaged."""

import asyncio
import random
from contextlib import suppress

from support.protocol import LONG_WAY, SHORT_WAY, on_uvloop, post, running_worker

EXTRA_HEADERS = [
    b"Accept: */*",
    b"expect: 100-continue",
    b"connection: Upgrade\r\nupgrade: h2c",
    b"long: " + b"a" * 9000,
]
SPLINTERS = [
    *(b"\r\n", b"\r\n\r\n", b"\n", b"\0", b"\xff", b" ", b":", b"%", b"//[", b"0\r\n\r\n"),
    b"content-length: 99999999999999999999\r\n",
    b"content-length: 3\r\n",
    b"transfer-encoding: chunked\r\n",
    b"connection: close\r\n",
    b"CONNECT a:1 HTTP/1.1\r\n\r\n",
    b"OPTIONS * HTTP/1.1\r\n\r\n",
    b"GET http://a HTTP/1.0\r\n\r\n",
    b"GET /\r\n\r\n",
    b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
]


def any_request(rng):
    """Its bytes, and its body."""
    url = rng.choice([SHORT_WAY, LONG_WAY])
    body = rng.choice([b"wait", b"\r\n\r\n", rng.randbytes(rng.choice([0, 1, 50, 5000, 70_000]))])
    headers = rng.sample(EXTRA_HEADERS, rng.randrange(3))
    if rng.random() < 0.6:
        return post(url, body, *headers), body
    size = rng.choice([17, 3000])
    chunks = [body[start : start + size] for start in range(0, len(body), size)]
    lines = [b"POST %s HTTP/1.1" % url, b"host: a", *headers, b"transfer-encoding: chunked", b""]
    lines += [b"%x\r\n%s" % (len(chunk), chunk) for chunk in chunks]
    return b"\r\n".join([*lines, b"0", *rng.choice([[], [b"a: b"]]), b"", b""]), body


def damage(rng, data):
    for _ in range(rng.randint(1, 3)):
        line_starts = [0, data.find(b"\n") + 1, data.find(b"\r\n\r\n") + 2]
        at = rng.choice([*line_starts, rng.randrange(100), rng.randrange(len(data))])
        data = data[:at] + rng.choice(SPLINTERS) + data[at + rng.choice([0, 0, 1, 20]) :]
    return data


async def exchange(rng, worker, data):
    """All the final replies to `data`. Whatever comes back must be well-formed."""
    client, replies = await worker.connect(), []

    async def send():
        cuts = sorted(rng.randrange(len(data)) for _ in range(rng.randrange(8)))
        with suppress(RuntimeError):  # the worker has hung up
            for start, end in zip([0, *cuts], [*cuts, None], strict=True):
                client.send(data[start:end])
                for _ in range(rng.randrange(5)):
                    await asyncio.sleep(0)
            client.writer.write_eof()

    sending = asyncio.create_task(send())
    try:
        while True:
            replies.append(await client.reply())
    except asyncio.IncompleteReadError as end:
        assert end.partial == b""
    except ConnectionError:
        pass
    await sending
    client.writer.close()
    return [reply for reply in replies if reply[0] != 100]


@on_uvloop
async def test_each_request_gets_its_reply_however_the_bytes_arrive():
    async with running_worker() as worker:
        worker.api.go_on.set()
        for seed in range(150):
            rng = random.Random(seed)
            requests = [any_request(rng) for _ in range(rng.randint(1, 6))]
            replies = await exchange(rng, worker, b"".join(data for data, _ in requests))
            assert replies == [(200, body) for _, body in requests], seed


@on_uvloop
async def test_damage_harms_neither_the_worker_nor_the_request_before_it(caplog):
    statuses = set()
    async with running_worker() as worker:
        worker.api.go_on.set()
        for seed in range(400):
            rng = random.Random(seed)
            (sound, body), (other, _) = any_request(rng), any_request(rng)
            first, *rest = await exchange(rng, worker, sound + damage(rng, other))
            assert first == (200, body), seed
            statuses |= {status for status, _ in rest}
    assert {200, 400, 404} <= statuses <= {200, 400, 404, 413}
    assert caplog.text == ""
