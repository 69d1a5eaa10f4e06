from shopql.data.util.memo import Memo


def test_it_holds_what_fits_and_never_more():
    memo, sizes = Memo(max_bytes=100), []
    for key in range(10):
        memo.keep(key, "value", 30)
        assert memo[key] == "value"
        sizes.append(len(memo))
    assert sizes == [1, 2, 3, 1, 2, 3, 1, 2, 3, 1]


def test_an_entry_larger_than_the_whole_is_not_kept_and_evicts_nothing():
    memo = Memo(max_bytes=100)
    memo.keep("small", 1, 10)
    memo.keep("huge", 3, 101)
    assert memo == {"small": 1}
