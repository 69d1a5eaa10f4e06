"""graphql-core's own executor, made to report its work so that a request's limits can hold.

It runs operations only when a schema has extensions. See `server/extensions/`.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar
from typing import Any, Protocol

from graphql import (
    GraphQLError,
    GraphQLField,
    GraphQLList,
    GraphQLNonNull,
    GraphQLObjectType,
    Undefined,
    get_nullable_type,
    get_operation_ast,
    is_leaf_type,
)
from graphql.pyutils import Path

from shopql.data.util.futures import give_up
from shopql.server.internals.checkpoints import with_checkpoints
from shopql.server.internals.strawberry import StrawberryExecutor


class Supervisor(Protocol):
    """What a SupervisedExecutor reports to."""

    limits: tuple[type[BaseException], ...]
    """The exceptions by which a resolver or a `count_` method says that the request must stop."""
    exceeded: BaseException | None
    """The first of them that was raised."""

    async def pace(self, coroutine: Coroutine[Any, Any, Any]) -> Any: ...
    def count_step(self) -> None: ...
    def count_object(self, keys: Any) -> None: ...
    def count_value(self, value: Any) -> None: ...
    def count_leaf(self, leaf: Any) -> None: ...
    def count_error(self, error: Exception) -> None: ...
    def leaves_out_failed_items(self, definition: GraphQLField) -> bool: ...
    def leave_out(self, items: list[Any], path: Path, errors: list[GraphQLError]) -> None: ...


supervisor: ContextVar[Supervisor] = ContextVar("supervisor")
"""Set for the operation that is being executed. Strawberry offers no way to pass it in."""


class SupervisedExecutor(StrawberryExecutor):
    """The reference executor, reporting its work so that the limits can hold.

    Past a limit it skips all remaining fields and returns, rather than raising. An exception would
    leave the tasks of other fields running, and the spans of tracing extensions open.
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if supervisor.get(None) is None:  # the application is executing its schema by itself
            return StrawberryExecutor(*args, **kwargs)
        return super().__new__(cls)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._supervisor = supervisor.get()

    @classmethod
    def build(cls, schema: Any, document: Any, *args: Any, **kwargs: Any) -> Any:
        """Coerces the variables once more, since an extension may have changed them."""
        root_value, context_value, sent, name, *others = args
        watcher = supervisor.get(None)
        if watcher and sent and (operation := get_operation_ast(document, name)):
            definitions = operation.variable_definitions or ()
            sent = with_checkpoints(schema, definitions, sent, watcher.count_step)
        return super().build(
            schema, document, root_value, context_value, sent, name, *others, **kwargs
        )

    def execute_field(self, *args: Any) -> Any:
        if not self._may_go_on(self._supervisor.count_step):
            return Undefined
        try:
            return super().execute_field(*args)
        except self._supervisor.limits as limit:
            self._stop(limit)
            return Undefined

    async def complete_awaitable_value(self, *args: Any) -> Any:
        *_, awaitable, _context = args
        try:
            return await self._supervisor.pace(self._complete_unless_stopped(*args))
        except self._supervisor.limits as limit:
            self._stop(limit)
            return None
        finally:
            if asyncio.iscoroutine(awaitable):
                awaitable.close()  # it may never have begun, which Python would warn of

    async def _complete_unless_stopped(self, *args: Any) -> Any:
        if self._may_go_on(self._supervisor.count_step):
            return await super().complete_awaitable_value(*args)
        *_, awaitable, _context = args
        give_up(awaitable)
        return None

    def complete_value(
        self, type_: Any, details: Any, info: Any, path: Path, value: Any, context: Any
    ) -> Any:
        if value is None and isinstance(type_, GraphQLObjectType):
            keys = self.collect_subfields(type_, details).grouped_field_set
            self._may_go_on(self._supervisor.count_object, keys)
        # For a type that cannot be null, graphql-core calls this again with the type within.
        is_last_call = not isinstance(type_, GraphQLNonNull)
        if is_last_call and not self._may_go_on(self._supervisor.count_value, value):
            return None
        completed = super().complete_value(type_, details, info, path, value, context)
        if is_leaf_type(type_):
            self._may_go_on(self._supervisor.count_leaf, completed)
        return completed

    def execute_collected_subfields(self, *args: Any) -> Any:
        _type, _source, _path, keys, *_ = args
        self._may_go_on(self._supervisor.count_object, keys)
        return super().execute_collected_subfields(*args)

    def handle_field_error(self, error: Exception, *args: Any) -> None:
        if self._may_go_on(self._supervisor.count_error, error):
            super().handle_field_error(error, *args)

    def complete_list_value(
        self, type_: Any, details: Any, info: Any, path: Path, *args: Any
    ) -> Any:
        definition = self.schema.get_field(info.parent_type, info.field_name)
        if not (definition and self._supervisor.leaves_out_failed_items(definition)):
            return super().complete_list_value(type_, details, info, path, *args)

        def thin_out(items: list[Any]) -> list[Any]:
            self._supervisor.leave_out(items, path, self.collected_errors.errors)
            return items

        async def thin_out_later(items: Awaitable[list[Any]]) -> list[Any]:
            return thin_out(await items)

        lenient = GraphQLList(get_nullable_type(type_.of_type))
        items: Any = super().complete_list_value(lenient, details, info, path, *args)
        return thin_out_later(items) if self.is_awaitable(items) else thin_out(items)

    def _may_go_on(self, count: Callable[..., None], *what: Any) -> bool:
        if self._supervisor.exceeded is None:
            try:
                count(*what)
            except self._supervisor.limits as limit:
                self._stop(limit)
        return self._supervisor.exceeded is None

    def _stop(self, limit: BaseException) -> None:
        self._supervisor.exceeded = self._supervisor.exceeded or limit
