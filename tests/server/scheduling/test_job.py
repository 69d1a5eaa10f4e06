"""Long work gives way, and stays within its memory. No test here depends on a real clock."""

import asyncio
import gc
import gzip
import json
import sys
import tracemalloc
import weakref
from contextlib import contextmanager
from itertools import pairwise

import pytest
import strawberry
from strawberry.extensions import SchemaExtension
from strawberry.scalars import JSON
from strawberry.utils.await_maybe import await_maybe

from shopql.resolvers.staff import Staff
from shopql.server.http.transport import GraphQLTransport
from shopql.server.operations import Operations
from shopql.server.plans import budget
from shopql.server.scheduling import job
from shopql.server.scheduling.scheduler import SLICE_SECONDS
from shopql.server.served_schema import ServedSchema
from support.budgets import scheduler_with
from support.processes import until
from support.shopql_server import codes

SECONDS_PER_CALL = 1e-6
LONG_TEXT = "x" * 59_000


class Processor:
    """A clock that resolvers move on, and within `counting_calls` every call of a function."""

    seconds = 0.0
    writes = made = 0
    watched = None
    staff, is_staff = Staff(), False

    def __call__(self):
        return self.seconds

    async def finish_writes(self):
        """It is the requests' context too."""

    @contextmanager
    def counting_calls(self):
        def count(_frame, event, _argument):
            if event in ("call", "c_call"):
                self.seconds += SECONDS_PER_CALL

        gc.disable()  # or the finalizers of earlier work would count, whenever they came to run
        sys.setprofile(count)
        try:
            yield
        finally:
            sys.setprofile(None)
            gc.enable()


@strawberry.type
class Item:
    text: str = LONG_TEXT

    @strawberry.field
    async def slow(self, info: strawberry.Info) -> int:
        await asyncio.sleep(0)
        info.context.seconds += 0.004
        return 1

    @strawberry.field
    async def fresh(self, info: strawberry.Info) -> str:
        info.context.made += 1
        return LONG_TEXT * 10

    @strawberry.field
    def blob(self) -> JSON:
        return {"nested": [LONG_TEXT * 10], 7: {}}


@strawberry.type
class Query:
    @strawberry.field
    def items(self, count: int) -> list[Item]:
        return [Item()] * count

    @strawberry.field
    async def later(self, info: strawberry.Info) -> Item:
        info.context.watched = weakref.ref(item := Item())
        return item

    @strawberry.field
    def length(self, ids: list[strawberry.ID]) -> int:
        return len(ids)

    @strawberry.field
    def slow(self, info: strawberry.Info) -> int:
        info.context.seconds += 0.05
        return 1

    @strawberry.field
    async def hang(self) -> int:
        return await asyncio.Future()

    @strawberry.field
    async def endless(self, info: strawberry.Info) -> list[int]:
        while True:
            info.context.seconds += 0.001
            yield 1

    @strawberry.field
    def brief(self, info: strawberry.Info) -> int:
        info.context.seconds += 0.0005
        return 1


@strawberry.type
class Mutation:
    @strawberry.field
    async def write(self, info: strawberry.Info, hangs: bool) -> int:
        info.context.writes += 1
        return await asyncio.Future() if hangs else 1


class OwnSchema(ServedSchema):
    get_fields = strawberry.Schema.get_fields

    def __init__(self, extensions):
        strawberry.Schema.__init__(self, Query, Mutation, extensions=extensions)


class Worker:
    def __init__(self, extensions):
        self.clock = clock = Processor()
        self.scheduler = scheduler_with(clock, clock)
        operations = Operations(OwnSchema(extensions))
        self._transport = GraphQLTransport(
            operations, lambda *_: clock, self.scheduler, lambda _: None, None, (), b""
        )

    def _post(self, headers, body):
        return self._transport.respond(self._transport.new_state({"method": "POST"}, headers), body)

    async def send(self, query, encoding=b"identity", **variables):
        """The chunks of the reply."""
        headers = {b"content-type": b"application/json", b"accept-encoding": encoding}
        body = json.dumps({"query": query, "variables": variables}).encode()
        _, _, chunks = await self._post(headers, body)
        return chunks

    async def ask_batch(self, *queries):
        headers = {b"content-type": b"application/json"}
        body = json.dumps([{"query": query} for query in queries]).encode()
        _, _, chunks = await self._post(headers, body)
        return json.loads(b"".join(chunks))

    async def ask(self, query, **variables):
        return json.loads(b"".join(await self.send(query, **variables)))

    async def longest_iteration(self, *requests):
        """The longest that the event loop was held while these ran, and their replies."""
        replies, times = asyncio.gather(*requests), [self.clock()]
        while not replies.done():
            await asyncio.sleep(0)
            times.append(self.clock())
        assert times[-1] - times[0] > 20 * SLICE_SECONDS, "The work is too short to tell."
        return max(later - earlier for earlier, later in pairwise(times)), replies.result()


class AsyncHook(SchemaExtension):
    async def resolve(self, next_, root, info, **arguments):
        return await await_maybe(next_(root, info, **arguments))


