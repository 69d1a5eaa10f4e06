import pytest

from support.shopql_server import SHOPQL, TOKEN, codes, run_shopql
from support.with_extension import PROGRAM as WITH_EXTENSION

sqlite_only = pytest.mark.parametrize("dialect", ["sqlite"])

CREATE = "mutation($shop: ShopInput!) { createShop(input: $shop) { id } }"
UPDATE = "mutation($id: ID!, $patch: ShopPatch!) { updateShop(id: $id, patch: $patch) { id } }"
CHANGE = "mutation($changes: [ShopChange!]!) { changeShops(changes: $changes) { name sold } }"
FIELDS = "name typeId images area address x y avgPrice sold comments score openHours"


@sqlite_only
def test_a_mutation_needs_the_token(sql, worker):
    sql.add_shops([1])
    server, body = worker(), {"query": "mutation { deleteShop(id: 1) }"}
    for header in ("", "Bearer", "Bearer wrong", f"Basic {TOKEN}", TOKEN, "Bearer é".encode()):
        reply = server.http.post("/graphql", json=body, headers={"authorization": header}).json()
        assert codes(reply) == ["UNAUTHENTICATED"]
    assert server.name_of(1) == "old"
    reply = server.http.post("/graphql", json=body, headers={"authorization": f"bearer {TOKEN}"})
    assert reply.json() == {"data": {"deleteShop": True}}
    assert TOKEN not in server.log + server.http.get("/metrics").text


@sqlite_only
def test_with_no_token_set_the_refusal_says_how_to_set_one(worker):
    reply = worker(write_token=None).ask(CREATE, shop={"name": "a"})
    assert codes(reply) == ["UNAUTHENTICATED"]
    assert "SHOPQL_WRITE_TOKEN" in reply["errors"][0]["message"]


def test_a_shop_is_created_patched_and_deleted(worker):
    server = worker()
    values = [" 茶'%s ", str(2**53 + 1), ["a", "b"], "c", "d", -180, 0.1 + 0.2, 1, 2, 3, 50, "e"]
    shop = dict(zip(FIELDS.split(), values, strict=True))
    shop_id = server.data(CREATE, shop=shop)["createShop"]["id"]
    read = f"{{ shop(id: {shop_id}) {{ {FIELDS} }} }}"
    assert server.data(read)["shop"] == shop

    server.data(UPDATE, id=shop_id, patch={"area": None, "images": None, "sold": 9})
    assert server.data(read)["shop"] == shop | {"area": None, "images": [], "sold": 9}
    assert codes(server.ask(CREATE, shop={"id": shop_id, "name": "again"})) == ["CONFLICT"]

    server.delete(shop_id)
    assert server.data(read)["shop"] is None
    for missing in (shop_id, "abc"):
        assert server.data(UPDATE, id=missing, patch={"sold": 1}) == {"updateShop": None}
        assert server.data(f'mutation {{ deleteShop(id: "{missing}") }}') == {"deleteShop": False}


def test_a_bad_value_is_refused_by_name_and_nothing_is_written(sql, worker):
    sql.add_shops([1])
    server, before = worker(), sql("SELECT * FROM tb_shop")
    bad = [
        ("name", ""),
        ("name", " \u3000"),
        ("score", 51),
        ("score", -1),
        ("sold", -1),
        ("comments", -1),
        ("avgPrice", -1),
        ("x", 180.1),
        ("y", -90.1),
        ("images", ["a\x00b"]),
        ("typeId", "tea"),
        ("address", "a\x00b"),
    ]
    replies = [("name", server.ask(UPDATE, id=1, patch={"name": None}))]
    replies += [("id", server.ask(CREATE, shop={"id": str(2**63), "name": "a"}))]
    for field, value in bad:
        values = {"name": "new", "area": "new", field: value}
        replies += [(field, server.ask(CREATE, shop=values))]
        replies += [(field, server.ask(UPDATE, id=1, patch=values))]
    for field, reply in replies:
        extensions = reply["errors"][0]["extensions"]
        assert (codes(reply), extensions["field"]) == (["BAD_USER_INPUT"], field)
        assert extensions["fields"] == [field]
        assert reply["errors"][0]["message"].startswith(f"{field} must")
    assert sql("SELECT * FROM tb_shop") == before


@pytest.mark.parametrize("dialect", ["postgresql", "mysql"])
def test_a_constraint_of_the_tables_own_is_the_users_error(sql, worker):
    sql("ALTER TABLE tb_shop ADD CONSTRAINT sold CHECK (sold < 10)")
    reply = worker().ask(CREATE, shop={"name": "a", "sold": 10})
    assert reply["errors"][0]["message"] == "sold does not fit the table"


@sqlite_only
def test_a_batch_sees_its_own_writes_in_order(sql, worker):
    sql.add_shops([1])
    read = {"query": "{ shop(id: 1) { name } }"}
    write = {"query": 'mutation { updateShop(id: 1, patch: {name: "new"}) { name } }'}
    headers = {"authorization": f"Bearer {TOKEN}"}
    replies = worker().http.post("/graphql", json=[read, write, read], headers=headers).json()
    assert [next(iter(reply["data"].values()))["name"] for reply in replies] == [
        "old",
        "new",
        "new",
    ]


@sqlite_only
def test_while_another_holds_the_write_lock_reads_go_on_and_writes_are_unavailable(sql, worker):
    sql.add_shops([1])
    server = worker()
    with sql.session() as importer:
        importer("BEGIN IMMEDIATE")
        assert codes(server.ask(CREATE, shop={"name": "a"})) == ["UNAVAILABLE"]
        # To share a Redis with a running worker, it would have to write its challenge.
        assert worker(redis_url=None).name_of(1) == server.name_of(1) == "old"
        assert server.health()["status"] == "ok"


