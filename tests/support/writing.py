import asyncio

from shopql.data.sql.reads.store import Store
from shopql.data.sql.writes.changes import Create, Delete, Update
from shopql.data.sql.writes.hooks import Terms
from shopql.data.sql.writes.shop_writes import ShopWrites
from shopql.data.sql.writes.write_batcher import WriteBatcher


class WritingStore(Store):
    """A Store that also writes to SQL, for tests that need no Redis. Fields are as in the API."""

    def __init__(self, database):
        super().__init__(database)
        self.writes = ShopWrites(database, self)
        self.batcher = WriteBatcher(self.writes)

    async def make(self, change, known_types=()):
        return (await self.batcher.make(change, Terms(known_types=known_types))).outcome

    async def create(self, values):
        return await self.make(Create(values))

    async def update(self, shop_id, values=None, **more):
        return await self.make(Update(shop_id, values or {}, **more))

    async def delete(self, shop_id):
        return await self.make(Delete(shop_id))

    async def change(self, *changes, known_types=()):
        terms = Terms(known_types=known_types)
        entries = await self.writes.write(lambda shops: shops.make_all(changes), terms)
        return [entry.outcome for entry in entries]


async def until_waiting_for_locks(sql, count):
    """Returns once so many transactions wait for a row's lock."""
    waiting = {
        "postgresql": "SELECT count(*) FROM pg_locks WHERE NOT granted",
        "mysql": "SHOW GLOBAL STATUS LIKE 'Innodb_row_lock_current_waits'",
    }
    async with asyncio.timeout(10):
        while int(sql(waiting[sql.dialect])[0][-1]) < count:
            await asyncio.sleep(0.01)
