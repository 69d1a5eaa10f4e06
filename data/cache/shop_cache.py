"""Shops in Redis: a shop's JSON, or the empty string for "no such shop"."""

import random
import re
import secrets
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress, repeat
from operator import is_, ne
from typing import Any

import msgspec

from shopql.data.cache.link import CacheUnavailable, Command, RedisLink
from shopql.data.ids import parse_id
from shopql.data.metrics import Metrics
from shopql.data.records import BLANKS, Answer, Shop
from shopql.data.util.memo import Memo

LEASE_MILLISECONDS = 3000
DECODED_BYTES = 36 * 2**20

# The KEYS of the first three scripts are a shop's key and its lease's, in turn.

# Replies, for each shop: its value if it has one by now, 1 for a lease taken, 0 for one refused.
# GET fails on a key of another type, which counts as no value.
_LEASE = """
local replies = {}
for i = 1, #KEYS, 2 do
  local reply = redis.pcall('GET', KEYS[i])
  if type(reply) ~= 'string' then
    reply = redis.call('SET', KEYS[i + 1], ARGV[1], 'NX', 'PX', ARGV[2]) and 1 or 0
  end
  replies[#replies + 1] = reply
end
return replies
"""

# A change deletes the lease, so a row that was read before the change is never written.
_FILL = """
for i = 1, #KEYS, 2 do
  if redis.call('GET', KEYS[i + 1]) == ARGV[1] then
    if ARGV[i + 2] ~= '0' then redis.call('SET', KEYS[i], ARGV[i + 1], 'PX', ARGV[i + 2]) end
    redis.call('DEL', KEYS[i + 1])
  end
end
"""

_DISCARD = """
for i = 1, #KEYS, 2 do
  if redis.pcall('GET', KEYS[i]) == ARGV[(i + 1) / 2] then redis.call('DEL', KEYS[i]) end
end
"""

_TTLS = """
local ttls = {}
for i = 1, #KEYS do ttls[i] = redis.call('TTL', KEYS[i]) end
return ttls
"""


class CachedShop(Shop, frozen=True):
    fingerprint: Any = msgspec.field(default=None, name="shopql:fingerprint")
    """The bytes it was decoded from. What was made from one shop holds for any with the same."""

    def __post_init__(self) -> None:
        super().__post_init__()
        # This also runs for `msgspec.structs.replace`, whose copy is no longer those bytes.
        msgspec.structs.force_setattr(self, "fingerprint", None)


_decoder = msgspec.json.Decoder(CachedShop)


@dataclass(frozen=True)
class CacheSettings:
    prefix: str = "cache:shop:"
    shop_ttl: int = 1800
    absent_ttl: int = 120


@dataclass(frozen=True)
class Lease:
    """The right to fill `ids`. Of the others asked for, `found` were filled meanwhile."""

    token: str
    ids: list[int]
    found: dict[int, Shop | None]


def decode(shop_id: int, value: bytes) -> CachedShop | None:
    """What a cached value says about `shop_id`. Raises ValueError if it is broken."""
    try:
        shop = _decoder.decode(value)
    except (ValueError, RecursionError) as error:
        if value.decode().strip(BLANKS):
            raise ValueError(str(error)) from error
        return None
    if shop.id != shop_id:
        raise ValueError(f"it holds shop {shop.id}")
    msgspec.structs.force_setattr(shop, "fingerprint", value)
    return shop


