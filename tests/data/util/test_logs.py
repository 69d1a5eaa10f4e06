from shopql.data.util.logs import MAX_LINES, REPEAT_SECONDS, SparseLog
from support.clock import ManualClock


def test_a_repeated_fault_is_logged_once_a_minute(caplog, monkeypatch):
    monkeypatch.setattr("shopql.data.util.logs.time", clock := ManualClock())
    log = SparseLog()
    for message in ("no grant for row 1", "no column", "no grant for row 22"):
        log.error(message)
    clock.advance(REPEAT_SECONDS - 1)
    log.error("no column")
    assert caplog.messages == ["no grant for row 1", "no column"]
    clock.advance(1)
    log.error("no column")
    assert caplog.messages[2:] == ["no column"]


def test_a_flood_of_different_messages_is_cut_short(caplog):
    log = SparseLog()
    for length in range(1, 100):
        log.error("x" * length)
    assert len(caplog.messages) == MAX_LINES