@sqlite_only
@pytest.mark.parametrize("program", [(SHOPQL,), WITH_EXTENSION], ids=["plans", "strawberry"])
def test_lists_of_changes_and_their_errors(sql, serve, redis_server, program):
    server = serve(program=program, database_url=sql.url, redis_url=redis_server.url)
    changes = [
        {"create": {"id": 1, "name": "a"}},
        {"update": {"id": 1, "increment": {"sold": 2}, "expect": {"name": "a"}}},
        {"delete": "nothing"},
        {"update": {"id": 1, "patch": {"name": "b"}, "increment": None, "expect": None}},
    ]
    assert server.name_of(1) is None
    assert server.data(CHANGE, changes=changes)["changeShops"] == [
        {"name": "a", "sold": 0},
        {"name": "a", "sold": 2},
        None,
        {"name": "b", "sold": 2},
    ]
    assert server.name_of(1) == "b"
    assert server.data(CHANGE, changes=[]) == {"changeShops": []}

    def refusal(change):
        reply = server.ask(CHANGE, changes=[{"delete": 1}, change])
        assert reply["data"] == {"changeShops": None}
        [error] = reply["errors"]
        return error["message"], error["extensions"]

    message, extensions = refusal(
        {"create": {"name": "", "typeId": "x", "images": ["\x00"], "y": 1}}
    )
    assert message.startswith("changes[1]: typeId must be a whole number")
    assert extensions["fields"] == list(extensions["reasons"]) == ["typeId", "images", "name", "y"]
    assert (extensions["index"], extensions["reasons"]["name"]) == (1, "must not be empty")
    assert refusal({"update": {"id": 1}}) == (
        "changes[1]: There is no such shop to update.",
        {"code": "CONFLICT", "index": 1},
    )
    for not_one in ({}, {"delete": None}, {"delete": 1, "create": {"name": "a"}}):
        assert codes(server.ask(CHANGE, changes=[not_one])) == ["BAD_USER_INPUT"]
    assert server.name_of(1) == "b"

    # A write that fails hides neither an earlier one nor a later one.
    twice = 'createShop(input: {id: 2, name: "c"}) { id }'
    reply = server.ask(f"mutation {{ a: {twice} b: {twice} deleteShop(id: 1) }}")
    assert reply["data"] == {"a": {"id": "2"}, "b": None, "deleteShop": True}
    assert codes(reply) == ["CONFLICT"]

    full = dict(zip(FIELDS.split(), ["茶" * 20, 1, ["a" * 99] * 3, "b", "c" * 99], strict=False))
    full |= {"x": 120.123456, "y": 30.123456, "avgPrice": 1, "score": 1, "openHours": "9-5"}
    assert len(server.data(CHANGE, changes=[{"create": full}] * 1000)["changeShops"]) == 1000
    assert codes(server.ask(CHANGE, changes=[{"create": full}] * 1001)) == ["LIMIT_EXCEEDED"]
    assert sql("SELECT count(*) FROM tb_shop") == [(1001,)]

    calls = " ".join(f"a{n}: changeShops(changes: $changes) {{ id }}" for n in range(11))
    reply = server.ask(
        f"mutation($changes: [ShopChange!]!) {{ {calls} }}",
        changes=[{"delete": -n} for n in range(1000)],
    )
    assert [each is None for each in reply["data"].values()] == [False] * 10 + [True]
    assert codes(reply) == ["LIMIT_EXCEEDED"]


@sqlite_only
def test_types_need_the_token_and_a_request_sees_its_own(worker):
    server = worker()
    writes = [
        'createShopType(input: {id: 1, name: "tea", sort: 2}) { id name icon sort }',
        'changeShops(changes: {create: {id: 1, name: "a", typeId: 1}}) { type { name } }',
        'updateShopType(id: 1, patch: {name: "coffee"}) { name sort }',
        "updateShop(id: 1) { type { name } }",
        "inUse: deleteShopType(id: 1)",
        "deleteShop(id: 1)",
        "deleteShopType(id: 1)",
        'noId: deleteShopType(id: "x")',
    ]
    query = f"mutation {{ {' '.join(writes)} }}"
    anonymous = server.http.post("/graphql", json={"query": query}).json()
    assert codes(anonymous) == ["UNAUTHENTICATED"] * len(writes)
    reply = server.ask(query)
    assert codes(reply) == ["CONFLICT"]
    assert list(reply["data"].values()) == [
        {"id": "1", "name": "tea", "icon": None, "sort": 2},
        [{"type": {"name": "tea"}}],
        {"name": "coffee", "sort": 2},
        {"type": {"name": "coffee"}},
        *(None, True, True, False),
    ]


@sqlite_only
def test_an_own_field_is_written_and_expected_through_the_api(sql, worker, tmp_path):
    assert run_shopql(tmp_path, "field", "add", "Green Star", database_url=sql.url).returncode == 0
    server = worker()
    query = "mutation($changes: [ShopChange!]!) { changeShops(changes: $changes) { greenStar } }"
    edit = {"update": {"id": 1, "patch": {"greenStar": None}, "expect": {"greenStar": "one"}}}
    changes = [{"create": {"id": 1, "name": "a", "greenStar": "one"}}, edit]
    shops = server.data(query, changes=changes)["changeShops"]
    assert shops == [{"greenStar": "one"}, {"greenStar": None}]
    assert server.ask(query, changes=[edit])["errors"][0]["extensions"]["fields"] == ["greenStar"]
