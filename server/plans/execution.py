"""Running the plans of one HTTP request together, in the request's own task.

Every resolver that can be called is called before any result is awaited, which is what lets a
DataLoader see all the ids of a request at once. Each value is written into the reply as it
arrives; a failure nulls the nearest place above it that may be null.
"""

import asyncio
from collections.abc import Callable, Iterable
from types import CoroutineType
from typing import Any

from graphql import GraphQLError, Node, Undefined, default_type_resolver
from graphql.pyutils import inspect, is_iterable

from shopql.server.plans.budget import Budget
from shopql.server.plans.calls import path_to, resolve_info
from shopql.server.plans.nodes import Field, Output, Position, Run, Selection

Describe = Callable[[Exception], dict[str, Any]]
"""Gives an error's `message`, and its `extensions` if it has any."""

BYTES_PER_ERROR = 1000  # more than it takes, because errors are slow to make


class Execution:
    __slots__ = ("_budget", "_context", "_describe", "_described", "_steps", "_waiting")

    def __init__(self, context: Any, budget: Budget, describe: Describe) -> None:
        self._context = context
        self._budget = budget
        self._describe = describe
        self._described: dict[tuple[type, str], dict[str, Any]] = {}
        self._waiting: list[tuple[Run, Any, Position]] = []
        self._steps = 0

    async def run_queries(self, runs: Iterable[Run]) -> None:
        # A reply is begun only when its first value is there. Hundreds of operations wait for
        # one MGET, and the less that each holds meanwhile, the more stays in the processor's cache.
        started: list[tuple[Run, Any, Field]] = []
        try:
            for run in runs:
                run.context = self._context
                if not run.plan.fields:
                    self._begin_reply(run)
                for field, position in run.plan.fields:
                    value = self._call(run, field, None, position)
                    if hasattr(value, "__await__"):
                        started.append((run, value, field))
                    else:
                        self._complete(run, value, self._place(run, field))
            for run, awaitable, field in started:
                try:
                    value = await awaitable
                except Exception as error:
                    value = error
                # The commonest operation, one object that was projected before, needs no more.
                sole = run.plan.sole_object
                if sole and (json := sole.projection.recall(value)):
                    self._budget.spend_reply(len(sole.fields), len(field.key) + len(json))
                    run.reply = {"data": {field.key: json}}
                else:
                    self._complete(run, value, self._place(run, field))
            if self._waiting:
                await self._settle()
        except BaseException:
            _cancel([*started, *self._waiting])
            raise

    async def run_mutation(self, run: Run) -> None:
        """One root field after another, until one nulls the whole reply."""
        run.context = self._context
        self._begin_reply(run)
        try:
            for field, position in run.plan.fields:
                if run.reply["data"] is not None:
                    value = self._call(run, field, None, position)
                    self._complete(run, value, self._place(run, field))
                    await self._settle()
        except BaseException:
            _cancel(self._waiting)
            raise

    async def _settle(self) -> None:
        # Completing a value may add more to the end of the list.
        for run, awaitable, position in self._waiting:
            try:
                value = await awaitable
            except Exception as error:
                value = error
            self._complete(run, value, position)
        self._waiting.clear()

    def _begin_reply(self, run: Run) -> None:
        selection = run.plan.selection
        blank = selection.projection.blank
        run.reply = {"data": blank.copy()}
        run.root = Position(None, run.reply, "data", None, run.plan.output)
        # Root fields are not counted, so that the limit is objects times their fields.
        self._budget.bytes -= blank.size
        if selection.error:
            self._fail(run, selection.error, run.root)

    def _place(self, run: Run, field: Field) -> Position:
        if run.reply is None:
            self._begin_reply(run)
        position: Position = run.root.child(run.reply["data"], field)
        return position

    def _fill(self, run: Run, selection: Selection, source: Any, position: Position) -> None:
        if selection.error:
            return self._fail(run, selection.error, position)
        projected, left = selection.projection.of(source, self._budget), selection.resolved
        if projected is None:
            projected, left = selection.projection.blank, selection.fields
        elif not left:
            self._budget.spend_reply(len(selection.fields), len(projected))
            position.put(projected)
            return None
        self._budget.spend_reply(len(selection.fields), projected.size)
        position.put(row := projected.copy())
        for field in left:
            place = position.child(row, field)
            if "errors" not in run.reply or not place.is_nulled():
                self._complete(run, self._call(run, field, source, place), place)
        return None

    def _call(self, run: Run, field: Field, source: Any, position: Position) -> Any:
        """The field's value, an awaitable of it, or its error."""
        self._steps += 1
        if not self._steps & 63:
            self._budget.look_at_clock()
        try:
            value = field.call(run, source, position)
        except Exception as error:
            return error
        return _start(value) if type(value) is CoroutineType else value

    def _complete(self, run: Run, value: Any, position: Position) -> None:
        """Puts `value` at `position`, which holds None until then."""
        output = position.output
        if hasattr(value, "__await__"):
            self._waiting.append((run, _start(value), position))
        elif "errors" in run.reply and position.is_nulled():
            return
        elif isinstance(value, Exception):
            self._fail(run, value, position)
        elif value is None or value is Undefined:
            if output.selection:
                self._budget.spend_reply(len(output.selection.fields), 0)
            if not output.nullable:
                message = f"Cannot return null for non-nullable field {_coordinate(position)}."
                self._fail(run, TypeError(message), position)
        else:
            try:
                if output.selection and not output.type.is_type_of:
                    self._fill(run, output.selection, value, position)
                elif output.items:
                    self._complete_list(run, output.items, value, position)
                elif output.serialize:
                    self._complete_leaf(output.serialize, value, position)
                else:
                    self._fill(run, _checked_selection(run, value, position), value, position)
            except Exception as error:
                self._fail(run, error, position)

    def _complete_list(self, run: Run, items: Output, value: Any, position: Position) -> None:
        if type(value) is not list:
            if not is_iterable(value):
                message = f"but did not find one for field '{_coordinate(position)}'."
                raise GraphQLError(f"Expected Iterable, {message}")
            value = list(value)

        if selection := items.plain_object:
            rows = selection.projection.recall_all(value, items.nullable)
            if rows is not None:
                self._budget.spend_reply(len(rows) * len(selection.fields), sum(map(len, rows)))
                position.put(rows)
                return

        self._budget.spend_reply(0, 5 * len(value))
        position.put(slots := [None] * len(value))
        for index, item in enumerate(value):
            self._complete(run, item, Position(position, slots, index, position.field, items))

    def _complete_leaf(
        self, serialize: Callable[[Any], Any], value: Any, position: Position
    ) -> None:
        leaf = serialize(value)
        if leaf is None or leaf is Undefined:
            raise TypeError(
                f"Expected `{inspect(position.output.type)}.coerce_output_value({inspect(value)})` "
                f"to return non-nullable value, returned: {inspect(leaf)}"
            )
        if type(leaf) is str:
            self._budget.spend_reply(0, len(leaf))
        position.put(leaf)

    def _fail(self, run: Run, error: Exception, position: Position) -> None:
        if position.is_nulled():
            return
        identity = (type(error), str(error.args))
        if identity not in self._described:
            self._described[identity] = self._describe(error)
        entry = dict(self._described[identity])
        field, path = position.field, path_to(position)
        nodes = error.nodes if isinstance(error, GraphQLError) else None
        entry["locations"] = _locations(nodes or (field.nodes if field else ()))
        if path:
            entry["path"] = path.as_list()
        self._budget.spend_reply(0, BYTES_PER_ERROR + len(str(entry)))
        self._budget.look_at_clock()
        run.reply.setdefault("errors", []).append(entry)

        while not position.output.nullable:
            position = position.parent
        position.put(None)


