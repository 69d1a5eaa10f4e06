"""Own fields of the type `list`."""

import asyncio
import json

import pytest

from shopql.data.files.exporting import export_file
from shopql.data.files.importing import import_file
from shopql.data.files.options import Options
from shopql.data.lists import list_in
from shopql.data.sql.connections.database import Database
from support.java_service import JavaService
from support.own_fields import add_fields
from support.shopql_server import codes

CREATE = "mutation($shop: ShopInput!) { createShop(input: $shop) { tags labels } }"
UPDATE = """mutation($patch: ShopPatch!, $expect: ShopPatch) {
    updateShop(id: 1, patch: $patch, expect: $expect) { tags labels }
}"""
ODD = ["a, b; c", "", ' "云" 🍵\\', "a, b; c"]


@pytest.mark.parametrize(
    ("text", "items"),
    [
        ('["a,b", " c"]', ["a,b", " c"]),
        ("[1, 1.50, true, null]", ["1", "1.50", "true"]),
        (" Thai, Lao;;Street food ,", ["Thai", "Lao", "Street food"]),
        ("[new] bar, 24", ["[new] bar", "24"]),
        ('"a, b"', ["a", "b"]),
        ("1e3", ["1e3"]),
        ("", []),
        ("null", None),
    ],
)
def test_what_a_text_spells(text, items):
    assert list_in(text) == items


def test_lists_are_written_expected_and_read_in_columns_of_text_and_of_json(sql, worker, tmp_path):
    json_type = "jsonb" if sql.dialect == "postgresql" else "json"
    sql(f"ALTER TABLE tb_shop ADD COLUMN labels {json_type}")
    add_fields(sql, "tags:list", "labels:list")
    server = worker()
    odd, empty = dict.fromkeys(["tags", "labels"], ODD), {"tags": [], "labels": None}
    assert server.data(CREATE, shop={"id": 1, "name": "a"} | odd) == {"createShop": odd}
    assert codes(server.ask(UPDATE, patch=empty, expect={"tags": ODD[:2]})) == ["CONFLICT"]
    assert server.data(UPDATE, patch=empty, expect=odd) == {"updateShop": empty}
    assert codes(server.ask(UPDATE, patch=odd, expect={"tags": None})) == ["CONFLICT"]
    assert server.data(UPDATE, patch=odd, expect=empty) == {"updateShop": odd}
    images = 'mutation { updateShop(id: 1, patch: {images: ["a,b", "c"]}) { images } }'
    assert server.data(images) == {"updateShop": {"images": ["a%2Cb", "c"]}}
    for bad in (["\0"], ["a" * 10_000]):
        assert codes(server.ask(UPDATE, patch={"labels": bad})) == ["BAD_USER_INPUT"]

    sql(
        "INSERT INTO tb_shop (id, name, tags, labels) "
        """VALUES (2, 'b', 'x, y; z', '[ "x" ]'), (3, 'c', '', '{}')"""
    )
    shops = [odd, {"tags": ["x", "y", "z"], "labels": ["x"]}, empty]
    for _ in range(4):  # from SQL, Redis and memory
        reply = server.http.post("/graphql", json={"query": "{shops(ids:[1,2,3]) {tags labels}}"})
        assert reply.json()["data"]["shops"] == shops
        [error] = reply.json()["errors"]
        assert error["message"] == "The stored value of labels is not a list of texts."

    async def export_and_import(path):
        async with Database(sql.url) as database:
            await export_file(database, path)
            assert (await import_file(database, path, Options())).unchanged == 2
            await asyncio.to_thread(sql, "DELETE FROM tb_shop")
            await import_file(database, path, Options())

    sql("DELETE FROM tb_shop WHERE id = 3")
    asyncio.run(export_and_import(tmp_path / "shops.csv"))
    assert server.data(UPDATE, patch={}) == {"updateShop": odd}


@pytest.mark.parametrize("dialect", ["sqlite"])
def test_a_service_gets_the_columns_text_and_may_cache_an_array(sql, worker, redis_server):
    add_fields(sql, "tags:list")
    sql.add_shops([1, 2])
    sql("UPDATE tb_shop SET tags = 'a,b'")
    server, service = worker(), JavaService(sql, redis_server.client)
    service.cache_plain(2, service.select(2) | {"tags": ["a", "b"]})
    reply = server.http.post("/graphql", json={"query": "{ shops(ids: [1, 2]) { tags } }"})
    assert reply.json() == {"data": {"shops": [{"tags": ["a", "b"]}] * 2}}
    cached = [json.loads(redis_server.client.get(f"cache:shop:{n}"))["tags"] for n in (1, 2)]
    assert cached == ["a,b", ["a", "b"]]
