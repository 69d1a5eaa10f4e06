"""Single changes that arrive together, and so share a transaction."""

import asyncio
import itertools
import random
from unittest.mock import AsyncMock, create_autospec

import pytest
from sqlalchemy import event
from sqlalchemy.exc import OperationalError

from shopql.data.errors import BadInput, Conflict, RefusedWrite, StatementRefused, Unavailable
from shopql.data.metrics import Metrics
from shopql.data.sql.connections.database import Database
from shopql.data.sql.structure.own_fields import add_field
from shopql.data.sql.writes import shop_transaction, shop_writes, write_batcher
from shopql.data.sql.writes.changes import Create, Delete, Update
from shopql.data.sql.writes.shop_transaction import ShopTransaction
from support.writing import WritingStore, until_waiting_for_locks

on_servers = pytest.mark.parametrize("dialect", ["postgresql", "mysql"])
MOST_SOLD = 12


@pytest.fixture
def metrics():
    return Metrics()


@pytest.fixture
async def database(sql, metrics):
    async with Database(sql.url, metrics) as database:
        yield database


@pytest.fixture
def store(database):
    return WritingStore(database)


@pytest.fixture
def commits(database):
    seen = []
    event.listen(database.write_engine.sync_engine, "commit", seen.append)
    return seen


def add(shop_id, amount=1):
    return Update(shop_id, {}, {"sold": amount})


def start(store, *changes):
    return [asyncio.create_task(store.make(change)) for change in changes]


async def at_once(store, *changes):
    return await asyncio.gather(*start(store, *changes), return_exceptions=True)


def sold(sql):
    return [count for (count,) in sql("SELECT sold FROM tb_shop ORDER BY id")]


def add_check(sql, condition):
    with_column = "own int " if sql.dialect == "sqlite" else ""  # SQLite has no other way
    sql(f"ALTER TABLE tb_shop ADD {with_column}CHECK ({condition})")


def random_change(rng, shop_id):
    expect = {"name": rng.choice("ab")} if rng.random() < 0.3 else {}
    return rng.choices(
        [
            Update(shop_id, {}, {"sold": rng.choice([-9, -2, 1, 3, 9])}, expect),
            Update(shop_id, {"name": rng.choice(["a", "b", "b", ""])}, {}, expect),
            Create({"id": shop_id, "name": "a"}),
            Delete(shop_id),
        ],
        [8, 4, 2, 1],
    )[0]


def one_by_one(change, shop):
    """The change's answer, and the shop after it. A shop is (name, sold), or None."""
    if isinstance(change, Delete):
        return shop is not None, None
    if isinstance(change, Create):
        return ("refused", shop) if shop else (("a", 0), ("a", 0))
    if change.values.get("name") == "" or (
        change.expect and change.expect["name"] != (shop and shop[0])
    ):
        return "refused", shop
    if shop is None:
        return None, None
    after = change.values.get("name", shop[0]), shop[1] + change.increment.get("sold", 0)
    return (after, after) if 0 <= after[1] <= MOST_SOLD else ("refused", shop)


def some_order_explains(before, answered, after):
    if not answered:
        return before == after
    for n, (change, answer) in enumerate(answered):
        wanted, shop = one_by_one(change, before)
        if wanted == answer and some_order_explains(shop, answered[:n] + answered[n + 1 :], after):
            return True
    return False


async def test_concurrent_changes_agree_with_making_them_one_by_one(sql, database, commits):
    add_check(sql, f"sold <= {MOST_SOLD}")
    workers, rng = [WritingStore(database), WritingStore(database)], random.Random(25)
    ids, shops, errors, made = range(1, 7), {}, set(), 0

    async def answer(change):
        try:
            outcome = await rng.choice(workers).make(change)
        except RefusedWrite as error:
            errors.add(str(error).split()[1])
            return "refused"
        return outcome if outcome in (True, False, None) else (outcome.name, outcome.sold)

    for _ in range(12):
        changes = [(i, random_change(rng, i)) for i in ids for _ in range(rng.randrange(7))]
        rng.shuffle(changes)
        answers = await asyncio.gather(*(answer(change) for _, change in changes))
        after = {row[0]: row[1:] for row in sql("SELECT id, name, sold FROM tb_shop")}
        for shop_id in ids:
            own = [(c, a) for (i, c), a in zip(changes, answers, strict=True) if i == shop_id]
            assert some_order_explains(shops.get(shop_id), own, after.get(shop_id)), own
        shops, made = after, made + len(answers) - answers.count("refused")
    assert {"must", "does", "shop"} <= errors  # shopql's rules, the table's CHECK, and `expect`
    assert len(commits) < made


async def test_changes_share_a_commit_and_each_is_answered_as_it_left_the_shop(store, sql, commits):
    sql.add_shops(range(1, 21))
    changes = [*map(add, range(2, 21)), *[add(1)] * 20, add(404)]
    changes += [Update(1, {"name": name}, {}, {"name": "old", "sold": 20}) for name in "ab"]
    *added, missing, winner, loser = await at_once(store, *changes)
    assert [shop.sold for shop in added] == [1] * 19 + list(range(1, 21))
    assert (missing, winner.name, type(loser), loser.fields) == (None, "a", Conflict, ["name"])
    assert len(commits) == 1


