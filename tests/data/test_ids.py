import re

from hypothesis import example, given, settings
from hypothesis import strategies as st

from shopql.data.ids import parse_id, parse_ids

texts = st.text("-0019,_ \n٣²", max_size=22) | st.integers(-(2**64), 2**64).map(str)


def by_the_rule(text):
    if re.fullmatch(r"-?[0-9]+", text) and -(2**63) <= int(text) < 2**63:
        return int(text)
    return None


@settings(derandomize=True, max_examples=300)
@given(st.lists(texts, max_size=3))
@example([str(2**63 - 1), str(2**63), str(-(2**63)), str(-(2**63) - 1), "-0", "0" * 40 + "7"])
@example(["1,2", "3"])
def test_ids_are_ascii_integers_within_signed_64_bits(ids):
    assert parse_ids(ids) == list(map(parse_id, ids)) == list(map(by_the_rule, ids))


def test_a_very_long_id_is_no_error():
    assert parse_id("9" * 10_000) is None
    assert parse_id("0" * 10_000 + "1") == 1
