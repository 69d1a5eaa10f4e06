"""Spelling a text so that punctuation and the choice of script make no difference.

This goes a step further than `folding`. A *spelling* has only letters and digits, with a space
between words and a GAP where punctuation stood: "O'Dell's Diner" is `o-dell-s diner`. Where a
script puts no spaces between its words, each character counts as a word.
"""

import re
import unicodedata
from contextlib import suppress

from anyascii import anyascii
from opencc import OpenCC

from shopql.data.search.criteria import MAX_VALUE_LENGTH
from shopql.data.search.folding import CharacterTable, fold

GAP = "-"

_UNSPACED_SCRIPTS = ("THAI", "LAO", "KHMER", "MYANMAR")  # besides those with wide characters
_ARABIC_ARTICLE = " ال"
# Unicode relates neither these Arabic letters, which writers use for one another, nor these
# Korean vowels to the two keys with which each is typed.
_ARABIC_VARIANTS = dict(zip("ٱىیةک", "اييهك", strict=True))
_KOREAN_KEYS = {
    "ㅘ": "ㅗㅏ",
    "ㅙ": "ㅗㅐ",
    "ㅚ": "ㅗㅣ",
    "ㅝ": "ㅜㅓ",
    "ㅞ": "ㅜㅔ",
    "ㅟ": "ㅜㅣ",
    "ㅢ": "ㅡㅣ",
}

_BEFORE_INNER_CAPITAL = re.compile("(?<=[a-z])(?=[A-Z])")  # as in McDonald
# These begin with the letter sought and then look behind, as that is much quicker to search for.
_UMLAUT_AS_E = re.compile("[eE](?<=[aouAOU].)")
_HAS_OTHER_FORM = re.compile("[äöüÄÖÜ\u0308&eE](?<![^aouAOU][eE])(?<!^[eE])")

_simplify_chinese = OpenCC("t2s").convert


def spell(text: str) -> str:
    return _spell_folded(fold(text))


def _spell_folded(folded: str) -> str:
    spelled = " " + folded.translate(_SPELLED)
    # The article is written as part of its word, which people also type without it.
    return spelled.replace(_ARABIC_ARTICLE, _ARABIC_ARTICLE + GAP)


def spellings_of(stored: str, *, romanised: bool) -> tuple[str, str]:
    """The spelling of a stored value, and a second one that people may type instead, or "".

    The second has ue for ü, u for ue, nothing for &, and if `romanised` only Latin letters.
    """
    text = _BEFORE_INNER_CAPITAL.sub(GAP, stored[:MAX_VALUE_LENGTH])
    folded, other = fold(text), _HAS_OTHER_FORM.sub(_other_form, text)
    first = _spell_folded(folded)
    if romanised and not first.isascii():
        return first, (folded if other == text else fold(other)).translate(_ROMANISED)
    return first, "" if other == text else spell(other)


def joined(spelling: str) -> str:
    return spelling.replace(" ", "").replace(GAP, "")


def without_umlauts(letters: str) -> str:
    """`mueller` as `muller`."""
    return _UMLAUT_AS_E.sub("", letters)


def _other_form(match: re.Match[str]) -> str:
    return {"&": GAP, "e": "", "E": ""}.get(match[0], match[0] + "e")


def _spell_character(character: str) -> str:
    if character == "&":
        return " and "
    if character == " ":
        return character
    category = unicodedata.category(character)
    is_emoji = category == "So" and unicodedata.east_asian_width(character) == "W"
    if category[0] not in "LNM" and not is_emoji:
        return GAP
    return _spaced(character, _plain_letters(character))


def _romanise_character(character: str) -> str:
    spelled = _spell_character(character)
    if spelled.isascii():
        return spelled
    if unicodedata.category(character) == "So":  # anyascii would give an emoji's English name
        return " "
    letters = character if _is_korean(character) else joined(spelled)
    return _spaced(character, "".join(filter(str.isalnum, anyascii(letters).lower())))


def _spaced(character: str, letters: str) -> str:
    is_wide = unicodedata.east_asian_width(character) == "W"
    is_word = is_wide or unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)
    return f" {letters} " if is_word else letters


def _plain_letters(character: str) -> str:
    name = unicodedata.name(character, "")
    if character.isdecimal():
        return str(int(character))
    if name.startswith("CJK"):
        return str(_simplify_chinese(character))
    if name.startswith("HIRAGANA"):
        return _named(name.replace("HIRAGANA", "KATAKANA"), character)
    if _is_korean(character):
        return "".join(map(_korean_keys, unicodedata.normalize("NFD", character)))
    if name.startswith(("ARABIC", "HEBREW")):
        # What follows the base is a hamza or a madda. A tatweel is of the category Lm.
        base = unicodedata.normalize("NFD", character)[0]
        return _ARABIC_VARIANTS.get(base, base) if unicodedata.category(base) == "Lo" else ""
    return character


def _is_korean(character: str) -> bool:
    return unicodedata.name(character, "").startswith("HANGUL")


def _korean_keys(jamo: str) -> str:
    """The keys that type this part of a syllable, so that half a syllable is the start of it."""
    parts = unicodedata.name(jamo).split()[-1].split("-")  # as in HANGUL JONGSEONG RIEUL-KIYEOK
    letters = (_named(f"HANGUL LETTER {part}", jamo) for part in parts)
    return "".join(_KOREAN_KEYS.get(letter, letter) for letter in letters)


def _named(name: str, otherwise: str) -> str:
    with suppress(KeyError):
        return unicodedata.lookup(name)
    return otherwise


_SPELLED = CharacterTable(_spell_character)
_ROMANISED = CharacterTable(_romanise_character)