async def test_each_change_to_one_shop_is_written_by_itself(store, sql):
    sql.add_shops([1, 2])
    await at_once(store, *[add(1)] * 5, *(Update(2, {"sold": n}) for n in range(1, 4)))
    logged = sql("SELECT count(*) FROM shopql_change GROUP BY shop_id ORDER BY shop_id")
    assert (sold(sql), logged) == ([5, 3], [(1 + 5,), (1 + 3,)])


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
async def test_creates_and_deletes_share_it_too(store, sql, commits):
    sql.add_shops([1])
    changes = [Create({"name": "picked"}), add(3), Create({"id": 2, "name": "given"}), Delete(1)]
    picked, missing, given, existed = await at_once(store, *changes)
    assert (picked.id, missing, given.name, existed, len(commits)) == (3, None, "given", True, 1)


async def test_a_constraint_sees_every_state_that_a_reply_shows(store, sql):
    add_check(sql, "sold <> 2")
    sql.add_shops([1])
    first, *others = await at_once(store, add(1), add(1), add(1, 2))
    shown = [each.sold for each in others if not isinstance(each, BadInput)]
    assert (first.sold, shown) in [(1, [3]), (1, [4, 3])]


@pytest.mark.parametrize("dialect", ["sqlite"])
@pytest.mark.parametrize(("faults", "shared", "alone"), [(1, 9, 1), (16, 3, 16)])
async def test_one_fault_is_found_by_halving_but_many_do_not_hold_up_the_queue(
    store, sql, monkeypatch, faults, shared, alone
):
    add_check(sql, f"sold <= {MOST_SOLD}")
    sql.add_shops(range(1, 17))
    for method in (ShopTransaction.make_together, ShopTransaction.make):
        counted = create_autospec(method, side_effect=method)
        monkeypatch.setattr(ShopTransaction, method.__name__, counted)
    answers = await at_once(store, *(add(i, 99 if i <= faults else 1) for i in range(1, 17)))
    assert all(isinstance(each, BadInput) for each in answers[:faults])
    assert sold(sql) == [0] * faults + [1] * (16 - faults)
    assert ShopTransaction.make_together.call_count == shared
    assert ShopTransaction.make.call_count == alone


@pytest.mark.parametrize("dialect", ["postgresql"])
async def test_a_deferred_constraint_is_met_by_each_change_alone(store, sql):
    sql("INSERT INTO tb_shop (id, name) VALUES (1, 'a'), (2, 'b'), (3, 'c')")
    sql("ALTER TABLE tb_shop ADD UNIQUE (name) DEFERRABLE INITIALLY DEFERRED")
    *swap, added = await at_once(store, Update(1, {"name": "b"}), Update(2, {"name": "a"}), add(3))
    assert all(isinstance(each, Conflict | StatementRefused) for each in swap)
    assert added.sold == 1
    assert sql("SELECT name FROM tb_shop ORDER BY id") == [("a",), ("b",), ("c",)]


TRIGGERS = {
    "sqlite": [
        "CREATE TRIGGER own AFTER UPDATE OF sold ON tb_shop BEGIN "
        "SELECT RAISE(ROLLBACK, 'no') WHERE NEW.id = 2; "
        "UPDATE tb_shop SET comments = comments + 1 WHERE id = NEW.id; END"
    ],
    "postgresql": [
        "CREATE FUNCTION own() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
        "IF NEW.id = 2 THEN RAISE 'no'; END IF; "
        "NEW.comments = OLD.comments + 1; RETURN NEW; END $$",
        "CREATE TRIGGER own BEFORE UPDATE ON tb_shop FOR EACH ROW EXECUTE FUNCTION own()",
    ],
    "mysql": [
        "CREATE TRIGGER own BEFORE UPDATE ON tb_shop FOR EACH ROW BEGIN "
        "IF NEW.id = 2 THEN SIGNAL SQLSTATE '45000'; END IF; "
        "SET NEW.comments = OLD.comments + 1; END"
    ],
}


async def test_a_tables_own_trigger_fails_only_its_change_and_shows_in_each_reply(store, sql):
    sql.add_shops([1, 2])
    sql(*TRIGGERS[sql.dialect])
    refused, *shops = await at_once(store, add(2), *[add(1)] * 5)
    assert isinstance(refused, BadInput | StatementRefused)
    assert sorted((shop.sold, shop.comments) for shop in shops) == [(n, n) for n in range(1, 6)]


@on_servers
async def test_a_shop_that_a_service_holds_delays_no_other_and_keeps_its_changes_together(
    store, sql, commits
):
    sql.add_shops([1, 2, 3])
    with sql.session() as service:
        service("BEGIN")
        service("UPDATE tb_shop SET sold = 100 WHERE id = 3")
        held = []
        for _ in range(8):  # which would take every connection, if each waited by itself
            held += start(store, *[add(3)] * 5)
            await at_once(store, add(1), add(2))
        await until_waiting_for_locks(sql, 1)
        service("SELECT id FROM tb_shop WHERE id IN (1, 2) FOR UPDATE NOWAIT")
        commits.clear()
        service("COMMIT")
    assert sorted(shop.sold for shop in await asyncio.gather(*held)) == list(range(101, 141))
    assert (sold(sql), len(commits)) == ([8, 8, 140], 2)


