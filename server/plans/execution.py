"""Running the plans of one HTTP request together, in the request's own task.

Every resolver that can be called is called before any result is awaited, which is what lets a
DataLoader see all the ids of a request at once. Each value is written into the reply as it
arrives; a failure nulls the nearest place above it that may be null.

Root fields whose JSON is at hand are answered directly. All other work can be paused, so that it
gives way to other requests (see `scheduling/job.py`).
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Sequence
from functools import partial
from types import CoroutineType
from typing import Any

import msgspec
from graphql import GraphQLError, Node, Undefined, default_type_resolver

from shopql.data.util.keeps_json import MAX_JSON_BYTES, KeepsJson
from shopql.data.util.tasks import give_up
from shopql.server.internals.graphql_core import inspect, is_iterable
from shopql.server.plans.budget import Budget
from shopql.server.plans.failed_items import leave_out_failed_items
from shopql.server.plans.nodes import Field, Output, Place, Run, Selection
from shopql.server.plans.projection import encode_to_keep

Describe = Callable[[Exception, Sequence[Node]], dict[str, Any]]
"""Gives an error's `message`, and its `extensions` if it has any."""
Then = Callable[[Any], None]
"""What is to be done with a value once it has arrived."""

# An error is charged more bytes than it takes in the reply, because errors are slow to make.
BYTES_PER_ERROR = 1000
# The head start of a request's root fields, in which an ordinary one asks for all of its shops.
ROOT_FIELDS_SECONDS = 0.01


