"""What the copy of a shop takes up in memory, and making that less."""

from operator import attrgetter
from sys import getsizeof

import msgspec

from shopql.data.columns import Kind
from shopql.data.records import SHOP_COLUMNS, Shop

# What Python spends besides a copy's texts. A test compares these with the real bytes.
BYTES_PER_SENTINEL = 130
BYTES_PER_SHOP = 520

OFTEN_EQUAL = ("area", "open_hours")
MAX_SHARED_TEXTS = 4000
MAX_SHARED_LENGTH = 60

_TEXTS = [n for n, column in SHOP_COLUMNS.items() if column.kind in (Kind.TEXT, Kind.URL_LIST)]
_other_texts_of = attrgetter(*(name for name in _TEXTS if name not in OFTEN_EQUAL))
_encode = msgspec.json.Encoder().encode


class Footprint:
    def __init__(self) -> None:
        self._shared_texts: dict[str | None, str | None] = {None: None}

    def shrink(self, shop: Shop) -> int:
        """Has the shop share those texts that other shops have too. Returns its size in bytes."""
        values = [*_other_texts_of(shop), *shop.own_tuple]
        for name in OFTEN_EQUAL:
            text = getattr(shop, name)
            if text in self._shared_texts:
                msgspec.structs.force_setattr(shop, name, self._shared_texts[text])
                continue
            values.append(text)
            if len(text) <= MAX_SHARED_LENGTH and len(self._shared_texts) < MAX_SHARED_TEXTS:
                self._shared_texts[text] = text
        # Python adds a UTF-8 form to a text the first time that it is encoded, which can more than
        # double its size. That would happen later anyway, so it is made to happen before counting.
        _encode(values)
        return BYTES_PER_SHOP + 8 * len(shop.own_fields) + sum(map(getsizeof, values))
