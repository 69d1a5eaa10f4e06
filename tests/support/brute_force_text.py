"""What `text` must find, worked out the slow and plain way, for the words of `brute_force`."""

import math
import re
from functools import cache
from itertools import accumulate, combinations

_PLAIN = str.maketrans("éø’\u3000", "eo' ")
_PINYIN = str.maketrans({"茶": " cha ", "餐": " can ", "厅": " ting ", "西": " xi ", "湖": " hu "})


def plain(text):
    return text.lower().translate(_PLAIN)


def pieces(text):
    return re.findall(r"[a-z0-9]+|[茶餐厅西湖🍵]", plain(text))


@cache
def spellings(text, romanised=True):
    text = re.sub("([a-z])([A-Z])", r"\1 \2", text)
    in_latin = text.translate(_PINYIN).replace("🍵", " ") if romanised else text
    return [pieces(text), pieces(in_latin)]


@cache
def grade(text, letters, may_be_unfinished, romanised=True):
    """0 for the first word, 1 for a later one, 2 and 3 for their starts, or infinite."""
    grades = [math.inf]
    for words in spellings(text or "", romanised):
        for start in range(len(words)):
            runs = list(accumulate(words[start:]))
            if letters in runs or re.sub("(?<=[aou])e", "", letters) in runs:
                grades.append(start > 0)
            if may_be_unfinished and runs[-1].startswith(letters):
                grades.append(2 + (start > 0))
    return min(grades)


def name_lengths(name):
    return [len("".join(words)) for words in spellings(name)]


def search_text(shops, types, text):
    """For each shop found, a key to order by. And for each word kept, what it may be shown as."""
    typed = text.replace(",", " ").split()
    letters = ["".join(pieces(word)) for word in typed]
    # For each word and each shop that has it: the typos, whether it is outside the name, the grade.
    fits = [_fits(shops, types, word, n == len(typed) - 1) for n, word in enumerate(letters)]
    for start, stop in {(0, len(typed)), *((n, n + 2) for n in range(len(typed) - 1))}:
        for i, shop in shops.items():
            found = grade(shop["name"], "".join(letters[start:stop]), stop == len(typed))
            for fit in fits[start:stop] if found < math.inf else ():
                fit[i] = min(fit.get(i, (0, 0, found)), (0, 0, found))

    shown, corrected = [{word} for word in typed], [n for n, fit in enumerate(fits) if not fit]
    vocabulary = _vocabulary(shops) if corrected else ()
    for n in corrected:
        allowed = (len(letters[n]) >= 5) + (len(letters[n]) >= 9)
        near = {word: _typos(letters[n], word) for word in vocabulary}
        shown[n] = {word for word, typos in near.items() if typos <= allowed and word.isalpha()}
        for word in shown[n] if letters[n].isalpha() else ():
            for i, (_, *rest) in _fits(shops, types, word, False).items():
                fits[n][i] = min(fits[n].get(i, (9,)), (near[word], *rest))

    def is_whole(i, kept):
        in_name = [n for n in kept if not fits[n][i][1]]
        length, typos = sum(len(letters[n]) for n in in_name), sum(fits[n][i][0] for n in in_name)
        return length and any(abs(n - length) <= typos for n in name_lengths(shops[i]["name"]))

    for count in range(len(typed), 0, -1):
        choices = []
        for kept in combinations(range(len(typed)), count):
            found = [i for i in shops if all(i in fits[n] for n in kept)]
            has_whole = any(is_whole(i, kept) for i in found)
            is_enough = count == len(typed) or len("".join(letters[n] for n in kept).encode()) > 2
            if found and (has_whole or is_enough):
                commonness = math.prod(len(fits[n]) for n in kept)
                choices.append(
                    (not has_whole, len({*kept} & {*corrected}), commonness, kept, found)
                )
        if choices:
            *_, kept, found = min(choices)
            sums = {i: [*map(sum, zip(*(fits[n][i] for n in kept), strict=True))] for i in found}
            keys = {i: (*sums[i][:2], not is_whole(i, kept), sums[i][2]) for i in found}
            return keys, [shown[n] for n in kept]
    return {}, [{word} for word in typed]


def _fits(shops, types, letters, may_be_unfinished):
    fits = {}
    for i, shop in shops.items():
        outside = min(
            grade(types.get(shop["type_id"]), letters, may_be_unfinished),
            grade(shop["area"], letters, may_be_unfinished),
            grade(shop["address"], letters, may_be_unfinished, romanised=False),
            *(grade(tag, letters, may_be_unfinished) for tag in shop.get("tags") or []),
        )
        if (in_name := grade(shop["name"], letters, may_be_unfinished)) < math.inf:
            fits[i] = (0, 0, in_name)
        elif outside < math.inf:
            fits[i] = (0, 1, 1 if outside < 2 else 3)
    return fits


def _vocabulary(shops):
    texts = {shop[field] or "" for shop in shops.values() for field in ("name", "area", "address")}
    texts |= {tag for shop in shops.values() for tag in shop.get("tags") or []}
    return {word for text in texts for word in _words_in(text)}


@cache
def _words_in(text):
    """Those that only punctuation or a capital parts also count as one."""
    compounds = ("".join(pieces(each)) for each in re.split(r"[\s茶餐厅西湖🍵]", text))
    return {*spellings(text)[0], *compounds}


@cache
def _typos(a, b):
    if not (a and b):
        return len(a + b)
    ways = [_typos(a[1:], b[1:]) + (a[0] != b[0]), _typos(a[1:], b) + 1, _typos(a, b[1:]) + 1]
    if len(a) > 1 and a[:2] == b[1::-1]:
        ways.append(_typos(a[2:], b[2:]) + 1)
    return min(ways)
