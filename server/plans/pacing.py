"""Making long work give way to other requests.

A worker has one thread, so a request that computes holds up all the others. Long work therefore
calls `Work.checkpoint` often, which pauses it once the current slice is spent. A slice is a few
milliseconds of one turn of the event loop, and all long work shares it.

A checkpoint can lie deep in code that cannot `await`, such as graphql-core's validator. So that
code runs in a greenlet, which is a call stack that can be set aside and taken up again. Most
requests are too short to need any of this, and never get a greenlet.

Memory is shared out too. A request that holds much of it is called large, and may go on only in
"the room": a lock that one request holds at a time. Other large requests wait for it in order.
"""

import asyncio
import types
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Generator
from dataclasses import dataclass, field
from time import perf_counter, thread_time
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet  # type: ignore[import-untyped]

T = TypeVar("T")

SLICE_SECONDS = 0.004
# Reading the processor's clock takes a system call, so checkpoints do it only this often.
LOOK_EVERY_SECONDS = 0.0005

# The less processor time a request has had, the better it is treated. It passes these in order:
# 1. At first it never waits for a slice.
NEVER_WAITS_SECONDS = 0.0005
# 2. Then it has a head start: it needs no slice, unless this turn of the event loop is long.
HEAD_START_SECONDS = 0.002
# 3. Then it needs slices, but counts as quick, and gets them before all others.
QUICK_SECONDS = 0.006
# 4. Then it still goes before heavy requests, which are those that have had more than this.
HEAVY_SECONDS = 0.030

LONG_TURN_SECONDS = 0.020
"""Once head starts have made a turn this long, no more are given in it."""
MAX_HEAVY_REQUESTS = 32
"""With so many set aside half done, step 4 is skipped, so that no more grow and hold memory."""
MAX_IDLE_IN_ROOM_SECONDS = 3
"""How long a request may wait for data in the room, in all, while others wait for the room."""
WATCH_ROOM_SECONDS = 0.05
REST_POLL_SECONDS = 0.002
TASKS_PER_SLICE = 32


class NeedsPacing(BaseException):
    """Long work lies ahead, where it could not pause. Call it again through `Work.run`."""