# What the table has, what a service does first, and a change that must then wait for the service.
HIDDEN_LOCKS = {
    "a unique value": (
        ["CREATE UNIQUE INDEX own ON tb_shop (avg_price)"],
        "INSERT INTO tb_shop (id, name, avg_price) VALUES (9, 'theirs', 5)",
        Update(2, {"avgPrice": 5}),
    ),
    "a new id": (
        [],
        "INSERT INTO tb_shop (id, name) VALUES (9, 'theirs')",
        Create({"id": 9, "name": "ours"}),
    ),
    "a foreign key": (
        [
            "CREATE TABLE price (id bigint PRIMARY KEY)",
            "INSERT INTO price VALUES (5)",
            "ALTER TABLE tb_shop ADD FOREIGN KEY (avg_price) REFERENCES price (id)",
        ],
        "SELECT id FROM price FOR UPDATE",
        Update(2, {"avgPrice": 5}),
    ),
    "a gap": (
        ["CREATE INDEX own ON tb_shop (avg_price)"],
        "SELECT id FROM tb_shop FORCE INDEX (own) WHERE avg_price = 5 FOR UPDATE",
        Update(2, {"avgPrice": 5}),
    ),
}


@pytest.mark.parametrize("is_guarded", [True, False])
@pytest.mark.parametrize(
    ("dialect", "lock"),
    [
        each
        for each in itertools.product(["postgresql", "mysql"], HIDDEN_LOCKS)
        if each != ("postgresql", "a gap")
    ],
)
async def test_a_change_that_waits_for_a_service_holds_no_other_shop(
    store, sql, monkeypatch, lock, is_guarded
):
    if not is_guarded:
        monkeypatch.setattr(shop_transaction, "stop_waiting", lambda _: asyncio.sleep(0))
        monkeypatch.setattr(shop_writes, "what_may_share", AsyncMock(return_value=lambda _: True))
    definitions, locking, change = HIDDEN_LOCKS[lock]
    sql.add_shops([1, 2])
    sql("SELECT 1", *definitions)
    with sql.session() as service:
        service("BEGIN")
        service(locking)
        added, waiting = start(store, add(1), change)
        if is_guarded:
            await added
        await until_waiting_for_locks(sql, 1)
        free = service("SELECT id FROM tb_shop WHERE id = 1 FOR UPDATE SKIP LOCKED")
        service("ROLLBACK")
    assert bool(free) == is_guarded
    assert ((await added).sold, bool(await waiting)) == (1, True)


@pytest.mark.parametrize("dialect", ["mysql"])
async def test_an_indexed_column_is_kept_from_sharing_whatever_its_case(store, sql, database):
    sql("ALTER TABLE tb_shop ADD Phone varchar(9), ADD INDEX (Phone)")
    await add_field(database, "Phone")
    await store.make(add(1))
    assert store.writes.may_share(add(1))
    assert not store.writes.may_share(Update(1, {"phone": "1"}))


@pytest.mark.parametrize("dialect", ["postgresql"])
async def test_a_commit_whose_answer_is_lost_is_not_tried_again(store, sql, database, monkeypatch):
    sql.add_shops([1, 2])
    driver = database.write_engine.dialect
    commit = driver.do_commit

    def commit_and_lose_the_answer(connection):
        commit(connection)
        raise driver.loaded_dbapi.OperationalError("server closed the connection unexpectedly")

    monkeypatch.setattr(driver, "do_commit", commit_and_lose_the_answer)
    errors = await at_once(store, add(1), add(1), add(2))
    assert [type(each.__cause__) for each in errors] == [OperationalError] * 3
    assert [type(each) for each in errors] == [Unavailable] * 3
    assert sold(sql) == [2, 1]


@pytest.mark.parametrize("dialect", ["postgresql"])
async def test_too_many_changes_are_refused_and_a_late_one_is_never_made(
    store, sql, metrics, monkeypatch
):
    monkeypatch.setattr(write_batcher, "MAX_WAITING", 3)
    sql.add_shops([1])
    await store.make(add(1))
    with sql.session() as service:
        service("BEGIN")
        service("SELECT id FROM tb_shop FOR UPDATE")
        monkeypatch.setattr(write_batcher, "SECONDS", 0.5)
        [late] = start(store, add(1, 10))
        await asyncio.sleep(0)
        monkeypatch.setattr(write_batcher, "SECONDS", 5)
        *patient, refused = start(store, *[add(1, 100)] * 3)
        with pytest.raises(Unavailable, match="Too many"):
            await refused
        with pytest.raises(Unavailable, match="in time"):
            await late
        service("COMMIT")
    await asyncio.gather(*patient)
    assert sold(sql) == [201]
    assert metrics.registry.get_sample_value("shopql_sql_refused_total", {"lane": "writes"}) == 1