@pytest.fixture(params=[[], [SchemaExtension], [AsyncHook]], ids=["plans", "hooks", "async hooks"])
def worker(request):
    return Worker(request.param)


def aliases(count, field, prefix="a"):
    return " ".join(f"{prefix}{n}: {field}" for n in range(count))


INTROSPECTION = f"{{ {aliases(30, '__schema { types { name fields { name } } }')} }}"
LENGTH = "query($ids: [ID!]!) { length(ids: $ids) }"
LONG_WORK = {
    "introspection": (INTROSPECTION, {}),
    "a large document": (f"{{ items(count: 0) {{ {aliases(500, 'text')} }} }}", {}),
    "overlapping fields": (f"{{ text: __typename {'items(count: 0) { text } ' * 90} }}", {}),
    "one long token": (f'{{ length(ids: ["{"x" * 60_000}"]) }}', {}),
    "variables": (LENGTH, {"ids": [1] * 31_000}),
}


@pytest.mark.parametrize("kind", LONG_WORK)
async def test_long_work_gives_way(worker, kind, monkeypatch):
    monkeypatch.setattr(budget, "MAX_SECONDS", 10)  # this clock runs faster than a real one
    query, variables = LONG_WORK[kind]
    with worker.clock.counting_calls():
        longest, [reply] = await worker.longest_iteration(worker.ask(query, **variables))
    assert "errors" not in reply
    assert longest < 0.03


async def test_a_body_of_very_many_values_waits_for_the_lock_before_it_is_decoded(worker):
    async with worker.scheduler.large_job_lock():
        request = asyncio.create_task(worker.ask("not even a document", unused=[{}] * 20_000))
        assert await worker.ask("{ length(ids: []) }") == {"data": {"length": 0}}
        for _ in range(20):
            await asyncio.sleep(0)
        assert not request.done()
    assert codes(await request) == ["BAD_USER_INPUT"]


async def test_documents_that_never_repeat_share_one_slice_and_let_a_small_one_pass():
    worker, finished = Worker([]), []

    async def ask(name, count, after_iterations=0):
        for _ in range(after_iterations):
            await asyncio.sleep(0)
        reply = await worker.ask(f"{{ items(count: 0) {{ {aliases(count, 'text', name)} }} }}")
        assert reply == {"data": {"items": []}}
        finished.append(name)

    # They arrive in different iterations, as each has a moment of its own before it first waits.
    heavy = [ask(f"heavy{n}_", 150, after_iterations=n) for n in range(8)]
    with worker.clock.counting_calls():
        longest, _ = await worker.longest_iteration(*heavy, ask("small", 2, after_iterations=10))
    assert longest < 4 * SLICE_SECONDS
    assert "small" in finished[:2]
    assert [name for name in finished if name != "small"] == [f"heavy{n}_" for n in range(8)]


async def test_many_requests_that_are_each_short_do_not_add_up_to_a_long_iteration(worker):
    query = f"{{ {aliases(18, 'brief')} }}"
    await worker.ask(query)
    longest, _ = await worker.longest_iteration(*(worker.ask(query) for _ in range(40)))
    assert longest < 0.15  # together they take 0.36


async def test_a_request_stops_wherever_it_is_cancelled_and_spoils_nothing(worker):
    query = f"{{ {aliases(8, '__schema { types { name fields { name } } }')} }}"
    cancelled = 0
    with worker.clock.counting_calls():
        for iterations in range(1, 100, 2):
            request = asyncio.create_task(worker.ask(query))
            for _ in range(iterations):
                await asyncio.sleep(0)
            if not request.cancel():
                break
            cancelled, when = cancelled + 1, worker.clock()
            await asyncio.wait([request])
            assert request.cancelled()
            assert worker.clock() - when < 3 * SLICE_SECONDS
    assert cancelled >= 3
    assert request.result() == await Worker([]).ask(query)


async def test_async_resolvers_give_way_and_are_held_to_the_limit(worker):
    longest, [reply] = await worker.longest_iteration(worker.ask("{ items(count: 900) { slow } }"))
    assert codes(reply) == ["LIMIT_EXCEEDED"]
    assert 1.6 <= worker.clock() < 1.61
    assert longest < 0.02


async def test_an_endless_async_iterator_gives_way_and_is_held_to_the_limit(worker):
    longest, [reply] = await worker.longest_iteration(worker.ask("{ endless }"))
    assert codes(reply) == ["LIMIT_EXCEEDED"]
    assert longest < 0.02


async def test_async_resolvers_make_no_more_than_the_lock_and_the_limit_allow(worker):
    async with worker.scheduler.large_job_lock():
        request = asyncio.create_task(worker.ask("{ items(count: 500) { fresh } }"))
        for _ in range(200):
            await asyncio.sleep(0)
        assert worker.clock.made == 2  # with which it is past 1 MiB
    assert (await request)["errors"][0]["message"] == "A reply may be at most 64 MiB."
    assert worker.clock.made == 114


async def test_a_few_slow_resolvers_are_held_to_the_limit(worker):
    assert codes(await worker.ask(f"{{ {aliases(45, 'slow')} }}")) == ["LIMIT_EXCEEDED"]
    assert worker.clock() < 1.71