class Execution(msgspec.Struct, eq=False):
    _context: Any
    _budget: Budget
    _describe: Describe
    _waiting: deque[tuple[Run, Any, Place, Then | None]] = msgspec.field(default_factory=deque)
    """See `_when_ready`."""
    _waits: int = 0
    """How many have joined that queue so far."""
    _to_thin_out: list[tuple[Run, list[Any], Place]] = msgspec.field(default_factory=list)
    """See `failed_items.py`."""

    __repr__ = object.__repr__  # so that no error tracker is shown a request's variables or reply

    async def run_queries(self, runs: Iterable[Run]) -> None:
        """Leaves each run's result in its `reply`. Raises only if the whole request must stop."""
        budget, now = self._budget, self._budget.now
        started: list[tuple[Run, Any, Field]] = []
        try:
            for run in runs:
                self._begin_reply(run)
                for field, place in run.plan.fields:
                    value = self._call(run, field, run.root_value, place)
                    # Most values come from memory with their JSON, and so need nothing more.
                    if (json := field.output.recall(value, budget)) is not None:
                        run.data[field.key] = json
                    elif type(value) is CoroutineType:
                        self._complete_later(run, value, run.root().child(run.data, field))
                    else:
                        started.append((run, value, field))
                    if now() > budget.next_check:
                        budget.allow_head_start(ROOT_FIELDS_SECONDS)
                        await budget.give_way()
            is_alone = len(started) == 1 and not self._waiting
            if is_alone and hasattr(started[0][1], "__await__") and not budget.is_large:
                # With nothing else to do meanwhile, the wait is spared the cost of being pausable.
                run, awaitable, field = started[0]
                budget.stop_charging()
                try:
                    value = await awaitable
                except Exception as error:
                    value = error
                selection = field.output.selection
                if selection and selection.projection.is_quick:  # so little is left to do
                    started.clear()
                    self._complete_root(run, value, field)
                else:
                    started[0] = run, value, field
            if started or self._waiting:
                await budget.pausable(self._finish_queries(started))
        except BaseException:
            _cancel([*started, *self._waiting])
            raise

    async def _finish_queries(self, started: list[tuple[Run, Any, Field]]) -> None:
        while started:  # each value is let go of once it is in the reply
            self._complete_root(*started.pop(0))
        await self._settle()

    async def run_mutation(self, run: Run) -> None:
        try:
            await self._budget.pausable(self._mutate(run))
        except BaseException:
            _cancel(self._waiting)
            raise

    async def _mutate(self, run: Run) -> None:
        """Runs one root field after another, and stops if one of them nulls the whole reply."""
        self._begin_reply(run)
        for field, place in run.plan.fields:
            if run.reply["data"] is not None:
                self._complete_root(run, self._call(run, field, run.root_value, place), field)
                await self._settle()

    async def _settle(self) -> None:
        """Awaits and completes every value that is still missing from the replies."""
        while self._waiting:  # completing a value may add more
            run, awaitable, place, then = self._waiting[0]
            await (self._receive(run, awaitable, place, then) if then else awaitable)
            self._waiting.popleft()
        # Items can be removed only now, because each place in a list is known by its index.
        while self._to_thin_out:
            run, items, place = self._to_thin_out.pop()
            error_paths = (error.get("path") for error in run.reply.get("errors", ()))
            leave_out_failed_items(items, place.path().as_list(), error_paths)

    def _begin_reply(self, run: Run) -> None:
        selection = run.plan.selection
        run.context = self._context
        run.data = selection.projection.blank.copy()
        run.reply = {"data": run.data}
        # Root fields cost bytes but no fields: the limit counts objects times their fields.
        self._budget.bytes -= selection.projection.blank_bytes
        if selection.error:
            self._fail(run, selection.error, run.root())

    def _complete_root(self, run: Run, value: Any, field: Field) -> None:
        self._complete(run, value, run.root().child(run.data, field))

    def _fill(self, run: Run, selection: Selection, source: Any, place: Place) -> None:
        """Puts an object at `place`: its plain fields all at once, and then each of the rest."""
        if selection.error:
            return self._fail(run, selection.error, place)
        projection, left = selection.projection, selection.resolved
        row = projection.of(source, self._budget)
        if row is None:
            row, left = projection.blank.copy(), selection.fields
            self._budget.spend_reply(len(row), projection.blank_bytes)
        elif projection.is_whole:
            place.put(msgspec.Raw(row))
            if selection.shape and isinstance(source, KeepsJson):
                source.keep_json(selection.shape.name, row, in_list=place.is_item)
            return None
        place.put(row)
        waits_before, bytes_before = self._waits, self._budget.bytes
        for field in left:
            child = place.child(row, field)
            if "errors" not in run.reply or not child.is_nulled():
                self._complete(run, self._call(run, field, source, child), child)
        is_finished = self._waits == waits_before and "errors" not in run.reply
        is_short = bytes_before - self._budget.bytes <= MAX_JSON_BYTES
        if is_finished and is_short and selection.shape and isinstance(source, KeepsJson):
            source.keep_json(selection.shape.name, encode_to_keep(row), in_list=place.is_item)
        return None

    def _call(self, run: Run, field: Field, source: Any, place: Place) -> Any:
        """The field's value, an awaitable of it, or its error."""
        try:
            return field.call(run, source, place)
        except Exception as error:
            return error

    def _complete_later(self, run: Run, awaitable: Awaitable[Any], place: Place) -> None:
        self._when_ready(run, awaitable, place, partial(self._complete, run, place=place))

    def _when_ready(self, run: Run, value: Any, place: Place, then: Then) -> None:
        """Calls `then` with the value, after awaiting it if need be."""
        if not hasattr(value, "__await__"):
            return then(value)
        self._waits += 1
        if type(value) is not CoroutineType:
            return self._waiting.append((run, value, place, then))
        # A coroutine does nothing until it is run, so it needs a task to join a batch.
        task = asyncio.create_task(self._resolve(run, value, place, then))
        # If the task ends before the coroutine has begun, Python would warn of that.
        task.add_done_callback(lambda _: value.close())
        return self._waiting.append((run, task, place, None))

    async def _resolve(self, run: Run, coroutine: Awaitable[Any], place: Place, then: Then) -> None:
        """The task charges for its own value, so that others wait or stop before they make more."""
        budget, may_stop = self._budget, not run.is_mutation
        await budget.wait_for_turn(may_stop=may_stop)
        budget.check_bytes_left(0)
        await budget.pausable(self._receive(run, coroutine, place, then), may_stop=may_stop)

    async def _receive(self, run: Run, awaitable: Awaitable[Any], place: Place, then: Then) -> None:
        try:
            then(await awaitable)
        except Exception as error:
            self._complete(run, error, place)

    def _complete(self, run: Run, value: Any, place: Place) -> None:
        """Puts `value` at `place`, which holds None until then."""
        output, budget = place.output, self._budget
        if is_awaitable := hasattr(value, "__await__"):
            self._complete_later(run, value, place)
        if budget.now() > budget.next_check:
            budget.checkpoint()
        if is_awaitable or ("errors" in run.reply and place.is_nulled()):
            return
        if isinstance(value, Exception):
            self._fail(run, value, place)
        elif value is None or value is Undefined:
            if output.selection:
                self._budget.spend_reply(len(output.selection.fields), 0)
            if not output.nullable:
                message = f"Cannot return null for non-nullable field {_coordinate(place)}."
                self._fail(run, TypeError(message), place)
        elif (json := output.recall(value, self._budget)) is not None:
            place.put(json)
        else:
            try:
                if output.selection and not output.type.is_type_of:
                    self._fill(run, output.selection, value, place)
                elif output.items:
                    self._complete_list(run, output.items, value, place)
                elif output.serialize:
                    self._complete_leaf(output.serialize, value, place)
                else:
                    self._check_and_fill(run, value, place)
            except Exception as error:
                self._fail(run, error, place)

    def _check_and_fill(self, run: Run, value: Any, place: Place) -> None:
        """For a value of a union or an interface, or of a type that checks its values."""
        output, info = place.output, run.resolve_info(place)

        def check(type_name: str) -> None:
            selection = output.selection or output.selection_by_type.get(type_name)
            is_type_of = selection and selection.type.is_type_of
            fits = is_type_of(value, info) if is_type_of else True
            self._when_ready(run, fits, place, partial(fill, selection))

        def fill(selection: Selection | None, fits: bool) -> None:
            if not (selection and fits):
                got = inspect(value)
                raise GraphQLError(f"Expected value of type '{output.type}' but got: {got}.")
            self._fill(run, selection, value, place)

        if output.selection:
            return check(output.type.name)
        resolve_type = output.type.resolve_type or default_type_resolver
        return self._when_ready(run, resolve_type(value, info, output.type), place, check)

    async def _gather_items(self, items: AsyncIterable[Any]) -> list[Any]:
        gathered = []
        async for item in items:
            gathered.append(item)
            self._budget.checkpoint()  # the iterator may never wait, and never end
        return gathered

    def _complete_list(self, run: Run, items: Output, value: Any, place: Place) -> None:
        if type(value) is not list:
            if isinstance(value, AsyncIterable):
                self._complete_later(run, self._gather_items(value), place)
                return
            if not is_iterable(value):
                message = f"but did not find one for field '{_coordinate(place)}'."
                raise GraphQLError(f"Expected Iterable, {message}")
            value = list(value)

        self._budget.spend_reply(0, 5 * len(value))
        slots: list[Any] = [None] * len(value)
        place.put(slots)
        if place.output.leaves_out_failed_items:
            self._to_thin_out.append((run, slots, place))
        selection, budget = items.kept, self._budget
        shape = selection.shape if selection and selection.projection.is_whole else None
        for index, item in enumerate(value):
            # An object with only plain fields cannot fail later, and so needs no Place.
            if selection and shape and isinstance(item, KeepsJson):
                if budget.now() > budget.next_check:
                    budget.checkpoint()
                if json := item.json_for(shape.name):
                    budget.spend_reply(shape.fields, len(json))
                elif json := selection.projection.of(item, budget):
                    item.keep_json(shape.name, json)
                if json:
                    slots[index] = msgspec.Raw(json)
                    continue
            self._complete(run, item, Place(place, slots, index, place.field, items))

    def _complete_leaf(self, serialize: Callable[[Any], Any], value: Any, place: Place) -> None:
        leaf = serialize(value)
        if leaf is None or leaf is Undefined:
            raise TypeError(
                f"Expected `{inspect(place.output.type)}.coerce_output_value({inspect(value)})` "
                f"to return non-nullable value, returned: {inspect(leaf)}"
            )
        self._budget.spend_reply(0, len(msgspec.json.encode(leaf)))
        place.put(leaf)

    def _fail(self, run: Run, error: Exception, place: Place) -> None:
        """Adds the error to the reply, and nulls the nearest place that may be null."""
        if place.is_nulled():
            return
        nodes = error.nodes if isinstance(error, GraphQLError) else None
        nodes = nodes or (place.field.nodes if place.field else [])
        entry = self._describe(error, nodes) | {"locations": _locations(nodes)}
        if path := place.path():
            entry["path"] = path.as_list()
        self._budget.spend_reply(0, BYTES_PER_ERROR + len(str(entry)))
        run.reply.setdefault("errors", []).append(entry)

        while not place.output.nullable:
            place = place.parent
        place.put(None)


def _cancel(waiting: Iterable[tuple[Any, ...]]) -> None:
    for _, future, *_ in waiting:
        # A root field's value that was at hand is here too, and its own `cancel` is not for us.
        if hasattr(future, "__await__"):
            give_up(future)


def _coordinate(place: Place) -> str:
    return f"{place.field.parent.name}.{place.field.name}"


def _locations(nodes: Iterable[Node]) -> list[dict[str, int]]:
    tokens = (node.loc.start_token for node in nodes if node.loc)
    return [{"line": token.line, "column": token.column} for token in tokens]
