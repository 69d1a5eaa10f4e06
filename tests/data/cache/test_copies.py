import copy
import gc
import random
import tracemalloc

import msgspec
import pytest

from shopql.data.cache.copies import NOT_HELD, Copies
from shopql.data.records import Shop
from support.clock import ManualClock

MEGABYTE = 10**6


def new_copies(max_bytes=MEGABYTE):
    copies = Copies(max_bytes)
    copies.is_tracked = True
    return copies


def shop(shop_id, text="茶餐厅"):
    fields = {"id": shop_id, "name": f"{text}{shop_id}", "address": f"{shop_id} Tea Street"}
    fields |= {"x": 0.5, "y": 1.5, "sold": 999, "comments": 888, "createTime": 10**12}
    return msgspec.json.decode(msgspec.json.encode(fields), type=Shop)


def read(copies, ids, make=shop):
    """Reads as a worker would, and returns how many of the ids were not in memory."""
    _, lacking = copies.get_many(ids)
    with copies.fetching(ids) as fetch:
        copies.keep(fetch, {ids[index]: make(ids[index]) for index in lacking}, {})
    return len(lacking)


def test_a_hot_set_survives_a_scan_of_many_times_the_memory():
    copies, hot = new_copies(), range(300)
    assert [read(copies, hot) for _ in range(2)] == [300, 0]
    for start in range(1000, 51_000, 100):
        read(copies, range(start, start + 100))
        assert copies.used_bytes <= MEGABYTE
    assert copies.used_bytes > 0.9 * MEGABYTE
    assert read(copies, hot) == 0


def test_a_hot_set_survives_scans_of_far_larger_shops():
    copies, hot = new_copies(), range(900)
    assert [read(copies, hot) for _ in range(2)] == [900, 0]
    for shop_id in [*range(1000, 1100)] * 3:
        read(copies, [shop_id], make=lambda shop_id: shop(shop_id, "x" * 16_000))
    assert read(copies, hot) == 0


def test_a_new_hot_set_replaces_an_old_one_but_not_what_is_still_in_use():
    copies, steady = new_copies(), range(100)
    read(copies, steady)
    for start in range(1000, 20_000, 50):
        assert read(copies, steady) == 0
        assert [read(copies, range(start, start + 50)) for _ in range(4)][::3] == [50, 0]
    assert copies.get(1000) is NOT_HELD


@pytest.mark.parametrize("text", ["a", "茶" * 300, "a" * 2000 + "🍵", None])
def test_the_limit_holds_in_real_bytes_with_kept_json_too(text):
    copies, rng = new_copies(4 * MEGABYTE), random.Random(1)
    tracemalloc.start()
    for start in range(1000, 41_000 if text is None else 9000, 100):
        ids = list(range(start, start + 100))
        read(copies, ids, lambda i: text and shop(i, text))
        for each in filter(None, copies.get_many(ids)[0] if rng.random() < 0.5 else ()):
            msgspec.json.encode(getattr(each, "name", ""))  # as rendering does
            for name in "abcdefghijkl"[: rng.randrange(12)] if each is not NOT_HELD else ():
                each.keep_json(name, b"x" * rng.randrange(400))
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert 2.5 * MEGABYTE < held < 4.2 * MEGABYTE
    copies.drop_all()
    assert copies.used_bytes == 0


def test_shops_share_the_texts_that_many_have():
    def make(shop_id):
        return msgspec.structs.replace(shop(shop_id), area=f"district {shop_id % 2}")

    copies = new_copies()
    read(copies, range(4), make)
    assert [copies.get(i).area for i in range(4)] == ["district 0", "district 1"] * 2
    assert copies.get(0).area is copies.get(2).area


def test_full_memory_admits_a_shop_at_its_second_fetch_and_a_huge_one_never():
    copies = new_copies()
    for start in range(0, 5000, 10):
        read(copies, range(start, start + 10))
    assert [read(copies, [9999]) for _ in range(3)] == [1, 1, 0]
    assert [read(copies, [-1], lambda i: shop(i, "a" * 70_000)) for _ in range(3)] == [1, 1, 1]


def test_json_for_a_list_keeps_its_slot_when_json_for_one_shop_joins_it():
    copies = new_copies()
    read(copies, [1])
    kept = copies.get(1)
    for shape, in_list in (("first", False), ("card", True), ("details", False)):
        kept.keep_json(shape, shape.encode(), in_list=in_list)
    assert kept.kept_json == b"card"
    assert [kept.json_for(shape) for shape in ("first", "details")] == [b"first", b"details"]


def test_a_changed_copy_of_a_shop_has_none_of_its_json():
    copies = new_copies()
    read(copies, [1])
    original = copies.get(1)
    original.keep_json("shape", b"{}")
    used = copies.used_bytes
    for other in (msgspec.structs.replace(original, name="changed"), copy.copy(original)):
        other.keep_json("another", b"{}")
        assert (hasattr(other, "kept_json"), copies.used_bytes) == (False, used)


def test_envelopes_run_out_on_time_however_many_have_come_and_gone(monkeypatch):
    monkeypatch.setattr("shopql.data.cache.copies.time", clock := ManualClock())
    copies = new_copies()
    for shop_id in sorted([*range(20_000)] * 2):
        with copies.fetching([shop_id]) as fetch:
            ends = {shop_id: clock.time() + (30 if shop_id == 0 else 60)}
            copies.keep(fetch, {shop_id: shop(shop_id)}, ends)
        copies.get(0)
    assert len(copies._ends) < 3000
    for seconds, held in ((19, {0, 19_999}), (11, {19_999}), (30, set())):
        clock.advance(seconds)
        copies.drop_run_out(within=0)
        assert set(copies.held_among([0, 19_999])) == held
