"""The transactions that write shops, by rules that follow the table without reading it for each."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import TypeVar

from sqlalchemy.ext.asyncio import AsyncConnection

from shopql.data.errors import BadInput, Conflict, StatementRefused
from shopql.data.freshness import FRESH_SECONDS
from shopql.data.sql.connections.database import Database
from shopql.data.sql.reads.shop_rows import ShopRows
from shopql.data.sql.reads.store import Store
from shopql.data.sql.structure.own_fields import shops_with
from shopql.data.sql.writes.changes import Change, Outcome, shop_id_of, type_id_of
from shopql.data.sql.writes.hooks import USUAL_TERMS, HookFailed, Terms
from shopql.data.sql.writes.sharing import Sharing, stop_waiting
from shopql.data.sql.writes.shop_transaction import ShopTransaction
from shopql.data.sql.writes.write_rules import Rules
from shopql.data.util.clock import SYSTEM_CLOCK, Clock

T = TypeVar("T")
Work = Callable[[ShopTransaction], Awaitable[T]]


class LeftOut(Enum):
    """Why a shared transaction has not made a change."""

    SHOP_IS_LOCKED = auto()
    MUST_BE_ALONE = auto()


class RolledBack(Exception):
    """A shared transaction has failed before its commit, perhaps because of just one change."""


Verdict = Outcome | Exception | LeftOut


@dataclass(frozen=True)
class _Reflection:
    """What the table was found to be like, and when."""

    rows: ShopRows
    rules: Rules
    sharing: Sharing
    time: float

    def is_like(self, other: "_Reflection") -> bool:
        return self.rows is other.rows and self.rules.definition == other.rules.definition


class ShopWrites:
    """`known_types` are the ids of the types that there were when a write was asked for.

    `last_check` is called just before the commit. It may raise, and so undo the transaction.
    """

    def __init__(self, database: Database, store: Store, clock: Clock = SYSTEM_CLOCK) -> None:
        self.queue = database.writes
        self._database = database
        self._store = store
        self._clock = clock
        self._reflection: _Reflection | None = None

    def may_share(self, change: Change) -> bool:
        """False if `make_together` would leave it out, as far as that is known without asking."""
        return self._reflection is None or self._reflection.sharing.allows(change)

    async def make(
        self,
        change: Change,
        known_types: Collection[int] = (),
        terms: Terms = USUAL_TERMS,
        last_check: Callable[[], None] = lambda: None,
    ) -> Outcome:
        async def work(transaction: ShopTransaction) -> Outcome:
            outcome = await transaction.make(change)
            last_check()
            return outcome

        return await self._write(work, known_types, terms)

    async def make_all(
        self,
        changes: Sequence[Change],
        known_types: Collection[int] = (),
        terms: Terms = USUAL_TERMS,
    ) -> tuple[list[Outcome], set[int]]:
        """Returns the outcomes, and the ids that the database has picked for new shops."""

        async def work(transaction: ShopTransaction) -> tuple[list[Outcome], set[int]]:
            return await transaction.make_all(changes), transaction.picked_ids

        return await self._write(work, known_types, terms)

    async def make_together(
        self,
        changes: Sequence[Change],
        known_types: Collection[int],
        last_check: Callable[[], None],
        *,
        wait: bool,
    ) -> list[Verdict]:
        """Makes unrelated changes in one transaction, by the rules in `sharing.py`.

        It may `wait` for its shop's lock if they all name the same one. After RolledBack, nothing
        has been written. Any other error is one that each change would have met alone, and may
        have come from the commit.
        """
        rows = await self._store.shop_rows()

        async def attempt(connection: AsyncConnection) -> list[Verdict]:
            table = await self._reflect(connection, rows)
            transaction = self._transaction(connection, table, known_types, USUAL_TERMS)
            verdicts: list[Verdict] = [LeftOut.MUST_BE_ALONE] * len(changes)
            shared = {n: each for n, each in enumerate(changes) if table.sharing.allows(each)}
            locked_shops = await transaction.lock_shops(list(shared.values()), wait=wait)
            try:
                await stop_waiting(connection)
                locked_types = await transaction.lock_types(list(shared.values()), wait=False)
                free = []
                for n, change in shared.items():
                    if shop_id_of(change) in locked_shops:
                        verdicts[n] = LeftOut.SHOP_IS_LOCKED
                    elif type_id_of(change) not in locked_types:
                        free.append(n)
                entries = await transaction.make_each(
                    [changes[n] for n in free], sums_increments=table.sharing.sums_increments
                )
                last_check()
            except Exception as error:
                raise RolledBack from error
            for n, entry in zip(free, entries, strict=True):
                # Bad input is tried again alone, as the table may have been altered to take it.
                if entry.refusal is None or isinstance(entry.refusal, Conflict):
                    verdicts[n] = entry.refusal or entry.outcome
            return verdicts

        return await self._database.write(self.queue, attempt)

    async def _write(self, work: Work[T], known_types: Collection[int], terms: Terms) -> T:
        try:
            return await self._write_by_rules(work, known_types, terms)
        except HookFailed as failure:
            error = failure.error
        raise error

    async def _write_by_rules(self, work: Work[T], known_types: Collection[int], terms: Terms) -> T:
        """Goes by a reflection that is up to a second old, but refuses nothing by one.

        If the write fails under an earlier reflection, the table may have been altered since. So
        it is reflected again, and if it differs, the write is tried once more.
        """
        rows, earlier = await self._store.shop_rows(), self._reflection
        used: _Reflection | None = None
        refusal: Exception | None = None

        async def attempt(connection: AsyncConnection) -> T:
            nonlocal used
            used = table = await self._reflect(connection, rows)
            if refusal and earlier and table.is_like(earlier):
                raise refusal
            return await work(self._transaction(connection, table, known_types, terms))

        try:
            return await self._database.write(self.queue, attempt)
        except (BadInput, StatementRefused) as error:
            if used is None or used is not earlier:
                raise
            refusal = error
        await self._store.read_layout()
        rows, self._reflection = await self._store.shop_rows(), None
        return await self._database.write(self.queue, attempt)

    def _transaction(
        self,
        connection: AsyncConnection,
        table: _Reflection,
        known_types: Collection[int],
        terms: Terms,
    ) -> ShopTransaction:
        read_later = partial(self._store.read_large, with_hidden=terms.sees_hidden)
        return ShopTransaction(
            connection, table.rows.published, table.rules, known_types, read_later, terms
        )

    async def _reflect(self, connection: AsyncConnection, rows: ShopRows) -> _Reflection:
        """The last reflection if it is under a second old, and otherwise a new one."""
        last, now = self._reflection, self._clock.monotonic()
        if last and last.rows is rows and now < last.time + FRESH_SECONDS:
            return last
        fields = rows.layout.own_fields
        rules = await Rules.of(connection, shops_with(fields), rows.layout.writing_zone, fields)
        self._reflection = _Reflection(rows, rules, await Sharing.of(connection, rules), now)
        return self._reflection
