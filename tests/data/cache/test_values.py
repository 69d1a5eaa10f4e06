"""What shopql writes for the Java service, and reads from it: more columns, and times."""

import json
import time
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

from shopql.data.records import SHOP_COLUMNS
from support.java_service import JavaService, create_zoneless_table
from support.processes import eventually
from support.shopql_server import run_shopql

SHANGHAI = ZoneInfo("Asia/Shanghai")
# The default zones that the tests' servers are started with.
DATABASE_ZONES = {
    "sqlite": UTC,
    "postgresql": ZoneInfo("America/Denver"),
    "mysql": timezone(timedelta(hours=-7)),
}
BOOKMARK = "relay:{cache:shop:}"
JULY = "2024-07-01 12:00:00"


def millis(text, zone):
    return int(datetime.fromisoformat(text).replace(tzinfo=zone).timestamp() * 1000)


def other_columns(dialect):
    """Each column's definition, a value in SQL, and its key and value in Redis."""
    today = datetime.now(SHANGHAI).date()
    zoneless = "timestamp" if dialect == "postgresql" else "datetime"
    common = [
        ("phone_number varchar(20)", "'茶 \"1\"'", "phoneNumber", '茶 "1"'),
        ("owner_id bigint", "9007199254740993", "ownerId", 2**53 + 1),
        ("min_spend decimal(10, 2)", "12.50", "minSpend", 12.5),
        ("is_open boolean", "true", "isOpen", True),
        ("closed boolean", "false", "closed", False),
        ("opened_on date", "'2024-07-01'", "openedOn", millis("2024-07-01", SHANGHAI)),
        (f"checked_at {zoneless}", f"'{JULY}'", "checkedAt", millis(JULY, SHANGHAI)),
        ("opens time", "'09:30:00'", "opens", millis(f"{today} 09:30", SHANGHAI)),
        ("menu json", "'{\"a\": 1}'", "menu", '{"a": 1}'),
        ("note text", "NULL", "note", None),
    ]
    return (
        common
        + {
            "sqlite": [("logo blob", "x'00ff'", "logo", None), ('"order" int', "3", "order", 3)],
            "postgresql": [
                ("logo bytea", "'\\x00ff'", "logo", None),
                ('"order :%s" int', "3", "order :%s", 3),
                ("closes time", "'24:00'", "closes", millis(f"{today} 23:59:59.999", SHANGHAI)),
                ("never timestamp", "'infinity'", "never", None),
                ("stars real", "4.3", "stars", 4.3),
                ("tags text[]", "'{a,b}'", "tags", ["a", "b"]),
                ("seen timestamptz", f"'{JULY}'", "seen", millis(JULY, SHANGHAI)),
            ],
            "mysql": [
                ("logo mediumblob", "x'00ff'", "logo", None),
                ("`order :%s` int", "3", "order :%s", 3),
                ("stars float", "4.3", "stars", 4.3),
                ("deleted bit(1)", "1", "deleted", True),
                ("state tinyint(1)", "2", "state", 2),
                ("kind enum('blob', 'b')", "'blob'", "kind", "blob"),
                ("seen timestamp NULL", f"'{JULY}'", "seen", millis(JULY, SHANGHAI)),
                ("never datetime", "'0000-00-00'", "never", None),
            ],
        }[dialect]
    )


def test_every_other_column_is_cached_as_hutool_would_but_not_published(sql, worker, redis_server):
    sql.add_shops([1, 2])
    server = worker(service_timezone="Asia/Shanghai")
    server.name_of(1)
    columns = other_columns(sql.dialect)
    for definition, value, _, _ in columns:
        name = definition.rpartition('"' if '"' in definition else "`")
        name = "".join(name[:2]) or definition.split()[0]
        sql(
            *(["SET sql_mode = ''"] if sql.dialect == "mysql" else []),  # to allow a zero date
            f"ALTER TABLE tb_shop ADD {definition}",
            f"UPDATE tb_shop SET {name} = {value}",
        )
    expected = {key: value for _, _, key, value in columns if value is not None}

    def cached_value():  # the sweep for the new columns may empty the key at any moment
        assert server.name_of(1) == "old"
        return redis_server.client.get("cache:shop:1") or b"{}"

    def cached_others():
        cached = json.loads(cached_value())
        own = {"id", "name", "sold", "comments", "score", "createTime", "updateTime"}
        return {key: value for key, value in cached.items() if key not in own}

    def without_the_day(values):  # a time of day gets today's date, and midnight may pass
        return {k: v % 86_400_000 if k in ("opens", "closes") else v for k, v in values.items()}

    eventually(lambda: without_the_day(cached_others()) == without_the_day(expected))
    eventually(lambda: b'"minSpend":12.5,' in cached_value())
    assert "Cannot query field" in server.ask("{ shop(id: 1) { ownerId } }")["errors"][0]["message"]

    sql("ALTER TABLE tb_shop DROP COLUMN phone_number")
    assert server.name_of(2) == "old"
    eventually(lambda: "ownerId" in (others := cached_others()) and "phoneNumber" not in others)