class ShopCache:
    def __init__(self, link: RedisLink, settings: CacheSettings, metrics: Metrics) -> None:
        self.link = link
        self.settings = settings
        self._metrics = metrics
        self._prefix = settings.prefix.encode()
        key_format = self._prefix.replace(b"%", b"%%") + b"%d"
        self.key = key_format.__mod__
        # The braces put a lease in its shop's Cluster slot.
        self.lease_key = (b"lease:{" + key_format + b"}").__mod__
        # Reused only when Redis has just given the very same bytes, so it cannot be stale.
        self._decoded: Memo[int, CachedShop] = Memo(DECODED_BYTES)

    async def get(self, ids: Iterable[int]) -> dict[int, Shop | None]:
        """What Redis knows of these ids, from one MGET."""
        return await self._interpret(*await self.values(ids))

    async def values(self, ids: Iterable[int]) -> tuple[list[int], list[bytes | None]]:
        """The ids, perhaps in another order, and the raw value of each."""
        ordered: list[int] = []
        values: list[bytes | None] = []
        for group, reply in await self.link.run_by_slot(list(ids), self.key, self._mget):
            ordered += group
            values += reply
        return ordered, values

    async def ttls(self, ids: list[int]) -> dict[int, int]:
        def command(group: list[int]) -> Command:
            return "EVAL", _TTLS, len(group), *map(self.key, group)

        replies = await self.link.run_by_slot(ids, self.key, command)
        return {i: ttl for group, reply in replies for i, ttl in zip(group, reply, strict=True)}

    async def lease(self, ids: Iterable[int]) -> Lease:
        token = secrets.token_hex(8)
        replies: dict[int, bytes | int] = {}
        for group, reply in await self.link.run_by_slot(
            list(ids), self.key, lambda group: self._eval(_LEASE, group, token, LEASE_MILLISECONDS)
        ):
            replies.update(zip(group, reply or (), strict=False))
        values = {i: reply for i, reply in replies.items() if isinstance(reply, bytes)}
        found = await self._interpret(list(values), list(values.values()))
        return Lease(token, [i for i, reply in replies.items() if reply == 1], found)

    async def fill(self, lease: Lease, answers: Mapping[int, Answer]) -> None:
        """Writes back the answers whose lease still holds, and gives up the leases."""

        def command(group: list[int]) -> Command:
            entries = (part for i in group for part in self._entry(answers[i]))
            return self._eval(_FILL, group, lease.token, *entries)

        with suppress(CacheUnavailable):  # the answers are right all the same
            await self.link.run_by_slot(lease.ids, self.key, command)

    async def invalidate(self, ids: Sequence[int]) -> None:
        # Leases go first, or a fill could land between the two.
        await self._unlink(list(map(self.lease_key, ids)))
        await self._unlink(list(map(self.key, ids)))

    async def invalidate_all(self) -> None:
        async for leases in self.link.scan(b"lease:{" + _glob_escape(self._prefix) + b"*"):
            await self._unlink(leases)
        async for ids in self.scan_ids():
            await self._unlink(list(map(self.key, ids)))

    async def scan_ids(self) -> AsyncIterator[list[int]]:
        """The cached ids, a page at a time. Other keys under the prefix are not shopql's."""
        async for keys in self.link.scan(_glob_escape(self._prefix) + b"*"):
            ids = (parse_id(key[len(self._prefix) :].decode("latin-1")) for key in keys)
            yield [
                i for i, key in zip(ids, keys, strict=True) if i is not None and self.key(i) == key
            ]

    async def _interpret(
        self, ids: list[int], values: Sequence[bytes | None]
    ) -> dict[int, Shop | None]:
        # Nearly every value is either empty or the one decoded last time. These are found by
        # loops that run in C, as they are much of what a warm read costs.
        known = list(map(self._decoded.get, ids))
        expected = map(getattr, known, repeat("fingerprint"), repeat(b""))
        answers: dict[int, Shop | None] = dict(zip(ids, known, strict=True))
        broken: dict[int, bytes] = {}
        for shop_id, value in compress(zip(ids, values, strict=True), map(ne, expected, values)):
            del answers[shop_id]
            if value is not None:
                try:
                    answers[shop_id] = self._decode(shop_id, value)
                except ValueError:
                    broken[shop_id] = value
        if broken:
            await self._discard(broken)
        sentinels = sum(map(is_, answers.values(), repeat(None)))
        self._metrics.hit.inc(len(answers) - sentinels)
        self._metrics.sentinel.inc(sentinels)
        return answers

    def _decode(self, shop_id: int, value: bytes) -> Shop | None:
        shop = decode(shop_id, value)
        if shop is None:
            self._decoded.pop(shop_id, None)
        else:
            self._decoded.keep(shop_id, shop, 3 * len(value) + 600)
        return shop

    async def _discard(self, values: dict[int, bytes]) -> None:
        """Deletes each key that still has that value."""
        await self.link.run_by_slot(
            list(values),
            self.key,
            lambda group: self._eval(_DISCARD, group, *map(values.get, group)),
        )

    async def _unlink(self, keys: list[bytes]) -> None:
        await self.link.run_by_slot(keys, bytes, lambda group: ("UNLINK", *group))

    def _entry(self, answer: Answer) -> tuple[bytes, int]:
        """A value and its TTL in milliseconds, varied so that a batch expires gradually."""
        if isinstance(answer, Exception):
            return b"", 0  # a failure is never cached
        value = msgspec.json.encode(answer) if answer else b""
        seconds = self.settings.shop_ttl if answer else self.settings.absent_ttl
        return value, int(seconds * random.uniform(900, 1000))

    def _mget(self, ids: list[int]) -> Command:
        return "MGET", *map(self.key, ids)

    def _eval(self, script: str, ids: list[int], *arguments: object) -> Command:
        # EVAL, not EVALSHA: the scripts are short, and a restart cannot lose them.
        keys = [key for i in ids for key in (self.key(i), self.lease_key(i))]
        return "EVAL", script, len(keys), *keys, *arguments


def _glob_escape(text: bytes) -> bytes:
    return re.sub(rb"[][*?\\]", rb"\\\g<0>", text)
