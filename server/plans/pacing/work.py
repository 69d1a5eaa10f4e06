"""One request's side of pacing: counting its processor time, and pausing it."""

import asyncio
import types
from collections.abc import Callable, Coroutine, Generator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from greenlet import getcurrent  # type: ignore[import-untyped]

from shopql.server.plans.pacing.pacer import HEAD_START_SECONDS, NEVER_WAITS_SECONDS, Pacer
from shopql.server.plans.pacing.runner import Runner

T = TypeVar("T")

# Reading the processor's clock takes a system call, so checkpoints do it only this often.
LOOK_EVERY_SECONDS = 0.0005
LOOK_AT_ONCE = -1.0


class NeedsPacing(BaseException):
    """Long work lies ahead, where it could not pause. Call it again through `Work.run`."""


@dataclass(slots=True, eq=False)
class Work:
    """The work of one request: how much processor time it has had, and when it must give way."""

    pacer: Pacer
    now: Callable[[], float] = field(init=False)
    begun: float = field(init=False)
    next_look: float = field(init=False)
    """A checkpoint does nothing until `now()` is past this. Hot loops test that themselves."""
    seconds: float = 0.0
    """The processor time that it has had."""
    body_bytes: int = 0
    """Set unless the body is short. Among quick requests, a shorter one will likely end sooner."""
    is_large: bool = False
    """Whether it holds so much memory that it may go on only in the pacer's room."""
    is_evicted: bool = False
    """Whether it has kept others out of the room for too long, and must stop."""
    _awaited: dict[object, Any] | None = None  # the futures that its paced coroutines wait for
    _head_start: float = HEAD_START_SECONDS  # up to this much of `seconds`, it needs no slice
    _has_extended_head_start: bool = False
    _charged_until: float | None = None  # None while the thread is busy with other requests
    _runners: int = 0  # how many greenlets are running its code just now
    _admission: asyncio.Task[None] | None = None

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
            if type(runner) is Runner and runner.parent is not None and self._must_wait():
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
            self.next_look = LOOK_AT_ONCE
            self._admission = self.pacer.room.apply(self)

    def leave_room(self) -> None:
        if admission := self._admission:
            self._admission = None
            self.pacer.room.leave(admission)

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

        # Even the first moments of many long requests would add up to a long round.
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
        """Waits for time but not for the room, whose occupant may need a lock that we hold."""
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
        """Calls `advance` in a greenlet, through all its pauses, and gives the runner's outcome."""
        runner, self.pacer.spare_runner = self.pacer.spare_runner, None
        if runner is None:
            runner = Runner()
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

    def _enter(self, runner: Runner, switch: Callable[[Any], Any], value: Any) -> None:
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
                self._charged_until = None

    def _charge(self) -> None:
        now = self.pacer.processor_time()
        if self._charged_until is not None:
            self.seconds += now - self._charged_until
        self._charged_until = now
        self.next_look = LOOK_AT_ONCE if self._lacks_room() else self.now() + LOOK_EVERY_SECONDS

    def _lacks_room(self) -> bool:
        return self._admission is not None and not self._admission.done()

    def _has_slice(self) -> bool:
        return (
            self.seconds < NEVER_WAITS_SECONDS
            or (self.seconds < self._head_start and self.pacer.is_round_short(self._head_start))
            or self.pacer.may_go_on(self)
        )

    def _must_wait(self) -> bool:
        return self._lacks_room() or not self._has_slice()

    async def _wait(self) -> None:
        if self._admission is not None:
            await asyncio.shield(self._admission)
        await self.wait_for_slice()
