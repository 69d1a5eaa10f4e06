"""Folding a name, or what was typed to find it, into the one form in which they are compared."""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby, islice

MAX_REMEMBERED = 30_000
MAX_MARKS_IN_A_RUN = 256

_QUOTES = "\"'`´‘’‚‛“”„‟‹›«»′″ʹʺʻʼʽʾʿ「」『』〝〞〟"
# Unicode counts these as letters of their own, but people type them as the letters given here.
_PLAIN_LETTERS = {"æ": "ae", "œ": "oe", "ı": "i", "ð": "d", "þ": "th"}
# Korean letters that stand alone. Their plain forms would join up into syllables.
_LONE_JAMO = range(0x3131, 0x318F)
_HALF_WIDTH_KANA = range(0xFF66, 0xFF9E)
# The accents of Latin, Greek and Cyrillic, and the selectors of a glyph's variants. The marks of
# other scripts lie in those scripts' own blocks, and stay: they make another letter.
_DROPPED_MARK = re.compile(
    "[\u0300-\u036f\u0483-\u0489\u1ab0-\u1aff\u1dc0-\u1dff\ufe20-\ufe2f"
    "\ufe00-\ufe0f\U000e0100-\U000e01ef]"
)


def fold(text: str) -> str:
    """The text without case, accents or width, with one kind of quote, and single spaces."""
    plain = _composed(text).translate(_FOLDED)
    # A half-width kana and its mark can be joined only now that both have their full width.
    return " ".join(_composed(plain).split())


def words_of(typed: str) -> list[list[str]]:
    """For each word that was typed, the folded forms of which a name must hold one.

    A half-width kana and its mark are two characters, and are typed one after the other. So a word
    that ends in ﾊ may be the start of ﾊﾞ or ﾊﾟ. Forms differ only in their last character.
    """
    forms = {word: [word] for word in _words(typed)}
    for part in typed.split():
        if ord(part[-1]) in _HALF_WIDTH_KANA:
            word = _words(part)[-1]
            marked = (fold(word + mark) for mark in "ﾞﾟ")
            forms[word] = [word, *(each for each in marked if len(each) == len(word))]
    return list(forms.values())


def _words(typed: str) -> list[str]:
    """A kana's mark that has been cut off from its kana is left out, as no name has it alone."""
    return [word for each in fold(typed).split() if (word := each.lstrip("\u3099\u309a"))]


def _composed(text: str) -> str:
    """Composing sorts each run of marks, in a time that grows as its square. No real text has a
    long run, so one is cut short, or a single name could hold up the index for minutes."""
    if len(text) > MAX_MARKS_IN_A_RUN:
        runs = groupby(text, lambda character: unicodedata.category(character)[0] == "M")
        text = "".join(
            "".join(islice(run, MAX_MARKS_IN_A_RUN if is_marks else None)) for is_marks, run in runs
        )
    return unicodedata.normalize("NFC", text)


def _fold_character(character: str) -> str:
    code = ord(character)
    if character in _QUOTES:
        return "'"
    if character.isspace() or code == 0:
        return " "
    if code in _LONE_JAMO:
        return character
    if (decomposition := unicodedata.decomposition(character)).startswith("<narrow>"):
        return _fold_character(chr(int(decomposition.split()[1], 16)))  # it may be one of those
    if (simpler := character.casefold()) != character:
        return "".join(map(_fold_character, simpler))
    category = unicodedata.category(character)
    if category == "Cf" or _DROPPED_MARK.match(character):
        return ""  # Cf is what cannot be seen, such as a soft hyphen
    # Only letters are taken apart from their marks, or ≠ would become =.
    simpler = unicodedata.normalize("NFKD" if category[0] == "L" else "NFKC", character)
    if simpler != character:
        return "".join(map(_fold_character, simpler))
    return _PLAIN_LETTERS.get(character) or _without_stroke(character)


def _without_stroke(letter: str) -> str:
    """The likes of ø, ł and đ do not come apart, but their names say which letter they are."""
    base, has_addition, _ = unicodedata.name(letter, "").partition(" WITH ")
    if has_addition and base.startswith(("LATIN SMALL", "GREEK SMALL", "CYRILLIC SMALL")):
        with suppress(KeyError):
            return _fold_character(unicodedata.lookup(base))
    return letter


class CharacterTable(dict[int, str]):
    """A table for `str.translate` that fills itself, up to a size that clients cannot raise."""

    def __init__(self, translate: Callable[[str], str]) -> None:
        self._translate = translate

    def __missing__(self, code: int) -> str:
        translated = self._translate(chr(code))
        if len(self) < MAX_REMEMBERED:
            self[code] = translated
        return translated


_FOLDED = CharacterTable(_fold_character)
