"""What browsers and CDNs are told about the reply to a GET."""

import pytest
import strawberry
from starlette.testclient import TestClient

from shopql.server import Settings, create_app
from support.shopql_server import TOKEN
from support.with_extension import Marker

VARY = "accept, accept-encoding, authorization"
NAME = "{ shop(id: 1) { name } }"


def get(http, query=NAME, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return http.get("/graphql", params={"query": query}, headers=headers)


@pytest.mark.parametrize("encoding", ["gzip", "identity"])
@pytest.mark.parametrize(("shops", "fields"), [(1, 1), (100, 1), (1000, 40)])
def test_an_unchanged_reply_of_any_size_is_a_304(demo, shops, fields, encoding):
    names = " ".join(f"a{n}: name" for n in range(fields))
    query = f"{{ shops(ids: {[1] * shops}) {{ {names} }} }}"
    first = get(demo.http, query, accept_encoding=encoding)
    assert len(first.json()["data"]["shops"]) == shops
    assert ("content-encoding" in first.headers) == (encoding == "gzip" and shops > 1)
    etag = first.headers["etag"]
    for held in (etag, f'"other", {etag}', etag.removeprefix("W/"), "*"):
        again = get(demo.http, query, accept_encoding=encoding, if_none_match=held)
        assert (again.status_code, again.content) == (304, b"")
        assert not {"content-length", "content-encoding"} & set(again.headers)
        for response in (first, again):
            told = [response.headers[name] for name in ("etag", "cache-control", "vary")]
            assert told == [etag, "no-cache", VARY]


def test_another_media_type_has_another_etag_and_a_post_has_none(demo):
    etag = get(demo.http).headers["etag"]
    newer = get(demo.http, accept="application/graphql-response+json", if_none_match=etag)
    assert newer.status_code == 200
    posted = demo.http.post("/graphql", json={"query": NAME}, headers={"if-none-match": etag})
    assert (posted.status_code, posted.headers.get("etag")) == (200, None)


def test_max_age_shares_only_what_is_right_for_everyone(serve):
    server = serve("--demo", "--max-age", "60", "--cors-origin", "https://shop.example")
    first = get(server.http)
    assert first.headers["cache-control"] == "public, max-age=60"
    assert first.headers["vary"].lower().startswith(f"{VARY}, origin")

    etag = first.headers["etag"]
    for credentials in ({"authorization": "Basic YTpi"}, {"cookie": "session=1"}):
        for held, status in (('"other"', 200), (etag, 304)):
            response = get(server.http, if_none_match=held, **credentials)
            assert response.status_code == status
            assert response.headers["cache-control"] == "private, no-cache"
    staffs = get(server.http, if_none_match=etag, authorization=f"Bearer {TOKEN}")
    assert (staffs.status_code, staffs.headers["cache-control"]) == (200, "no-store")

    for params in (
        {"query": "{ nothing }"},
        {"query": "{ findShops(first: 101) { totalCount } }"},
        {"query": "mutation { deleteShop(id: 1) }"},
        {"query": NAME, "variables": "["},
        {"extensions": f'{{"persistedQuery": {{"version": 1, "sha256Hash": "{"0" * 64}"}}}}'},
    ):
        response = server.http.get("/graphql", params=params, headers={"if-none-match": "*"})
        assert response.json()["errors"]
        assert response.headers["cache-control"] == "no-store"
        assert "etag" not in response.headers
    assert get(server.http, accept="text/html").headers["cache-control"] == "no-store"

    server.rename(1, "Renamed")
    changed = get(server.http, if_none_match=etag)
    assert changed.json() == {"data": {"shop": {"name": "Renamed"}}}
    assert changed.headers["etag"] != etag


@strawberry.type
class Fields:
    @strawberry.field
    def user(self, info: strawberry.Info) -> str | None:
        return info.context.request.headers.get("x-user")


@pytest.mark.usefixtures("in_empty_directory")
@pytest.mark.parametrize("dialect", ["sqlite"])
@pytest.mark.parametrize(
    ("additions", "control"),
    [
        ({}, "public, max-age=60"),
        ({"query_fields": [Fields]}, "private, no-cache"),
        ({"shop_fields": [Fields]}, "private, no-cache"),
        ({"extensions": [Marker]}, "private, no-cache"),
    ],
)
def test_replies_that_an_applications_code_may_shape_are_private(
    sql, redis_server, additions, control
):
    settings = Settings(database_url=sql.url, redis_url=redis_server.url, max_age=60)
    with TestClient(create_app(settings, **additions)) as client:
        assert get(client, x_user="ann").headers["cache-control"] == control
