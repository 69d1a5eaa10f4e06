"""Shop.opening. How hours are read is in tests/data/test_opening_hours.py."""

import asyncio
from datetime import UTC, datetime

import pytest
import strawberry
from starlette.testclient import TestClient

from shopql.data.columns import Kind
from shopql.data.opening_hours import read_hours
from shopql.data.own_fields import OwnField
from shopql.resolvers import hours
from shopql.schema import ShopSchema
from shopql.server import Settings, create_app
from support.embedded import ask, create
from support.shopql_server import TOKEN, codes
from support.with_extension import Marker

COPENHAGEN, NEW_YORK = {"x": 12.57, "y": 55.68}, {"x": -74, "y": 40.7}
AT = "query($at: DateTime) { shops(ids: [1, 2, 3, 4, 5, 6]) { opening(at: $at) { isOpen until } } }"
NOW = """{
  shop(id: 1) { name opening { isOpen } }
  shops(ids: [1]) { opening { isOpen } }
  findShops(first: 1) { edges { node { opening { isOpen } } } }
  _entities(representations: [{__typename: "Shop", id: 1}]) { ... on Shop { opening { isOpen } } }
}"""


@pytest.mark.parametrize("database_engine", ["sqlite"])
@pytest.mark.parametrize("extensions", [[], [Marker]])
def test_opening_follows_the_zone_and_the_clock(sql, redis_server, extensions, monkeypatch):
    settings = Settings(
        database_url=sql.url, redis_url=redis_server.url, write_token=TOKEN, max_age=60
    )
    with TestClient(create_app(settings, extensions=extensions)) as client:
        for text, place in [
            ("10:00-22:00", COPENHAGEN),
            ("10:00-22:00", NEW_YORK),
            ("24/7", NEW_YORK),
            ("10:00-22:00", {}),
            ("ask", COPENHAGEN),
            ("24/7 unknown", COPENHAGEN),
        ]:
            create(client, name="a", openHours=text, **place)
        shops = ask(client, AT, at="2026-06-12T14:00:00+02:00")["data"]["shops"]
        assert [shop["opening"] for shop in shops] == [
            {"isOpen": True, "until": "2026-06-12T20:00:00+00:00"},
            {"isOpen": False, "until": "2026-06-12T14:00:00+00:00"},
            {"isOpen": True, "until": None},
            *[None] * 3,
        ]
        assert set(codes(ask(client, AT, at="2026-06-12T14:00:00"))) == {"BAD_USER_INPUT"}
        assert "errors" not in ask(client, AT, at="0001-01-01T00:00:00+14:00")

        for hour, is_open in [(12, "true"), (12, "true"), (23, "false")]:
            now = datetime(2026, 6, 12, hour, tzinfo=UTC)
            monkeypatch.setattr(hours, "datetime", type("Now", (), {"now": lambda _, n=now: n}))
            got = client.get("/graphql", params={"query": NOW}, headers={"if-none-match": "*"})
            assert (got.headers["cache-control"], got.headers.get("etag")) == ("no-store", None)
            assert got.text.count(f'"isOpen":{is_open}') == 4
            batch = client.post("/graphql", json=[{"query": NOW}] * 2)
            assert batch.text.count(f'"isOpen":{is_open}') == 8

        fixed = '{ shop(id: 1) { opening(at: "2026-06-12T12:00:00Z") { isOpen } } }'
        assert "etag" in client.get("/graphql", params={"query": fixed}).headers


async def test_a_long_search_for_the_next_change_gives_way():
    at = datetime(2026, 1, 1, tzinfo=UTC)
    opening = hours.Opening(True, read_hours("06:00-06:00; Dec 24 off", "UTC"), at)
    search, pauses = asyncio.ensure_future(hours.until(opening)), 0
    while not search.done():
        await asyncio.sleep(0)
        pauses += 1
    assert search.result() == datetime(2026, 12, 24, 6, tzinfo=UTC)
    assert pauses > 20


@strawberry.type
class Fields:
    @strawberry.field
    def opening(self) -> int:
        return 1999


def test_a_field_that_had_the_name_before_keeps_it():
    def type_of(type_name, name, **additions):
        return str(ShopSchema(**additions)._schema.type_map[type_name].fields[name].type)

    own = [OwnField.named(name, Kind.TEXT) for name in ("opening", "openAt", "updatedSince")]
    assert type_of("Shop", "opening") == "Opening"
    assert type_of("Shop", "opening", own_fields=own) == "String"
    assert type_of("Shop", "opening", own_fields=own, shop_fields=[Fields]) == "Int!"
    for field in own:
        assert type_of("ShopFilter", field.name, own_fields=own) == "TextFilter"
