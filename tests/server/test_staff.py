"""An application's own test of who is staff."""

import asyncio

import pytest
from starlette.testclient import TestClient

from shopql.resolvers import staff
from shopql.server import Settings, create_app
from support.shopql_server import TOKEN

CREATE = {"query": 'mutation { createShop(input: {name: "Tea Room"}) { name } }'}


@pytest.mark.usefixtures("in_empty_directory")
@pytest.mark.parametrize("dialect", ["sqlite"])
def test_is_staff_decides_once_a_request_and_fails_closed(sql, redis_server, monkeypatch, caplog):
    monkeypatch.setattr(staff, "IS_STAFF_SECONDS", 0.05)
    asked = []

    def is_staff(request):
        asked.append(request)
        return {
            "plain": lambda: True,
            "async": lambda: asyncio.sleep(0, True),
            "plain no": lambda: False,
            "async no": lambda: asyncio.sleep(0, False),
            "slow": lambda: asyncio.sleep(60, True),
        }[request.headers["x-user"]]()

    settings = Settings(database_url=sql.url, redis_url=redis_server.url, max_age=60)
    token = {"authorization": f"Bearer {TOKEN}"}
    with TestClient(create_app(settings, is_staff=is_staff), headers=token) as client:
        for user in ("plain", "async", "plain no", "async no", "slow", "raises"):
            asked.clear()
            headers, accepted = {"x-user": user}, user in ("plain", "async")
            replies = client.post("/graphql", json=[CREATE, CREATE], headers=headers).json()
            assert len(asked) == 1
            for reply in replies:
                if accepted:
                    assert reply == {"data": {"createShop": {"name": "Tea Room"}}}
                else:
                    assert reply["errors"][0]["extensions"]["code"] == "UNAUTHENTICATED"
                    assert reply["errors"][0]["message"] == "This is only for staff."

        del client.headers["authorization"]
        for user, control in (("plain", "no-store"), ("plain no", "private, no-cache")):
            read = client.get("/graphql?query={shop(id:1){name}}", headers={"x-user": user})
            assert read.headers["cache-control"] == control
    assert caplog.text.count("is_staff gave no answer") == 2
