"""Names of own fields, and their values on the way from a row through Redis to a client."""

import json
from datetime import UTC

import pytest

from shopql.data.cache.copies import Copies
from shopql.data.cache.values import Partial, ShopFormat
from shopql.data.columns import Kind
from shopql.data.errors import ShopqlError
from shopql.data.own_fields import OwnField
from shopql.data.sql.reads.store import Store
from support.java_service import JavaService
from support.outages import hang
from support.own_fields import add_fields, wait_for_field
from support.processes import eventually
from support.shopql_server import codes, run_shopql

SQLITE = pytest.mark.parametrize("dialect", ["sqlite"])


@pytest.mark.parametrize(
    ("heading", "name", "column"),
    [
        ("Award", "award", "award"),
        ("PHONE_NUMBER", "phoneNumber", "phone_number"),
        ("PhoneNumber", "phoneNumber", "phone_number"),
        (" phone  number ", "phoneNumber", "phone_number"),
        ("HTTPStatus", "httpStatus", "http_status"),
        ("photoURLs", "photoUrls", "photo_urls"),
        ("addr:city", "addrCity", "addr_city"),
        ("Spécialité 2", "specialite2", "specialite_2"),
        ("__typename", "typename", "typename"),
        ('a"; DROP TABLE t', "aDropTableT", "a_drop_table_t"),
    ],
)
def test_a_heading_gives_a_name_and_a_column(heading, name, column):
    field = OwnField.named(heading)
    assert (field.name, field.column) == (name, column)
    assert field.is_called(heading)


@pytest.mark.parametrize("heading", ["", "--", "24h", "电话", "tel电话", "straße", "a" * 64])
def test_a_heading_that_gives_no_name_is_refused(heading):
    with pytest.raises(ShopqlError, match="cannot name a field"):
        OwnField.named(heading)


def cached(redis_server, shop_id):
    return json.loads(redis_server.client.get(f"cache:shop:{shop_id}"))


def read(server, ids, fields):
    return server.ask(f"{{ shops(ids: {list(ids)}) {{ {fields} }} }}")


def test_each_type_reads_alike_from_sql_redis_and_memory(sql, worker):
    """So does a value that its field cannot hold, which fails that field alone."""
    flag = {"sqlite": "integer", "postgresql": "boolean", "mysql": "bit(1)"}[sql.dialect]
    for column in ("owner bigint", "fee decimal(10, 2)", f"open {flag}", "CODE varchar(9)"):
        sql(f"ALTER TABLE tb_shop ADD COLUMN {column}")
    add_fields(sql, "owner", "fee", "open:bool", "code", "mass:float")
    sql(
        "INSERT INTO tb_shop (id, name, owner, fee, open, code, mass) VALUES "
        "(1, 'a', 2147483647, 12.50, true, '007', 1e300), (2, 'b', 0, 3, false, '', -1.5), "
        "(3, 'c', NULL, NULL, NULL, NULL, NULL), (4, 'd', 2147483648, 1, true, 'x', 0)"
    )
    rows = [
        [2147483647, 12.5, True, "007", 1e300],
        [0, 3.0, False, "", -1.5],
        [None, None, None, None, None],
        [None, 1.0, True, "x", 0.0],
    ]
    server = worker()
    for _ in range(4):
        reply = read(server, [1, 2, 3, 4], "owner fee open code mass")
        assert repr([list(shop.values()) for shop in reply["data"]["shops"]]) == repr(rows)
        [error] = reply["errors"]
        assert error["path"] == ["shops", 3, "owner"]
        assert "not a whole number from -2147483648 to 2147483647" in error["message"]
    assert server.sql_reads() == 1


@SQLITE
def test_whatever_sqlite_holds_is_an_error_and_never_a_null(sql, worker):
    add_fields(sql, "note", "seats:int", "mass:float", "open:bool")
    sql(
        "INSERT INTO tb_shop (id, name, note, seats, mass, open) "
        "VALUES (1, 'a', x'00', '', 9e999, 2), (2, 'b', x'', 1.5, 'heavy', 'yes')"
    )
    server = worker()
    for _ in range(3):
        reply = read(server, [1, 2], "name note seats mass open")
        assert [shop["name"] for shop in reply["data"]["shops"]] == ["a", "b"]
        assert codes(reply) == ["INTERNAL_SERVER_ERROR"] * 8
    assert server.sql_reads() == 1
    assert "Traceback" not in server.log


@SQLITE
async def test_an_infinity_cached_before_its_field_was_added_is_not_read_as_null(sql, database):
    sql("ALTER TABLE tb_shop ADD COLUMN mass REAL")
    sql("INSERT INTO tb_shop (id, name, mass) VALUES (1, 'a', 9e999)")
    shop_format = ShopFormat(None, lambda: UTC)
    value = shop_format.encode((await Store(database).read([1]))[1])
    shop_format.use_own_fields((OwnField.named("mass", Kind.FLOAT),))
    assert isinstance(shop_format.decode(1, value, None), Partial)