async def test_a_request_is_not_charged_for_the_time_of_others(worker):
    replies = await asyncio.gather(*(worker.ask(f"{{ {aliases(30, 'slow')} }}") for _ in range(3)))
    assert list(map(codes, replies)) == [[]] * 3


async def test_the_limit_on_a_replys_size_counts_every_scalar(worker):
    reply = await worker.ask("{ items(count: 114) { blob } }")
    assert reply["errors"][0]["message"] == "A reply may be at most 64 MiB."


async def test_a_large_reply_is_the_same_in_chunks_and_gzipped(worker):
    query = "{ items(count: 3) { blob text } none: items(count: 0) { text } }"
    item = {"blob": {"nested": [LONG_TEXT * 10], "7": {}}, "text": LONG_TEXT}
    chunks = await worker.send(query)
    assert len(chunks) > 1
    assert json.loads(b"".join(chunks)) == {"data": {"items": [item] * 3, "none": []}}
    assert gzip.decompress(b"".join(await worker.send(query, b"gzip"))) == b"".join(chunks)


async def test_twenty_replies_of_59_mb_are_built_one_at_a_time_and_held_once():
    worker = Worker([])

    async def size():
        return sum(map(len, await worker.send("{ items(count: 1000) { text } }")))

    tracemalloc.start()
    try:
        with worker.clock.counting_calls():
            sizes = await asyncio.gather(*(size() for _ in range(20)))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert min(sizes) > 59e6
    assert peak < 90e6


async def test_large_requests_that_are_given_up_release_the_lock(worker):
    query = "{ items(count: 100) { text } }"
    with worker.clock.counting_calls():
        for iterations in range(1, 12):
            requests = [asyncio.create_task(worker.send(query)) for _ in range(3)]
            for _ in range(iterations):
                await asyncio.sleep(0)
            for request in requests:
                request.cancel()
            await asyncio.wait(requests)
    await until(lambda: worker.scheduler.large_jobs == 0)
    assert len((await worker.ask(query))["data"]["items"]) == 100


async def test_values_and_a_request_that_is_given_up_are_freed_without_the_garbage_collector():
    worker = Worker([])
    request = asyncio.create_task(worker.send("{ later { text } hang }"))
    requests = weakref.WeakSet([request])
    gc.disable()
    try:
        await until(lambda: worker.clock.watched and not worker.clock.watched())
        request.cancel()
        del request
        await until(lambda: not requests)
    finally:
        gc.enable()


LARGE = "{ items(count: 30) { text } }"


@pytest.fixture
def short_stay(monkeypatch):
    monkeypatch.setattr(job, "IDLE_POLL_SECONDS", 0.001)
    monkeypatch.setattr(job, "MAX_IDLE_SECONDS", 0.01)


@pytest.mark.parametrize(
    ("query", "variables"),
    [("{ items(count: 30) { text } a: hang b: hang }", {}), ("{ hang }", {"x": [0] * 31_000})],
    ids=["a large reply", "a large body"],
)
async def test_a_request_may_idle_with_the_lock_only_while_nobody_waits(
    worker, short_stay, query, variables
):
    idler = asyncio.create_task(worker.ask(query, **variables))
    await asyncio.sleep(0.05)
    assert not idler.done()
    assert codes(await asyncio.wait_for(worker.ask(LARGE), 10)) == []
    assert codes(await idler) == ["LIMIT_EXCEEDED"]
    await until(lambda: worker.scheduler.large_jobs == 0)


async def test_an_evicted_batch_tells_what_became_of_each_mutation(worker, short_stay):
    quick, hanging = "mutation { write(hangs: false) }", "mutation { write(hangs: true) }"
    batch = asyncio.create_task(worker.ask_batch(LARGE, quick, hanging, quick))
    while worker.clock.writes < 2 and not batch.done():
        await asyncio.sleep(0)
    assert codes(await asyncio.wait_for(worker.ask(LARGE), 10)) == []
    _, made, begun, refused = await batch
    assert made == {"data": {"write": 1}}
    assert "may have been made" in begun["errors"][0]["message"]
    assert (codes(refused), "data" in refused) == (["LIMIT_EXCEEDED"], False)
    assert worker.clock.writes == 2


@pytest.mark.parametrize("line_break", ["\n", "\r", "\r\n"])
async def test_a_documents_lines_are_limited(worker, line_break):
    def document(lines):
        return f'{{ length(ids: ["""{line_break * (lines - 1)}"""]) }}'

    assert codes(await worker.ask(document(30_000))) == []
    assert codes(await worker.ask(document(30_001))) == ["LIMIT_EXCEEDED"]


async def test_long_documents_that_arrive_together_do_not_each_begin_at_once():
    worker = Worker([])
    queries = [f"{{ items(count: 0) {{ {aliases(99, 'text', f'a{n}_')} }} }}" for n in range(30)]
    with worker.clock.counting_calls():
        longest, replies = await worker.longest_iteration(*map(worker.ask, queries))
    assert list(map(codes, replies)) == [[]] * 30
    assert longest < 3 * SLICE_SECONDS