class Pacer:
    """Shares out the slices of one worker, and its room for one large request."""

    def __init__(
        self,
        processor_time: Callable[[], float] = thread_time,
        wall_time: Callable[[], float] = perf_counter,
    ) -> None:
        self.processor_time = processor_time
        self.wall_time = wall_time
        self.room = asyncio.Lock()
        self.large_requests = 0
        self.wait_for_space: Callable[[], Awaitable[None]] | None = None
        """Set by a server that knows when its unsent replies leave space for a large one."""
        self.is_resting: Callable[[], bool] = lambda: False
        """Set by a server that rests from clients' work for a moment when it is overloaded."""
        self._room_watch: asyncio.TimerHandle | None = None
        self.spare_runner: _Runner | None = None
        self._waiting: dict[Work, deque[asyncio.Future[None]]] = {}
        self._chosen: Work | None = None
        self._slice_ends: float | None = None
        self._head_starts_began: float | None = None
        self._is_turning = False
        self._is_for_the_oldest = False

    def may_go_on(self, work: "Work") -> bool:
        """Whether `work` may use the slice of this turn, and some of that is left."""
        if self._chosen not in (None, work) or self.is_resting():
            return False
        if self._slice_ends is None:
            self._slice_ends = self.wall_time() + SLICE_SECONDS
            self._keep_turning()
        return self.wall_time() < self._slice_ends

    def is_turn_short(self, seconds: float) -> bool:
        """Whether this turn is short enough yet for a request that may take so long unpaced."""
        now = self.processor_time()
        if self._head_starts_began is None:
            self._head_starts_began = now
            self._keep_turning()
        return now - self._head_starts_began < max(LONG_TURN_SECONDS, seconds)

    def next_slice(self, work: "Work") -> asyncio.Future[None]:
        future = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(work, deque()).append(future)
        self._keep_turning()
        return future

    async def admit(self, work: "Work") -> None:
        """Waits for the room, and then for space to hold the reply. `vacate` undoes it."""
        await self.room.acquire()
        try:
            if self.wait_for_space:
                await self.wait_for_space()
        except BaseException:
            self.room.release()
            raise
        self._watch_room(work, 0)

    def vacate(self) -> None:
        if self._room_watch:
            self._room_watch.cancel()
            self._room_watch = None
        self.room.release()

    def _watch_room(self, occupant: "Work", idle_seconds: float) -> None:
        """Looks often at whether the occupant keeps others waiting while it computes nothing."""
        if idle_seconds >= MAX_IDLE_IN_ROOM_SECONDS:
            occupant.evict()
        is_computing = occupant is self._chosen or occupant in self._waiting
        if self.large_requests > 1 and not is_computing:
            idle_seconds += WATCH_ROOM_SECONDS
        self._room_watch = asyncio.get_running_loop().call_later(
            WATCH_ROOM_SECONDS, self._watch_room, occupant, idle_seconds
        )

    def _keep_turning(self) -> None:
        if not self._is_turning:
            self._is_turning = True
            asyncio.get_running_loop().call_soon(self._turn)

    def _turn(self) -> None:
        """Ends this turn's slice, and wakes the request that gets the next."""
        self._is_turning = False
        self._slice_ends = self._head_starts_began = self._chosen = None
        if not self._waiting:
            return
        if self.is_resting():
            asyncio.get_running_loop().call_later(REST_POLL_SECONDS, self._keep_turning)
            return
        self._chosen = self._choose()
        futures, woken = self._waiting[self._chosen], 0
        while futures and woken < TASKS_PER_SLICE:
            if not (future := futures.popleft()).cancelled():
                future.set_result(None)
                woken += 1
        if not futures:
            del self._waiting[self._chosen]
        self._keep_turning()

    def _choose(self) -> "Work":
        """Every other slice goes to the oldest request, and the rest to those that have had little.

        Heavy requests thus finish one after another, rather than all hold their memory at once.
        """
        self._is_for_the_oldest = not self._is_for_the_oldest
        if self._is_for_the_oldest:
            return min(self._waiting, key=lambda work: work.begun)
        if quick := [work for work in self._waiting if work.seconds <= QUICK_SECONDS]:
            return min(quick, key=lambda work: (work.body_bytes, work.seconds))
        if sum(work.seconds > HEAVY_SECONDS for work in self._waiting) >= MAX_HEAVY_REQUESTS:
            return min(self._waiting, key=lambda work: work.begun)
        return min(self._waiting, key=lambda work: (work.seconds > HEAVY_SECONDS, work.begun))


class _Runner(greenlet):  # type: ignore[misc]
    """A greenlet in which a checkpoint may pause. It is used again, as making one is slow."""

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


