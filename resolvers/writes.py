"""Creating, changing and deleting shops and their types. Inputs are as the client sent them."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypedDict, TypeVar, Unpack

from shopql.data.ids import parse_id
from shopql.data.sql.writes.changes import Change, Create, Delete, Fields, Outcome, Update
from shopql.data.sql.writes.hooks import Terms, is_in_hook
from shopql.data.sql.writes.type_writes import TypeTransaction
from shopql.resolvers.context import BeforeCommit, Context
from shopql.resolvers.errors import FieldOverLimit

MAX_CHANGES = 1000
MAX_CHANGES_IN_REQUEST = 10_000

T = TypeVar("T")


class Options(TypedDict, total=False):
    """What an application's own resolver may ask of a write."""

    for_anyone: bool
    """The request need not be staff's, as the resolver answers for what is written."""
    before_commit: BeforeCommit
    """It is awaited for this write alone, before the application's."""


def change_shop(context: Context, change: Fields, **options: Unpack[Options]) -> Awaitable[Outcome]:
    """`change` is like an item of `changeShops`."""
    return context.catalog.writer.make(_change(change), _begin(context, **options))


async def change_shops(
    context: Context, changes: Sequence[Fields], **options: Unpack[Options]
) -> list[Outcome]:
    terms = _begin(context, **options)
    # Just this field fails, so that the reply still tells of the writes that came before it.
    if context.changes_asked + len(changes) > MAX_CHANGES_IN_REQUEST:
        raise FieldOverLimit(f"A request may hold at most {MAX_CHANGES_IN_REQUEST:,} changes.")
    context.changes_asked += len(changes)
    if not changes:
        return []
    outcomes = await context.catalog.writer.make_all(list(map(_change, changes)), terms)
    return [None if isinstance(each, bool) else each for each in outcomes]


def limit_changes(index: int) -> None:
    """Called for each change as it is read, so that a list that is too long is not read whole."""
    if index >= MAX_CHANGES:
        raise FieldOverLimit(f"changeShops takes at most {MAX_CHANGES:,} changes.")


async def write_type(context: Context, work: Callable[[TypeTransaction], Awaitable[T]]) -> T:
    """`work` gives None or False if it has found no type to write."""
    context.require_staff()
    result = await context.catalog.writer.write_type(work)
    context.has_written_types |= bool(result)
    return result


def _begin(
    context: Context, *, for_anyone: bool = False, before_commit: BeforeCommit | None = None
) -> Terms:
    """Checks that the request may change shops, and says on what terms."""
    if is_in_hook.get():  # the write would wait for the locks of the hook's own transaction
        raise RuntimeError(
            "before_commit cannot change shops through the context. Use its session."
        )
    if not for_anyone:
        context.require_staff()
    context.large_shops.forget()
    hooks = (partial(hook, context) for hook in (before_commit, context.before_commit) if hook)
    return Terms(tuple(hooks), context.is_staff, known_types=context.catalog.types.last_read)


def _change(sent: Fields) -> Change:
    if "create" in sent:
        return Create(sent["create"])
    if "delete" in sent:
        return Delete(parse_id(sent["delete"]))
    update = sent["update"]
    increment, expect = update.get("increment") or {}, update.get("expect") or {}
    return Update(parse_id(update["id"]), update["patch"], increment, expect)
