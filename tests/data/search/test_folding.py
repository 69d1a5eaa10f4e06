import pytest

from shopql.data.search import folding
from shopql.data.search.folding import fold


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("Frantzén", "frantzen"),
        ("cre\u0300me", "CRÈME"),
        ("Smørrebrød Łódź Đà Æble Œuf Ǿ", "smorrebrod lodz da aeble oeuf o"),
        ("Phở Việt", "pho viet"),
        ("İnci Işık", "inci isik"),
        ("Weißes ẞ", "WEISSES ss"),
        ("Καφές Ήλιος", "καφεσ ηλιοσ"),
        ("Ёлка Ґанок", "елка ганок"),
        ("ＡＢＣ（１）", "abc(1)"),
        ("ﾊﾟﾝ", "パン"),
        ("\uffa1\uffc2", "ㄱㅏ"),
        ("ハ\u309aン", "パン"),
        ("\u1103\u1161\u11af", "달"),
        ("Milo’s “Deli” «x» d´or", "milo's \"deli\" 'x' d'or"),
        (" a\u00a0b\u3000\tc\n", "a b c"),
        ("soft\u00adware ☕\ufe0f", "software ☕"),
    ],
)
def test_these_fold_alike(name, typed):
    assert fold(name) == fold(typed)


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("パン", "ハ"),
        ("달", "다"),
        ("ข้าว", "ขาว"),
        ("कुल", "कल"),
        ("a-b", "a b"),
        ("a_b", "a%b"),
        ("a≠b", "="),
    ],
)
def test_these_stay_apart(name, typed):
    assert fold(typed) not in fold(name)


def test_a_run_of_marks_is_cut_short_before_it_is_sorted():
    thai_marks = "\u0e48\u200b\u0e38" * 5000
    assert len(fold(f"ก{thai_marks} end")) == len("ก end") + folding.MAX_MARKS_IN_A_RUN


def test_every_letter_folds_as_its_other_cases_do_and_the_table_stays_small():
    for character in map(chr, [*range(0xD800), *range(0xE000, 0x1F000)]):
        folded = fold(character)
        if character.lower() != character.upper():
            assert folded == fold(character.upper()) == fold(character.lower()), character
    assert len(folding._FOLDED) <= folding.MAX_REMEMBERED
