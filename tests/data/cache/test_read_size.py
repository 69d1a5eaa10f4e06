from shopql.data.cache import read_size
from shopql.data.cache.read_size import REMEMBER_SECONDS, ReadSize
from support.clock import ManualClock


def test_reads_shrink_after_one_of_many_large_shops_and_grow_again_later(monkeypatch):
    monkeypatch.setattr(read_size, "time", clock := ManualClock())
    size = ReadSize()
    size.note([bytes(1500)] * 1000)
    size.note([bytes(16_000)])
    assert size.ids == 1000

    size.note([bytes(15_000)] * 100)
    clock.advance(REMEMBER_SECONDS - 1)
    size.note([bytes(1000)] * 1000)
    assert size.ids == 200
    clock.advance(2)
    size.note([b""])
    assert size.ids == 1000


def test_an_oversized_value_is_expected_again_only_for_a_while(monkeypatch):
    monkeypatch.setattr(read_size, "time", clock := ManualClock())
    size = ReadSize()
    size.note([bytes(10**6), b""])
    assert (size.expects_oversized, size.ids) == (True, 1000)
    clock.advance(REMEMBER_SECONDS)
    assert not size.expects_oversized
