import pytest

from shopql.server.http.decoding import MAX_BODY_BYTES
from shopql.server.http.request_reader import MAX_HEAD_BYTES, MAX_HEADERS, RequestReader
from support.protocol import SHORT_WAY, post

CHUNKED = b"POST /graphql HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n"


def read(data, at_once):
    reader, requests = RequestReader(), []
    for start in range(0, len(data), at_once):
        reader.unparsed += data[start : start + at_once]
        while reader.unparsed:
            reader.parse_some()
            requests += reader.requests
            reader.requests.clear()
    return requests


def head_of(size):
    return b"GET / HTTP/1.1\r\nlong: ".ljust(size - 4, b"a") + b"\r\n\r\n"


def chunk_of(size):
    return CHUNKED + b"%x\r\n%s\r\n0\r\n\r\n" % (size, bytes(size))


@pytest.mark.parametrize("at_once", [999, 10**7])
@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (head_of, MAX_HEAD_BYTES),
        (lambda count: b"GET / HTTP/1.1\r\n" + b"a:b\r\n" * count + b"\r\n", MAX_HEADERS),
        (lambda count: CHUNKED + b"0\r\n" + b"a:b\r\n" * count + b"\r\n", MAX_HEADERS),
        (lambda size: post(SHORT_WAY, bytes(size)), MAX_BODY_BYTES),
        (chunk_of, MAX_BODY_BYTES),
    ],
    ids=["head", "headers", "trailers", "body", "chunked body"],
)
def test_a_limit_is_exact(make, limit, at_once):
    assert [request.body is not None for request in read(make(limit), at_once)] == [True]
    assert [request.body is not None for request in read(make(limit + 1), at_once)] == [False]


@pytest.mark.parametrize(
    "beginning",
    [b"GET /", CHUNKED + b"1;extension=", CHUNKED + b"0\r\ntrailer: "],
    ids=["URL", "chunk extension", "trailer"],
)
def test_nothing_goes_on_for_ever(beginning):
    [request] = read(beginning + b"a" * 200_000, 10**7)
    assert request.refusal.endswith("at most 128 KiB.")


def test_a_trailer_is_no_header():
    data = CHUNKED + b"2\r\nab\r\n0\r\nauthorization: late\r\n\r\n" + post(SHORT_WAY, b"c")
    first, second = read(data, 7)
    assert (first.body, first.headers) == (b"ab", {b"transfer-encoding": b"chunked"})
    assert (second.body, second.headers) == (b"c", {b"host": b"a", b"content-length": b"1"})
