"""The work of one request: counting its processor time, and pausing it when it must give way.

Long work calls `Job.checkpoint` often. There the job pauses if its time slice is spent, or if it
has become large and does not yet hold the lock for large jobs.

A checkpoint can lie deep in code that cannot `await`, such as graphql-core's validator. So that
code runs in a greenlet, which is a call stack that can be set aside and taken up again. Most
requests are too short to need any of this, and never get a greenlet.

Each request's job is its `plans.budget.Budget`, a subclass that adds the limits.
"""

import asyncio
import threading
import types
from collections.abc import Callable, Coroutine, Generator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet  # type: ignore[import-untyped]

from shopql.server.scheduling.scheduler import Scheduler

T = TypeVar("T")

# A job that has cost less never queues. That covers a plain read, and queueing would cost more.
FREE_SECONDS = 0.0005
# A body's length counts as cost from the start, as it foretells the work of decoding and parsing.
SECONDS_PER_BODY_BYTE = FREE_SECONDS / 1024
# Any job's head start, so that ordinary reads of lists stay together and share trips to Redis.
HEAD_START_SECONDS = 0.002
# Reading the processor's clock takes a system call, so checkpoints do it only this often.
CHECK_EVERY_SECONDS = 0.0005
# In all, a job may wait this long for data while it keeps other large jobs from their lock. That
# is measured by looking at it every IDLE_POLL_SECONDS.
MAX_IDLE_SECONDS = 3
IDLE_POLL_SECONDS = 0.05

_AT_ONCE = -1.0  # a time that is always past


class MustBePausable(BaseException):
    """Long work lies ahead, where it could not pause. Call it again through `Job.run`."""


