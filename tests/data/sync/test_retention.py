import pytest

from shopql.data.sql.log.changelog import ChangeLog
from support.clock import ManualClock


@pytest.mark.parametrize("dialect", ["sqlite"])
async def test_a_change_is_kept_for_ten_minutes_past_the_longest_ttl(sql, database, monkeypatch):
    sql.add_shops([1, 2])
    monkeypatch.setattr("shopql.data.sql.log.changelog.time", clock := ManualClock())

    async def changes_left_after(seconds):
        clock.advance(seconds)
        await ChangeLog(database).prune_expired(1000)
        return sql("SELECT count(*) FROM shopql_change")[0][0]

    assert await changes_left_after(60) == 2  # this first pruning only notes the time
    assert await changes_left_after(1599) == 2
    assert await changes_left_after(60) == 1  # the last one stays, as a reader's place
