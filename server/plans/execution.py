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
_NULL = (None, 4)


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
        try:
            for run in runs:
                run.context = self._context
                assert run.plan.selection is not None
                self._fill(run, run.plan.selection, None, (None, run.reply, "data", None, run.plan))
            await self._settle()
        finally:
            if self._waiting:
                self._abandon()

    async def run_mutation(self, run: Run) -> None:
        """One root field after another, until one nulls the whole reply."""
        run.context = self._context
        selection, root = run.plan.selection, (None, run.reply, "data", None, run.plan)
        assert selection is not None
        if selection.error:
            return self._fail(run, selection.error, root)
        row = run.reply["data"] = dict.fromkeys(field.key for field in selection.fields)
        try:
            for field in selection.fields:
                if run.reply["data"] is not None:
                    self._resolve(run, field, None, (root, row, field.key, field, field.output))
                    await self._settle()
        finally:
            self._abandon()
        return None

    async def _settle(self) -> None:
        # Completing a value may add more to the end of the list.
        for run, awaitable, position in self._waiting:
            try:
                value = await awaitable
            except Exception as error:
                value = error
            if "errors" not in run.reply or not _is_nulled(position):
                self._complete(run, value, position)
        self._waiting.clear()

    def _abandon(self) -> None:
        for _, awaitable, _ in self._waiting:
            if isinstance(awaitable, asyncio.Task) and not awaitable.cancel():
                awaitable.cancelled() or awaitable.exception()  # or asyncio would log it
        self._waiting.clear()

    def _fill(self, run: Run, selection: Selection, source: Any, position: Position) -> None:
        if selection.error:
            return self._fail(run, selection.error, position)
        _, container, key, field, _ = position
        fields = selection.resolved
        projected = selection.projection.of(source, self._budget)
        if projected is None:
            fields = selection.fields
            projected = (
                {each.key: None for each in fields},
                sum(len(each.key) + 8 for each in fields),
            )
        row, size = projected
        # The root's own resolvers are not counted, so that the limit is objects times fields.
        count = len(selection.fields) - (0 if field else len(selection.resolved))
        self._budget.spend_reply(count, size)
        container[key] = row = dict(row) if fields else row
        for each in fields:
            self._resolve(run, each, source, (position, row, each.key, each, each.output))
        return None

    def _resolve(self, run: Run, field: Field, source: Any, position: Position) -> None:
        self._steps += 1
        if not self._steps & 63:
            self._budget.look_at_clock()
        if "errors" in run.reply and _is_nulled(position):
            return
        try:
            value = field.call(run, source, position)
        except Exception as error:
            value = error
        self._complete(run, value, position)

    def _complete(self, run: Run, value: Any, position: Position) -> None:
        """Puts `value` at `position`, which holds None until then."""
        output = position[4]
        if hasattr(value, "__await__"):
            # A coroutine does nothing until it is run, so it needs a task to join a batch.
            started = asyncio.create_task(value) if type(value) is CoroutineType else value
            self._waiting.append((run, started, position))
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
        _, container, key, field, _ = position
        if type(value) is not list:
            if not is_iterable(value):
                message = f"but did not find one for field '{_coordinate(position)}'."
                raise GraphQLError(f"Expected Iterable, {message}")
            value = list(value)

        selection = items.selection
        if selection and not selection.error and not items.type.is_type_of:
            recalled = selection.projection.recall_all(value, _NULL if items.nullable else None)
            if recalled:
                container[key], size = recalled
                self._budget.spend_reply(len(value) * len(selection.fields), size)
                return

        self._budget.spend_reply(0, 5 * len(value))
        container[key] = slots = [None] * len(value)
        for index, item in enumerate(value):
            self._complete(run, item, (position, slots, index, field, items))

    def _complete_leaf(
        self, serialize: Callable[[Any], Any], value: Any, position: Position
    ) -> None:
        _, container, key, _, output = position
        leaf = serialize(value)
        if leaf is None or leaf is Undefined:
            raise TypeError(
                f"Expected `{inspect(output.type)}.coerce_output_value({inspect(value)})` "
                f"to return non-nullable value, returned: {inspect(leaf)}"
            )
        if type(leaf) is str:
            self._budget.spend_reply(0, len(leaf))
        container[key] = leaf

    def _fail(self, run: Run, error: Exception, position: Position) -> None:
        if _is_nulled(position):
            return
        identity = (type(error), str(error.args))
        if identity not in self._described:
            self._described[identity] = self._describe(error)
        entry = dict(self._described[identity])
        field, path = position[3], path_to(position)
        nodes = error.nodes if isinstance(error, GraphQLError) else None
        entry["locations"] = _locations(nodes or (field.nodes if field else ()))
        if path:
            entry["path"] = path.as_list()
        self._budget.spend_reply(0, BYTES_PER_ERROR + len(str(entry)))
        self._budget.look_at_clock()
        run.reply.setdefault("errors", []).append(entry)

        while not position[4].nullable:
            position = position[0]
        position[1][position[2]] = None


def _is_nulled(position: Position) -> bool:
    """Whether an error has nulled a place above this one."""
    while position := position[0]:
        if position[1][position[2]] is None:
            return True
    return False


def _checked_selection(run: Run, value: Any, position: Position) -> Selection:
    """For a value of a union or an interface, or of a type that checks its values."""
    output, info = position[4], resolve_info(run, position)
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
    field = position[3]
    assert field is not None
    return f"{field.parent.name}.{field.nodes[0].name.value}"


def _locations(nodes: Iterable[Node]) -> list[dict[str, int]]:
    tokens = (node.loc.start_token for node in nodes if node.loc)
    return [{"line": token.line, "column": token.column} for token in tokens]
