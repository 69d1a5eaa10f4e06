"""`shopql hide`, and hidden shops beside a service that shares the keys."""

import json

import pytest

from support.java_service import JavaService, create_zoneless_table
from support.processes import eventually
from support.shopql_server import codes, run_shopql

ON_SQLITE = pytest.mark.parametrize("dialect", ["sqlite"])

NAMES = "{ shops(ids: [1, 2, 3]) { name } }"


def public(server, query=NAMES):
    return server.http.post("/graphql", json={"query": query}).json()


def public_names(server):
    return [shop and shop["name"] for shop in public(server)["data"]["shops"]]


@pytest.fixture
def services_table(empty_sql):
    create_zoneless_table(empty_sql)
    empty_sql.add_shops([1, 2, 3])
    return empty_sql


@pytest.fixture
def shopql(tmp_path, empty_sql):
    return lambda *arguments: run_shopql(tmp_path, *arguments, database_url=empty_sql.url)


@ON_SQLITE
def test_a_running_server_follows_the_rule_and_staff_look_past_it(
    sql, worker, redis_server, shopql
):
    sql.add_shops([1, 2, 3])
    sql("ALTER TABLE tb_shop ADD is_draft boolean", "UPDATE tb_shop SET is_draft = (id = 2)")
    assert shopql("field", "add", "isDraft").returncode == 0
    server = worker()
    assert public_names(server) == public_names(server) == ["old", "old", "old"]
    assert "no column 'draft', but has: id, name" in shopql("hide", "--when", "draft").stderr

    told = shopql("hide", "--when", "isDraft").stdout
    assert "when is_draft is set" in told
    assert "1 of 3 shops" in told
    assert shopql("hide").stdout == told
    for _ in range(3):  # from SQL, from Redis, and from memory
        assert server.names_of([1, 2, 4]) == ["old", "old", None]
        assert server.name_of(2) == "old"
        assert public_names(server) == ["old", None, "old"]
    assert redis_server.client.get("cache:shop:2") == b""
    before = server.sql_reads()
    assert public_names(server) == ["old", None, "old"]
    assert server.name_of(1) == "old"
    assert server.sql_reads() == before

    for is_draft, names in (("false", ["old", "old", "old"]), ("true", ["old", None, "old"])):
        change = f"mutation {{ updateShop(id: 2, patch: {{isDraft: {is_draft}}}) {{ name }} }}"
        assert server.data(change) == {"updateShop": {"name": "old"}}
        assert public_names(server) == names

    sql("ALTER TABLE tb_shop RENAME COLUMN is_draft TO draft")
    eventually(lambda: codes(public(server)) == ["UNAVAILABLE"] * 3)
    assert server.names_of([1, 2]) == ["old", "old"]
    assert server.health()["status"] == "unavailable"
    why = "Shops are hidden when is_draft is set, but tb_shop has no such column"
    eventually(lambda: why in server.log)
    assert why in shopql("hide").stderr
    # An empty column in its place would publish every draft.
    assert "tb_shop has lost it" in shopql("field", "add", "isDraft").stderr

    assert shopql("hide", "--off").stdout == "No shops are hidden.\n"
    assert public_names(server) == ["old", "old", "old"]


@ON_SQLITE
@pytest.mark.parametrize("service", ["plain", "envelope"])
def test_a_shop_stays_hidden_whatever_the_service_caches(
    services_table, shopql, serve, redis_server, service
):
    sql, redis = services_table, redis_server.client
    sql("ALTER TABLE tb_shop ADD is_deleted integer", "UPDATE tb_shop SET is_deleted = id - 1")
    sql("UPDATE tb_shop SET is_deleted = NULL WHERE id = 3")
    java = JavaService(sql, redis)
    cache = java.cache_plain if service == "plain" else java.cache_envelope
    read = java.read_plain if service == "plain" else java.read_logical
    cache(2, java.select(2))  # which still shows that the keys are this database's
    settings = {"service": service, "service_timezone": "UTC"}
    server = serve(database_url=sql.url, redis_url=redis_server.url, **settings)
    eventually(lambda: server.health()["status"] == "ok")
    assert "hidden from all but staff when is_deleted is set" in server.log

    def is_cached_as_absent():
        assert public_names(server) == ["old", None, "old"]
        return redis.get("cache:shop:2") == b""

    for told in ({}, {"isDeleted": 1}, {"isDeleted": "GONE"}, {"shopqlShown": "when x is set"}):
        cache(2, java.select(2) | told)
        eventually(is_cached_as_absent)

    # Shop 3's null is left out of its value, as Hutool would. It is served from Redis all the same.
    cache(1, java.select(1) | {"isDeleted": 0, "name": "the service's"})
    before = server.sql_reads()
    eventually(lambda: public_names(server) == ["the service's", None, "old"])
    assert server.sql_reads() == before
    assert "isDeleted" not in json.dumps(read(3))


