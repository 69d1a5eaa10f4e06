import pytest

from support.shopql_server import TOKEN, codes

sqlite_only = pytest.mark.parametrize("dialect", ["sqlite"])

CREATE = "mutation($shop: ShopInput!) { createShop(input: $shop) { id } }"
UPDATE = "mutation($id: ID!, $patch: ShopPatch!) { updateShop(id: $id, patch: $patch) { id } }"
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
        ("images", ["a,b"]),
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
        assert worker().name_of(1) == server.name_of(1) == "old"
        assert server.health()["status"] == "ok"