@dataclass(slots=True, eq=False)
class Job:
    scheduler: Scheduler
    now: Callable[[], float] = field(init=False)
    begun: float = field(init=False)
    next_check: float = field(init=False)
    """A checkpoint does nothing until `now()` is past this. Hot loops test that themselves."""
    seconds: float = 0.0
    """The processor time that it has had."""
    body_bytes: int = 0
    is_large: bool = False
    is_evicted: bool = False
    """Whether it has idled for too long with the lock for large jobs, and must stop."""
    _head_start: float | None = None  # until `cost` reaches this, it needs no slice
    _charged_until: float | None = None  # None while the thread is busy with other requests
    _runners: int = 0  # how many greenlets are running its code just now
    _awaited: dict[object, Any] = field(default_factory=dict)  # its coroutines' futures
    _lock_holder: asyncio.Task[None] | None = None
    _got_lock: asyncio.Event | None = None

    def __post_init__(self) -> None:
        self.now = now = self.scheduler.wall_time
        self.begun = begun = now()
        self.next_check = begun + CHECK_EVERY_SECONDS

    @property
    def cost(self) -> float:
        return self.seconds + self.body_bytes * SECONDS_PER_BODY_BYTE

    def check_time(self) -> None:
        """Raises if the job has had too much processor time, or is evicted."""
        raise NotImplementedError

    def checkpoint(self) -> None:
        """Charges the time used, and raises if that is too much. Within `pausable`, it may pause.

        A pause raises CancelledError if the request is given up meanwhile.
        """
        if self.now() > self.next_check:
            self.pause_if_due()
            self.check_time()

    def pause_if_due(self) -> None:
        """A checkpoint for work that has to be finished, however long it takes."""
        if self.now() > self.next_check:
            self._charge()
            runner = getcurrent()
            if type(runner) is _Runner and self._must_wait():
                runner.parent.switch()

    async def give_way(self) -> None:
        """A checkpoint for code outside `pausable`. Call `stop_charging` before any other wait."""
        self._charge()
        self.check_time()
        if self._must_wait():
            self.stop_charging()
            await self.wait_for_turn()
            self._charge()

    def stop_charging(self) -> None:
        self._charged_until = None

    def allow_head_start(self, seconds: float) -> None:
        """Lets the job go on for so long without a slice, unless the iteration is long already.

        A pause lets a DataLoader send off the ids that it has so far. With a head start, an
        ordinary request gathers all of its ids into one batch. Only the first call counts.
        """
        self._head_start = self._head_start or self.cost + seconds

    def require_pausable(self) -> None:
        """Raises MustBePausable unless a checkpoint could pause here."""
        if not self._runners:
            raise MustBePausable

    async def run(self, function: Callable[..., T], *arguments: Any) -> T:
        """Calls a plain function in such a way that its checkpoints can pause."""

        async def call() -> T:
            return function(*arguments)

        # No head start here: even the first moments of many long documents would add up.
        if self.cost > FREE_SECONDS and not self.scheduler.has_time_for_job(self):
            await self.scheduler.queue_job(self)
        return await self.pausable(call())

    @types.coroutine
    def pausable(
        self, coroutine: Coroutine[Any, Any, T], *, may_stop: bool = False
    ) -> Generator[Any, Any, T]:
        """Awaits a coroutine, charging for each of its steps and letting its checkpoints pause.

        A step is what it does from one wait to the next. With `may_stop`, it is stopped between two
        steps once the time is spent, even if it has no checkpoints.
        """
        advance: Callable[[Any], Any] = coroutine.send
        value = None
        while True:
            outcome = yield from self._step(advance, value)
            if isinstance(outcome, StopIteration):
                result: T = outcome.value
                return result
            if isinstance(outcome, BaseException):
                try:
                    raise outcome
                finally:
                    outcome = value = None  # a cycle through the traceback would keep the reply
            try:
                advance, value = coroutine.send, (yield from self._wait_for(outcome))
                yield from self.wait_for_slice(may_stop=may_stop)
            except BaseException as error:
                advance, value = coroutine.throw, error

    @types.coroutine
    def wait_for_slice(self, *, may_stop: bool = False) -> Generator[Any, Any, None]:
        """Waits until the job has time, but not for the lock for large jobs.

        The caller may hold some other lock, which the job that has that one is waiting for.
        """
        while True:
            if may_stop:
                self.check_time()
            if self._has_time():
                return
            yield from self.scheduler.queue_job(self)

    async def wait_for_turn(self, *, may_stop: bool = False) -> None:
        """Waits until the job has time, and the lock too if it is large by then."""
        await self.wait_for_slice(may_stop=may_stop)
        while self._got_lock and self.awaits_lock:
            await self._got_lock.wait()
            await self.wait_for_slice(may_stop=may_stop)

    def _has_time(self) -> bool:
        scheduler, head_start = self.scheduler, self._head_start or HEAD_START_SECONDS
        return (
            self.cost < FREE_SECONDS
            or (self.cost < head_start and scheduler.has_time_for_head_start(head_start))
            or scheduler.has_time_for_job(self)
        )

    def _must_wait(self) -> bool:
        return self.awaits_lock or not self._has_time()

    def _charge(self) -> None:
        now = self.scheduler.processor_time()
        if self._charged_until is not None:
            self.seconds += now - self._charged_until
        self._charged_until = now
        self.next_check = _AT_ONCE if self.awaits_lock else self.now() + CHECK_EVERY_SECONDS

    # The lock for large jobs

    @property
    def awaits_lock(self) -> bool:
        return self._got_lock is not None and not self._got_lock.is_set()

    def become_large(self) -> None:
        """The next checkpoint will wait for the lock. Call `release_lock` in the end."""
        if not self.is_large:
            self.is_large = True
            self.next_check = _AT_ONCE
            self._got_lock = asyncio.Event()
            self._lock_holder = asyncio.create_task(self._hold_lock(self._got_lock))

    def release_lock(self) -> None:
        if self._lock_holder and self._got_lock:
            self._lock_holder.cancel()
            self._lock_holder = None  # a cycle through the task would keep the job
            self._got_lock.set()  # so that no task that the request left behind waits for ever

    async def _hold_lock(self, got_lock: asyncio.Event) -> None:
        """A task holds the lock on the job's behalf, since the job may be many tasks."""
        scheduler, idle_seconds = self.scheduler, 0.0
        async with scheduler.large_job_lock():
            got_lock.set()
            while True:
                await asyncio.sleep(IDLE_POLL_SECONDS)
                if scheduler.large_jobs > 1 and not scheduler.is_computing(self):
                    idle_seconds += IDLE_POLL_SECONDS
                if idle_seconds >= MAX_IDLE_SECONDS:
                    self.is_evicted = True
                    for future in filter(asyncio.isfuture, list(self._awaited.values())):
                        future.cancel()

    def _wait_for(self, future: Any) -> Generator[Any, Any, Any]:
        """Passes a coroutine's wait on to its task. Eviction ends it with `check_time`'s error."""
        key = object()  # several coroutines may wait for one future
        self._awaited[key] = future
        try:
            return (yield future)
        except asyncio.CancelledError:
            # In a variable, the task would form a cycle with its error and keep the whole request.
            if self.is_evicted and not _is_cancelling(asyncio.current_task()):
                self.check_time()
            raise
        finally:
            del self._awaited[key]

    # Greenlets

    def _step(self, advance: Callable[[Any], Any], value: Any) -> Generator[Any, Any, Any]:
        """Calls `advance` in a greenlet, through all its pauses. Gives its result or error."""
        runner, _spare.runner = _spare.runner, None
        if runner is None:
            runner = _Runner()
        runner.step = advance, value
        self._enter(runner, runner.switch, None)
        while runner.step:  # it has paused at a checkpoint
            try:
                yield from self.wait_for_turn().__await__()
            except BaseException as error:
                self._enter(runner, runner.throw, error)
            else:
                self._enter(runner, runner.switch, None)
        outcome, runner.outcome, runner.gr_context = runner.outcome, None, None
        _spare.runner = runner
        return outcome

    def _enter(self, runner: "_Runner", switch: Callable[[Any], Any], value: Any) -> None:
        """Lets the runner go on until it pauses or ends, and charges for that time."""
        runner.parent = caller = getcurrent()
        runner.gr_context = caller.gr_context  # so that it shares the task's context variables
        self._charge()
        self._runners += 1
        try:
            switch(value)
        finally:
            self._runners -= 1
            self._charge()
            if not self._runners:
                self.stop_charging()


def _is_cancelling(task: asyncio.Task[Any] | None) -> bool:
    return task is None or task.cancelling() > 0


class _Runner(greenlet):  # type: ignore[misc]
    """A greenlet that makes one call each time that it is switched to."""

    step: tuple[Callable[[Any], Any], Any] | None = None
    """The function that it is calling, and the argument. None once that call has ended."""
    outcome: Any = None
    """What the call returned or raised. A coroutine's end is a StopIteration."""

    @staticmethod
    def run(_: None) -> None:
        # No variable here refers to the runner, which could then never be freed.
        while True:
            getcurrent().take_step()
            getcurrent().parent.switch()

    def take_step(self) -> None:
        assert self.step is not None
        try:
            self.outcome = self.step[0](self.step[1])
        except BaseException as error:
            self.outcome = error
        self.step = None


class _Spare(threading.local):
    """Making a greenlet is slow, so each thread keeps one to use again."""

    runner: _Runner | None = None


_spare = _Spare()
