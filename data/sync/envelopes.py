"""Refreshing envelopes, which `cache/values.py` describes.

A service that keeps envelopes takes a missing key for a missing shop, so invalidating must not
delete one. It marks the envelope stale instead, and the row is then read and written back here.
If this process dies first, the service or the next read of that shop does the same.
"""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, replace

from shopql.data.cache.link import CacheUnavailable
from shopql.data.cache.shop_cache import Lease, ShopCache
from shopql.data.cache.values import as_envelope
from shopql.data.errors import DatabaseFailure
from shopql.data.records import Shop
from shopql.data.sql.reads.store import Store

LEASE_PAUSE = 0.02
LEASE_TRIES = 10
"""With that pause between them, these outlast another reader's query."""


@dataclass(frozen=True)
class Envelopes:
    cache: ShopCache
    store: Store

    async def refresh(self, ids: Collection[int]) -> None:
        """Fills those of these keys whose envelope is marked stale, much as a read would."""
        for _ in range(LEASE_TRIES):
            values = await self.cache.values(ids)
            envelopes = {i: as_envelope(value) for i, value in values.items()}
            marked = {i for i, each in envelopes.items() if each and each.is_marked_stale}
            # An envelope that is too large to be fetched cannot show its mark. It is filled once.
            unseen = set(ids) - values.keys() if self.cache.read_size.expects_oversized else set()
            if not (wanted := marked | unseen):
                return
            lease = await self.cache.lease(wanted)
            # The next try checks the rest, as a change may revoke anyone's lease meanwhile.
            ids = (marked - await self._fill(lease)) | (unseen - set(lease.ids))
            if len(lease.ids) < len(wanted):
                await asyncio.sleep(LEASE_PAUSE)

    async def refresh_marked(self) -> None:
        """Refreshes every envelope that this process has marked so far."""
        while not self.cache.marked_stale.empty():
            await self.refresh(self.cache.marked_stale.get_nowait())

    async def refresh_next(self) -> None:
        ids = await self.cache.marked_stale.get()
        try:
            await self.refresh(ids)
        except (CacheUnavailable, DatabaseFailure):
            self.cache.marked_stale.put_nowait(ids)
            raise

    async def _fill(self, lease: Lease) -> set[int]:
        """Reads and writes back the leased rows. Returns the ids that have no shop to write."""
        unfilled = set(lease.ids)
        shopless: set[int] = set()
        try:
            async for rows in self.store.read_in_parts(lease.ids):
                await self.cache.fill(replace(lease, ids=list(rows)), rows)
                unfilled -= rows.keys()
                shopless |= {i for i, row in rows.items() if not isinstance(row, Shop)}
        finally:
            # With no answers, this only gives up the leases that are left.
            await self.cache.fill(replace(lease, ids=list(unfilled)), {})
        return shopless