@SQLITE
def test_a_value_that_lacks_a_field_is_not_read_as_null(sql, worker, redis_server):
    sql("ALTER TABLE tb_shop ADD COLUMN award TEXT", "ALTER TABLE tb_shop ADD COLUMN level INT")
    sql.add_shops(range(1, 7))
    sql("UPDATE tb_shop SET award = 'star', level = 2 WHERE id <> 2")
    server, service = worker(), JavaService(sql, redis_server.client)
    eventually(lambda: read(server, [1, 2], "name") and server.metric("shopql_memory_hits_total"))
    assert "award" not in cached(redis_server, 2)

    add_fields(sql, "award", "level")
    wait_for_field(server, "award level")
    service.cache_plain(3, service.select(3))
    service.cache_plain(4, service.select(4) | {"award": "star", "level": "GOLD"})
    star, none = {"award": "star", "level": 2}, {"award": None, "level": None}
    before = server.sql_reads()
    for _ in range(3):
        reply = read(server, [1, 2, 3, 4], "award level")
        assert reply == {"data": {"shops": [star, none, star, star]}}
    assert server.sql_reads() == before + 1
    assert cached(redis_server, 2).items() >= none.items()

    # An envelope stays one, with no TTL.
    service.cache_envelope(5, service.select(5))
    assert read(server, [5], "award level") == {"data": {"shops": [star]}}
    assert service.read_logical(5, rebuild=False).items() >= star.items()
    assert redis_server.client.ttl("cache:shop:5") == -1


@pytest.mark.parametrize("dialect", ["postgresql"])
def test_without_the_database_such_a_value_serves_its_other_fields(sql, worker, redis_server):
    add_fields(sql, "award")
    sql.add_shops([1])
    server, service = worker(), JavaService(sql, redis_server.client)
    value = service.cache_plain(1, service.select(1))
    resume = hang(sql.server)
    try:
        eventually(lambda: server.metric("shopql_database_down"))
        reply = read(server, [1], "name award")
        assert reply["data"] == {"shops": [{"name": "old", "award": None}]}
        assert codes(reply) == ["UNAVAILABLE"]
        assert redis_server.client.get("cache:shop:1") == value
    finally:
        resume()


@SQLITE
def test_check_and_the_audit_mind_a_wrong_value_but_not_a_missing_one(
    sql, worker, redis_server, tmp_path
):
    add_fields(sql, "award", "seats:int")
    sql.add_shops([1, 2, 3, 4])
    sql("UPDATE tb_shop SET award = 'star'")
    server, service = worker(), JavaService(sql, redis_server.client)
    server.stop()
    right = {"award": "star", "seats": None}
    values = {1: right | {"award": None}, 2: right | {"seats": 0}, 3: {}, 4: right}
    for shop_id, own in values.items():
        service.cache_plain(shop_id, service.select(shop_id) | own)

    done = run_shopql(tmp_path, "check", database_url=sql.url, redis_url=redis_server.url)
    assert done.stdout.splitlines()[:-1] == [
        "cache:shop:1 differs: award is None in the cache and 'star' in the database",
        "cache:shop:2 differs: seats is 0 in the cache and None in the database",
    ]
    worker()
    left = [b"cache:shop:3", b"cache:shop:4"]
    eventually(lambda: sorted(redis_server.client.keys("cache:shop:*")) == left)


def test_a_field_is_withheld_while_its_column_is_missing_or_unfit(sql, worker):
    add_fields(sql, "seats:int", "award")
    sql("INSERT INTO tb_shop (id, name, seats, award) VALUES (1, 'a', 4, 'star')")
    server = worker()
    for _ in range(3):
        assert read(server, [1], "seats") == {"data": {"shops": [{"seats": 4}]}}

    sql("ALTER TABLE tb_shop DROP COLUMN seats", "INSERT INTO tb_shop (id, name) VALUES (2, 'b')")
    assert server.name_of(2) == "b"
    wait_for_field(server, "seats", served=False)
    assert "seats is not served, because tb_shop has no column seats" in server.log

    sql("ALTER TABLE tb_shop ADD COLUMN seats varchar(9)", "UPDATE tb_shop SET seats = '4'")
    eventually(lambda: "which does not fit int" in server.log)
    assert read(server, [1], "award") == {"data": {"shops": [{"award": "star"}]}}

    add_fields(sql, "seats")
    eventually(lambda: read(server, [1], "seats") == {"data": {"shops": [{"seats": "4"}]}})
    assert "Traceback" not in server.log


def test_own_values_count_towards_the_bytes_of_a_copy():
    def bytes_used(fields):
        shop_format, copies = ShopFormat(None, lambda: UTC), Copies(10**6)
        shop_format.use_own_fields(fields)
        shop = shop_format.decode(1, b'{"id":1,"name":"a","note":"%s"}' % (b"n" * 5000), None)
        copies.keep({1}, {1: shop}, {})
        return copies.used_bytes

    assert 5000 < bytes_used((OwnField.named("note"),)) - bytes_used(()) < 5200
