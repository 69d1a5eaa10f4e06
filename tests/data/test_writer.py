import pytest

from shopql.data.cache.link import RedisLink
from shopql.data.cache.shop_cache import CacheSettings
from shopql.data.catalog import Catalog
from shopql.data.metrics import Metrics
from shopql.data.sql.writes.changes import Create, Delete, Update
from shopql.data.sql.writes.hooks import Terms

WRITES = {
    "create": (Create({"id": 2, "name": "new"}), ["old", "new"]),
    "update": (Update(1, {"name": "new"}), ["new"]),
    "delete": (Delete(1), []),
}


@pytest.mark.parametrize("dialect", ["sqlite"])
@pytest.mark.parametrize("kind", WRITES)
async def test_a_write_outlives_its_caller_and_a_shutdown(sql, database, redis_server, kind):
    sql("INSERT INTO tb_shop (id, name) VALUES (1, 'old')")
    change, names = WRITES[kind]
    key = f"cache:shop:{2 if kind == 'create' else 1}"
    link = RedisLink(redis_server.url)
    async with link, Catalog(database, link, CacheSettings(), Metrics()).running() as catalog:
        redis_server.client.set(key, "" if kind == "create" else '{"id":1,"name":"old"}', ex=99)
        catalog.writer.make(change, Terms()).cancel()
    assert [row[0] for row in sql("SELECT name FROM tb_shop ORDER BY id")] == names
    assert redis_server.client.get(key) is None