@pytest.mark.parametrize("dialect", ["sqlite"])
def test_a_column_added_while_no_worker_ran_is_cached_too(sql, worker, redis_server):
    sql.add_shops([1])
    server = worker()
    server.name_of(1)
    server.stop()
    sql("ALTER TABLE tb_shop ADD phone text DEFAULT '123'")
    worker().name_of(1)
    assert json.loads(redis_server.client.get("cache:shop:1"))["phone"] == "123"


@pytest.mark.parametrize("dialect", ["postgresql"])
def test_a_column_that_shopql_may_not_read_is_left_out(sql, worker, redis_server):
    user = f"reader_{sql.name}"
    sql.add_shops([1])
    sql(
        f"CREATE USER {user}",
        f"GRANT ALL ON tb_shop_type, shopql_change, shopql_log, shopql_version TO {user}",
        f"GRANT SELECT ON shopql_field, shopql_hiding TO {user}",
        f"GRANT SELECT ({', '.join(SHOP_COLUMNS)}) ON tb_shop TO {user}",
        "ALTER TABLE tb_shop ADD secret text DEFAULT 'hush'",
    )
    assert worker(database_url=sql.url.replace("postgres@", f"{user}@")).name_of(1) == "old"
    assert b"hush" not in redis_server.client.get("cache:shop:1")


@pytest.fixture
def zoneless_sql(empty_sql, migrate):
    create_zoneless_table(empty_sql)
    migrate(empty_sql)
    rows = ", ".join(f"({i}, 'old', '{JULY}', '{JULY}')" for i in (1, 2))
    empty_sql(f"INSERT INTO tb_shop (id, name, create_time, update_time) VALUES {rows}")
    return empty_sql


@pytest.mark.parametrize("service_zone", [None, "Asia/Shanghai"])
def test_times_are_the_same_whoever_filled_the_key(zoneless_sql, serve, redis_server, service_zone):
    sql, zone = zoneless_sql, DATABASE_ZONES[zoneless_sql.dialect]
    java = JavaService(sql, redis_server.client, SHANGHAI if service_zone else zone)
    settings = {"service": "plain" if service_zone else "none", "service_timezone": service_zone}
    server = serve(database_url=sql.url, redis_url=redis_server.url, **settings)
    eventually(lambda: server.health()["status"] == "ok")
    java.read_plain(1)
    instant = datetime.fromisoformat(JULY).replace(tzinfo=zone).astimezone(UTC).isoformat()
    for _ in range(2):  # shop 2 comes from SQL first, and then from Redis
        shops = server.data("{ shops(ids: [1, 2]) { createTime updateTime } }")["shops"]
        assert shops == [{"createTime": instant, "updateTime": instant}] * 2
    assert [java.wall_clock(java.read_plain(i)["createTime"]) for i in (1, 2)] == [JULY, JULY]


def test_what_shopql_writes_to_zoneless_columns_is_in_the_databases_zone(
    zoneless_sql, serve, tmp_path
):
    sql = zoneless_sql
    java = JavaService(sql, None, DATABASE_ZONES[sql.dialect])
    create = 'mutation { createShop(input: {id: 3, name: "a"}) { createTime } }'
    shown = serve(database_url=sql.url).data(create)["createShop"]["createTime"]
    assert datetime.fromisoformat(shown).timestamp() * 1000 == java.select(3)["createTime"]

    (tmp_path / "shops.csv").write_text("id,name,createTime\n4,b,2024-07-01T12:00:00Z\n")
    assert run_shopql(tmp_path, "import", "shops.csv", database_url=sql.url).returncode == 0
    assert java.select(4)["createTime"] == millis(JULY, UTC)
    for moment in (java.select(3)["createTime"], java.select(4)["updateTime"]):  # a DEFAULT
        assert abs(moment / 1000 - time.time()) < 120


@pytest.mark.parametrize("dialect", ["sqlite"])
def test_times_in_another_zone_are_shown_but_not_fought_over_and_the_setting_ends_that(
    sql, worker, redis_server, tmp_path
):
    sql.add_shops([1, 2, 3])
    java = JavaService(sql, redis_server.client, SHANGHAI)
    server = worker()
    java.read_plain(1), java.read_plain(2)
    truth = server.data("{ shop(id: 3) { createTime } }")["shop"]
    eventually(lambda: server.metric('shopql_sql_queries_total{lane="mending"}'))
    settings = {"database_url": sql.url, "redis_url": redis_server.url}
    assert "shop:1 differs: createTime is" in run_shopql(tmp_path, "check", **settings).stdout
    assert server.metric('shopql_mended_total{found_by="audit"}') == 0
    redis_server.client.flushall()
    eventually(lambda: server.name_of(3) and redis_server.client.hexists(BOOKMARK, "format"))
    server.stop()

    server = worker(service_timezone="GMT+8")
    java.read_plain(1)
    assert server.data("{ shops(ids: [1, 3]) { createTime } }")["shops"] == [truth, truth]
    assert run_shopql(tmp_path, "check", service_timezone="GMT+8", **settings).returncode == 0
    java.cache_envelope(2, {"id": 2, "name": "wrong"})
    server.stop()
    run_shopql(tmp_path, "check", "--repair", **settings)  # from a shell without the setting
    assert java.read_logical(2) == java.select(2)
    refused = run_shopql(tmp_path, "check", service_timezone="Mars", **settings)
    assert "SHOPQL_SERVICE_TIMEZONE must be a time zone" in refused.stderr
