"""Sharing out a worker's time, so that each iteration of the event loop stays short.

In one iteration, the loop polls its sockets and runs every callback that is ready. A request that
arrives meanwhile waits for the next, so the length of an iteration is what a bystander feels. Two
things could make it long, and each has its queue here:

- Many connections have requests to begin. They do so at once for a time slice, and the rest queue.
- A request computes for long. Such a *job* queues too, and each iteration gives one job a slice.

A job's first milliseconds are its *head start*. Those need no slice, so that an ordinary request
is never paused. All head starts of one iteration are bounded together.

Both queues have one rule: time goes alternately to the oldest and to the cheapest. So a cheap
request never waits behind costly ones, and none starves.
"""

import asyncio
import contextvars
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from time import perf_counter, thread_time
from typing import Protocol

# Besides head starts, an iteration has three slices at most: one for connections that go on at
# once, one for those that have queued, and one for a job.
# A read takes a few iterations, and must stay under 200 ms.
SLICE_SECONDS = 0.004
# A job's slice is shorter, as a newcomer behind a flood of connections waits for dozens of them.
JOB_SLICE_SECONDS = 0.002
# Jobs that have cost less are served cheapest first. It is enough for any ordinary request, and so
# little that many jobs can be set aside at that point without holding much memory.
CHEAP_SECONDS = 0.020
# All head starts of one iteration together. See `Job.allow_head_start`.
HEAD_STARTS_SECONDS = 0.008
# A job has a task for each `async` resolver, and waking thousands would by itself outlast a slice.
TASKS_PER_SLICE = 32
# After connections have queued for BUSY_SECONDS, all clients' work stops for BREAK_SLEEPS sleeps
# of a millisecond. That leaves about a tenth of the time to background work. See `_take_a_break`.
BUSY_SECONDS = 0.1
BREAK_SLEEPS = 10
# How soon a large request notices that clients have read their replies.
MEMORY_POLL_SECONDS = 0.05


class Schedulable(Protocol):
    """What the scheduler knows of a job."""

    begun: float

    @property
    def cost(self) -> float: ...


class Scheduler:
    def __init__(self, has_memory_for_reply: Callable[[], bool] = lambda: True) -> None:
        self.processor_time = thread_time
        self.wall_time = perf_counter
        self.large_jobs = 0
        """How many hold the lock for large jobs, or wait for it."""
        self._large_lock = asyncio.Lock()
        self._has_memory_for_reply = has_memory_for_reply

        self._connections: dict[Callable[[], None], int] = {}  # oldest first, with their bytes
        self._serving_connections: asyncio.Task[None] | None = None
        self._is_on_break = False

        self._jobs: dict[Schedulable, deque[asyncio.Future[None]]] = {}
        self._chose_oldest = False
        self._chosen: Schedulable | None = None  # if none was queued, any job may use the slice
        self._began: dict[str, float] = {}  # when each use of this iteration's time began
        self._will_end_iteration = False

    # Connections

    def has_time_for_connection(self) -> bool:
        """Whether a connection may deal with the bytes that it has just received, or must queue."""
        is_spent = self._elapsed("connections", self.wall_time()) >= SLICE_SECONDS
        return not (is_spent or self._is_on_break)

    def queue_connection(self, proceed: Callable[[], None], received_bytes: int) -> None:
        """Has `proceed` called in a later iteration. Fewer bytes count as cheaper."""
        self._connections[proceed] = received_bytes
        if self._serving_connections is None:
            # An empty context, or one request's variables would be seen by those of other clients.
            self._serving_connections = asyncio.create_task(
                self._serve_connections(), context=contextvars.Context()
            )

    async def _serve_connections(self) -> None:
        queue, busy_since = self._connections, self.wall_time()
        while queue:
            if self.wall_time() - busy_since > BUSY_SECONDS:
                await self._take_a_break()
                busy_since = self.wall_time()
            self._serve_for_half_a_slice(sorted(queue, key=queue.__getitem__))
            self._serve_for_half_a_slice(list(queue))
            await asyncio.sleep(0)
        self._serving_connections = None

    def _serve_for_half_a_slice(self, in_order: list[Callable[[], None]]) -> None:
        slice_ends = self.wall_time() + SLICE_SECONDS / 2
        for proceed in in_order:
            if self.wall_time() >= slice_ends:
                break
            del self._connections[proceed]
            proceed()

    async def _take_a_break(self) -> None:
        """Gives background work a run of quick iterations.

        One poll of the change log takes dozens of iterations. If all were full of clients' work,
        the worker would fall a second behind the log and stop trusting Redis. Every read would
        then go to SQL, just when the worker is busiest.

        It sleeps many times because one longer sleep could be over after a single iteration, in
        which requests that had already begun were still finishing.
        """
        self._is_on_break = True
        for _ in range(BREAK_SLEEPS):
            await asyncio.sleep(0.001)
        self._is_on_break = False
        self._end_iteration_soon()

    # Jobs

    def has_time_for_job(self, job: Schedulable) -> bool:
        """Whether `job` may use this iteration's slice, and some of that is left."""
        if self._chosen not in (None, job) or self._is_on_break:
            return False
        return self._elapsed("jobs", self.wall_time()) < JOB_SLICE_SECONDS

    def has_time_for_head_start(self, seconds: float) -> bool:
        spent = self._elapsed("head starts", self.processor_time())
        return spent < max(HEAD_STARTS_SECONDS, seconds)

    def queue_job(self, job: Schedulable) -> asyncio.Future[None]:
        """The future is done when the job has been chosen for a slice."""
        future = asyncio.get_running_loop().create_future()
        self._jobs.setdefault(job, deque()).append(future)
        self._end_iteration_soon()
        return future

    def is_computing(self, job: Schedulable) -> bool:
        """False for a job that waits for something other than time, such as the database."""
        return job is self._chosen or job in self._jobs

    @asynccontextmanager
    async def large_job_lock(self) -> AsyncIterator[None]:
        """Lets large jobs in one at a time, in order, each once there is memory for its reply."""
        self.large_jobs += 1
        try:
            async with self._large_lock:
                while not self._has_memory_for_reply():
                    await asyncio.sleep(MEMORY_POLL_SECONDS)
                yield
        finally:
            self.large_jobs -= 1

    def _choose_job(self) -> Schedulable:
        """Past CHEAP_SECONDS, all jobs count as equally costly and the oldest goes first.

        They then finish one after another, and do not all hold their memory at once.
        """
        self._chose_oldest = not self._chose_oldest
        if self._chose_oldest:
            return min(self._jobs, key=lambda job: job.begun)
        return min(self._jobs, key=lambda job: (min(job.cost, CHEAP_SECONDS), job.begun))

    # Iterations

    def _elapsed(self, use: str, now: float) -> float:
        """The time since this iteration was first asked for time for this use."""
        if use not in self._began:
            self._began[use] = now
            self._end_iteration_soon()
        return now - self._began[use]

    def _end_iteration_soon(self) -> None:
        if not self._will_end_iteration:
            self._will_end_iteration = True
            asyncio.get_running_loop().call_soon(self._end_iteration)

    def _end_iteration(self) -> None:
        """Renews the slices, and wakes the job that gets the next one."""
        self._will_end_iteration = False
        self._began.clear()
        self._chosen = None
        if not self._jobs or self._is_on_break:
            return
        self._chosen = self._choose_job()
        futures, woken = self._jobs[self._chosen], 0
        while futures and woken < TASKS_PER_SLICE:
            if not (future := futures.popleft()).cancelled():
                future.set_result(None)
                woken += 1
        if not futures:
            del self._jobs[self._chosen]
        self._end_iteration_soon()
