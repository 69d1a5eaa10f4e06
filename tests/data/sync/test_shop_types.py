import pytest

from shopql.data.sql.reads.store import Store
from shopql.data.sync.shop_types import ShopTypes
from support.clock import ManualClock


@pytest.mark.parametrize("dialect", ["sqlite"])
async def test_types_are_used_for_a_second_after_the_last_poll_and_then_read_again(
    sql, database, monkeypatch
):
    monkeypatch.setattr("shopql.data.sync.shop_types.time", clock := ManualClock())
    types = ShopTypes(database, Store(database), lambda: None)
    assert await types.get() == {}
    sql("INSERT INTO tb_shop_type (id, name) VALUES (1, 'tea')")
    clock.advance(0.5)
    types.confirm(clock.monotonic())
    clock.advance(0.99)
    assert types.current() == await types.get() == {}
    clock.advance(0.02)
    assert types.current() is None
    assert (await types.get())[1].name == "tea"