@pytest.mark.parametrize("database_engine", ["postgresql"])
def test_no_outage_shows_a_hidden_shop(sql, worker, shopql, redis_server):
    sql.add_shops([1, 2, 3])
    sql("ALTER TABLE tb_shop ADD gone timestamp", "UPDATE tb_shop SET gone = now() WHERE id = 2")
    server = worker()
    assert shopql("hide", "--when", "gone").returncode == 0
    assert public_names(server) == ["old", None, "old"]

    sql.server.pause()
    try:
        eventually(lambda: server.health()["database"] == "down")
        redis_server.client.set("cache:shop:2", '{"id": 2, "name": "the service\'s"}')
        eventually(lambda: codes(public(server)) == ["UNAVAILABLE"])
        assert public_names(server) == ["old", None, "old"]
    finally:
        sql.server.resume()

    redis_server.kill()
    eventually(lambda: server.health().items() >= {("database", "up"), ("redis", "down")})
    assert public_names(server) == ["old", None, "old"]
    assert server.name_of(2) == "old"


@ON_SQLITE
def test_a_flood_of_hidden_ids_is_ruled_out_as_absent_ones_are(sql, worker, shopql):
    sql.add_shops(range(1, 20_001))
    assert shopql("hide", "--unless", "area").returncode == 0
    server = worker()

    def flood(start):
        query = f"{{ shops(ids: {[*range(start, start + 1000)]}) {{ id }} }}"
        return {shop and "a shop" for shop in public(server, query)["data"]["shops"]}

    assert all(flood(start) == {None} for start in range(1, 19_000, 1000))
    assert server.metric('shopql_ids_total{answer="id_set"}')
    assert shopql("hide", "--off").returncode == 0
    assert flood(19_001) == {"a shop"}


@ON_SQLITE
def test_a_guess_that_would_hide_every_shop_is_a_question(services_table, shopql):
    services_table("ALTER TABLE tb_shop ADD del_flag integer DEFAULT 1")
    question = "shopql hide --when del_flag, shopql hide --unless del_flag, shopql hide --off"
    assert question in shopql("migrate").stdout
    services_table("UPDATE tb_shop SET del_flag = 0 WHERE id = 3")  # which is no answer
    refused = shopql("serve", "--port", "0")
    assert refused.returncode == 1
    assert question in refused.stderr
    assert "1 of 3 shops" in shopql("hide", "--unless", "del_flag").stdout


@ON_SQLITE
def test_no_server_starts_once_the_rule_is_lost_until_one_is_set(sql, shopql, redis_server):
    sql.add_shops([1, 2])
    assert "2 of 2 shops" in shopql("hide", "--unless", "openHours").stdout
    sql("DROP TABLE shopql_hiding")
    refused = shopql("serve", "--port", "0")  # which migrates the file
    assert refused.returncode == 1
    assert "The rule for hiding shops is lost" in refused.stderr
    assert "is lost" in shopql("check", "--redis-url", redis_server.url).stderr
    assert "No shops are hidden" in shopql("hide", "--off").stdout


@ON_SQLITE
def test_shops_that_are_found_without_shopqls_tables_are_not_published_unannounced(
    sql, shopql, serve
):
    advice = "If some shops must not be public, run: shopql hide"
    assert shopql("uninstall", "--yes").returncode == 0
    assert advice in shopql("migrate").stdout
    assert shopql("uninstall", "--yes").returncode == 0
    assert advice in shopql("field", "add", "award").stderr
    assert shopql("uninstall", "--yes").returncode == 0
    assert serve(database_url=sql.url).log.count(advice) == 1