def _start(awaitable: Any) -> Any:
    # A coroutine does nothing until it is run, so it needs a task to join a batch.
    return asyncio.create_task(awaitable) if type(awaitable) is CoroutineType else awaitable


def _cancel(waiting: Iterable[tuple[Run, Any, Any]]) -> None:
    for _, task, _ in waiting:
        if isinstance(task, asyncio.Task) and not task.cancel() and not task.cancelled():
            task.exception()  # or asyncio would log it


def _checked_selection(run: Run, value: Any, position: Position) -> Selection:
    """For a value of a union or an interface, or of a type that checks its values."""
    output, info = position.output, resolve_info(run, position)
    selection = output.selection
    if output.selection_by_type is not None:
        name: Any = (output.type.resolve_type or default_type_resolver)(value, info, output.type)
        selection = output.selection_by_type.get(name)
    if selection is None or (
        selection.type.is_type_of and not selection.type.is_type_of(value, info)
    ):
        raise GraphQLError(f"Expected value of type '{output.type}' but got: {inspect(value)}.")
    return selection


def _coordinate(position: Position) -> str:
    field = position.field
    return f"{field.parent.name}.{field.nodes[0].name.value}"


def _locations(nodes: Iterable[Node]) -> list[dict[str, int]]:
    tokens = (node.loc.start_token for node in nodes if node.loc)
    return [{"line": token.line, "column": token.column} for token in tokens]