@dataclass(slots=True, eq=False)
class Work:
    """The work of one request: how much processor time it has had, and when it must give way."""

    pacer: Pacer
    now: Callable[[], float] = field(init=False)
    begun: float = field(init=False)
    next_look: float = field(init=False)
    """A checkpoint does nothing until `now()` is past this. Hot loops test that themselves."""
    seconds: float = 0.0
    body_bytes: int = 0
    """Set unless the body is short. Among quick requests, a shorter one will likely end sooner."""
    is_large: bool = False
    """Whether it holds so much memory that it may go on only in the pacer's room."""
    is_evicted: bool = False
    """Whether it has kept others out of the room for too long, and must stop."""
    _awaited: dict[object, Any] | None = None  # the futures that its paced coroutines wait for
    _head_start: float = HEAD_START_SECONDS
    _has_extended_head_start: bool = False
    _charged_until: float | None = None  # None while the thread is busy with other requests
    _runners: int = 0
    _admission: asyncio.Task[Any] | None = None

    def __post_init__(self) -> None:
        self.now = now = self.pacer.wall_time
        self.begun = begun = now()
        self.next_look = begun + LOOK_EVERY_SECONDS

    @property
    def is_in_room(self) -> bool:
        return self._admission is not None and self._admission.done()

    def check_time(self) -> None:
        """Raises if the request has had too much processor time, or is evicted."""
        raise NotImplementedError

    def checkpoint(self) -> None:
        """Charges the time used, and raises if that is too much. Within `paced`, it may pause.

        A pause raises CancelledError if the request is given up meanwhile.
        """
        if self.now() > self.next_look:
            self.pause_if_due()
            self.check_time()

    def pause_if_due(self) -> None:
        """A checkpoint for work that has to be finished, however long it takes."""
        if self.now() > self.next_look:
            self._charge()
            runner = getcurrent()
            if type(runner) is _Runner and runner.parent is not None and self._must_wait():
                runner.parent.switch()

    async def give_way(self) -> None:
        """A checkpoint for code outside `paced`. Call `stop_charging` before any other wait."""
        self._charge()
        self.check_time()
        if self._must_wait():
            self.stop_charging()
            await self._wait()
            self._charge()

    def stop_charging(self) -> None:
        self._charged_until = None

    def extend_head_start(self, seconds: float) -> None:
        """Lets the request go on for so long without waiting for a slice. It works only once."""
        if not self._has_extended_head_start:
            self._has_extended_head_start = True
            self._head_start = self.seconds + seconds

    def require_pacing(self) -> None:
        """Raises NeedsPacing unless a checkpoint could pause here."""
        if not self._runners:
            raise NeedsPacing

    def become_large(self) -> None:
        """The next checkpoint will wait for the room. Call `leave_room` in the end."""
        if not self.is_large:
            self.is_large = True
            self.next_look = -1.0
            self.pacer.large_requests += 1
            # It is a task because several tasks of this request may have to wait for it.
            self._admission = asyncio.create_task(self.pacer.admit(self))

    def leave_room(self) -> None:
        if admission := self._admission:
            self._admission = None
            self.pacer.large_requests -= 1
            if not admission.cancel() and not admission.cancelled():
                self.pacer.vacate()

    def evict(self) -> None:
        """Ends the request's waits, each of which then raises what `check_time` does."""
        self.is_evicted = True
        for future in list((self._awaited or {}).values()):
            if asyncio.isfuture(future):
                future.cancel()

    async def run(self, function: Callable[..., T], *arguments: Any) -> T:
        """Calls a plain function in such a way that its checkpoints can pause."""

        async def call() -> T:
            return function(*arguments)

        # Even the first moments of many long requests would add up to a long turn.
        if self.body_bytes and not self.pacer.may_go_on(self):
            await self.pacer.next_slice(self)
        return await self.paced(call())

    @types.coroutine
    def paced(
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
        """It does not wait for the room: a resolver may hold a lock that the occupant needs."""
        while True:
            if may_stop:
                self.check_time()
            if self._has_slice():
                return
            yield from self.pacer.next_slice(self)

    def _wait_for(self, future: Any) -> Generator[Any, Any, Any]:
        """Passes on a coroutine's wait to its task, in such a way that `evict` can end it."""
        if self._awaited is None:
            self._awaited = {}
        key = object()  # several coroutines may wait for one future
        self._awaited[key] = future
        try:
            return (yield future)
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if self.is_evicted and task and not task.cancelling():
                self.check_time()
            raise
        finally:
            del self._awaited[key]

    def _step(self, advance: Callable[[Any], Any], value: Any) -> Generator[Any, Any, Any]:
        runner, self.pacer.spare_runner = self.pacer.spare_runner, None
        if runner is None:
            runner = _Runner()
        runner.step = advance, value
        self._enter(runner, runner.switch, None)
        while runner.step:  # it has paused at a checkpoint
            try:
                yield from self._wait().__await__()
            except BaseException as error:
                self._enter(runner, runner.throw, error)
            else:
                self._enter(runner, runner.switch, None)
        outcome, runner.outcome, runner.gr_context = runner.outcome, None, None
        self.pacer.spare_runner = runner
        return outcome

    def _enter(self, runner: _Runner, switch: Callable[[Any], Any], value: Any) -> None:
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
                self._charged_until = None

    def _charge(self) -> None:
        now = self.pacer.processor_time()
        if self._charged_until is not None:
            self.seconds += now - self._charged_until
        self._charged_until = now
        self.next_look = -1.0 if self._lacks_room() else self.now() + LOOK_EVERY_SECONDS

    def _lacks_room(self) -> bool:
        return self._admission is not None and not self._admission.done()

    def _has_slice(self) -> bool:
        return (
            self.seconds < NEVER_WAITS_SECONDS
            or (self.seconds < self._head_start and self.pacer.is_turn_short(self._head_start))
            or self.pacer.may_go_on(self)
        )

    def _must_wait(self) -> bool:
        return self._lacks_room() or not self._has_slice()

    async def _wait(self) -> None:
        if self._admission is not None:
            await asyncio.shield(self._admission)
        await self.wait_for_slice()
